"""ArviZ, behind one module. It is slow to import, so only the functions that need it do so."""

import numpy as np

from .arrays import Floats


def chain_diagnostics(draws: Floats) -> dict[str, float]:
    """Bulk and tail effective draws, the Monte Carlo error of the mean, and R-hat, of (chains, draws)."""
    from arviz_stats.base import array_stats

    if np.ptp(draws) <= 1e-12 * np.abs(draws).max():
        return {"ess": draws.size, "ess_tail": draws.size, "mcse": 0.0, "rhat": 1.0}
    return {
        "ess": float(array_stats.ess(draws, method="bulk")),
        "ess_tail": float(array_stats.ess(draws, method="tail", prob=(0.05, 0.95))),
        "mcse": float(array_stats.mcse(draws, method="mean")),
        "rhat": float(array_stats.rhat(draws)),
    }


def monte_carlo_error(draws: Floats, method: str, probability: float | None = None) -> float:
    """The Monte Carlo error of the `mean`, the `sd` or a `quantile` of (chains, draws)."""
    from arviz_stats.base import array_stats

    return float(array_stats.mcse(draws, method=method, prob=probability))


def pareto_smooth(log_weights: Floats) -> tuple[Floats, Floats]:
    """Smoothed, normalised log importance weights along the last axis, and Pareto k for each row."""
    from arviz_stats.base import array_stats

    return array_stats.psislw(-log_weights)  # ArviZ negates what it is given
