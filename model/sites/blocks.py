"""Likelihood blocks: observations whose latent values l meet the data in one way.

A block needs only `tilt`, the integral of its likelihood against a normal. Its sites have k = 1 or 2 dimensions, so
its vectors are (k, sites) and its matrices (k, k, sites). A Gaussian observation needs no block: it is l itself.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from ...common.algebra.threads import by_records
from ...common.arrays import Floats, Integers
from ..design import Design
from ..families.proportions import BinomialLogit
from ..response import Response
from .inflated_zeros import tilt_inflated_zeros
from .intervals import tilt_interval
from .quadrature import kernel_moments, tilt_kernel


class Normal(NamedTuple):
    mean: Floats
    covariance: Floats

    @property
    def scalars(self) -> Floats:
        """The mean and variance (2, sites) of the first dimension."""
        return np.array([self.mean[0], self.covariance[0, 0]])


class Tilt(NamedTuple):
    """log Z, where Z = ∫ N(l; mean, covariance) p(y | l) dl, with its gradient and Hessian in the mean."""

    log_mass: Floats
    slope: Floats
    curvature: Floats

    @classmethod
    def of_scalars(cls, table: Floats) -> "Tilt":
        return cls(table[0], table[1:2], table[None, 2:])


@dataclass(frozen=True, eq=False)
class Block(ABC):
    """`rows` (k, sites) are observations, and `data` (2, sites) their responses and sizes."""

    response: Response
    rows: Integers
    data: Floats

    @abstractmethod
    def tilt(self, hyper: Floats, normal: Normal, guess: Normal) -> Tilt:
        """Without the `constant`. `guess` is near the integrand, and the covariance may be singular."""

    def constant(self, hyper: Floats) -> Floats:
        """The part of each log likelihood that does not depend on l."""
        return np.zeros(self.rows.shape[1])

    def take(self, sites: Integers) -> Self:
        return replace(self, rows=self.rows[:, sites], data=self.data[:, sites])


class Smooth(Block):
    """The family's kernel, by quadrature."""

    def _arguments(self, hyper: Floats) -> tuple[Floats, float]:
        return self.response.family.kernel_arguments(self.data, self.response.parameter(hyper))

    def tilt(self, hyper: Floats, normal: Normal, guess: Normal) -> Tilt:
        family, (data, parameter) = self.response.family, self._arguments(hyper)
        tilt = partial(tilt_kernel, family.compiled, np.array(family.probit_mixture).reshape(-1, 2), parameter)
        return Tilt.of_scalars(by_records(tilt, data, normal.scalars, guess.scalars))

    def constant(self, hyper: Floats) -> Floats:
        return self.response.family.constant(self.data[0], self.data[1], self.response.parameter(hyper))

    def moments(self, hyper: Floats, normal: Normal, guess: Normal, power: float) -> Floats:
        """Under normal × likelihood^power: the kernel's mean and variance, and the log of its exponential's mean."""
        data, parameter = self._arguments(hyper)
        moments = partial(kernel_moments, self.response.family.compiled, parameter, power)
        return by_records(moments, data, normal.scalars, guess.scalars)


class ProbitInterval(Smooth):
    """l plus standard normal noise lies between two thresholds."""

    def tilt(self, hyper: Floats, normal: Normal, guess: Normal) -> Tilt:
        return Tilt.of_scalars(by_records(tilt_interval, self._arguments(hyper)[0], normal.scalars + [[0], [1]]))


class Liability(Block):
    """l itself lies between two thresholds."""

    def bounds(self, hyper: Floats) -> Floats:
        return np.array(self.response.family.bounds(self.data[0], self.response.parameter(hyper)))

    def tilt(self, hyper: Floats, normal: Normal, guess: Normal) -> Tilt:
        return Tilt.of_scalars(by_records(tilt_interval, self.bounds(hyper), normal.scalars))


class Censored(Liability):
    """l lies between the bounds in `data`."""

    def bounds(self, hyper: Floats) -> Floats:
        return self.data


class InflatedZeros(Block):
    """Zeros of a count whose `zero_probability` has a predictor, which is the site's second dimension."""

    def tilt(self, hyper: Floats, normal: Normal, guess: Normal) -> Tilt:
        table = by_records(tilt_inflated_zeros, self.data[1], *normal)
        return Tilt(table[0], table[1:3], table[3:].reshape(2, 2, -1))


def likelihood_blocks(design: Design) -> list[Block]:
    blocks = (block for trait in design.data_traits for block in _blocks(design, trait))
    return [block for block in blocks if block.rows.size]


def _blocks(design: Design, trait: int) -> Iterator[Block]:
    response, rows = design.responses[trait], np.flatnonzero(design.trait == trait)
    data = np.array([design.response[rows], design.size[rows]], dtype=float)
    if response.family.is_exact:
        side = design.censoring[rows]
        bounds = np.array([np.where(side > 0, data[0], -np.inf), np.where(side > 0, np.inf, data[0])])
        yield Censored(response, rows[None], bounds).take(np.flatnonzero(side))
    elif response.parameter_trait is not None:
        yield from _two_parts(design, Smooth(response, rows[None], data))
    else:
        kind = Liability if response.is_liability else ProbitInterval if response.family.is_probit_interval else Smooth
        yield kind(response, rows[None], data)


def _two_parts(design: Design, counts: Smooth) -> Iterator[Block]:
    """A count above zero has the likelihood (1 − π) · p(y | π = 0), which is two sites. So has a hurdle's zero."""
    response, is_zero = counts.response, counts.data[0] == 0
    rows = np.flatnonzero(design.trait == response.parameter_trait)
    zeros = Smooth(Response(response.name, BinomialLogit()), rows[None], np.array([is_zero, np.ones(len(rows))]))
    yield counts.take(np.flatnonzero(~is_zero))
    if response.family.zeros_hide_counts:
        yield zeros.take(np.flatnonzero(~is_zero))
        yield InflatedZeros(response, np.vstack([counts.rows, rows]), counts.data).take(np.flatnonzero(is_zero))
    else:
        yield zeros
