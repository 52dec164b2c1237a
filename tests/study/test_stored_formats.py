"""A study that a release left in each format still resumes. The folders are never regenerated.

`next_replicate.csv` has what the release itself gave for one replicate more than the folder holds.
"""

import json
import shutil
from pathlib import Path

import animalbayes as ab
import numpy as np
import pandas as pd
import pytest
from animalbayes.study.plan import specification

HERE = Path(__file__).parent
pytestmark = pytest.mark.filterwarnings("ignore:Caution")


def copy_of(name, tmp_path):
    return shutil.copytree(HERE / name, tmp_path / "stored")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr(ab.StudyResult, "save", lambda result, folder: None)


@pytest.mark.parametrize("name", [folder.name for folder in sorted(HERE.glob("format-*"))])
def test_a_stored_study_goes_on_as_its_release_would_have(name, tmp_path):
    folder = copy_of(name, tmp_path)
    stored, expected = (
        (folder / "progress.jsonl").read_text().count("\n") - 1,
        pd.read_csv(folder / "next_replicate.csv"),
    )
    count = stored // len(expected) + 1
    resumed = ab.Study.from_file(folder / "study.toml", replicates=count).run(folder, workers=1)
    assert f"and {stored} from an earlier run" in str(resumed)
    new = resumed.replicates.query("replicate == @count").reset_index()
    assert new["seed"].tolist() == expected["seed"].tolist()
    assert set(new.filter(regex="^(variance|correlation|shape).*:true")) <= set(expected)
    for parameter in (column.removesuffix(":true") for column in expected.filter(like=":true")):
        np.testing.assert_array_equal(new[f"{parameter}:true"], expected[f"{parameter}:true"])
        assert (
            (new[f"{parameter}:mean"] - expected[f"{parameter}:mean"]).abs() / expected[f"{parameter}:sd"]
        ).max() < 0.15
    again = ab.Study.from_file(folder / "study.toml", replicates=count).run(folder, workers=1)
    assert "\n0 fits in" in str(again)
    pd.testing.assert_frame_equal(again.replicates, resumed.replicates)


def test_ratios_under_two_definitions_are_kept_apart(tmp_path):
    folder = copy_of("format-1-exposure", tmp_path)
    first = json.loads((folder / "progress.jsonl").read_text().splitlines()[1])
    result = ab.Study.from_file(folder / "study.toml", replicates=3).run(folder, workers=1)
    assert result.replicates["old_h2:mean"][0] == first["h2:mean"] and "old_h2" in str(result)
    assert (result.replicates["h2:mean"].notna() == (result.replicates["replicate"] == 3)).all()


@pytest.mark.parametrize(
    ("name", "old", "new", "changed"),
    [
        ("format-1-counts", '"poisson"', '"poisson"\noverdispersion = true', "model or data"),
        ("format-1-counts", "sex + ", "", "model or data"),
        ("format-1-counts", "[0.3]", "[0.31]", "parameter values"),
        ("format-1-exposure", "0.4]", "0.41]", "parameter values"),
        ("format-1-shape", "family", 'priors = {shape = "gamma(2, 1)"}\nfamily', "model or data"),
    ],
)
def test_a_stored_study_is_refused_if_it_was_changed(tmp_path, name, old, new, changed):
    folder = copy_of(name, tmp_path)
    edit(folder / "study.toml", old, new)
    study = ab.Study.from_file(folder / "study.toml")
    with pytest.raises(ab.InputError, match=f"changed: {changed}"):
        study.run(folder, workers=1)


def test_a_file_that_only_the_old_defaults_allow_resumes_its_own_folder(tmp_path):
    folder = copy_of("format-1-traits", tmp_path)
    edit(folder / "study.toml", "[parameters]", '[parameters]\n"correlation[cohort, y, z]" = 0')
    with pytest.raises(ab.InputError, match="no parameter 'correlation"):
        ab.Study.from_file(folder / "study.toml", resuming=tmp_path)
    assert "\n0 fits in" in str(ab.Study.from_file(folder / "study.toml", resuming=folder).run(folder, workers=1))


def test_fits_of_other_random_data_are_not_paired_with_new_ones(tmp_path):
    folder = copy_of("format-1", tmp_path)
    edit(folder / "progress.jsonl", "1184220801", "7")
    with pytest.raises(ab.InputError, match="other random numbers"):
        ab.Study.from_file(folder / "study.toml", replicates=4).run(folder, workers=1)
    assert "\n0 fits in" in str(ab.Study.from_file(folder / "study.toml").run(folder, workers=1))


@pytest.mark.parametrize(
    ("keys", "changed"),
    [
        ({"vary": "h2", "values": [0.1, 0.3]}, {"values": [0.1, 0.301]}),
        ({"parameters": {"variance[animal]": 1.0}, "from_fit": True}, {"parameters": {"variance[animal]": 1.001}}),
        ({"parameters": {"variance[animal]": 50.0}, "from_fit": True}, {"parameters": {}}),
    ],
)
def test_values_from_an_earlier_versions_fit_are_kept(make_model, tmp_path, monkeypatch, keys, changed):
    model, fitted = make_model("y ~ sex + animal(id)"), specification.fitted_parameters
    with monkeypatch.context() as earlier:
        earlier.setattr(specification, "fitted_parameters", lambda fit: {k: 1.5 * x for k, x in fitted(fit).items()})
        ab.Study(model, "bias", replicates=1, **keys).run(tmp_path, workers=1)
        expected = ab.Study(model, "bias", replicates=2, **keys).run(workers=1)
    with pytest.raises(ab.InputError, match="changed: parameter values"):
        ab.Study(model, "bias", replicates=2, **keys | changed).run(tmp_path, workers=1)
    resumed = ab.Study(model, "bias", replicates=2, **keys).run(tmp_path, workers=1)
    pd.testing.assert_frame_equal(resumed.replicates, expected.replicates, check_exact=True)
    pd.testing.assert_frame_equal(resumed.settings, expected.settings, check_exact=True)
