"""Paths through the parameters: one effect changes, and others give way so that their total stays."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...common.errors import InputError
from ...common.names import kind_of
from ...model.design import Design, trait_name
from ...results.ratios.heritability import positions, random_variance, variance_ratios
from .true_values import make_truth, read_parameters

LARGEST_LATENT_VARIANCE = 1e4


def heritability_names(design: Design) -> dict[str, int]:
    """The trait of each h² that the model has."""
    traits = range(len(design.traits))
    return {trait_name(design, "h2", k): k for k in traits if positions(design, k, "animal", "sire")}


def move(design: Design, base: Mapping[str, float], name: str, value: float, payers: Sequence[str]) -> dict[str, float]:
    """`base` with one parameter or h² changed. The `payers` make up the difference, in proportion to their sizes."""
    if name in heritability_names(design):
        return _at_heritability(design, base, name, value, payers)
    moved = dict(base) | read_parameters(design, {name: value})
    if not payers:
        return moved
    if {kind_of(other) for other in (name, *payers)} != {"variance"} or name in payers:
        raise InputError(f"`at_expense_of` holds a sum of different variances, which {name} and {payers} are not.")
    make_truth(design, moved)
    held = sum(base.get(payer, 0.0) for payer in payers)
    total = held + base.get(name, 0.0)
    if value > total * (1 + 1e-9) or not held:
        raise InputError(f"{name} cannot be {value:g} at the expense of {', '.join(payers)}, which have {held:g}.")
    return moved | {payer: max(total - value, 0.0) * base.get(payer, 0.0) / held for payer in payers}


def _at_heritability(
    design: Design, base: Mapping[str, float], name: str, target: float, payers: Sequence[str]
) -> dict[str, float]:
    """A Gaussian trait keeps its total variance. Any other keeps its other variances."""
    from scipy.optimize import brentq

    trait = heritability_names(design)[name]
    additive = design.hyper_names[(positions(design, trait, "animal") or positions(design, trait, "sire"))[0]]
    if design.is_gaussian and not payers:
        payers = [design.hyper_names[k] for k in positions(design, trait) if design.hyper_names[k] != additive]
    most = sum(base.get(other, 0.0) for other in (additive, *payers)) if payers else LARGEST_LATENT_VARIANCE

    def excess(variance: float) -> float:
        return _heritability(design, move(design, base, additive, variance, payers), name) - target

    if not excess(0.0) <= 0 <= excess(most) + 1e-12:
        raise InputError(f"{name} cannot be {target:g} here: it runs from 0 to {excess(most) + target:.4g}.")
    variance = most if excess(most) <= 0 else float(f"{brentq(excess, 0, most, xtol=1e-12 * most):.10g}")
    return move(design, base, additive, variance, payers)


def _heritability(design: Design, values: Mapping[str, float], name: str) -> float:
    """h² at the expected rate. A simulated count's own h² varies a little about this."""
    truth, rate = make_truth(design, values), np.zeros(())
    if design.family.needs_rate:
        nodes, weights = np.polynomial.hermite_e.hermegauss(32)
        fixed, counts = np.unique(design.fixed.matrix @ truth.beta + design.fixed.offset, return_counts=True)
        eta = fixed[:, None] + np.sqrt(random_variance(design, truth.hyper)) * nodes
        rate = counts @ design.family.inverse_link(eta.clip(-300, 300)) @ weights / (counts.sum() * weights.sum())
    return float(variance_ratios(design, truth.hyper, np.asarray(rate))[name])
