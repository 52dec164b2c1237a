"""A study that a release left in each format still resumes. The folders are never regenerated."""

import shutil
from pathlib import Path

import animalbayes as ab
import pandas as pd
import pytest


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format-*")), ids=lambda folder: folder.name)
def folder(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_stored_study_resumes_in_another_version(folder):
    edit(folder / "progress.jsonl", '"0.1.0"', '"0.0.1"')
    study = ab.Study.from_file(folder / "study.toml", replicates=4)
    resumed = study.run(folder, workers=1)
    assert "and 3 from an earlier run" in str(resumed)
    pd.testing.assert_frame_equal(resumed.replicates, study.run(workers=1).replicates, atol=0.02, rtol=0.02)


def test_fits_of_other_random_data_are_not_paired_with_new_ones(folder):
    edit(folder / "progress.jsonl", "1184220801", "7")
    with pytest.raises(ab.InputError, match="other random numbers"):
        ab.Study.from_file(folder / "study.toml", replicates=4).run(folder, workers=1)
    assert "\n0 fits in" in str(ab.Study.from_file(folder / "study.toml").run(folder, workers=1))
