"""The priors as Stan's data, and where the chains start."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse.linalg import lsqr

from ...common.arrays import Floats
from ...model.design import Design
from ...model.parameters.distributions import Distribution
from ...model.parameters.priors import Lkj, Partition, Single
from .source import FORMS


@dataclass(frozen=True, eq=False)
class Hyperparameters:
    """Each `Single` or `Partition` prior has one scalar in Stan: the value, its root, or the partition's total SD."""

    design: Design

    @cached_property
    def _priors(self) -> list[Single | Partition]:
        """Those whose scalar is sampled come first."""
        priors = [prior for prior in self.design.priors if not isinstance(prior, Lkj)]
        return sorted(priors, key=lambda prior: _distribution(prior).is_fixed)

    @cached_property
    def _free(self) -> list[Single | Partition]:
        return [prior for prior in self._priors if not _distribution(prior).is_fixed]

    @cached_property
    def _partitions(self) -> list[Partition]:
        return [prior for prior in self._priors if isinstance(prior, Partition)]

    @property
    def _shares(self) -> int:
        return max((len(partition.positions) for partition in self._partitions), default=1)

    @property
    def dimension(self) -> int:
        """The number of Stan's unconstrained parameters that they take."""
        return len(self._free) + len(self._partitions) * (self._shares - 1) + len(self.design.correlations)

    def data(self) -> dict[str, Any]:
        count, variances = len(self.design.hyper_names), len(self.design.components)
        source, power, weight = np.zeros(count, dtype=int), np.ones(count, dtype=int), np.ones(count)
        for index, prior in enumerate(self._priors):
            source[[*prior.positions]], power[[*prior.positions]] = index + 1, _power(prior)
        members = np.ones((len(self._partitions), self._shares), dtype=int)
        concentration = np.ones(members.shape)
        for row, partition in enumerate(self._partitions):
            members[row, : len(partition.positions)] += partition.positions
            concentration[row, : len(partition.positions)] = partition.concentration
            weight[[*partition.positions]] = partition.weights
        free = [_distribution(prior) for prior in self._free]
        constants = [_distribution(prior).arguments[0] for prior in self._priors[len(free) :]]
        return {
            "n_scalars": len(free),
            "scalar_form": [list(FORMS).index(distribution.name) + 1 for distribution in free],
            "scalar_a": [distribution.arguments[0] for distribution in free],
            "scalar_b": [distribution.arguments[-1] for distribution in free],
            "scalar_upper": self._upper,
            "n_constants": len(constants),
            "constant": constants,
            "n_variances": variances,
            "variance_source": source[:variances],
            "variance_power": power[:variances],
            "variance_weight": weight[:variances],
            "n_partitions": len(members),
            "n_shares": self._shares,
            "partition_size": [len(partition.positions) for partition in self._partitions],
            "partition_member": members,
            "concentration": concentration,
            **({"parameter_source": source[-1]} if self.design.family.parameter else {}),
            **(self._correlation_data() if self.design.correlations else {}),
        }

    def _correlation_data(self) -> dict[str, Any]:
        shape = np.zeros(len(self.design.hyper_names))
        for prior in self.design.priors:
            if isinstance(prior, Lkj):
                shape[[*prior.positions]] = prior.shapes
        first, second = self.design.correlated_pairs.T + 1
        shape = shape[len(self.design.components) :][: len(first)]
        return {"n_correlations": len(first), "first": first, "second": second, "partial_shape": shape}

    @property
    def _upper(self) -> Floats:
        last = len(self.design.hyper_names) - 1 if self.design.family.parameter_is_probability else None
        bounded = [_distribution(prior).name == "beta" or last in prior.positions for prior in self._free]
        return np.where(bounded, 1.0, np.inf)

    @cached_property
    def guess(self) -> Floats:
        """Hyperparameters of about the right size: each trait's variance in equal parts, within the priors' bulk."""
        design = self.design
        hyper = np.zeros(len(design.hyper_names))
        traits = np.array([component.trait for component in design.components], dtype=int)
        hyper[: len(traits)] = _unexplained_variance(design)[traits] / np.bincount(traits)[traits]
        for term in design.terms:
            for position, weight in zip(term.covariance.variances, term.weight.T, strict=True):
                hyper[position] /= np.mean(weight[weight != 0] ** 2) if weight.any() else 1
        if design.family.parameter:
            hyper[-1] = 0.2 if design.family.parameter_is_probability else 5.0
        for prior in self._priors:
            scalar = _scalar(prior, hyper)
            bulk = _distribution(prior).quantile(np.array([1e-3, 1 - 1e-3]))
            hyper[[*prior.positions]] *= (np.clip(scalar, *bulk) / scalar) ** _power(prior)
        return hyper

    def start(self, rng: np.random.Generator) -> dict[str, Floats]:
        """Stan's parameters, dispersed about the guess."""
        scalar = np.array([_scalar(prior, self.guess) for prior in self._free])
        scalar = scalar * np.exp(rng.uniform(-1, 1, len(scalar)) / [_power(prior) for prior in self._free])
        return {
            "scalar": np.minimum(scalar, 0.9 * self._upper),
            "shares": rng.dirichlet(np.full(self._shares, 3.0), len(self._partitions)),
            "partial_correlation": rng.uniform(-0.5, 0.5, len(self.design.correlations)),
        }


def _distribution(prior: Single | Partition) -> Distribution:
    return prior.distribution if isinstance(prior, Single) else prior.total


def _power(prior: Single | Partition) -> int:
    return 1 if isinstance(prior, Single) and not prior.on_sd else 2


def _scalar(prior: Single | Partition, hyper: Floats) -> float:
    weights = prior.weights if isinstance(prior, Partition) else (1.0,)
    return float(hyper[[*prior.positions]] @ weights) ** (1 / _power(prior))


def _unexplained_variance(design: Design) -> Floats:
    """For each trait, about what the fixed effects leave."""
    if not design.is_gaussian:
        return np.ones(1)
    errors, matrix = design.response - design.fixed.offset, design.fixed.matrix
    if matrix.shape[1]:
        matrix = matrix / np.sqrt((matrix * matrix).sum(axis=0) + 1e-300)
        errors = errors - matrix @ lsqr(matrix, errors, atol=1e-12, btol=1e-12, iter_lim=200)[0]
    variance = np.bincount(design.trait, errors**2) / np.bincount(design.trait)
    return np.where(variance > 0, variance, 1.0)
