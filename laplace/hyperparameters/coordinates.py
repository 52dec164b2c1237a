"""Two sets of coordinates for the hyperparameters that are not fixed.

*Free* coordinates are unconstrained: logs, logits, log ratios and the atanh of partial correlations. Searching and
sampling happen there. *Smooth* coordinates are those in which the log evidence is nearly quadratic. In a balanced
design it depends on a variance v only through v + c, where c is the noise in a level's mean; so they are log(v + c),
which, unlike log v, has no endless plateau towards v = 0.
"""

import numpy as np
from scipy import special

from ...common.arrays import Floats, upper_triangle
from ...model.design import Design
from ...model.parameters.priors import Lkj, Partition, Prior, Single, log_prior

SMALLEST_RESIDUAL = 1e-8
"""As a share of the trait's variance. The equations lose as many digits, and a smaller one changes no result."""


class Coordinates:
    """Free points are arrays (..., dimension). Coordinate k stands for the hyperparameter at `positions[k]`."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self._count, self._variances = len(design.hyper_names), len(design.components)
        self.positions = sorted(position for prior in design.priors for position in _free_positions(prior))
        self.dimension = len(self.positions)
        self._correlations = slice(self._variances, self._variances + len(design.correlations))
        self._scale, self._levels, self._crowding = self._measure()
        self.start, self._lowest, self._highest = self._start_and_bounds()

    def _measure(self) -> tuple[Floats, Floats, Floats]:
        """For each variance: the mean square of its weights, its recorded levels and its records per level."""
        levels = np.bincount(self.design.trait)[[component.trait for component in self.design.components]]
        scale, crowding = np.ones(self._variances), np.ones(self._variances)
        for term in self.design.terms:
            for level, weight, position in zip(term.level.T, term.weight.T, term.covariance.variances, strict=True):
                if (used := weight != 0).any():
                    scale[position] = np.mean(weight[used] ** 2)
                    levels[position] = np.count_nonzero(np.bincount(level[used]))
                    crowding[position] = used.sum() / levels[position]
        return scale, levels, crowding

    def _start_and_bounds(self) -> tuple[Floats, Floats, Floats]:
        """Equal shares of a rough total, and a box outside which the evidence is flat or hopeless."""
        design, count = self.design, self._variances
        traits = np.array([component.trait for component in design.components], dtype=int)
        rough = design.family.rough_eta(design.response, design.size) - design.fixed.offset
        total = np.array([rough[design.trait == trait].var() or 1.0 for trait in range(len(design.traits))])
        total = total if design.is_gaussian else np.maximum(total, 0.3)
        start, below, above = np.zeros(self._count), np.full(self._count, 6.0), np.full(self._count, 6.0)
        start[:count] = np.log(total[traits] / np.bincount(traits)[traits] / self._scale)
        self._floor = np.full(self._count, -np.inf)
        for block in design.residuals:
            self._floor[block.variances,] = SMALLEST_RESIDUAL * total[traits[block.variances,]]
        below[:count], above[:count] = 23.0, 35.0 if design.is_gaussian else 11.0
        if design.family.parameter:
            start[-1], below[-1], above[-1] = -1.0 if design.family.parameter_is_probability else 2.0, 12.0, 12.0
        for prior in design.priors:
            if isinstance(prior, Partition) and prior.total.is_fixed:
                start[prior.positions,], above[prior.positions,] = 0.0, 23.0
        return start[self.positions], (start - below)[self.positions], (start + above)[self.positions]

    def clip(self, free: Floats, margin: float = 0.0) -> Floats:
        return np.minimum(np.maximum(free, self._lowest + margin), self._highest - margin)

    def hyper(self, free: Floats) -> Floats:
        return self._transform(free)[0]

    def log_prior(self, free: Floats) -> Floats:
        """The prior's density in free coordinates."""
        hyper, jacobian = self._transform(free)
        return log_prior(self.design.priors, hyper) + jacobian

    def _transform(self, free: Floats) -> tuple[Floats, Floats]:
        """The hyperparameters, and the log Jacobian of the map to them."""
        # Each hyperparameter's values lie together in memory, since they are handled one at a time.
        hyper, jacobian = np.zeros((*free.shape[:-1], self._count), order="F"), np.zeros(free.shape[:-1])
        hyper[..., self.positions] = free.clip(-200, 200)
        for prior in self.design.priors:
            raw = hyper[..., prior.positions]
            if isinstance(prior, Lkj):
                partial = np.tanh(np.clip(raw, -15, 15))
                hyper[..., prior.positions] = prior.from_partial(partial)
                powers = (prior.size - upper_triangle(prior.size, 1)[0]) / 2
                jacobian += (np.log(4) - 2 * np.logaddexp(raw, -raw)) @ powers
            elif isinstance(prior, Partition) and prior.total.is_fixed:
                total = prior.total.arguments[0] ** 2
                parts = total * special.softmax(raw, axis=-1)
                hyper[..., prior.positions] = parts / prior.weights
                jacobian += np.log(parts).sum(axis=-1) - np.log(total) - np.log(prior.weights[:-1]).sum()
            elif isinstance(prior, Single) and prior.distribution.is_fixed:
                hyper[..., prior.position] = prior.quantile(np.array(0.5))
            elif prior.positions[0] == self._count - 1 and self.design.family.parameter_is_probability:
                hyper[..., prior.positions] = special.expit(np.clip(raw, -200, 35))
                jacobian += (special.log_expit(raw) + special.log_expit(-raw))[..., 0]
            else:
                hyper[..., prior.positions] = np.exp(raw)
                jacobian += raw.sum(axis=-1)
        return hyper, jacobian

    def natural(self, free: Floats) -> Floats:
        """The hyperparameters with covariances in place of correlations, as in the evidence's gradient."""
        return self.design.with_covariances(self.evaluated(free))

    def evaluated(self, free: Floats) -> Floats:
        """The hyperparameters at which the evidence is taken: within the box, and with no residual of almost zero."""
        return np.maximum(self.hyper(self.clip(free)), self._floor)

    def natural_and_prior(self, free: Floats) -> tuple[Floats, Floats]:
        """`natural` and `log_prior` of points (count, dimension), for little more than the cost of one."""
        hyper, jacobian = self._transform(free)
        prior = log_prior(self.design.priors, hyper) + jacobian
        if (outside := ((free < self._lowest) | (free > self._highest)).any(axis=1)).any():
            hyper[outside] = self.hyper(self.clip(free[outside]))
        return self.design.with_covariances(np.maximum(hyper, self._floor)), prior

    def noise(self, typical: Floats, spread: Floats, sites: Floats) -> Floats:
        """The c of each variance, from the hyperparameters' typical values and posterior spreads.

        A variance that is vague although it has many levels is confounded with others. The ridge that they form is
        straight in the variances themselves, so it gets a large c, under which log(v + c) is nearly linear.
        """
        parts, noise = typical[: self._variances] * self._scale, np.empty(self._variances)
        link = 1 / max(np.abs(sites[0]).mean(), 0.1) if sites.size else 0.0
        for position, component in enumerate(self.design.components):
            others = np.array([other.trait == component.trait for other in self.design.components])
            others[position] = False
            crowding = self._crowding[position]
            finer = parts[others & (self._crowding < (1.05 if component.role == "residual" else 2 * crowding))].sum()
            # In a balanced design this would be v + c. The margin keeps a skewed posterior from passing for a ridge.
            implied = spread[position] * self._scale[position] * np.sqrt(self._levels[position] / 2)
            implied -= 3 * parts[position]
            noise[position] = max((finer + link) / 2 / crowding, min(implied, 10 * parts[others].sum()))
        return noise / self._scale

    def smooth(self, natural: Floats, noise: Floats) -> Floats:
        values = natural.copy(order="K")
        values[..., : self._variances] += noise
        if self.design.correlations:
            shrunk = values[..., self._correlations] / np.sqrt(values[..., self.design.correlated_pairs].prod(-1))
            values[..., self._correlations] = np.arctanh(np.clip(shrunk, -1 + 1e-15, 1 - 1e-15))
        values[..., : self._variances] = np.log(values[..., : self._variances])
        if self.design.family.parameter:
            last = values[..., -1]
            excess = last / (1 - last) if self.design.family.parameter_is_probability else 1 / last
            values[..., -1] = np.log(excess + 0.5 / (1 + self.design.response.mean()))
        return values[..., self.positions]


def _free_positions(prior: Prior) -> tuple[int, ...]:
    if isinstance(prior, Single):
        return () if prior.distribution.is_fixed else prior.positions
    return prior.positions[:-1] if isinstance(prior, Partition) and prior.total.is_fixed else prior.positions
