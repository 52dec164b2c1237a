"""Joint draws of the random effects, made on demand.

A draw comes from the Gaussian at its node, moved along the mean's regression on the hyperparameters to its own
values of them, and conditioned on its own beta.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from ..model.arrays import Floats, Integers
from ..model.design import Design
from ..model.posterior import Posterior
from .conditional import Conditional, LatentModel
from .integrators import choose_integrator
from .system import system_for

BATCH_VALUES = 4_000_000


@dataclass(frozen=True, eq=False)
class Recipe:
    """What is stored: each node's `hyper`, `sites` and `regression` weights, and each draw's `node` and `offset`."""

    hyper: Floats
    sites: Floats
    regression: Floats
    node: Integers
    offset: Floats


@dataclass(frozen=True, eq=False)
class LaplaceEffects:
    design: Design
    recipe: Recipe
    beta: Floats
    seed: int

    @property
    def available(self) -> Integers:
        return np.arange(len(self.recipe.node))

    def arrays(self) -> dict[str, Floats]:
        return {field.name: getattr(self.recipe, field.name) for field in fields(Recipe)}

    def _conditionals(self, nodes: Integers) -> Iterator[Conditional]:
        model = LatentModel(self.design, system_for(self.design))
        integrator = choose_integrator(model, classic=False)
        return (integrator.condition(model, self.recipe.hyper[node], self.recipe.sites[node]) for node in nodes)

    @cached_property
    def _slopes(self) -> Floats:
        """Of the latent mean on the hyperparameters' smooth coordinates, (latent, dimension)."""
        means = np.array([each.mean for each in self._conditionals(np.arange(len(self.recipe.hyper)))])
        return (self.recipe.regression @ means).T

    def draw(self, positions: Integers) -> Iterator[tuple[Integers, tuple[Floats, ...]]]:
        positions, slopes = np.asarray(positions), self._slopes
        nodes = np.unique(self.recipe.node[positions])
        for node, conditional in zip(nodes, self._conditionals(nodes), strict=True):
            system, own = conditional.system, positions[self.recipe.node[positions] == node]
            for batch in np.array_split(own, min(len(own), 1 + len(own) * system.size // BATCH_VALUES)):
                # Each draw has a stream of its own, so it does not depend on which others are asked for.
                streams = (np.random.default_rng([self.seed, position]) for position in batch)
                noise = np.array([stream.standard_normal(conditional.noise_size) for stream in streams])
                latent = conditional.deviations(noise.T)
                latent += conditional.mean[:, None]
                latent += slopes @ self.recipe.offset[batch].T
                latent += _towards_beta(conditional, latent, self.beta[batch])
                yield batch, tuple(system.effects(latent, k).T for k in range(len(system.terms)))


def _towards_beta(conditional: Conditional, latent: Floats, beta: Floats) -> Floats:
    """The kriging correction that gives draws (latent, count) these coefficients (count, coefficients)."""
    system = conditional.system
    gap = np.linalg.solve(system.to_reported, beta.T) - latent[system.beta]
    weights = np.linalg.solve(conditional.beta_covariance, gap)
    # One solve for each coefficient or for each draw, whichever are fewer.
    few = len(weights) < weights.shape[1]
    loads = np.zeros((len(weights) if few else weights.shape[1], system.size))
    loads[:, system.beta] = np.eye(len(weights)) if few else weights.T
    moved = np.array([conditional.covariance_times(load) for load in loads]).reshape(loads.shape).T
    return moved @ weights if few else moved


def restore_effects(design: Design, posterior: Posterior, arrays: dict[str, Floats]) -> LaplaceEffects:
    return LaplaceEffects(design, Recipe(**arrays), posterior.beta[0], posterior.seed)
