"""A fit saved in each released format still opens whole. The folders are never regenerated."""

from pathlib import Path

import animalbayes as ab
import numpy as np
import pandas as pd
import pytest


@pytest.mark.parametrize("folder", sorted(Path(__file__).parent.glob("format-*")), ids=lambda folder: folder.name)
def test_a_stored_fit_opens_whole(folder):
    fit = ab.load(folder)
    pd.testing.assert_frame_equal(fit.summary(), pd.read_csv(folder / "summary.csv", index_col=0))
    stored = pd.read_csv(folder / "breeding_values.csv", index_col="id", dtype={"id": str})
    pd.testing.assert_frame_equal(fit.breeding_values(), stored)
    draws = fit.to_arviz(draws=2000)["breeding_values"]["animal"].to_numpy().reshape(-1, len(stored))
    assert np.abs((draws.mean(axis=0) - stored["mean"]) / stored["sd"]).max() < 0.15
