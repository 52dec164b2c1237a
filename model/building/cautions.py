"""Notes on what a model's data cannot tell, and on what users often mean otherwise."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import lsmr

from ...common.arrays import Floats, Integers
from ...common.errors import first_few
from ...inputs.ids import quote
from ...structures.matrices import DenseMatrix
from ...structures.pedigree import Pedigree
from ..design import Design, Term
from ..parameters.priors import Partition, Single
from .encoding import Encoder
from .random_terms import Bundle
from .records import Records

LIKE_A_LABEL = re.compile(r"year|yob|cohort|herd|block|nest|litter|site|plot|batch", re.IGNORECASE)
MUCH_EXPLAINED = 0.1


def identifiability(design: Design, bundles: list[Bundle]) -> Iterator[str]:
    """Terms whose recorded levels are unrelated, and which group the records alike, have one and the same effect."""
    for trait in range(len(design.traits)):
        own = design.trait == trait
        groupings: dict[str, Integers] = {}
        for term, bundle in zip(design.terms, bundles, strict=True):
            for column, effect in enumerate(bundle.effects):
                if effect.component.trait != trait or effect.component.slope:
                    continue
                level = term.level[own, column]
                if np.ptp(level) == 0:
                    yield f"Caution: {effect.term.text} has one level, so its variance is the prior's."
                if not _has_relatives(term, level):
                    unrelated = " (no two recorded animals are related)" * bool(effect.term.kind)
                    groupings[effect.term.text + unrelated] = pd.factorize(level)[0]
        if design.is_gaussian or design.is_binary:
            groupings["the residual" if design.is_gaussian else "a binary record's own chance"] = np.arange(own.sum())
        for (first, one), (second, other) in combinations(groupings.items(), 2):
            if np.array_equal(one, other):
                yield f"Caution: the data cannot separate {first} from {second}, so their split is the prior's."


def _has_relatives(term: Term, level: Integers) -> bool:
    structure = term.structure
    recorded = np.bincount(level, minlength=structure.size) > 0
    if isinstance(structure, Pedigree):
        # Two are related when two lines of descent to recorded animals meet, or one passes through a recorded animal.
        informed = structure.with_ancestors(recorded)
        sire, dam = structure.sire[informed], structure.dam[informed]
        lines = np.bincount(np.concatenate([sire, dam[dam != sire]]) + 1, minlength=structure.size + 1)[1:]
        return bool((lines + recorded > 1).any())
    if isinstance(structure, DenseMatrix):
        return bool(np.count_nonzero(structure.matrix[np.ix_(recorded, recorded)]) > recorded.sum())
    return structure.precision.count_nonzero() > structure.size


def data_notes(design: Design, encoder: Encoder, records: Records) -> Iterator[str]:
    yield from _labels_as_slopes(encoder, records)
    yield from _odd_levels(design, encoder, records)
    yield from _repeated_records(design, records)
    yield from _fixed_totals(design)
    if design.is_gaussian and len(design.traits) == 1 and np.isin(design.response, (0, 1)).all():
        yield f'{design.traits[0]} is 0 or 1, but fitted as Gaussian. For its latent scale, set family = "binomial".'


def _labels_as_slopes(encoder: Encoder, records: Records) -> Iterator[str]:
    formula = encoder.reader.formula
    for column in dict.fromkeys(part.column for product in formula.fixed.products for part in product if part.column):
        values = records.scope.values[column, "value"]
        if isinstance(values, pd.Categorical) or column in formula.groupings or (values != np.round(values)).any():
            continue
        if np.ptp(values) > 1 and (LIKE_A_LABEL.search(column) or (values.min() >= 1900 and values.max() <= 2100)):
            yield (
                f"{column!r} holds numbers and is fitted as one slope. "
                f"For an effect of each value, write C({column}) or (1|{column})."
            )


def _odd_levels(design: Design, encoder: Encoder, records: Records) -> Iterator[str]:
    coder = encoder.coders[0]
    for part, levels in coder.levels.items():
        plain = pd.Index([unicodedata.normalize("NFKC", level).casefold().rstrip(".") for level in levels])
        if (alike := plain.duplicated(keep=False)).any():
            yield f"{part.text} has levels that look like one, and are fitted apart: {quote(levels[alike])}."
        if len(levels) == 1 and len(design.traits) == 1:
            yield f"{part.text} has only the level {levels[0]!r} in the rows used, and so no effect."
    if design.is_gaussian:
        return
    extremes = {"zeros": design.response}
    if design.family.size_key == "trials":
        extremes = {"failures": design.response, "successes": design.size - design.response}
    for part, (_, codes) in coder.factors(records.scope).items():
        for outcome, others in extremes.items():
            if (extreme := np.bincount(codes, others) == 0).any():
                yield (
                    f"{part.text} has only {outcome} at {quote(coder.levels[part][extreme])}. "
                    "The data give such a level's effect no finite bound; the prior does."
                )


def _repeated_records(design: Design, records: Records) -> Iterator[str]:
    roles = {component.role for component in design.components}
    if "animal" in roles and "individual" not in roles and records.ids is not None:
        term = next(t for t in design.terms if "animal" in [design.components[v].role for v in t.covariance.variances])
        column = [design.components[v].role for v in term.covariance.variances].index("animal")
        if np.bincount(term.level[:, column] * len(design.traits) + design.trait).max() > 1:
            yield (
                f"Some animals have several records. Without (1|{records.id_column}), lasting effects of their "
                "environment count as genetic and raise h²."
            )


def _fixed_totals(design: Design) -> Iterator[str]:
    for prior in design.priors if design.is_gaussian else ():
        total = (
            prior.total if isinstance(prior, Partition) else prior.distribution if isinstance(prior, Single) else None
        )
        if total is None or not total.is_fixed:
            continue
        trait = design.components[prior.positions[0]].trait
        response, matrix = design.response[design.trait == trait], design.fixed.matrix[design.trait == trait]
        if total.arguments[0] == np.std(response, ddof=1) and (share := _explained(matrix, response)) > MUCH_EXPLAINED:
            labels = first_few([design.components[position].label for position in prior.positions])
            yield (
                f"The total of {labels} is fixed at the sample variance of {design.traits[trait]}, but the fixed "
                f"effects explain {share:.0%} of that, so the variances are too large. Leave out `total`."
            )


def _explained(matrix: sparse.csr_array, response: Floats) -> float:
    centred = response - response.mean()
    scaled = matrix @ sparse.diags_array(1 / np.sqrt(matrix.power(2).sum(axis=0).clip(min=1e-300)))
    return float(1 - lsmr(scaled, centred, atol=1e-10, btol=1e-10, maxiter=200)[3] ** 2 / (centred @ centred))
