"""Whole fits of random small problems, against exact references that share no code with the engine."""

from importlib import import_module

import pytest


@pytest.fixture
def sweep(monkeypatch, pytestconfig):
    """The reports are not installed with the package."""
    monkeypatch.syspath_prepend(pytestconfig.rootpath)
    return import_module("reports.sweep").sweep


def test_slopes_and_traits_on_few_levels_are_exact(sweep):
    """Seeds on which an interpolant that judged itself was silently wrong, or gave up."""
    rows = sweep([1, 5, 43])
    assert not rows.failed.any() and (rows.of_limit <= 1).all(), rows.to_string()


@pytest.mark.slow
def test_no_error_is_silent_and_few_fits_fail(sweep):
    rows = sweep(range(300))
    silent = rows[~(rows.of_limit <= 1) & ~rows.failed]
    assert silent.empty, silent.to_string()
    assert rows.failed.mean() < 0.01
