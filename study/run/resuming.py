"""What makes stored fits those of this study, so that it may add to them."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...common.errors import InputError
from ...model.building import migrations
from ..plan.replicates import Row
from ..plan.specification import Outline
from ..simulate.true_values import make_truth
from ..simulate.varied_values import expected_heritability
from .journal import STATED, read_journal

type Values = list[dict[str, float] | None]


def join_stored(study: Outline, folder: Path | None) -> tuple[dict[str, Any], Callable[[Row], Row]]:
    """Give the study what it had when it began in this folder. Returns its identity, and how to read a stored row.

    Values that came from a fit are taken from the folder, since another version or machine would fit others.
    """
    lines = read_journal(folder) if folder else iter(())
    header = next(lines, {})
    if migrations.is_old_study(header):
        return _join_old(study, header, list(lines))
    now = _identity(study)
    if all(header.get(key) == now[key] for key in ("model_or_data", STATED)):
        _take_values(study, header["parameter_values"])
    return _identity(study), lambda row: row


def check_same_data(study: Outline, stored: Row) -> None:
    """Fits are paired by their data set. The engine's seed is drawn after that, and so vouches for it."""
    if study.plan.data_set(stored["setting"], stored["replicate"]).seed != stored["seed"]:
        raise InputError(
            "The stored fits were made with other random numbers, as by another version of NumPy, so new fits "
            "would not be of the same data sets. Resume with the versions that began it, or choose another folder."
        )


def _identity(study: Outline) -> dict[str, Any]:
    """All that a stored fit depends on. More replicates, engines or another criterion leave it valid."""
    models = {name: [model.fingerprint, model.settings.get("priors")] for name, model in study.models.items()}
    stated = {key: getattr(study.options, key) for key in ("kind", "parameters", "settings", "at_expense_of")}
    stated |= {"from_fit": study.starts_from_fit, "vary": study.settings.vary, "values": study.settings.values}
    identity = {"model_or_data": [study.options.name, models], "parameter_values": _values(study), STATED: stated}
    return json.loads(json.dumps(identity | {"seed": study.seed}))


def _values(study: Outline) -> Values:
    return [truth.named(study.model.design) if truth else None for truth in study.settings.truths]


def _take_values(study: Outline, values: Values) -> None:
    truths = tuple(None if named is None else make_truth(study.model.design, named) for named in values)
    study.settings = replace(study.settings, truths=truths)


def _join_old(study: Outline, header: Row, rows: list[Row]) -> tuple[dict[str, Any], Callable[[Row], Row]]:
    models = {name: model.with_old_defaults() for name, model in study.models.items()}
    assemblies = {name: model.assembly for name, model in models.items()}
    old = migrations.OldStudy(header, rows, study.options.name, assemblies, study.starts_from_fit)
    if old.has_these_models:
        study.prepare(models)
        options, settings = study.options, study.settings
        stated = [options.parameters | changes for changes in options.settings or [{}] * len(settings.truths)]
        path = migrations.OldPath(settings.vary, settings.values, expected_heritability)
        _take_values(study, old.true_values(_values(study), stated, path))
        study.notes = list(dict.fromkeys([*study.notes, *old.notes]))
    return old.identity(_values(study), study.seed), old.upgrade_row
