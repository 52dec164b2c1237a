"""How far one fit's marginals are from a reference's, and whether that is too far."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from ..common.arrays import Floats
from ..common.errors import InputError
from ..common.names import kind_of
from ..common.presentation.density import smooth_density
from ..results.fit import Fit, varying
from ..results.inference_data import monte_carlo_error

type Verdict = Literal["agree", "differ", "inconclusive"]

JUDGED = ("h2", "beta")
"""Beside the hyperparameters."""
TOP_SHARE = 0.1
CEILING_RESAMPLES = 10
COLUMNS = [
    *("mean", "sd", "reference_mean", "reference_sd", "difference", "difference_mcse", "sd_ratio", "sd_ratio_mcse"),
    *("q2.5_error", "q97.5_error", "overlap", "overlap_ceiling", "wasserstein", "verdict"),
]


@dataclass(frozen=True)
class Tolerance:
    """The largest difference of means, in reference SDs, and the range of SD ratios that count as agreement."""

    mean: float = 0.25
    sd_ratio: tuple[float, float] = (0.8, 1.25)

    def __post_init__(self) -> None:
        if not (self.mean > 0 and 0 <= self.sd_ratio[0] < 1 < self.sd_ratio[1]):
            raise InputError("A tolerance needs a `mean` above zero and an `sd_ratio` on both sides of one.")

    def judge(self, difference: float, difference_mcse: float, ratio: float, ratio_mcse: float) -> Verdict:
        """Agreement must hold by two Monte Carlo errors and a difference by three, so noise buys neither."""
        excess = np.array([abs(difference) - self.mean, self.sd_ratio[0] - ratio, ratio - self.sd_ratio[1]])
        error = np.array([difference_mcse, ratio_mcse, ratio_mcse])
        if (excess > 3 * error).any():
            return "differ"
        return "agree" if (excess <= -2 * error).all() else "inconclusive"


DEFAULT_TOLERANCE = Tolerance()


def overall(verdicts: Iterable[str]) -> Verdict:
    found = set(verdicts)
    return "differ" if "differ" in found else "agree" if found - {""} == {"agree"} else "inconclusive"


@dataclass(frozen=True, eq=False)
class Marginal:
    """One parameter in one fit, with the Monte Carlo errors of its mean and SD."""

    draws: Floats
    summary: pd.Series
    effective: float
    mean_mcse: float
    sd_mcse: float


def marginals(fit: Fit) -> dict[str, Marginal]:
    summary, result = fit.summary(), {}
    for name in varying(fit):
        draws, row = fit.draws[name], summary.loc[name]
        if fit.posterior.is_markov:
            result[name] = Marginal(draws.ravel(), row, row["ess"], row["mcse"], monte_carlo_error(draws, "sd"))
        else:
            sd_mcse = np.std((draws - draws.mean()) ** 2) / (2 * draws.std() * np.sqrt(draws.size))
            result[name] = Marginal(draws.ravel(), row, draws.size, row["sd"] / np.sqrt(draws.size), sd_mcse)
    return result


def is_main(fit: Fit, name: str) -> bool:
    """The others, such as the shares, follow from these."""
    return kind_of(name) in JUDGED or name in fit.design.hyper_names


def compare_marginals(fits: Mapping[str, Fit], reference: Fit, tolerance: Tolerance) -> pd.DataFrame:
    """`distances` and a verdict for every engine and parameter."""
    expected, rows = marginals(reference), {}
    for engine, fit in fits.items():
        for name, own in marginals(fit).items():
            if name not in expected:
                continue
            row = distances(own, expected[name])
            errors = row["difference"], row["difference_mcse"], row["sd_ratio"], row["sd_ratio_mcse"]
            is_judged = fit.posterior.is_bayesian and is_main(fit, name)
            rows[engine, name] = {**row, "verdict": tolerance.judge(*errors) if is_judged else ""}
    index = pd.MultiIndex.from_tuples(list(rows), names=["engine", "parameter"])
    return pd.DataFrame(rows.values(), index=index, columns=COLUMNS)


def distances(own: Marginal, reference: Marginal) -> dict[str, float]:
    """Errors of location are in reference SDs."""
    from scipy.stats import wasserstein_distance

    scale, scale_error = reference.summary["sd"], reference.sd_mcse / reference.summary["sd"]
    error = (own.summary - reference.summary) / scale
    ratio = own.summary["sd"] / scale
    shared, ceiling = overlap(own, reference)
    return {
        "mean": own.summary["mean"],
        "sd": own.summary["sd"],
        "reference_mean": reference.summary["mean"],
        "reference_sd": scale,
        "difference": error["mean"],
        "difference_mcse": np.hypot(np.hypot(own.mean_mcse, reference.mean_mcse) / scale, error["mean"] * scale_error),
        "sd_ratio": ratio,
        "sd_ratio_mcse": np.hypot(own.sd_mcse / scale, ratio * scale_error),
        "q2.5_error": error["q2.5"],
        "q97.5_error": error["q97.5"],
        "overlap": shared,
        "overlap_ceiling": ceiling,
        "wasserstein": wasserstein_distance(own.draws, reference.draws) / scale,
    }


def overlap(own: Marginal, reference: Marginal) -> tuple[float, float]:
    """The area under both densities, and what two samples of these effective sizes from one distribution would give."""
    # The area is the same after any increasing transform, and this one draws long tails in.
    low, centre, high = np.quantile(reference.draws, [0.25, 0.5, 0.75])
    first, second = (np.arcsinh((x.draws - centre) / (3 * (high - low))) for x in (own, reference))
    rng, effective = np.random.default_rng(0), min(own.effective, reference.effective)
    resamples = ([rng.choice(second, round(x.effective)) for x in (own, reference)] for _ in range(CEILING_RESAMPLES))
    return _shared_area([first, second], effective), float(np.mean([_shared_area(x, effective) for x in resamples]))


def _shared_area(samples: list[Floats], effective: float) -> float:
    edges = np.linspace(min(x.min() for x in samples), max(x.max() for x in samples), 513)
    return float(np.minimum(*(smooth_density(x, edges, effective) for x in samples)).sum() * (edges[1] - edges[0]))


def effect_agreement(own: pd.DataFrame, reference: pd.DataFrame) -> dict[str, float]:
    """The posterior means' correlation and slope, the ratio of the SDs, and how much of the top tenth is shared."""
    x, y = reference["mean"].to_numpy(), own["mean"].to_numpy()
    covariance, top = np.cov(x, y), max(1, round(TOP_SHARE * len(x)))
    first, second = (np.argpartition(-values, top - 1)[:top] for values in (x, y))
    return {
        "correlation": covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]),
        "slope": covariance[0, 1] / covariance[0, 0],
        "sd_ratio": own["sd"].mean() / reference["sd"].mean(),
        "top_shared": len(np.intersect1d(first, second)) / top,
    }
