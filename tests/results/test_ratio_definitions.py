"""Every ratio against its definition, and unchanged across codings, origins, units and column names."""

import animalbayes as ab
import numpy as np
import pandas as pd
import pytest

from .conftest import known_fit, named

G = np.array([[1.0, 0.1], [0.1, 0.09]])


def ratios(fit):
    return fit.summary()["mean"].filter(regex="^(h2|share|repeatability)")


def mean_variance(z, covariance):
    return np.einsum("ic,cd,id->i", z, covariance, z).mean()


@pytest.fixture(scope="module")
def norm(population, repeated):
    model = population.model("y ~ x + animal(1 + x|id) + (1|id) + (1|year)", data=repeated)
    return known_fit(model, {"animal": G, "id": 0.7, "year": 0.5, "residual": 1.1})


def test_each_ratio_is_the_records_mean_variance_over_their_mean_total(norm, repeated):
    additive = mean_variance(np.column_stack([np.ones(750), repeated.x]), G)
    parts = {"share[animal]": additive, "share[id]": 0.7, "share[year]": 0.5, "share[residual]": 1.1}
    expected = pd.Series(parts | {"h2": additive, "repeatability": additive + 0.7}) / (additive + 2.3)
    assert ratios(norm).to_dict() == pytest.approx(expected.to_dict())
    assert norm.g_matrix().mean.iloc[0, 0] == pytest.approx(additive)
    assert norm.p_matrix().mean.iloc[0, 0] == pytest.approx(additive + 2.3)


@pytest.mark.parametrize(("origin", "unit"), [(2010, 1), (0, 365), (-40, 0.01)])
def test_no_ratio_depends_on_a_covariates_origin_or_unit(norm, repeated, origin, unit):
    basis = np.linalg.inv([[1, origin], [0, unit]])
    model = norm.model.replace(data=repeated.assign(x=origin + unit * repeated.x))
    moved = known_fit(model, {"animal": basis @ G @ basis.T, "id": 0.7, "year": 0.5, "residual": 1.1})
    assert ratios(moved).to_dict() == pytest.approx(ratios(norm).to_dict(), rel=1e-6)
    at = moved.heritability(at={"x": origin + 4 * unit})["h2"]
    assert at == pytest.approx(norm.heritability(at={"x": 4})["h2"], rel=1e-6)
    table = moved.breeding_values(at={"x": origin + 4 * unit})
    pd.testing.assert_frame_equal(table, norm.breeding_values(at={"x": 4}), atol=1e-3)


def test_no_ratio_depends_on_how_a_factor_slope_is_coded(population, repeated):
    by_sex, contrast = np.array([[0.4, 0.1], [0.1, 2.0]]), np.array([[1, 0], [-1, 1]])
    found = [
        ratios(known_fit(population.model(formula, data=repeated), {"animal": 1, "year": matrix, "residual": 1}))
        for formula, matrix in (
            ("y ~ sex + animal(id) + (0 + sex|year)", by_sex),
            ("y ~ sex + animal(id) + (1 + sex|year)", contrast @ by_sex @ contrast.T),
        )
    ]
    assert found[1].to_dict() == pytest.approx(found[0].to_dict())
    assert found[0][["h2", "h2[sex[female]]", "h2[sex[male]]"]].tolist() == pytest.approx([1 / 3.2, 1 / 2.4, 1 / 4])


def test_two_codings_of_a_factor_slope_give_one_estimate(population, repeated):
    first, second = (
        ab.fit(population.model(f"y ~ sex + animal(id) + ({k} + sex|year)", data=repeated)).summary().loc["h2"]
        for k in (0, 1)
    )
    assert first["mean"] == pytest.approx(second["mean"], abs=0.3 * first["sd"])


@pytest.mark.parametrize("names", [("pe", "born", "when"), ("herd", "year", "individual")])
def test_repeatability_counts_what_the_data_show_to_last(population, repeated, names):
    records = repeated[["id", "y"]].assign(**dict(zip(names, (repeated.id, repeated.nest, repeated.year), strict=True)))
    model = population.model("y ~ animal(id) + " + " + ".join(f"(1|{name})" for name in names), data=records)
    fit = known_fit(model, dict(zip(("animal", *names, "residual"), (1, 2, 3, 4, 10), strict=True)))
    assert ratios(fit)["repeatability"] == pytest.approx(6 / 20)


