"""Predictions and the predictive check for each kind of trait."""

import animalbayes as ab
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from .conftest import known_fit

UNSEEN = pd.DataFrame({"nest": ["unseen"]})


def test_a_combination_that_no_record_informs_is_not_predicted(population):
    records = population.records.assign(diet=np.tile(list("abcab"), 50)).query("not (sex == 'male' and diet == 'c')")
    fit = ab.fit(population.model("tarsus ~ sex * diet + animal(id)", data=records))
    found = fit.predict(pd.DataFrame({"id": "a2", "sex": ["male", "male", "female"], "diet": list("acc")}))
    assert found.isna().mean(axis=1).tolist() == [0, 1, 0]


def test_a_counts_mean_includes_its_overdispersion(population):
    model = ab.Model("eggs ~ (1|nest)", population.records, family="poisson")
    fit = known_fit(model, {"nest": 1e-6, "residual": 0.8}, beta="normal(1, 0.0001)")
    found = fit.predict(UNSEEN, draws=4000).iloc[0]
    counts = np.random.default_rng(0).poisson(np.exp(np.random.default_rng(1).normal(1, np.sqrt(0.8), 100_000)))
    assert found["mean"] == pytest.approx(np.exp(1.4), rel=1e-3)
    assert found["new_q97.5"] == pytest.approx(np.quantile(counts, 0.975), rel=0.12)


def test_an_ordinal_trait_is_predicted_by_category(population):
    score = pd.qcut(population.records.tarsus, 3, labels=[2, 4, 8]).astype(int)
    fit = known_fit(
        ab.Model("score ~ (1|nest)", population.records.assign(score=score), family="ordinal"), {"nest": 0.5}
    )
    found, cuts = fit.predict(UNSEEN, draws=4000).iloc[0], fit.posterior.hyper[0, :, 1:]
    chances = np.diff(special.ndtr(cuts / np.sqrt(1.5)).mean(axis=0), prepend=0, append=1)
    assert found.filter(like="probability").to_dict() == pytest.approx(
        dict(zip(["probability[2]", "probability[4]", "probability[8]"], chances, strict=True)), abs=0.015
    )
    assert found[["mean", "new_q2.5", "new_q97.5"]].tolist() == pytest.approx([chances @ [2, 4, 8], 2, 8], abs=0.08)
    assert fit.predictive_check().table.loc["mean", "observed"] == pytest.approx(score.mean())


def test_each_trait_of_a_mixed_model_is_predicted_and_checked_by_its_own_family(population):
    formulas = ["mass ~ age + animal(id)", "survived ~ age + animal(id)"]
    fit = known_fit(population.model(formulas, family={"survived": "binomial"}), {"animal": [[1, 0.5], [0.5, 1]]})
    found = fit.predict(population.records).groupby("trait")["mean"].mean()
    assert found.to_dict() == pytest.approx(population.records[["mass", "survived"]].mean().to_dict(), rel=0.03)
    check = fit.predictive_check().table
    assert check.filter(like="survived", axis=0).index.tolist() == ["mean[survived]"]
    assert check["p"].between(0.01, 0.99).all()
    share = population.records.groupby("cohort").survived.agg(lambda y: stats.norm.ppf((y.sum() + 0.5) / 51))
    context = fit.genetic_trend("cohort", "survived", draws=20).context
    assert context["phenotype"].to_numpy() == pytest.approx(share - share.mean())


def test_a_new_records_interval_follows_its_group_and_weight(population):
    records = population.records.assign(visits=1 + np.arange(250) % 3)
    model = ab.Model("tarsus ~ 1", records, residual_by="sex", weights="visits")
    fit = known_fit(model, {"residual, sex[female]": 1, "residual, sex[male]": 9}, beta="normal(0, 0.0001)")
    found = fit.predict(pd.DataFrame({"sex": ["female", "male", "male"], "visits": [1, 1, 4]}), draws=4000)
    assert found["new_q97.5"].to_numpy() == pytest.approx(1.96 * np.array([1, 3, 1.5]), rel=0.08)


def test_censored_records_do_not_fail_the_check_of_a_right_model(population):
    tarsus, limit = population.records.tarsus, population.records.tarsus.median()
    records = population.records.assign(tarsus=tarsus.clip(upper=limit), seen=np.where(tarsus > limit, "right", "none"))
    check = ab.fit(population.model("tarsus ~ animal(id)", data=records, censored="seen")).predictive_check().table
    assert check["p"].between(0.005, 0.995).all()
    assert check.loc["sd", "observed"] == pytest.approx(tarsus.std(), rel=0.15)
