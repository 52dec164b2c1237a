"""What makes stored fits those of this study, so that it may add to them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...common.errors import InputError
from ...common.runtime.fingerprint import digest
from ..plan.replicates import ERROR, Row
from ..plan.specification import Outline
from ..simulate.true_values import Truth, make_truth

FURTHEST_DRIFT = 0.2
"""A fitted variance that two versions put further apart than this part of it is taken for a change of the study."""


def identity(study: Outline) -> dict[str, Any]:
    """All that a stored fit depends on. More replicates, engines or another criterion leave it valid."""
    models = {name: [model.fingerprint, model.settings.get("priors")] for name, model in study.models.items()}
    return {
        "model_or_data": [study.options.name, models],
        "parameter_values": digest(study.plan.truths),
        "seed": study.plan.seed,
    }


def check_same_data(study: Outline, stored: Row) -> None:
    """Fits are paired by their data set. The engine's seed is drawn after that, and so vouches for it."""
    if study.plan.data_set(stored["setting"], stored["replicate"]).seed != stored["seed"]:
        raise InputError(
            "The stored fits were made with other random numbers, as by another version of NumPy, so new fits "
            "would not be of the same data sets. Resume with the versions that began it, or choose another folder."
        )


def truths_as_stored(study: Outline, rows: Sequence[Row]) -> tuple[Truth | None, ...]:
    """The settings' truths, with the values that came from a fit as an earlier version fitted them."""
    found = {row["setting"]: row for row in rows if row["model"] == study.options.name and row["status"] != ERROR}
    return tuple(
        _as_stored(study, number, truth, found[number]) if truth and number in found else truth
        for number, truth in zip(study.settings.numbers, study.settings.truths, strict=True)
    )


def _as_stored(study: Outline, number: int, truth: Truth, row: Row) -> Truth:
    """What the user stated is never replaced, so a study that was changed is still refused."""
    design, options, settings = study.model.design, study.options, study.settings
    if settings.vary and not np.isclose(row.get(f"{settings.vary}:true", np.nan), settings.values[number - 1], 1e-6, 0):
        return truth
    stated = options.parameters | (options.settings[number - 1] if options.settings else {})
    values = {
        name: value if stated.get(name) == value else row.get(f"{name}:true", value)
        for name, value in truth.named(design).items()
    }
    stored, variances = make_truth(design, values), slice(len(design.components))
    return stored if np.allclose(stored.hyper[variances], truth.hyper[variances], FURTHEST_DRIFT, 0) else truth
