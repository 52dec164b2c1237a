import animalbayes as ab
import numpy as np
import pandas as pd
import pytest
from scipy import stats


def assert_normal(draws, mean, variance):
    assert abs(draws.mean() - mean) < 4 * np.sqrt(variance / len(draws))
    assert draws.std() / np.sqrt(variance) == pytest.approx(1, abs=3 / np.sqrt(len(draws)))


def test_the_table_matches_dense_algebra_for_unrecorded_animals_too(known, population):
    table = known.fit.breeding_values().loc[population.ids]
    error, diagonal = np.diag(known.covariance)[2:], np.diag(population.relationship)
    assert list(table.columns) == ["mean", "sd", "q2.5", "q97.5", "reliability", "inbreeding"]
    assert table["mean"].to_numpy() == pytest.approx(known.mean[2:], abs=1e-5)
    assert table["reliability"].to_numpy() == pytest.approx(1 - error / (1.5 * diagonal), abs=1e-5)
    assert table["inbreeding"].to_numpy() == pytest.approx(diagonal - 1)


def test_a_combination_has_the_joint_posterior(known):
    weights = np.zeros(252)
    weights[[2, 102, 251]] = 1, -2, 0.5
    draws = known.fit.combine_breeding_values({"a0": 1, "a100": -2, "a249": 0.5})["combination"]
    assert_normal(draws, weights @ known.mean, weights @ known.covariance @ weights)
    with pytest.raises(ab.InputError, match="no animals nobody"):
        known.fit.combine_breeding_values({"nobody": 1})


def test_a_sire_model_doubles_the_effects(population):
    records = population.records.merge(population.pedigree).iloc[50:]
    fit = ab.fit(population.model("tarsus ~ 1 + sire(sire)", data=records))
    table, term = fit.breeding_values(), fit.design.terms[0]
    assert table["mean"].to_numpy() == pytest.approx(2 * fit.posterior.marginals[0][term.private :, 0, 0])
    assert table.loc["a249", "reliability"] < 0.4 and table["reliability"].max() > 0.3
    best = table["mean"].idxmax()
    assert_normal(fit.combine_breeding_values({best: 1})["combination"], table["mean"][best], table["sd"][best] ** 2)
    assert fit.g_matrix().draws.ravel() == pytest.approx(4 * fit.draws["variance[sire]"].ravel())


def test_each_trait_and_maternal_term_has_a_table(bivariate, population):
    assert bivariate.breeding_values()["trait"].value_counts().to_dict() == {"mass": 250, "tarsus": 250}
    assert bivariate.breeding_values("tarsus").equals(bivariate.breeding_values("animal, tarsus"))
    with pytest.raises(ab.InputError, match="Did you mean 'tarsus'"):
        bivariate.breeding_values("tarsos")
    maternal = ab.fit(population.model("tarsus ~ 1 + animal(id) + maternal(dam)")).breeding_values("maternal")
    assert set(maternal.index) == set(population.ids)


def test_a_model_without_a_genetic_term_has_none(population):
    fit = ab.fit(ab.Model("mass ~ age + (1|nest)", population.records))
    with pytest.raises(ab.InputError, match="no breeding values"):
        fit.breeding_values()


def test_the_trend_matches_dense_algebra_and_simulated_drift(known, population):
    trend = known.fit.genetic_trend("cohort")
    means = np.kron(np.eye(5), np.full(50, 1 / 50))
    assert trend.animals.to_dict() == dict.fromkeys(range(2000, 2005), 50)
    slope = np.arange(-2, 3) / 10 @ means
    for draws, weights in ((trend.slope, slope), (trend.difference(2001, 2003), means[1] - means[3])):
        assert_normal(draws, weights @ known.mean[2:], weights @ known.covariance[2:, 2:] @ weights)
    rng = np.random.default_rng(0)
    drift = slope @ np.linalg.cholesky(1.5 * population.relationship) @ rng.normal(size=(250, 20000))
    sign = np.sign(trend.slope.mean())
    beyond = (sign * rng.choice(trend.slope, 20000) > sign * drift).mean()
    assert trend.probability_exceeds_drift == pytest.approx(beyond, abs=0.012)


def test_the_trend_plots_year_effects_beside_phenotypes(population):
    trend = ab.fit(population.model("tarsus ~ C(cohort) + animal(id)")).genetic_trend("cohort", draws=100)
    phenotype = population.records.groupby("cohort").tarsus.mean()
    assert trend.context["phenotype"].to_numpy() == pytest.approx(phenotype - phenotype.mean())
    assert trend.context["year_effect"].corr(phenotype) > 0.8
    assert [line.get_label() for line in trend.plot().axes[0].lines[:2]] == ["phenotypic mean", "year effect"]


