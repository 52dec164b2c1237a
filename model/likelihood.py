"""The likelihood of a design's records, and the deviance criteria that both engines share."""

from functools import partial

import numpy as np
from scipy import special

from ..common.arrays import Floats
from .design import NO_RESIDUAL, Design
from .sites.records import Likelihood

SITE_TOLERANCE = 0.02
"""For correlated discrete traits. The error of a record's log likelihood is of the order of its square."""


def log_likelihood(design: Design, eta: Floats, hyper: Floats) -> Floats:
    """log p(record | eta, hyper), (draws, records), from eta (draws, observations) and hyper (draws, count).

    The residuals are integrated out: overdispersion, liabilities and what censoring hides.
    """
    response, *others = design.responses
    if not others and design.is_gaussian:
        variance = design.noise.variance(hyper) + design.noise.known_variance
        return response.family.log_density(design.response, design.size, eta, variance)
    if not others and not design.residuals and not design.noise.known_variance.any():
        return response.family.log_density(design.response, design.size, eta, response.parameter(hyper)[:, None])
    likelihood = Likelihood(design)
    densities, sites = np.empty((len(eta), design.record_count)), np.zeros(likelihood.site_shape)
    for density, own_eta, own_hyper in zip(densities, eta, hyper, strict=True):
        latents = likelihood.at(own_hyper).given(own_eta, sites, SITE_TOLERANCE)
        density[:], sites = latents.log_density, latents.matched_sites(concave=True)
    return densities


def deviance_criteria(
    design: Design,
    hyper: Floats,
    weights: Floats | None = None,
    *,
    eta: Floats,
    mean: Floats,
    variance: Floats,
    log_mean: Floats,
) -> dict[str, float]:
    """DIC and WAIC, on the deviance scale and conditional on the random effects.

    `hyper` holds draws (draws, count), perhaps with `weights`, and `eta` the posterior mean. For each record, `mean`
    and `variance` are the posterior moments of its log likelihood, and `log_mean` the log of its mean likelihood.
    """
    mean_deviance = -2 * float(mean.sum())
    p_dic = mean_deviance + 2 * float(log_likelihood(design, eta[None], _centre(design, hyper, weights)[None]).sum())
    p_waic = float(variance.sum())
    waic = -2 * (float(log_mean.sum()) - p_waic)
    return {"dic": mean_deviance + p_dic, "p_dic": p_dic, "waic": waic, "p_waic": p_waic}


def _centre(design: Design, hyper: Floats, weights: Floats | None) -> Floats:
    """The posterior mean, on the log scale for residual variances and shapes, and the logit's for probabilities."""
    weights = np.ones(len(hyper)) if weights is None else weights
    average = partial(np.matmul, weights / weights.sum())
    centre, positive = average(hyper), list(set(np.unique(design.noise.position)) - {NO_RESIDUAL})
    for response in design.responses:
        if response.family.parameter_is_probability:
            centre[response.positions,] = special.expit(average(special.logit(hyper[:, response.positions])))
        elif not response.family.parameter_is_vector:
            positive += response.positions
    centre[positive] = np.exp(average(np.log(np.maximum(hyper[:, positive], np.finfo(float).tiny))))
    return centre
