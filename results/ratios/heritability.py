"""Heritability and the other ratios of variances on the link scale, for any array of draws.

Each is the records' mean variance from some terms over their mean total variance. The means are taken once for a
design, so a call costs a few products with the hyperparameters.
"""

from weakref import WeakKeyDictionary

import numpy as np

from ...common.arrays import Floats
from ...common.names import join_label
from ...model.design import Design, Role, trait_name
from .loadings import Rows
from .partition import Partition, partition

_PARTITIONS: WeakKeyDictionary[Design, list[Partition]] = WeakKeyDictionary()


def partitions(design: Design) -> list[Partition]:
    """Of each trait, in the design's own records."""
    if design not in _PARTITIONS:
        _PARTITIONS[design] = [partition(design, Rows.of(design), trait) for trait in range(len(design.traits))]
    return _PARTITIONS[design]


def positions(design: Design, trait: int, *roles: Role) -> list[int]:
    """The trait's variances that have these roles (any, if none is given). Slopes are left out."""
    return [
        position
        for position, component in enumerate(design.components)
        if component.trait == trait and component.slope is None and (not roles or component.role in roles)
    ]


def random_variance(design: Design, hyper: Floats, trait: int = 0) -> Floats:
    """The records' mean variance from the random effects and the residual, without the link's."""
    return design.with_covariances(hyper) @ partitions(design)[trait].random


def link_variance(design: Design, hyper: Floats, rate: Floats, trait: int) -> Floats:
    """What the trait's distribution adds to the denominator, at its own `rate` (...,)."""
    response = design.responses[trait]
    return response.family.link_variance(rate, response.parameter(hyper))


def detailed_name(design: Design, quantity: str, trait: int, detail: str) -> str:
    """`h2[sex[F]]` for one trait, `h2[mass, sex[F]]` among several."""
    return f"{quantity}[{join_label(design.traits[trait] if len(design.traits) > 1 else None, detail)}]"


def ratio(part: Floats, total: Floats) -> Floats:
    """Zero where there is no variance at all."""
    return part / np.where(total > 0, total, np.inf)


def trait_ratios(design: Design, trait: int, parts: Partition, covariances: Floats, rest: Floats) -> dict[str, Floats]:
    """One trait's shares and ratios. `rest` is what their denominator has beyond the random variances."""
    total = covariances @ parts.random + rest
    found = {f"share[{label}]": ratio(covariances @ weights, total) for label, weights in parts.shares.items()}
    for name, weights in (("h2", parts.additive), ("h2_total", parts.heritable), ("repeatability", parts.lasting)):
        if weights is not None:
            found[trait_name(design, name, trait)] = ratio(covariances @ weights, total)
    if parts.is_social:
        found[trait_name(design, "total_heritable_variance", trait)] = covariances @ parts.heritable
    return found


def variance_ratios(design: Design, hyper: Floats, rate: Floats) -> dict[str, Floats]:
    """The shares, h², repeatability and total h² that the model has, from hyper (..., count) and rate (..., traits).

    There is also an h² for each level of a factor by which a variance differs, unless it needs that level's own rate.
    """
    covariances = design.with_covariances(hyper)
    found: dict[str, Floats] = {}
    for trait, parts in enumerate(partitions(design)):
        link = link_variance(design, hyper, rate[..., trait], trait)
        found |= trait_ratios(design, trait, parts, covariances, link)
        if not design.responses[trait].family.needs_rate:
            for level, (additive, random) in parts.additive_and_random_by_level.items():
                h2 = ratio(covariances @ additive, covariances @ random + link)
                found[detailed_name(design, "h2", trait, level)] = h2
    return shares_first(found)


def shares_first(ratios: dict[str, Floats]) -> dict[str, Floats]:
    return dict(sorted(ratios.items(), key=lambda item: not item[0].startswith("share[")))