def test_an_effect_that_no_animal_has_twice_does_not_last(population, repeated, gaussian):
    records = repeated.assign(visit=np.tile(list("abc"), 250))
    model = population.model("y ~ animal(id) + (0 + visit||id)", data=records)
    found = ratios(ab.fit(model.replace(priors={"variance": "fixed(1)"})))
    assert found[["repeatability", "share[id]"]].tolist() == pytest.approx([1 / 3, 1 / 3])
    assert "repeatability" not in gaussian.draws


def test_every_term_made_from_a_covariate_moves_with_it(population, repeated):
    matrix = np.array([[1, 0.1, 0.01], [0.1, 0.2, 0.01], [0.01, 0.01, 0.02]])
    model = population.model("y ~ x + animal(1 + x + I(x^2)|id) + (0 + log1p(x)|id)", data=repeated)
    fit = known_fit(model, {"animal": matrix, "id, log1p(x)": 0.3, "residual": 1})
    along, additive = fit.heritability_along("x", [3]).summary()["mean"], mean_variance(np.array([[1, 3, 9]]), matrix)
    assert along.tolist() == pytest.approx([additive / (additive + 0.3 * np.log(4) ** 2 + 1), additive])
    assert fit.heritability(at={"x": 3})["h2"] == pytest.approx(along["h2[x=3]"])


def test_residual_groups_have_their_own_h2_at_a_weight_of_one(population):
    records = population.records.assign(visits=1 + np.arange(250) % 4, se=0.3).iloc[:-31]
    keys = {"residual_by": "sex", "weights": "visits", "standard_error": "se"}
    model = population.model("tarsus ~ sex + animal(0 + sex|id)", data=records, **keys)
    fit = known_fit(model, {"animal": [[1, 0.5], [0.5, 3]], "residual, sex[female]": 2, "residual, sex[male]": 1})
    male = (records.sex == "male").mean()
    expected = {"h2": (1 + 2 * male) / (3 + male), "h2[sex[female]]": 1 / 3, "h2[sex[male]]": 3 / 4}
    assert ratios(fit).filter(like="h2").to_dict() == pytest.approx(expected)
    assert fit.heritability(at={"sex": "male"})["h2"] == pytest.approx(3 / 4)
    assert list(fit.heritability_along("sex").summary().index[:2]) == ["h2[sex=female]", "h2[sex=male]"]


def test_willhams_total_heritability(population):
    model = population.model("tarsus ~ animal(1|p|id) + maternal(1|p|dam)")
    draws = named(ab.fit(model))
    direct, maternal = draws["variance[animal]"], draws["variance[maternal]"]
    covariance = draws["correlation[animal, maternal]"] * np.sqrt(direct * maternal)
    total = direct + maternal + covariance + draws["variance[residual]"]
    assert draws["h2_total"] == pytest.approx((direct + 1.5 * covariance + maternal / 2) / total)


def test_social_effects_give_bijmas_total_and_the_variance_of_related_group_mates(population):
    pen = np.repeat(np.arange(50), np.tile([3, 7], 25))[np.argsort(np.argsort(population.pedigree.sire, kind="stable"))]
    model = population.model("tarsus ~ animal(1|p|id) + social(1|p|pen)", data=population.records.assign(pen=pen))
    draws = named(ab.fit(model))
    direct, social = draws["variance[animal]"], draws["variance[social]"]
    covariance = draws["correlation[animal, social]"] * np.sqrt(direct * social)
    mates = (pen[:, None] == pen) - np.eye(250)
    related = population.relationship - np.diag(np.diag(population.relationship) - 1)
    total = direct + np.diag(mates @ related @ mates).mean() * social + draws["variance[residual]"]
    total += 2 * np.diag(related @ mates).mean() * covariance
    count = mates.sum(axis=1).mean()
    heritable = direct + 2 * count * covariance + count**2 * social
    assert draws["total_heritable_variance"] == pytest.approx(heritable)
    assert draws["h2_total"] == pytest.approx(heritable / total)
    assert draws["h2"] == pytest.approx(direct / total)


@pytest.fixture(scope="module")
def counts(population):
    rng = np.random.default_rng(5)
    years, male = rng.integers(1, 6, 250), population.records.sex == "male"
    young = rng.poisson(years * np.exp(0.3 * (population.records.tarsus - 10) + male))
    return population.records.assign(young=young, years=years, days=365 * years)


