"""One trait of a design: its family, and where that family's parameters are."""

from dataclasses import dataclass

import numpy as np

from ..common.arrays import Floats
from .families.base import Family


@dataclass(frozen=True)
class Response:
    """The family acts on the trait's latent value: its linear predictor, plus its residual if it has one."""

    name: str
    family: Family
    positions: tuple[int, ...] = ()
    """Of the family's own parameters among the hyperparameters."""
    is_liability: bool = False
    """Whether the latent value decides the record, with no further noise. That is so for a Gaussian trait, and for a
    probit trait whose noise is a residual with the known variance 1, so that it can be correlated with others."""
    parameter_trait: int | None = None
    """The trait whose inverse link gives the family's parameter in each record, in place of a hyperparameter."""
    transform: str | None = None
    """The function that the formula applies to the column, such as `log`."""

    def parameter(self, hyper: Floats) -> Floats:
        """What the family's methods take: (...,) at hyperparameters (..., count), or for thresholds (..., cuts)."""
        if self.family.parameter_is_vector:
            return hyper[..., self.positions]
        return hyper[..., self.positions[0]] if self.positions else np.zeros(hyper.shape[:-1])
