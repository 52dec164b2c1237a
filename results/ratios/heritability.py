"""Heritability and the other ratios of variances, on the latent scale, for any array of draws."""

import numpy as np

from ...common.arrays import Floats
from ...model.design import Design, Role, trait_name

ADDITIVE = {"animal": 1.0, "sire": 4.0}
"""The additive variance for each unit of a term's variance."""


def positions(design: Design, trait: int, *roles: Role) -> list[int]:
    """The trait's variances that have these roles (any, if none is given). Slopes are left out."""
    return [
        position
        for position, component in enumerate(design.components)
        if component.trait == trait and component.slope is None and (not roles or component.role in roles)
    ]


def additive_variance(design: Design, hyper: Floats, trait: int = 0) -> Floats:
    """From the animal term, or without one from the sire term."""
    chosen = positions(design, trait, "animal") or positions(design, trait, "sire")
    return hyper[..., chosen] @ np.array([ADDITIVE[design.components[position].role] for position in chosen])


def direct_maternal_covariance(design: Design, hyper: Floats, trait: int = 0) -> Floats | None:
    """None where the model has no such covariance."""
    pair = positions(design, trait, "animal")[:1] + positions(design, trait, "maternal")[:1]
    for term in design.terms:
        if len(pair) == 2 and set(pair) <= set(term.covariance.variances):
            row, column = map(term.covariance.variances.index, pair)
            return term.covariance.matrix(hyper)[..., row, column]
    return None


def random_variance(design: Design, hyper: Floats, trait: int = 0) -> Floats:
    """The variance of a record from its random effects and Gaussian residual, where every slope's covariate is zero."""
    covariance = direct_maternal_covariance(design, hyper, trait)
    return hyper[..., positions(design, trait)].sum(axis=-1) + (0 if covariance is None else covariance)


def latent_variance(design: Design, hyper: Floats, rate: Floats, trait: int = 0) -> Floats:
    """The denominator of h²: `random_variance` plus the link's. The fixed effects' variance is not in it."""
    rate = rate[..., trait] if rate.ndim == hyper.ndim else rate
    return random_variance(design, hyper, trait) + design.family.link_variance(rate, design.family_parameter(hyper))


def variance_ratios(design: Design, hyper: Floats, rate: Floats) -> dict[str, Floats]:
    """Every term's share, and for each trait h² and, where the model has them, repeatability and total h²."""
    shares, ratios = {}, {}
    for trait in range(len(design.traits)):
        total = latent_variance(design, hyper, rate, trait)
        for position in positions(design, trait):
            shares[f"share[{design.components[position].label}]"] = hyper[..., position] / total
        additive = additive_variance(design, hyper, trait)
        if positions(design, trait, "animal", "sire"):
            ratios[trait_name(design, "h2", trait)] = additive / total
        covariance = direct_maternal_covariance(design, hyper, trait)
        if covariance is not None:
            maternal = hyper[..., positions(design, trait, "maternal")].sum(axis=-1)
            ratios[trait_name(design, "h2_total", trait)] = (additive + 1.5 * covariance + maternal / 2) / total
        repeated = [
            term
            for term in design.terms
            if set(term.covariance.variances) & set(positions(design, trait, "individual"))
            and term.structure.size < np.count_nonzero(design.trait == trait)
        ]
        if repeated:
            lasting = hyper[..., positions(design, trait, "animal", "sire", "maternal", "dam", "individual")]
            lasting = lasting.sum(axis=-1) + (0 if covariance is None else covariance)
            ratios[trait_name(design, "repeatability", trait)] = lasting / total
    return shares | ratios