def test_a_counts_ratios_are_the_same_in_any_unit_of_exposure_and_with_an_offset(population, counts):
    years, days, offset = (
        known_fit(population.model(formula, data=counts, family="poisson", **keys), {"animal": 0.1, "residual": 0.15})
        for formula, keys in (
            ("young ~ sex + animal(id)", {"exposure": "years"}),
            ("young ~ sex + animal(id)", {"exposure": "days"}),
            ("young ~ sex + offset(log(years)) + animal(id)", {}),
        )
    )
    assert ratios(years)[["h2", "h2_latent"]].tolist() == pytest.approx(
        [0.1 / (0.25 + 1 / counts.young.mean()), 0.4], rel=3e-3
    )
    one_year = years.heritability(exposure=1, include_fixed=True).summary()["mean"].to_dict()
    for other, unit in ((days, 365), (offset, 1)):
        assert ratios(other).to_dict() == pytest.approx(ratios(years).to_dict(), rel=1e-3)
        found = other.heritability(exposure=unit, include_fixed=True).summary()["mean"]
        assert found.to_dict() == pytest.approx(one_year, rel=1e-3)
    for sex, rows in counts.groupby("sex"):
        h2 = years.heritability(at={"sex": sex}, exposure=2)["h2"].mean()
        assert h2 == pytest.approx(0.1 / (0.25 + rows.years.sum() / rows.young.sum() / 2), rel=0.02)


def test_each_level_of_a_count_has_its_own_rate(population, counts):
    model = population.model("young ~ sex + animal(0 + sex|id)", data=counts, family="poisson", overdispersion=False)
    found = ratios(known_fit(model, {"animal": [[0.3, 0.1], [0.1, 0.3]]}))
    for sex, mean in counts.groupby("sex").young.mean().items():
        assert found[f"h2[sex[{sex}]]"] == pytest.approx(0.3 / (0.3 + 1 / mean), rel=0.03)


def test_a_threshold_traits_residual_counts_once(population):
    formulas = ["tarsus ~ animal(id) + (1|nest)", "survived ~ animal(id) + (1|nest)"]
    model = population.model(formulas, family={"survived": "binomial"})
    fit = known_fit(model, {"animal": [[1, 0.3], [0.3, 0.5]], "nest": [[0.2, 0.1], [0.1, 0.25]]})
    draws = named(fit)
    assert draws["h2[survived]"] == pytest.approx(0.5 / 1.75)
    assert draws["h2_latent[survived]"] == pytest.approx(0.5 / 0.75)
    assert "h2_observed[survived]" in draws and "h2_observed[tarsus]" not in draws
    residual = draws["variance[residual, tarsus]"]
    covariance = 0.4 + draws["correlation[residual, tarsus, survived]"] * np.sqrt(residual)
    expected = covariance / np.sqrt(1.75 * (1.2 + residual))
    assert fit.p_matrix().correlations()["tarsus; survived"] == pytest.approx(expected)


def test_a_trait_measured_once_beside_repeated_ones_counts_its_residual_once(population, repeated):
    model = population.model(["y ~ animal(id) + (1|id)", "tarsus ~ animal(id)"], data=repeated)
    fit = known_fit(model, {"animal": [[1, 0.3], [0.3, 0.5]]})
    draws = named(fit)
    residual = draws["variance[residual, tarsus]"]
    assert draws["h2[tarsus]"] == pytest.approx(0.5 / (0.5 + residual))
    assert "repeatability[y]" in draws and "repeatability[tarsus]" not in draws
    assert fit.covariance("residual").draws[:, 1, 1] == pytest.approx(residual)
    # A new record of the trait does not inherit the residual of the old one.
    found = fit.predict(repeated.iloc[::3]).query("trait == 'tarsus'")
    assert (found["new_q97.5"] - found["new_q2.5"]).mean() > 0.95 * 3.92 * np.sqrt(residual.mean())


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"exposure": 1}, "is for counts"),
        ({"at": {"x": [1, 2]}}, "one value for each"),
        ({"at": {"xx": 1}}, "Did you mean 'x'"),
    ],
)
def test_conditions_that_cannot_be_set_are_refused(norm, keys, message):
    with pytest.raises(ab.InputError, match=message):
        norm.heritability(**keys)


def test_a_fixed_covariate_has_no_reaction_norm(gaussian):
    with pytest.raises(ab.InputError, match="no random slope on 'age'"):
        gaussian.heritability_along("age")
