"""What the engine needs from a factorisation of the effects' precision Q."""

from typing import Protocol

from ...common.arrays import Floats


class Solver(Protocol):
    """`System.factorise` makes one. A matrix is passed as its lower triangle, where `System.analysis` locates it."""

    @property
    def log_determinant(self) -> float:
        """log det Q."""

    def solve(self, vector: Floats) -> Floats:
        """Q⁻¹ vector."""

    def colour(self, noise: Floats) -> Floats:
        """Columns with covariance Q⁻¹, from standard normal columns."""

    def selected_inverse(self) -> Floats:
        """A new array with the entries of Q⁻¹, which must be right wherever Q can have an entry."""
