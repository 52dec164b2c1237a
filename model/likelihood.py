"""The likelihood of a design's records, and the deviance criteria that both engines share."""

from functools import cached_property, partial

import numpy as np
from scipy import sparse, special

from ..common.arrays import Floats, Integers
from .design import Design


class Residuals:
    """The block-diagonal residual precision W of Gaussian records, each with its own set of traits.

    W's upper triangle has an entry for each pair (`first`, `second`) of observations within a record.
    """

    def __init__(self, design: Design) -> None:
        self._design = design
        traits, count = len(design.traits), len(design.record)
        codes, self.pattern = np.unique(design.trait_patterns, return_inverse=True)
        present = (codes[:, None] >> np.arange(traits)) & 1
        self._both = present[:, :, None] * present[:, None, :]
        starts = [np.flatnonzero(design.record[lag:] == design.record[: count - lag]) for lag in range(traits)]
        self.first = np.concatenate(starts)
        self.second = np.concatenate([start + lag for lag, start in enumerate(starts)])
        self.record = design.record[self.first]
        self.slot = self._slots(self.first, self.second)
        self.multiplicity = np.where(self.first == self.second, 1.0, 2.0)

    def tables(self, hyper: Floats) -> tuple[Floats, Floats]:
        """For each pattern of traits: its precision (patterns, traits, traits) and its log normalising constant."""
        if self._both.size == 1:
            variance = hyper[self._design.residuals[0].variances,]
            return 1 / variance[:, None, None], -0.5 * np.log(2 * np.pi * variance)
        identity = np.eye(self._both.shape[1])
        padded = np.where(self._both, self._design.residual_matrix(hyper), identity)
        constant = -0.5 * (np.linalg.slogdet(padded)[1] + np.trace(self._both, axis1=1, axis2=2) * np.log(2 * np.pi))
        return np.linalg.inv(padded) * self._both, constant

    def apply(self, table: Floats, values: Floats) -> Floats:
        """The block-diagonal matrix whose blocks are in `table`, times one value per observation."""
        if table.size == 1:
            return table.item() * values
        matrix, slots = self._symmetric
        matrix.data = table.ravel()[slots]
        return matrix @ values

    @cached_property
    def _symmetric(self) -> tuple[sparse.csr_array, Floats]:
        upper = sparse.csr_array((np.ones(len(self.first)), (self.first, self.second)))
        matrix = sparse.csr_array(upper + upper.T)
        rows, columns = matrix.tocoo().coords
        return matrix, self._slots(rows, columns)

    def _slots(self, first: Integers, second: Integers) -> Integers:
        """Where each pair of observations has its entry in a flattened table."""
        design, traits = self._design, len(self._design.traits)
        return (self.pattern[design.record[first]] * traits + design.trait[first]) * traits + design.trait[second]

    def log_density(self, errors: Floats, hyper: Floats) -> Floats:
        """One log density per record."""
        precision, constant = self.tables(hyper)
        return constant[self.pattern] - 0.5 * np.bincount(self._design.record, errors * self.apply(precision, errors))


def log_likelihood(design: Design, eta: Floats, hyper: Floats) -> Floats:
    """log p(record | eta, hyper), (draws, records), from eta (draws, observations) and hyper (draws, count)."""
    if len(design.traits) > 1:
        residuals = Residuals(design)
        return np.array([residuals.log_density(design.response - e, h) for e, h in zip(eta, hyper, strict=True)])
    parameter = design.residual_matrix(hyper)[:, 0] if design.is_gaussian else design.family_parameter(hyper)[:, None]
    return design.family.log_density(design.response, design.size, eta, parameter)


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
    average = partial(np.average, axis=0, weights=weights)
    centre = average(hyper)
    residual = [position for block in design.residuals for position in block.variances]
    if residual:
        centre[residual] = np.exp(average(np.log(hyper[:, residual])))
    if design.family.parameter_is_probability:
        centre[-1] = special.expit(average(special.logit(hyper[:, -1])))
    elif design.family.parameter:
        centre[-1] = np.exp(average(np.log(hyper[:, -1])))
    mean_deviance = -2 * float(mean.sum())
    p_dic = mean_deviance + 2 * float(log_likelihood(design, eta[None], centre[None]).sum())
    p_waic = float(variance.sum())
    waic = -2 * (float(log_mean.sum()) - p_waic)
    return {"dic": mean_deviance + p_dic, "p_dic": p_dic, "waic": waic, "p_waic": p_waic}
