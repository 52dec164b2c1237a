"""Covariance matrices among traits, and among the components of a term."""

import numpy as np

from ...common.arrays import Floats, upper_triangle
from ...common.errors import InputError, suggest
from ...model.design import NO_RESIDUAL, Design
from ..estimates import CovarianceMatrix
from ..posterior import Posterior, flat
from .heritability import link_variance, partitions
from .loadings import Rows, among, mean_loadings, row_sums
from .partition import NO_GENES, additive_scale, heritable_traits


def trait_loadings(design: Design, rows: Rows) -> Floats:
    """(traits, traits, hyperparameters): the mean loadings of each variance and covariance among the traits."""
    count = len(design.traits)
    result = np.zeros((count, count, len(design.hyper_names)))
    for i, j in zip(*upper_triangle(count), strict=True):
        first, second = rows.pairs(i, j)
        together = mean_loadings(design, rows, first, second)[0] if len(first) else _apart(design, rows, i, j)
        result[i, j] = result[j, i] = together
    return result


def _apart(design: Design, rows: Rows, first: int, second: int) -> Floats:
    """For traits that no record has together, as of two sexes: a record at the mean covariates of each."""
    result = np.zeros(len(design.hyper_names))
    for term, matrices in zip(design.terms, rows.matrices, strict=True):
        parts = [design.components[position] for position in term.covariance.variances]
        means = [row_sums(z)[rows.trait == part.trait].mean() for z, part in zip(matrices, parts, strict=True)]
        for c, d in np.ndindex(len(parts), len(parts)):
            if (parts[c].trait, parts[d].trait, parts[c].term) == (first, second, parts[d].term):
                result[term.covariance.position(c, d)] += means[c] * means[d]
    return result


def additive_covariance(design: Design, hyper: Floats, rows: Rows | None = None) -> Floats:
    """G (draws, traits, traits) in the records, with zeros for a trait that has no genetic term."""
    weights = trait_loadings(design, rows or Rows.of(design)) * additive_scale(design)
    return np.tensordot(design.with_covariances(hyper), weights, (-1, -1))


def g_matrix(design: Design, posterior: Posterior) -> CovarianceMatrix:
    if not (traits := heritable_traits(design)):
        raise InputError(NO_GENES)
    draws = additive_covariance(design, flat(posterior.hyper))[:, traits][:, :, traits]
    return CovarianceMatrix("Additive genetic covariance (G)", tuple(design.traits[k] for k in traits), draws)


def p_matrix(design: Design, posterior: Posterior) -> CovarianceMatrix:
    """On the link scale. Its diagonal is the denominator of h²."""
    hyper, rows = flat(posterior.hyper), Rows.of(design)
    covariances = design.with_covariances(hyper)
    draws = np.tensordot(covariances, trait_loadings(design, rows), (-1, -1)) + _residual_covariance(design, hyper)
    for trait, parts in enumerate(partitions(design)):
        link = link_variance(design, hyper, posterior.rate_of(trait), trait)
        draws[:, trait, trait] = covariances @ parts.random + link
    return CovarianceMatrix("Phenotypic covariance (P)", design.traits, draws)


def _residual_covariance(design: Design, hyper: Floats) -> Floats:
    """(draws, traits, traits): the mean over the records, whose groups may have their own variances."""
    rows, result = Rows.of(design), np.zeros((len(hyper), len(design.traits), len(design.traits)))
    for block in design.residuals:
        traits, correlation = design.traits_of(block), block.correlation(hyper)
        for i, j in np.ndindex(block.size, block.size):
            groups = design.noise.position[np.array(rows.pairs(traits[i], traits[j]))]
            pairs, counts = np.unique(groups, axis=1, return_counts=True)
            scale = np.sqrt(hyper[:, pairs[0]] * hyper[:, pairs[1]]) @ counts / max(groups.shape[1], 1)
            result[:, traits[i], traits[j]] = correlation[..., i, j] * scale
    return result


def covariance_matrix(design: Design, posterior: Posterior, name: str) -> CovarianceMatrix:
    """Of the residuals, or of the effects whose label starts with `name` and of those correlated with them."""
    hyper, names = flat(posterior.hyper), list(dict.fromkeys(component.term for component in design.components))
    if name not in names:
        raise InputError(f"The model has no term {name!r}. {suggest(name, names)}")
    if name == "residual":
        return _residual_matrix(design, hyper)
    blocks = [term.covariance for term in design.terms]
    blocks = [block for block in blocks if any(design.components[k].term == name for k in block.variances)]
    chosen = sorted(position for block in blocks for position in block.variances)
    draws = np.zeros((len(hyper), len(chosen), len(chosen)))
    for block in blocks:
        places = np.searchsorted(chosen, block.variances)
        draws[:, places[:, None], places] = block.matrix(hyper)
    labels = tuple(design.components[position].label for position in chosen)
    return CovarianceMatrix(f"Covariance of the {name} effects", labels, draws)


def _residual_matrix(design: Design, hyper: Floats) -> CovarianceMatrix:
    """Among the traits that have a residual, whether on its own or within a term."""
    within_terms = np.array([part.role == "residual" for part in design.components])
    weights = trait_loadings(design, Rows.of(design)) * among(design, within_terms)
    draws = np.tensordot(design.with_covariances(hyper), weights, (-1, -1))
    draws += _residual_covariance(design, hyper) * (1 - np.eye(len(design.traits)))
    traits = np.unique(design.trait[design.noise.position != NO_RESIDUAL])
    labels = tuple(design.traits[trait] for trait in traits)
    return CovarianceMatrix("Residual covariance", labels, draws[:, traits][:, :, traits])
