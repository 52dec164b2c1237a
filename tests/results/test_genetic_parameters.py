import animalbayes as ab
import numpy as np
import pandas as pd
import pytest


def test_the_fixed_effects_variance_can_be_included(gaussian, population):
    draws = {name: values.ravel() for name, values in gaussian.draws.items()}
    fixed = draws["beta[age]"] ** 2 * population.records.dropna().age.var(ddof=0)
    expected = draws["variance[animal]"] / (draws["variance[animal]"] + draws["variance[residual]"] + fixed)
    assert gaussian.heritability(include_fixed=True)["h2"] == pytest.approx(expected)
    assert gaussian.heritability()["h2"] == pytest.approx(draws["h2"])
    assert "with the fixed effects' variance" in gaussian.heritability(include_fixed=True).caption
    assert "without the fixed effects' variance" in " ".join(gaussian.scales)


def test_the_summary_names_both_scales(binary, gaussian):
    assert "h2_observed" not in gaussian.summary().index
    assert 0 < binary.summary().loc["h2_observed", "mean"] < binary.summary().loc["h2", "mean"]
    assert "link scale (logit)" in " ".join(binary.scales)


def test_inbred_lines_get_the_scaled_heritability(population, gaussian):
    matrix = pd.DataFrame(2 * population.relationship, population.ids, population.ids)
    fit = ab.fit(population.model("tarsus ~ 1 + animal(id)", pedigree=None, relationship=matrix))
    additive = (np.diag(matrix).mean() - matrix.to_numpy().mean()) * fit.draws["variance[animal]"]
    assert fit.draws["h2_scaled"] == pytest.approx(additive / (additive + fit.draws["variance[residual]"]))
    assert "h2_scaled" not in gaussian.draws


def test_evolvability(gaussian, population):
    mean = gaussian.draws["beta[Intercept]"] + gaussian.draws["beta[age]"] * population.records.dropna().age.mean()
    assert gaussian.evolvability()["evolvability"] == pytest.approx(
        (gaussian.draws["variance[animal]"] / mean**2).ravel()
    )
    counts = ab.fit(population.model("eggs ~ age + animal(id)", family="poisson"))
    assert counts.evolvability()["evolvability"] == pytest.approx(counts.draws["variance[animal]"].ravel())
    with pytest.raises(ab.InputError, match="true zero"):
        ab.fit(population.model("age ~ 1 + animal(id)")).evolvability()


def test_the_g_matrix_and_the_breeders_equation(bivariate):
    draws = {name: values.ravel() for name, values in bivariate.draws.items()}
    variances = draws["variance[animal, mass]"], draws["variance[animal, tarsus]"]
    covariance = draws["correlation[animal, mass, tarsus]"] * np.sqrt(variances[0] * variances[1])
    assert bivariate.g_matrix().mean.loc["tarsus", "mass"] == pytest.approx(covariance.mean())
    assert bivariate.selection_response(gradient={"mass": 0.2})["response[tarsus]"] == pytest.approx(0.2 * covariance)
    genetic = bivariate.g_matrix().draws
    expected = genetic @ np.linalg.inv(genetic + bivariate.covariance("residual").draws) @ [1, -0.5]
    response = bivariate.selection_response(differential={"tarsus": -0.5, "mass": 1})
    assert response["response[mass]"] == pytest.approx(expected[:, 0])
    with pytest.raises(ab.InputError, match="one for tarsus too"):
        bivariate.selection_response(differential={"mass": 1})


def test_with_one_trait_the_response_is_h2_times_the_differential(gaussian):
    response = gaussian.selection_response(differential={"mass": 2})
    assert response["response[mass]"] == pytest.approx(2 * gaussian.draws["h2"].ravel())


def test_a_heavy_tail_under_an_inverse_gamma_is_noted(population, binary):
    few = population.records.iloc[:80]
    priors = {"variance": "inv_gamma(0.5, 0.5)", "beta": "normal(0, 100)"}
    fit = ab.fit(population.model("survived ~ 1 + animal(id)", data=few, family="binomial", priors=priors))
    assert any("read the median" in note for note in fit.notes)
    assert not any("read the median" in note for note in binary.notes)


def test_heritability_along_a_reaction_norm(population):
    fit = ab.fit(population.model("tarsus ~ age + animal(1 + age|id)"))
    draws = {name: values.ravel() for name, values in fit.draws.items()}
    level, slope = draws["variance[animal]"], draws["variance[animal, age]"]
    covariance = fit.posterior.hyper[0, :, -1] * np.sqrt(level * slope)
    additive = level + 2 * 0.5 * covariance + 0.5**2 * slope
    along = fit.heritability_along("age", [0, 0.5])
    assert along["h2[age=0]"] == pytest.approx(level / (level + draws["variance[residual]"]))
    assert along["h2[age=0.5]"] == pytest.approx(additive / (additive + draws["variance[residual]"]))
    assert len(fit.heritability_along("age").summary()) == 18
    assert fit.covariance("animal").draws[:, 0, 1] == pytest.approx(covariance)
    with pytest.raises(ab.InputError, match="'sex' is not a known covariate"):
        fit.heritability_along("sex")


@pytest.mark.parametrize("response", ["log(size)", "log(1000 * size)", "log10(size)", "log2(size)", "sqrt(size)"])
def test_evolvability_is_that_of_the_trait_as_measured(population, response):
    records = population.records.assign(size=np.exp(0.05 * population.records.tarsus))
    fits = (ab.fit(population.model(f"{trait} ~ animal(id)", data=records)) for trait in (response, "I(size / 7)"))
    found, expected = (fit.evolvability().summary()["mean"] for fit in fits)
    assert found.to_dict() == pytest.approx(expected.to_dict(), rel=0.05)
    assert found["cv_a"] == pytest.approx(np.sqrt(found["evolvability"]), rel=0.05)


def test_a_logarithm_inside_other_arithmetic_has_no_evolvability(population):
    with pytest.raises(ab.InputError, match="plain logarithm"):
        ab.fit(population.model("I(100 * log(tarsus)) ~ animal(id)")).evolvability()


def test_a_shape_without_an_upper_bound_is_noted(population):
    def notes(eggs):
        model = population.model(
            "eggs ~ animal(id)", data=population.records.assign(eggs=eggs), family="negative_binomial"
        )
        return " ".join(ab.fit(model).notes)

    rng = np.random.default_rng(0)
    assert "no upper bound on shape" in notes(rng.poisson(5, 250))
    assert "no upper bound" not in notes(rng.negative_binomial(2, 0.1, 250))
