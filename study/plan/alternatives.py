"""The other models that a study fits to the data of its generating model."""

from typing import Any

import numpy as np

from ...common.errors import InputError
from ...fitting.engines import POINT_ENGINES
from ...inputs.settings import KEYS, TABLE_KEYS
from ...model.building.model import Model
from ..checks import listed, table
from ..criteria import same_data_type
from .options import COMPARING, Options

CHANGEABLE = ("without", *(key for key in KEYS if key not in TABLE_KEYS))


def read_alternatives(model: Model, options: Options) -> dict[str, Model]:
    """Each is given as a model, or as the terms to leave out (`without`) and the model keys to change."""
    alternatives = {name: _derive(model, name, given) for name, given in options.alternatives.items()}
    design = model.design
    for name, other in alternatives.items():
        arrays = ("response", "size", "censoring", "record", "trait")
        if not all(np.array_equal(getattr(design, array), getattr(other.design, array)) for array in arrays):
            raise InputError(f"The model {name!r} must have the same response, on the same rows, as the study's own.")
        if not all(
            same_data_type(a.family, b.family) for a, b in zip(design.responses, other.design.responses, strict=True)
        ):
            raise InputError(f"The model {name!r} is for another type of data, so their criteria do not compare.")
        if (
            options.kind in COMPARING
            and set(options.engines) & set(POINT_ENGINES)
            and other.fixed_terms != model.fixed_terms
        ):
            raise InputError(f"REML's likelihoods compare only under the same fixed effects, and {name!r} has others.")
        if other.fingerprint == model.fingerprint:
            raise InputError(f"The model {name!r} is the same as the study's own. Leave out a term, or change a key.")
    return alternatives


def _derive(model: Model, name: str, given: Any) -> Model:
    if isinstance(given, Model):
        return given
    changes = table(f"alternatives.{name}", given, CHANGEABLE)
    for term in listed(changes.pop("without", [])):
        model = model.without(str(term))
    return model.replace(same_rows=True, **changes) if changes else model
