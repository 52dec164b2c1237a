"""The latent vector's posterior and the model-choice criteria, as mixtures over the nodes."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ...common.arrays import Floats, Integers
from ...common.runtime.progress import announce
from ...model.design import Design
from ...model.likelihood import deviance_criteria
from ..hyperparameters.importance import evenly_spread
from ..hyperparameters.support_points import Nodes
from ..likelihood.evidence import Integrator, RecordMoments
from ..solver.conditional import Conditional, LatentModel
from .mixture import mixture_marginals


@dataclass(frozen=True, eq=False)
class Latent:
    """Arrays have one row per node, but for `beta_noise`, which has one per draw."""

    means: Floats
    variances: Floats
    beta_means: Floats
    beta_variances: Floats
    beta_noise: Floats
    rates: Floats
    """The mean and variance of the mean rate."""
    criteria: dict[str, float]


def integrate_latent(
    integrator: Integrator,
    model: LatentModel,
    nodes: Nodes,
    sample: tuple[Floats, Floats],
    node_of: Integers,
    rng: np.random.Generator,
) -> Latent:
    """One pass over the nodes. `sample` is hyperparameters with their weights, and `node_of` the node of each draw."""
    system, count = model.system, len(nodes.weights)
    means, variances, rates = np.empty((count, system.size)), np.empty((count, system.size)), np.zeros((count, 2))
    beta_variances = np.empty((count, len(system.to_reported)))
    beta_noise = rng.standard_normal((len(node_of), len(system.to_reported)))
    totals = _Totals(model.design)
    for j, weight in enumerate(nodes.weights):
        announce("Finding the breeding values", j / count)
        conditional = integrator.condition(model, nodes.hyper[j], nodes.sites[j])
        means[j], variances[j] = conditional.mean, conditional.variance
        root = system.to_reported @ np.linalg.cholesky(conditional.beta_covariance)
        beta_variances[j] = (root**2).sum(axis=1)
        beta_noise[node_of == j] = beta_noise[node_of == j] @ root.T
        moments = integrator.record_moments(conditional, nodes.sites[j])
        totals.add(weight, conditional.eta, moments)
        if moments.inverse_link is not None:
            rates[j] = _mean_rate(model.design, conditional, moments.inverse_link)
    beta_means = means[:, system.beta] @ system.to_reported.T
    return Latent(means, variances, beta_means, beta_variances, beta_noise, rates, totals.criteria(*sample))


def effect_marginals(model: LatentModel, nodes: Nodes, latent: Latent) -> tuple[Floats, ...]:
    table = mixture_marginals(nodes.weights, latent.means, latent.variances)
    return tuple(model.system.effects(table, k).transpose(1, 0, 2) for k in range(len(model.system.terms)))


def beta_marginals(nodes: Nodes, latent: Latent, means: Floats, node_of: Integers) -> Floats:
    """Moments from the nodes, and the shape from the `means` at the draws.

    A coefficient can depend so strongly on the variances that a mixture over a few nodes would be lumpy.
    """
    table, some = mixture_marginals(nodes.weights, latent.beta_means, latent.beta_variances), slice(4, None, 8)
    weights = np.full(len(node_of[some]), 1 / len(node_of[some]))
    shape = mixture_marginals(weights, np.ascontiguousarray(means[some]), latent.beta_variances[node_of[some]])
    table[:, 2:] = table[:, :1] + table[:, 1:2] * (shape[:, 2:] - shape[:, :1]) / shape[:, 1:2]
    return table


def sample_rates(design: Design, nodes: Nodes, latent: Latent) -> Floats:
    """The mean rate at each point of the sample: normal on the link's scale, about a regression on the nodes."""
    if not design.family.needs_rate:
        return np.zeros(len(nodes.sample_places))
    mean, variance = latent.rates.T
    centre, slope = (np.log(mean), mean) if design.family.link == "log" else (special.logit(mean), mean * (1 - mean))
    variance = variance / slope**2
    slopes = nodes.regression @ centre
    left = centre - nodes.places @ slopes
    spread = nodes.weights @ (variance + (left - nodes.weights @ left) ** 2)
    noise = special.ndtri(evenly_spread(len(nodes.sample_places)))
    values = nodes.weights @ (left - variance / 2) + nodes.sample_places @ slopes + np.sqrt(spread) * noise
    return design.family.inverse_link(values)


def _mean_rate(design: Design, conditional: Conditional, rates: Floats) -> tuple[float, float]:
    """The mean over the records of the inverse link, and its variance by the delta method."""
    slopes = rates if design.family.link == "log" else rates * (1 - rates)
    direction = conditional.system.transposed @ slopes / len(rates)
    return rates.mean(), direction @ conditional.covariance_times(direction)


class _Totals:
    """Running posterior means over the nodes, for each record."""

    def __init__(self, design: Design) -> None:
        self.design, self.eta = design, np.zeros(len(design.response))
        self.first: RecordMoments | None = None
        self.sums = np.zeros((4, design.record_count))

    def add(self, weight: float, eta: Floats, moments: RecordMoments) -> None:
        # Everything is summed relative to the first node, which keeps the exponentials in range.
        first = self.first = self.first or moments
        gap = moments.mean - first.mean
        self.eta += weight * eta
        self.sums[0] += weight * gap
        self.sums[1] += weight * (moments.variance + gap**2)
        self.sums[2] += weight * np.exp(np.clip(moments.log_mean - first.log_mean, -600, 600))
        self.sums[3] += weight * np.exp(np.clip(first.left_out - moments.left_out, -600, 600))

    def criteria(self, hyper: Floats, weights: Floats) -> dict[str, float]:
        assert self.first
        gap, square, likelihood, inverse = self.sums
        mean, log_mean = self.first.mean + gap, self.first.log_mean + np.log(likelihood)
        criteria = deviance_criteria(
            self.design, hyper, weights, eta=self.eta, mean=mean, variance=square - gap**2, log_mean=log_mean
        )
        return criteria | {"loo": -2 * float((self.first.left_out - np.log(inverse)).sum())}
