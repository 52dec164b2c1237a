"""The fixed effects of each trait: their columns, without the aliased ones, and their prior."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from ...common.algebra.gram import ALIASED, centred_gram, independent_columns, orthogonalise
from ...common.arrays import Flags, Floats, Integers
from ...common.errors import InputError, first_few
from ..families.base import Family
from ..formula.coding import Block, side_by_side
from ..parameters.distributions import Distribution
from ..parameters.prior_settings import PriorSettings

GAUSSIAN_PRIOR_SDS = 10.0


@dataclass(frozen=True, eq=False)
class TraitEffects:
    """`kept` marks the coded columns that have a coefficient, and `values` holds the known ones (zero elsewhere)."""

    names: list[str]
    kept: Flags
    values: Floats
    known: dict[str, float]
    prior_root: Floats
    prior_mean: Floats
    descriptions: dict[str, str]


def trait_effects(
    blocks: list[Block],
    groups: list[str],
    prefix: str,
    outcome: tuple[Family, Floats],
    priors: PriorSettings,
    notes: list[str],
    *,
    columns: Collection[str] | None = None,
    aliasing: Callable[[Floats], Flags] | None = None,
) -> TraitEffects:
    """`outcome` is the family and a rough linear predictor less the offsets. The genetic `groups`' columns come last.

    They are never dropped: where the data cannot tell the groups apart, the prior does. Which other columns stay can be
    dictated: by the names of the `columns`, or by an `aliasing` rule on their cross products.
    """
    family, rough = outcome
    matrix = side_by_side([block.matrix for block in blocks], len(rough))
    bare = [*(name for block in blocks for name in block.names), *groups]
    names, coded = [prefix + name for name in bare], matrix.shape[1]
    given = [priors.for_beta(name, plain) for name, plain in zip(names, bare, strict=True)]
    known = {name: prior.arguments[0] for name, prior in zip(names, given, strict=True) if prior and prior.is_fixed}
    values = np.array([known.get(name, 0.0) for name in names])
    kept = np.array([name not in known for name in names], dtype=bool)
    if not kept[coded:].all():
        raise InputError("The effect of a genetic group cannot be fixed. Give it a narrow normal prior.")
    if known:
        rough = rough - matrix @ values[:coded]
    constant = _constant(blocks, kept[:coded])
    is_level = np.array([block.is_categorical for block in blocks for _ in block.names], dtype=bool)
    gram, shifts = centred_gram(matrix, ~is_level & constant.any())
    # The columns that add up to the constant go first, because the shifts rely on them.
    order = np.flatnonzero(kept[:coded])[np.argsort(~constant[kept[:coded]], kind="stable")]
    if columns is not None:
        aliased = order[~np.isin(np.array(names, dtype=object)[order], list(columns))]
    elif aliasing:
        aliased = order[~aliasing(gram[np.ix_(order, order)])]
    else:
        aliased = order[~_estimable(blocks, matrix, order, gram, ~is_level & constant.any())]
    kept[aliased] = False
    if aliased.size:
        notes.append(f"Aliased with other fixed effects, and so dropped: {first_few([names[j] for j in aliased])}.")
    centre, scale = _centre_and_scale(family, rough, bool(constant.any()))
    root, mean = np.eye(kept.sum()) / scale, np.zeros(kept.sum())
    chosen, priors_kept = np.flatnonzero(kept[:coded]), [given[j] for j in np.flatnonzero(kept)]
    if None in priors_kept[: len(chosen)]:
        own, kinds = gram[np.ix_(chosen, chosen)], (is_level[chosen], constant[chosen])
        if aliasing or is_level[chosen].all() or independent_columns(own).all():
            standard = _standardise(own, shifts[chosen], *kinds)
        else:
            residuals, back = orthogonalise(matrix[:, chosen])
            standard = _standardise(*centred_gram(residuals, ~is_level[chosen] & constant.any()), *kinds) @ back
        standard[constant[chosen]] += _mean_effects(matrix, is_level & ~constant, chosen, standard)
        root[: len(chosen), : len(chosen)], mean[: len(chosen)] = standard / scale, constant[chosen] * centre / scale
    descriptions = {f"beta[{prefix}...]" if prefix else "beta": _describe(centre, scale)} if None in priors_kept else {}
    names = [name for name, is_kept in zip(names, kept, strict=True) if is_kept]
    return TraitEffects(names, kept, values, known, *_with_given(root, mean, priors_kept), descriptions)


def _estimable(blocks: list[Block], matrix: sparse.csr_array, order: Integers, gram: Floats, movable: Flags) -> Flags:
    """Which of the columns in `order` the earlier ones do not explain.

    A cubic in calendar years differs from a quadratic only in its eighth digit, which counts because the formula
    computed it. A column of the records may have been rounded there, unless it holds whole numbers.
    """
    if not len(order) or all(block.is_categorical for block in blocks):
        return independent_columns(gram[np.ix_(order, order)])
    is_rounded = [
        len(block.product) == 1 and bool(block.product[0].column) and bool((block.matrix.data % 1).any())
        for block in blocks
    ]
    floors = ALIASED * np.repeat(is_rounded, [len(block.names) for block in blocks])
    residuals, _ = orthogonalise(ordered := matrix[:, order], floors[order])
    is_same = residuals is ordered
    return independent_columns(gram[np.ix_(order, order)] if is_same else centred_gram(residuals, movable[order])[0])


def _constant(blocks: list[Block], free: Flags) -> Flags:
    """The columns that add up to one in every row: the intercept, or without one the levels of a factor."""
    constant, start = np.zeros(len(free), dtype=bool), 0
    for block in blocks:
        columns = slice(start, start := start + len(block.names))
        if block.is_categorical and free[columns].all() and (block.matrix.sum(axis=1) == 1).all():
            constant[columns] = True
            break
    return constant


def _centre_and_scale(family: Family, rough: Floats, has_constant: bool) -> tuple[float, float]:
    centre = float(rough.mean()) if has_constant else 0.0
    if not family.is_exact:
        return centre, 2 * family.total_sd_scale
    return centre, GAUSSIAN_PRIOR_SDS * (float(np.sqrt(np.mean((rough - centre) ** 2))) or 1.0)


def _standardise(gram: Floats, shifts: Floats, is_level: Flags, constant: Flags) -> Floats:
    """U with X = Z U, where Z has the factors' columns as they are and each covariate centred and scaled.

    A covariate is centred by its regression on the factors and the earlier covariates, so that in products and
    powers too, Z is the same whatever the covariates' units and origins.
    """
    levels, covariates = np.flatnonzero(is_level), np.flatnonzero(~is_level)
    standard = np.eye(len(gram))
    if covariates.size:
        across = gram[np.ix_(levels, covariates)]
        slopes = linalg.cho_solve(linalg.cho_factor(gram[np.ix_(levels, levels)]), across) if levels.size else across
        standard[np.ix_(levels, covariates)] = slopes + np.outer(constant[levels], shifts[covariates])
        standard[np.ix_(covariates, covariates)] = linalg.cholesky(
            gram[np.ix_(covariates, covariates)] - across.T @ slopes
        )
    return standard


def _mean_effects(matrix: sparse.csr_array, is_contrast: Flags, chosen: Flags, standard: Floats) -> Floats:
    """What turns the intercept into the mean of the linear predictor over the records."""
    return (matrix.mean(axis=0) * is_contrast)[chosen] @ standard


def _with_given(root: Floats, mean: Floats, priors: list[Distribution | None]) -> tuple[Floats, Floats]:
    for j, prior in enumerate(priors):
        if prior and prior.name == "normal":
            root[j] = 0
            root[j, j], mean[j] = 1 / prior.arguments[1], prior.arguments[0] / prior.arguments[1]
    proper = np.array([prior is None or prior.name != "flat" for prior in priors], dtype=bool)
    return (root, mean) if proper.all() else (root[proper], mean[proper])


def _describe(centre: float, scale: float) -> str:
    return (
        f"normal({centre:.6g}, {scale:.6g}) on the mean of the linear predictor, and normal(0, {scale:.6g}) on each "
        "contrast and each centred, scaled covariate (default)"
    )
