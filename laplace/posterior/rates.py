"""Each trait's mean over its observations of exposure·inverse_link(latent value): the λ of its link variance."""

import numpy as np
from scipy import special

from ...common.arrays import Floats
from ...model.design import Design
from ..hyperparameters.importance import evenly_spread
from ..hyperparameters.support_points import Nodes
from ..likelihood.evidence import Fitted

HERMITE_POINTS = 9
"""For a probability, which is bounded and smooth."""


def mean_rates(fitted: Fitted, *, tilts: bool) -> Floats:
    """(traits, 2): on the link scale, the rate given the hyperparameters, and its variance by the delta method."""
    conditional, latents = fitted.conditional, fitted.latents
    design, system = conditional.prior.model.design, conditional.system
    result = np.zeros((len(design.traits), 2))
    for trait, response in enumerate(design.responses):
        if not response.family.needs_rate:
            continue
        own, slopes = design.trait == trait, np.zeros(len(latents.eta))
        if response.family.link == "log":
            logs = _log_mean_exponential(fitted, trait, tilts)[own] + np.log(design.size[own])
            result[trait, 0], slopes[own] = special.logsumexp(logs) - np.log(len(logs)), special.softmax(logs)
        else:
            scores, weights = special.roots_hermitenorm(HERMITE_POINTS)
            chances = special.expit(latents.mean[own] + scores[:, None] * np.sqrt(latents.variance[own]))
            chances = weights @ chances / weights.sum()
            mean = chances.mean()
            result[trait, 0], slopes[own] = special.logit(mean), chances * (1 - chances) / (chances.sum() * (1 - mean))
        direction = system.transposed @ latents.pull_back(slopes)
        result[trait, 1] = direction @ conditional.covariance_times(direction)
        result[trait, 1] += slopes @ system.records.times(latents.absorbed.spread, slopes)
    return result


def _log_mean_exponential(fitted: Fitted, trait: int, tilts: bool) -> Floats:
    """log E exp(l). A normal's upper tail is far too long for a low count, so EP takes it from cavity × likelihood."""
    latents = fitted.latents
    logs = latents.mean + latents.variance / 2
    for match in latents.matches if tilts else ():
        if latents.records.likelihood.design.trait[match.block.rows[0, 0]] == trait:
            gain = match.moved(latents.records.hyper, np.eye(len(match.block.rows), 1)).log_mass - match.tilt.log_mass
            logs[match.block.rows[0]] = match.cavity.mean[0] + match.cavity.covariance[0, 0] / 2 + gain
    return logs


def sample_rates(design: Design, nodes: Nodes, rates: Floats) -> Floats:
    """(points of the sample, traits), from `mean_rates` at each node: normal about a regression on the nodes."""
    result = np.zeros((len(nodes.sample_places), len(design.traits)))
    for trait, response in enumerate(design.responses):
        if response.family.needs_rate:
            centre, variance = rates[:, trait].T
            slopes = nodes.regression @ centre
            left = centre - nodes.places @ slopes
            spread = nodes.weights @ (variance + (left - nodes.weights @ left) ** 2)
            noise = np.sqrt(spread) * special.ndtri(evenly_spread(len(result)))
            values = nodes.weights @ (left - variance / 2) + nodes.sample_places @ slopes + noise
            result[:, trait] = response.family.inverse_link(values)
    return result
