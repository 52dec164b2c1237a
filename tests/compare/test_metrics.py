import numpy as np
import pandas as pd
import pytest
from animalbayes.common.names import MARGINAL_COLUMNS
from animalbayes.compare.metrics import Marginal, Tolerance, distances, effect_agreement, overall, overlap
from animalbayes.results.summary import describe
from scipy import stats


def marginal(draws):
    error = draws.std() / np.sqrt(draws.size)
    return Marginal(draws, pd.Series(describe(draws), MARGINAL_COLUMNS), draws.size, error, error / np.sqrt(2))


@pytest.mark.parametrize(
    ("errors", "verdict"),
    [
        ((0.1, 0.03, 1.0, 0.02), "agree"),
        ((0.2, 0.03, 1.0, 0.02), "inconclusive"),
        ((0.0, 0.2, 1.0, 0.02), "inconclusive"),
        ((-0.33, 0.03, 1.0, 0.02), "inconclusive"),
        ((-0.35, 0.03, 1.0, 0.02), "differ"),
        ((0.0, 0.03, 0.82, 0.02), "inconclusive"),
        ((0.0, 0.03, 0.7, 0.02), "differ"),
        ((0.0, 0.03, 1.35, 0.02), "differ"),
        ((0.0, np.nan, 1.0, 0.02), "inconclusive"),
    ],
)
def test_the_three_way_rule(errors, verdict):
    assert Tolerance().judge(*errors) == verdict


def test_the_worst_verdict_counts_and_nothing_is_not_agreement():
    cases = (["agree", ""], ["agree", "inconclusive"], ["inconclusive", "differ"], [""])
    assert list(map(overall, cases)) == ["agree", "inconclusive", "differ", "inconclusive"]


def test_distances_between_two_normals():
    rng = np.random.default_rng(0)
    found = distances(marginal(rng.normal(11, 2, 200_000)), marginal(rng.normal(10, 2, 200_000)))
    expected = {
        "difference": 0.5,
        "sd_ratio": 1,
        "q2.5_error": 0.5,
        "wasserstein": 0.5,
        "overlap": 2 * stats.norm.cdf(-0.25),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=0.015)


def test_distant_and_heavy_tailed_samples():
    rng = np.random.default_rng(0)
    assert overlap(marginal(rng.normal(20, 1, 4000)), marginal(rng.normal(0, 1, 4000)))[0] < 0.001
    assert overlap(*(marginal(1 / rng.gamma(1, size=4000)) for _ in range(2)))[0] > 0.95


@pytest.mark.parametrize("size", [100, 4000])
@pytest.mark.parametrize("shape", [1, 50])
def test_the_ceiling_is_the_mean_overlap_of_two_samples_from_one_distribution(size, shape):
    rng = np.random.default_rng(0)
    found, ceiling = np.mean([overlap(*map(marginal, rng.gamma(shape, size=(2, size)))) for _ in range(100)], axis=0)
    assert 1 - ceiling == pytest.approx(1 - found, rel=0.15)


def test_breeding_values_that_are_shrunk_keep_their_ranks():
    reference = pd.DataFrame({"mean": np.random.default_rng(0).normal(size=100), "sd": 1.0})
    expected = {"correlation": 1, "slope": 0.5, "sd_ratio": 0.5, "top_shared": 1}
    assert effect_agreement(reference / 2, reference) == pytest.approx(expected)
    assert effect_agreement(-reference, reference)["top_shared"] == 0