@pytest.mark.parametrize(
    ("cohort", "message"),
    [("cohrt", "Did you mean 'cohort'"), ("sex", "must be numbers"), (pd.Series({"a1": 1, "a2": 1}), "two cohorts")],
)
def test_unusable_cohorts_are_refused(gaussian, cohort, message):
    with pytest.raises(ab.InputError, match=message):
        gaussian.genetic_trend(cohort)


def test_predictions_match_dense_algebra(known):
    new = pd.DataFrame({"id": ["a249", "a4"], "age": [3.0, 0.0]})
    weights = np.column_stack([np.ones(2), new.age, np.eye(250)[[249, 4]]])
    mean, variance = weights @ known.mean, np.diag(weights @ known.covariance @ weights.T)
    found = known.fit.predict(new, draws=4000)
    assert found["mean"].to_numpy() == pytest.approx(mean, abs=0.07)
    assert found["sd"].to_numpy() == pytest.approx(np.sqrt(variance), rel=0.05)
    assert found["new_q97.5"].to_numpy() == pytest.approx(stats.norm.ppf(0.975, mean, np.sqrt(variance + 0.8)), abs=0.2)


def test_a_new_level_is_drawn_from_its_prior(population):
    priors = {"variance[nest]": "fixed(9)", "variance[residual]": "fixed(1)", "beta": "normal(10, 0.001)"}
    fit = ab.fit(ab.Model("tarsus ~ 1 + (1|nest)", population.records, priors=priors))
    found = fit.predict(pd.DataFrame({"nest": ["new", "n1"]}), draws=4000)
    assert found["sd"].to_numpy() == pytest.approx(
        [3, ((population.records.nest == "n1").sum() + 1 / 9) ** -0.5], rel=0.05
    )


def test_the_predictive_check_finds_skew_that_the_model_lacks(gaussian, population):
    assert gaussian.predictive_check().table["p"].between(0.01, 0.99).all()
    skewed = ab.fit(population.model("eggs ~ 1 + animal(id)")).predictive_check()
    assert skewed.table.loc["skewness", "observed"] == pytest.approx(stats.skew(population.records.eggs))
    assert skewed.table.loc["skewness", "p"] < 0.01
    assert skewed.histograms["eggs"].shares.sum(axis=1) == pytest.approx(1)


def test_total_breeding_values_with_genetic_groups_match_dense_algebra(population):
    pedigree = population.pedigree.copy()
    pedigree.loc[:49, ["sire", "dam"]] = np.where(np.arange(50) < 20, "immigrant", "native")[:, None].repeat(2, axis=1)
    priors = {"variance[animal]": "fixed(1.5)", "variance[residual]": "fixed(0.8)", "beta": "flat"}
    fit = ab.fit(
        population.model(
            "tarsus ~ 1 + animal(id)", pedigree=pedigree, genetic_groups=["native", "immigrant"], priors=priors
        )
    )
    total = np.column_stack([np.zeros(250), population.relationship[:, :20].sum(axis=1), np.eye(250)])
    matrix = total + np.eye(1, 252)
    precision = matrix.T @ matrix / 0.8
    precision[2:, 2:] += np.linalg.inv(1.5 * population.relationship)
    covariance = np.linalg.inv(precision)
    mean = covariance @ matrix.T @ population.records.tarsus.to_numpy() / 0.8
    table = fit.breeding_values().loc[population.ids]
    assert table["mean"].to_numpy() == pytest.approx(total @ mean, abs=0.02)
    assert table["sd"].to_numpy() == pytest.approx(np.sqrt(np.diag(total @ covariance @ total.T)), rel=0.05)
    assert fit.breeding_values(groups=False).loc[population.ids, "mean"].to_numpy() == pytest.approx(mean[2:], abs=1e-5)
    assert_normal(fit.combine_breeding_values({"a0": 1})["combination"], table["mean"]["a0"], table["sd"]["a0"] ** 2)


@pytest.mark.parametrize(
    "form",
    [
        lambda born: born,
        lambda born: born.dt.date,
        lambda born: born.dt.tz_localize("UTC"),
        lambda born: born.dt.strftime("%Y-%m-%d"),
        lambda born: born.dt.strftime("%d/%m/%Y"),
    ],
)
def test_dates_of_birth_give_a_trend_by_year(known, population, form):
    cohort = population.records.set_index("id").cohort.iloc[1:].reindex(population.ids)
    born = pd.to_datetime(cohort, format="%Y") + pd.to_timedelta(np.arange(250), "D")
    by_date, by_year = (known.fit.genetic_trend(values, draws=20) for values in (form(born), cohort))
    assert by_date.animals.to_dict() == by_year.animals.to_dict()
    assert by_date.slope == pytest.approx(by_year.slope)
