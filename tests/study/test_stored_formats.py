"""A study that a release left in each format still resumes. The folders are never regenerated."""

import shutil
from pathlib import Path

import animalbayes as ab
import pandas as pd
import pytest
from animalbayes.study.plan import specification as outline
from animalbayes.study.run import journal


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format-*")), ids=lambda folder: folder.name)
def folder(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_stored_study_resumes_in_another_version(folder):
    study = ab.Study.from_file(folder / "study.toml", replicates=4)
    resumed = study.run(folder, workers=1)
    assert "and 3 from an earlier run" in str(resumed)
    pd.testing.assert_frame_equal(resumed.replicates, study.run(workers=1).replicates, atol=0.02, rtol=0.02)


def test_fits_of_other_random_data_are_not_paired_with_new_ones(folder):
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
    model, fitted = make_model("y ~ sex + animal(id)"), outline.fitted_parameters
    with monkeypatch.context() as earlier:
        earlier.setattr(journal, "version", lambda _: "0.0.1")
        earlier.setattr(outline, "fitted_parameters", lambda fit: {k: 1.01 * x for k, x in fitted(fit).items()})
        ab.Study(model, "bias", replicates=1, **keys).run(tmp_path, workers=1)
        expected = ab.Study(model, "bias", replicates=2, **keys).run(workers=1)
    with pytest.raises(ab.InputError, match="changed: parameter values"):
        ab.Study(model, "bias", replicates=2, **keys | changed).run(tmp_path, workers=1)
    resumed = ab.Study(model, "bias", replicates=2, **keys).run(tmp_path, workers=1)
    pd.testing.assert_frame_equal(resumed.replicates, expected.replicates, check_exact=True)
    pd.testing.assert_frame_equal(resumed.settings, expected.settings, check_exact=True)
