"""What an author takes from a fit: modes, the table, the methods, the figures and ArviZ."""

import warnings

import animalbayes as ab
import numpy as np
import pandas as pd
import pytest
from animalbayes.fitting.engines import ENGINES
from animalbayes.results.estimates import Estimates
from scipy import optimize, stats

from .conftest import known_fit


def test_modes_and_highest_density_intervals():
    gamma, steps = stats.gamma(4), (np.arange(4000) + 0.5) / 4000
    draws = {"skewed": gamma.ppf(steps), "bounded": stats.expon.ppf(steps), "known": np.full(4000, 2.0)}
    table = Estimates("", draws).summary(mode=True, hdi=0.9)[["mode", "hdi_low", "hdi_high"]]
    tail = optimize.brentq(lambda p: gamma.pdf(gamma.ppf(p)) - gamma.pdf(gamma.ppf(p + 0.9)), 1e-6, 0.099)
    assert table.loc["skewed"].tolist() == pytest.approx([3, *gamma.ppf([tail, tail + 0.9])], rel=0.03)
    assert table.loc["bounded"].tolist() == pytest.approx([0, 0, np.log(10)], abs=0.02)
    assert table.loc["known"].tolist() == [2, 2, 2]
    with pytest.raises(ab.InputError, match="between 0 and 1"):
        Estimates("", draws).summary(hdi=95)


def test_the_table_has_every_estimate_and_keeps_names_as_text(population):
    records = population.records.assign(sex=population.records.sex.replace({"male": "a|b_{c}&<i>%"}))
    fit = ab.fit(population.model("tarsus ~ 0 + sex + animal(id)", data=records))
    table, h2 = fit.table("median", hdi=True), fit.summary(hdi=True).loc["h2"]
    assert len(table.frame) == len(fit.summary())
    median, _, interval = table.frame.loc["Heritability", "h2"]
    assert [*map(float, [median, *interval.split(" to ")])] == pytest.approx(
        h2[["q50", "hdi_low", "hdi_high"]], abs=0.005
    )
    assert {line.replace(r"\|", "").count("|") for line in table.markdown().splitlines()} == {5}
    assert r"a\textbar{}b\_\{c\}\&\textless{}i\textgreater{}\%" in table.latex()
    assert "<i>" not in table._repr_html_()


def test_the_methods_state_the_model_the_priors_the_engine_and_the_versions(binary):
    text = binary.methods()
    expected = [binary.model.formula, "250 records", "logit link", "the pedigree", "expectation propagation"]
    for words in (*expected, *binary.model.prior_descriptions.values(), *binary.versions.values()):
        assert words in text


def test_the_figure_has_every_variance_and_correlation(population):
    fit = ab.fit(population.model("mvbind(mass, tarsus, age) ~ animal(id)"))
    titles = {" ".join(panel.get_title("left").split()) for panel in fit.plot().axes}
    assert titles >= set(fit.design.hyper_names) and len(titles) == 15


def test_the_variance_partition_adds_up_with_the_link(binary):
    panel = binary.plot_variances().axes[0]
    assert [label.get_text() for label in panel.get_yticklabels()] == ["animal", "link"]
    h2 = binary.draws["h2"].mean()
    assert [bar.get_width() for bar in panel.patches] == pytest.approx([h2, 1 - h2])


def test_the_report_maps_an_autoregressive_surface(tmp_path):
    from animalbayes.results.report.figures import surfaces

    row, column = np.indices((8, 14)).reshape(2, -1)
    y = 3 * np.exp(-((row - 6) ** 2 + (column - 3) ** 2) / 6) + np.random.default_rng(0).normal(0, 0.1, len(row))
    field = pd.DataFrame({"row": row + 11, "column": column + 1, "y": y})
    fit = known_fit(ab.Model("y ~ ar1(row, column)", field), {"row:column": 1, "residual": 0.05})
    panel = surfaces(fit).axes[0]
    mesh = panel.collections[0]
    i, j = np.unravel_index(mesh.get_array().argmax(), mesh.get_array().shape)
    assert (panel.get_xlabel(), *mesh.get_coordinates()[i, j] + 0.5) == ("column", 4, 17)
    fit.save(tmp_path)
    assert 'alt="surface"' in (tmp_path / "report.html").read_text(encoding="utf-8")


def assert_arviz_works(fit):
    import arviz as az
    import matplotlib
    from matplotlib import pyplot

    matplotlib.use("Agg")
    tree, first = fit.to_arviz(), fit.design.hyper_names[0]
    with warnings.catch_warnings(action="ignore"):
        summary, loo = az.summary(tree, round_to="none"), az.loo(tree)
        assert summary.loc[first, "r_hat"] < 1.02
        assert summary.loc[first, "mean"] == pytest.approx(fit.draws[first].mean())
        assert loo.n_data_points == fit.design.record_count and np.isfinite(loo.elpd)
        assert list(az.compare({"one": tree, "other": tree}, round_to="none")["elpd"]) == pytest.approx([loo.elpd] * 2)
        assert "variance" in az.plot_rank(tree, var_names=["variance"]).data
        assert set(az.plot_ppc_dist(tree, num_samples=3).data.data_vars) == set(fit.design.traits)
    pyplot.close("all")
    return loo


@pytest.mark.parametrize(
    "engine", [pytest.param(name, marks=[pytest.mark.slow] * (name == "stan-marginal")) for name in ENGINES]
)
def test_arviz_works_on_every_engines_tree(population, engine):
    assert_arviz_works(ab.fit(population.model("mass ~ age + animal(id)"), engine))


def test_arviz_takes_several_traits_with_gaps_and_gives_the_engines_own_loo(bivariate, population):
    loo = assert_arviz_works(bivariate)
    assert -2 * loo.elpd == pytest.approx(bivariate.criteria["loo"], abs=1)
    assert loo.pareto_k.max() < 0.7
    table = bivariate.to_arviz()["observed_data"]["response"].to_pandas()
    assert np.array_equal(table, population.records[["mass", "tarsus"]], equal_nan=True)


def test_point_estimates_have_every_ratio_by_the_delta_method(population, tmp_path):
    fit = ab.fit(population.model("mvbind(mass, tarsus) ~ animal(id)"), "reml")
    estimate, root = fit.posterior.estimate, fit.posterior.estimate_root

    def correlation(values):
        genetic, residual = (block.matrix(values) for block in fit.design.covariances)
        return (genetic + residual)[0, 1] / np.sqrt(np.diag(genetic + residual).prod())

    for row, function in (
        (fit.summary().loc["h2[mass]"], lambda values: values[0] / (values[0] + values[2])),
        (fit.heritability().summary().loc["h2[mass]"], lambda values: values[0] / (values[0] + values[2])),
        (fit.p_matrix().correlations().summary().iloc[0], correlation),
    ):
        centre, error = function(estimate), np.linalg.norm(optimize.approx_fprime(estimate, function) @ root)
        assert row[["mean", "sd", "q97.5"]].tolist() == pytest.approx([centre, error, centre + 1.96 * error], rel=1e-4)
    assert list(fit.table().frame.columns) == ["Estimate", "SE"]
    fit.save(tmp_path)
    for text in (repr(fit), fit.methods(), (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert "REML" in text and "prior" not in text.lower()
