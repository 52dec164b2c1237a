"""The standard that every sampler's chains are held to."""

from collections.abc import Mapping
from typing import Any

import numpy as np

EFFECTIVE_DRAWS = 1000
"""In the bulk and in the tails. It puts the Monte Carlo error of a mean at 3% of the posterior SD."""
RHAT = 1.01


def worst_of(table: Mapping[str, Mapping[str, float]]) -> dict[str, Any]:
    """From each parameter's `chain_diagnostics`, the worst of each kind, and whose it is."""
    worst: dict[str, Any] = {}
    for key, column, choose in (
        ("max_rhat", "rhat", np.argmax),
        ("min_ess", "ess", np.argmin),
        ("min_ess_tail", "ess_tail", np.argmin),
    ):
        name = list(table)[choose([row[column] for row in table.values()])]
        worst |= {key: table[name][column], f"{key}_parameter": name}
    return worst


def mixing_failures(sampler: str, diagnostics: Mapping[str, Any]) -> list[str]:
    """A sentence for each requirement that is not met. `diagnostics` has `worst_of` and the `iterations`."""
    after, failures = f"after {diagnostics['iterations']:,} iterations of each chain", []
    if not diagnostics["max_rhat"] <= RHAT:
        failures.append(
            f"{sampler}'s chains disagree: R-hat of {diagnostics['max_rhat_parameter']} is "
            f"{diagnostics['max_rhat']:.3f} {after}, and should be below {RHAT}."
        )
    for key, part in (("min_ess", "bulk"), ("min_ess_tail", "tail")):
        if not diagnostics[key] >= EFFECTIVE_DRAWS:
            failures.append(
                f"{sampler} has {diagnostics[key]:.0f} effective draws ({part}) of {diagnostics[f'{key}_parameter']} "
                f"{after}, and needs {EFFECTIVE_DRAWS:,}."
            )
    return failures
