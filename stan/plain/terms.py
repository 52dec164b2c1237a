"""The random terms of the plain program: every level of each is sampled, as u = sd·L·z."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ...common.arrays import Floats, Integers
from ...common.errors import EngineError
from ...model.single_records import shared_residuals
from ...model.term import Term
from .layouts import lay_out
from .priors import Priors


@dataclass(frozen=True, eq=False)
class Levels:
    """A structure in the program. Terms on one structure share its data."""

    count: str
    order: Integers
    fragment: Any
    """Its macro `colour(z)` gives the expression L·z, where L L' = K."""


@dataclass(frozen=True)
class Part:
    """One component of a term, with the identifiers of its SD, its standard normals and its effects."""

    label: str
    sd: str
    z: str
    u: str


@dataclass(frozen=True, eq=False)
class Link:
    """How one component reaches one trait's records: by `level`, times any `covariate`, or else by `matrix`."""

    label: str
    u: str
    count: str
    matrix: sparse.csr_array

    @property
    def level(self) -> Integers | None:
        entries = np.diff(self.matrix.indptr)
        if entries.max() > 1:
            return None
        return np.append(self.matrix.indices, 0)[self.matrix.indptr[:-1]] * entries

    @property
    def covariate(self) -> Floats | None:
        values = self.matrix.sum(axis=1)
        return None if (values == 1).all() else values


@dataclass(frozen=True, eq=False)
class PlainTerm:
    priors: Priors
    term: Term
    levels: Levels

    def name(self, prefix: str) -> str:
        return self.priors.source.name(prefix, _label(self.priors, self.term), self.term)

    @cached_property
    def components(self) -> list[Part]:
        name, parts = self.priors.source.name, []
        for position in self.term.covariance.variances:
            label = self.priors.design.components[position].label
            parts.append(Part(label, self.priors.sd(position), name("z", label, position), name("u", label, position)))
        return parts

    @property
    def basis(self) -> Floats | None:
        centrings = self.priors.design.parameters.centrings
        return next((centring.basis for centring in centrings if centring.covariance == self.term.covariance), None)

    @cached_property
    def shared(self) -> dict[int, str]:
        """The components that are a trait's residual, each with the SD that `split_hyper` moves to its records."""
        columns = dict(shared_residuals(self.priors.design)).get(self.term.covariance, [])
        return {column: self.priors.source.name("moved", self.components[column].sd) for column in columns}

    @property
    def is_adjusted(self) -> bool:
        """Whether its effects have another Σ than the one that the prior is on."""
        return self.basis is not None or bool(self.shared)

    @property
    def correlation_root(self) -> str:
        return self.priors.roots[self.term.covariance].name if self.term.covariance.size > 1 else ""

    @property
    def mixing(self) -> str:
        return self.name("mixing") if self.is_adjusted else self.correlation_root

    @property
    def zero_sum(self) -> tuple[Floats, Floats] | None:
        """Weights a and a pull p, for which u − p·(a·u) is u conditioned on its sum."""
        if not (zero_sum := self.term.zero_sum):
            return None
        pull = self.term.structure.multiply(zero_sum.weights)
        return zero_sum.weights[self.levels.order], pull[self.levels.order] / (pull @ zero_sum.weights)

    def effect(self, column: int) -> str:
        """The expression of one component's effects."""
        parts, colour = self.components, self.levels.fragment.colour
        if column == 0 and not self.is_adjusted:
            return f"{parts[0].sd} * {colour(parts[0].z)}"
        mixed = parts if self.basis is not None else parts[: column + 1]
        total = " + ".join(f"{self.mixing}[{column + 1}, {k}] * {part.z}" for k, part in enumerate(mixed, 1))
        return colour(f"({total})") if self.is_adjusted else f"{parts[column].sd} * {colour(f'({total})')}"

    def links(self, rows: Integers) -> list[Link]:
        """Of the components that reach these observations."""
        links = []
        for part, matrix in zip(self.components, self.term.matrices, strict=True):
            if (own := sparse.csr_array(matrix[rows][:, self.levels.order])).nnz:
                links.append(Link(part.label, part.u, self.levels.count, own))
        return links


def add_terms(priors: Priors) -> list[PlainTerm]:
    structures: dict[object, Levels] = {}
    terms = []
    for term in priors.design.terms:
        if (key := (term.structure, term.positions)) not in structures:
            structures[key] = _add_structure(priors, term)
        terms.append(PlainTerm(priors, term, structures[key]))
        priors.source.add("effects", term=terms[-1])
    return terms


def _add_structure(priors: Priors, term: Term) -> Levels:
    source, structure, label = priors.source, term.structure, _label(priors, term)
    if not structure.stan_form:
        raise EngineError(f"{type(structure).__name__} names no Stan fragment, so Stan cannot fit the term {label}.")

    def own(prefix: str) -> str:
        return source.name(prefix, label, term)

    layout, parameters = lay_out(structure), [priors.declared[position] for position in term.positions]
    source.add("levels", n=own("n"), size=structure.size, label=label)
    context = {"n": own("n"), "own": own, "structure": structure, "layout": layout, "parameters": parameters}
    return Levels(own("n"), layout.order, source.add(f"structures/{structure.stan_form}", **context))


def _label(priors: Priors, term: Term) -> str:
    return priors.design.components[term.covariance.variances[0]].term
