import json

import animalbayes as ab
import numpy as np
import pandas as pd
import pytest
import xarray


@pytest.fixture(scope="module")
def saved(binary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    binary.save(folder)
    return folder


def test_a_saved_fit_loads_whole(binary, saved, population):
    loaded = ab.load(saved)
    assert repr(loaded) == repr(binary)
    assert loaded.summary().equals(binary.summary())
    assert loaded.breeding_values().equals(binary.breeding_values())
    assert loaded.criteria == binary.criteria
    assert np.array_equal(
        loaded.genetic_trend("cohort", draws=50).draws, binary.genetic_trend("cohort", draws=50).draws
    )
    assert loaded.predict(population.records.head(), draws=50).equals(
        binary.predict(population.records.head(), draws=50)
    )


def test_the_files_hold_what_the_fit_does(binary, saved):
    table = pd.read_csv(saved / "summary.csv", index_col="parameter")
    pd.testing.assert_frame_equal(table, binary.summary())
    run = json.loads((saved / "run.json").read_text(encoding="utf-8"))
    assert (run["seed"], run["criteria"]["dic"], run["priors"]) == (
        1,
        binary.criteria["dic"],
        binary.model.prior_descriptions,
    )
    with xarray.open_datatree(saved / "posterior.nc") as tree:
        assert tree.identical(binary.to_arviz())
        assert np.array_equal(
            np.ravel(tree.posterior["variance"].sel(component="animal")), binary.draws["variance[animal]"][0]
        )
        assert list(tree["breeding_values"]["id"].values) == list(binary.breeding_values().index)


def test_arviz_reads_the_tree_under_the_summarys_names(bivariate):
    import arviz

    tree = bivariate.to_arviz(draws=200)
    table = arviz.summary(tree, kind="stats", round_to="none")
    assert set(table.index) == set(bivariate.summary().index)
    assert table.loc["h2[mass]", "mean"] == pytest.approx(bivariate.draws["h2[mass]"].mean())
    drawn = tree["breeding_values"]["animal, tarsus"].mean(["chain", "draw"]).to_numpy()
    assert np.corrcoef(drawn, bivariate.breeding_values("tarsus")["mean"])[0, 1] > 0.98


def test_the_same_seed_gives_the_same_files(binary, saved, tmp_path):
    ab.fit(binary.model).save(tmp_path)
    for name in ("summary.csv", "breeding_values.csv", "posterior.nc", "predictive_check.png"):
        assert (tmp_path / name).read_bytes() == (saved / name).read_bytes()


def test_users_text_stays_text(population, tmp_path):
    renamed = {"a0": "=1+1", "a2": "<script>alert(1)</script>", "a4": "007", "a6": "-5"}
    records = population.records.replace(renamed).rename(columns={"tarsus": r"$\frac$ <b>/cm"})
    records["sex"] = records["sex"].replace({"male": r"<i>$\x$"})
    fit = ab.fit(
        ab.Model(r"`$\frac$ <b>/cm` ~ sex + animal(id)", records, pedigree=population.pedigree.replace(renamed))
    )
    fit.save(tmp_path)
    for page in ((tmp_path / "report.html").read_text(encoding="utf-8"), fit._repr_html_()):
        assert "&lt;b&gt;" in page and not any(tag in page for tag in ("<b>", "<i>", "<script"))
    written = pd.read_csv(tmp_path / "breeding_values.csv", dtype=str)["id"]
    assert {"'=1+1", "007", "-5"} <= set(written)
    assert set(renamed.values()) <= set(ab.load(tmp_path).breeding_values().index)


def test_what_is_not_a_saved_fit_is_refused(gaussian, tmp_path):
    with pytest.raises(ab.InputError, match="not a saved fit"):
        ab.load(tmp_path)
    gaussian.save(tmp_path)
    arrays, header = tmp_path / "saved" / "posterior.npz", tmp_path / "saved" / "posterior.json"
    arrays.write_bytes(arrays.read_bytes()[:1000])
    with pytest.raises(ab.InputError, match="damaged"):
        ab.load(tmp_path)
    header.write_text('{"format_version": 99}')
    with pytest.raises(ab.InputError, match="format 99"):
        ab.load(tmp_path)


def test_a_huge_fit_is_saved_without_joint_draws_and_still_gives_them(gaussian, monkeypatch, tmp_path):
    monkeypatch.setattr("animalbayes.results.joint_draws.AFFORDABLE_VALUES", 1000)
    ab.fit(gaussian.model).save(tmp_path)
    loaded = ab.load(tmp_path)
    assert "breeding_values" not in loaded.to_arviz().children
    assert not (tmp_path / "predictive_check.png").exists()
    assert loaded.to_arviz(draws=40)["breeding_values"]["animal"].shape == (4, 10, 250)
