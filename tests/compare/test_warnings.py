import warnings

import animalbayes as ab
import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def records():
    rng = np.random.default_rng(0)
    group = np.arange(200) % 20
    return pd.DataFrame({"y": rng.normal(size=20)[group] + rng.normal(size=200), "group": group, "site": "north"})


def test_a_caution_is_a_warning_at_the_callers_line(records):
    with pytest.warns(ab.FitWarning, match="has one level") as caught:
        fit = ab.fit(ab.Model("y ~ (1|group) + (1|site)", records))
    assert [str(warning.message) for warning in caught] == [note for note in fit.notes if "Caution:" in note]
    assert {warning.filename for warning in caught} == {__file__}


def test_a_plain_note_is_no_warning(records):
    with warnings.catch_warnings(action="error"):
        fit = ab.fit(ab.Model("y ~ (1|group)", records.assign(y=records["y"].shift())))
    assert "no response" in fit.notes[0]
