import json
import re

import animalbayes as ab
import pandas as pd
import pytest
from animalbayes.fitting import fits as fitting
from animalbayes.fitting.engines import run_engine


@pytest.fixture
def stan_is(monkeypatch):
    def install(sample):
        def run(design, engine, seed):
            return sample(design) if engine == "stan" else run_engine(design, engine, seed=seed)

        monkeypatch.setattr(fitting, "run_engine", run)

    return install


def broken(design):
    raise ab.EngineError("the compiler crashed")


def test_a_binary_trait_shows_the_failure_and_its_cure(binary, stan_is, chained, tmp_path):
    stan_is(chained)
    comparison = ab.compare_engines(binary.model)
    assert (comparison.verdict, comparison.verdicts) == ("agree", {"laplace": "agree", "laplace-classic": "differ"})
    assert comparison.timing.loc["stan", "ess_per_second"] == comparison.fits["stan"].summary()["ess"].min() / 4
    assert comparison.save(tmp_path) == tmp_path
    assert json.loads((tmp_path / "comparison.json").read_text())["verdicts"] == comparison.verdicts
    assert len(pd.read_csv(tmp_path / "comparison.csv")) == 2 * len(binary.summary().query("sd > 1e-12"))
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "You can use laplace for this model" in page
    sources = re.findall(r'(?:src|href)="(.{5})', page)
    assert set(sources) == {"data:"} and len(sources) == 1 + len(list(tmp_path.glob("*.png"))) == 5


def test_the_trees_share_their_names_and_coordinates(binary, chained):
    trees = ab.compare_fits([binary, ab.Fit(binary.model, chained(binary.design))]).to_arviz()
    for group in ("posterior", "breeding_values"):
        first, second = (tree[group].to_dataset().isel(chain=0, draw=0, drop=True) for tree in trees.values())
        assert list(first) == list(second) and first.coords.equals(second.coords)


def test_a_failed_reference_or_candidate_cannot_give_agreement(gaussian, chained):
    passed, failed = (ab.Fit(gaussian.model, chained(gaussian.design, failures=x)) for x in ((), ("R-hat is 1.3.",)))
    comparison = ab.compare_fits([gaussian, failed])
    assert comparison.verdict == "inconclusive" and "failed its own diagnostics" in comparison.recommendation
    assert ab.compare_fits([passed, failed, gaussian]).verdicts == {"stan-2": "inconclusive", "laplace": "agree"}


def test_correlations_count_in_the_verdict(bivariate, chained):
    reference = chained(bivariate.design)
    reference.hyper[..., -1] -= 0.5 * reference.hyper[..., -1].std()
    comparison = ab.compare_fits([bivariate, ab.Fit(bivariate.model, reference)])
    assert comparison.verdict == "differ"
    assert list(comparison.table.query("verdict == 'differ'").xs("laplace").index) == [bivariate.design.hyper_names[-1]]


def test_when_stan_fails_the_laplace_fit_is_saved_and_an_earlier_result_kept(gaussian, stan_is, chained, tmp_path):
    stan_is(broken)
    with pytest.warns(ab.FitWarning, match="stan did not finish"):
        partial = ab.compare_engines(gaussian.model)
    assert partial.verdicts == {"laplace": "inconclusive", "stan": "inconclusive"}
    assert "the compiler crashed" in repr(partial)
    assert partial.save(tmp_path) == tmp_path
    assert ab.load(tmp_path / "laplace").summary().equals(gaussian.summary())
    stan_is(chained)
    ab.compare_engines(gaussian.model).save(tmp_path)
    assert partial.save(tmp_path) == tmp_path / "incomplete"
    assert json.loads((tmp_path / "comparison.json").read_text())["verdicts"] == {"laplace": "agree"}
    assert ab.compare_fits([tmp_path / "incomplete" / "laplace", ab.fit(gaussian.model, seed=5)]).verdict == "agree"


def test_fits_of_different_models_or_data_are_refused(gaussian, population):
    others = {
        "formulas": population.model("mass ~ 1 + animal(id)"),
        "data": population.model("mass ~ age + animal(id)", data=population.records.iloc[1:]),
        "priors": population.model("mass ~ age + animal(id)", priors={"sd": "half_normal(1)"}),
    }
    for difference, model in others.items():
        with pytest.raises(ab.InputError, match=f"different {difference}"):
            ab.compare_fits([gaussian, ab.fit(model)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engines": ["laplace", "laplace"]}, "two engines"),
        ({"engines": ["laplace", "stann"]}, "Did you mean 'stan'"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_bad_requests_are_refused(gaussian, options, message):
    with pytest.raises(ab.InputError, match=message):
        ab.compare_engines(gaussian.model, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "verdicts"),
    [("sparrow_mass", {"laplace": "agree"}), ("island_binary", {"laplace": "agree", "laplace-classic": "differ"})],
)
def test_the_verdicts_against_stan_itself(shared, tmp_path, case, verdicts):
    ab.compare_engines(ab.Model.from_file(shared / "cases" / f"{case}.toml")).save(tmp_path)
    assert ab.compare_fits([tmp_path / engine for engine in (*verdicts, "stan")]).verdicts == verdicts


def test_reml_is_shown_and_decides_nothing(gaussian, binary, stan_is, chained, tmp_path):
    stan_is(chained)
    comparison = ab.compare_engines(gaussian.model, ["laplace", "stan", "reml"], tolerance=ab.Tolerance(mean=0.15))
    assert comparison.verdicts == {"laplace": "agree"} and set(comparison.table.loc["reml", "verdict"]) == {""}
    assert comparison.table.loc[("reml", "h2"), "mean"] == comparison.fits["reml"].summary().loc["h2", "mean"]
    alone = ab.compare_fits([comparison.fits["reml"], gaussian])
    assert (alone.reference, alone.verdict) == ("laplace", "inconclusive") and "add the engine stan" in str(alone)
    alone.save(tmp_path)
    assert "shown, and not judged" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert ab.load(tmp_path / "reml").summary().equals(comparison.fits["reml"].summary())
    with pytest.raises(ab.InputError, match="for Gaussian traits"):
        ab.compare_engines(binary.model, ["laplace", "reml"])
