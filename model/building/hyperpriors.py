"""The priors of the variances and correlations, as given or by default."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ...common.arrays import Floats, Integers, upper_triangle
from ...common.errors import InputError
from ..design import Component, Design, trait_name
from ..families.base import Family
from ..parameters.covariance import Covariance
from ..parameters.distributions import Distribution
from ..parameters.prior_settings import PriorSettings
from ..parameters.priors import KnownCorrelations, Lkj, Partition, Prior, Single, correlation_matrix

UNIFORM_SHARES = Distribution("dirichlet", (1.0,))
UNIFORM_CORRELATIONS = Distribution("lkj", (1.0,))


@dataclass(frozen=True)
class Variance:
    """`term` names it without its trait. `weight` is its part in the mean variance of the trait's records: the mean
    square of a slope's covariate, and usually 1. `is_unit` marks a liability's residual, whose variance is 1."""

    component: Component
    term: str
    weight: float = 1.0
    is_unit: bool = False

    @property
    def names(self) -> list[str]:
        """What a prior's key may call it, most particular first."""
        return [self.component.label, self.term, *["residual"] * (self.component.role == "residual")]


@dataclass(eq=False)
class Hyperpriors:
    """Collects the priors, with a description of each. `known` has the values that known covariances fix."""

    settings: PriorSettings
    known: dict[int, float] = field(default_factory=dict)
    priors: list[Prior] = field(default_factory=list)
    descriptions: dict[str, str] = field(default_factory=dict)

    def add_known_covariances(self, variances: Sequence[Variance], blocks: Sequence[Covariance]) -> None:
        """A matrix covers the variances of the term that it names and of those correlated with it, in their order."""
        for name in dict.fromkeys(variance.component.term for variance in variances):
            if (matrix := self.settings.matrix(key := f"covariance[{name}]")) is None:
                continue
            named = {k for k, variance in enumerate(variances) if variance.component.term == name}
            own = [block for block in blocks if named & set(block.variances)]
            places = sorted(named.union(*(block.variances for block in own)))
            labels = "; ".join(variances[k].component.label for k in places)
            if len(matrix) != len(places):
                raise InputError(f"The prior {key} must have one row and one column for each of: {labels}.")
            values, covered = np.zeros(max(max(b.variances + b.correlations) for b in blocks) + 1), np.eye(len(matrix))
            values[places] = matrix.diagonal()
            for block in own:
                entries = np.ix_(*[[places.index(k) for k in block.variances]] * 2)
                block.assign(values, matrix[entries])
                covered[entries] = 1
            if matrix[covered == 0].any():
                raise InputError(f"The prior {key} has a covariance that the model lacks, among: {labels}. Write 0.")
            if any(variances[k].is_unit and values[k] != 1 for k in places):
                raise InputError(f"In the prior {key}, the residual variance of a binary or ordinal trait must be 1.")
            self.known |= {k: float(values[k]) for k in [*places, *(k for block in own for k in block.correlations)]}
            self.descriptions[key] = f"{matrix.tolist()} over {labels}"

    def has_own(self, position: int, variance: Variance) -> bool:
        """Whether the variance is outside its trait's simplex."""
        return position in self.known or variance.is_unit or self.settings.for_variance(*variance.names) is not None

    def add_variances(
        self, variances: Sequence[Variance], traits: Sequence[tuple[str, Family]], response: Floats, trait: Integers
    ) -> None:
        """Within each trait, the variances without a prior of their own share a simplex. Arrays go by observation."""
        for number, (name, family) in enumerate(traits):
            own = {k: variance for k, variance in enumerate(variances) if variance.component.trait == number}
            if shared := {k: variance for k, variance in own.items() if not self._add_own(k, variance)}:
                suffix = f"[{name}]" if len(traits) > 1 else ""
                self._add_partition(shared, self._total(family, response[trait == number], suffix), suffix)

    def add_correlations(self, covariance: Covariance, terms: Sequence[str], labels: Sequence[str]) -> None:
        """`labels` are those of its correlations. A key can name one of them only if there is no other."""
        positions, size = covariance.correlations, covariance.size
        if not positions or positions[0] in self.known:
            self.priors += [KnownCorrelations(positions, tuple(map(self.known.__getitem__, positions)))] * bool(
                positions
            )
            return
        keys = [f"correlation[{name}]" for name in dict.fromkeys([", ".join(terms), *terms])]
        prior = self.settings.get(*[f"correlation[{labels[0]}]"] * (size == 2), *keys, "correlation")
        prior = prior or UNIFORM_CORRELATIONS
        self.descriptions[keys[0]] = str(prior)
        if not prior.is_fixed:
            self.priors.append(Lkj(positions, size, prior.arguments[0]))
            return
        values = prior.arguments * len(upper_triangle(size, 1)[0])
        if np.linalg.eigvalsh(correlation_matrix(np.array(values), size))[0] <= 0:
            raise InputError(f"{keys[0]} cannot be {prior} among {size} effects. Move it towards zero.")
        self.priors.append(KnownCorrelations(positions, values))

    def add_single(
        self, position: int, keys: Sequence[str], default: Distribution, bounds: tuple[float, float]
    ) -> None:
        """A structure's or a family's parameter, under the first of its keys that has a prior."""
        prior = self.settings.get(*keys) or default
        bounds = (prior.arguments[0], prior.arguments[1]) if prior.name == "uniform" else bounds
        self.priors.append(Single(position, prior, bounds=bounds))
        self.descriptions[keys[0]] = str(prior)

    def _add_own(self, position: int, variance: Variance) -> bool:
        if position in self.known or variance.is_unit:
            self.priors.append(Single(position, Distribution("fixed", (self.known.get(position, 1.0),))))
            return True
        if own := self.settings.for_variance(*variance.names):
            distribution, on_sd = own
            self.priors.append(Single(position, distribution, on_sd))
            self.descriptions[f"{'sd' if on_sd else 'variance'}[{variance.component.label}]"] = str(distribution)
        return own is not None

    def _add_partition(self, shared: dict[int, Variance], total: Distribution, suffix: str) -> None:
        labels = "; ".join(variance.component.label for variance in shared.values())
        shares = self.settings.get(f"shares{suffix}", "shares") or UNIFORM_SHARES
        if len(shares.arguments) not in (1, len(shared)):
            raise InputError(f"The prior shares = {shares} needs one number, or one for each of: {labels}.")
        weights = tuple(variance.weight for variance in shared.values())
        if weights == (1.0,):
            self.priors.append(Single(next(iter(shared)), total, on_sd=True))
            self.descriptions[f"sd[{labels}]"] = str(total)
            return
        concentration = shares.arguments * (len(shared) // len(shares.arguments))
        self.priors.append(Partition(tuple(shared), weights, concentration, total))
        self.descriptions |= {
            f"shares{suffix}": f"{shares} over {labels}",
            f"total{suffix}": f"{total} on the total SD",
        }

    def _total(self, family: Family, response: Floats, suffix: str) -> Distribution:
        unit = float(np.std(response, ddof=1)) if family.is_exact else 1.0
        total = self.settings.get(f"total{suffix}", "total")
        if total is None:
            return Distribution("half_normal", (family.total_sd_scale * unit,))
        if not total.arguments and not family.is_exact:
            raise InputError(
                'total = "fixed" is for Gaussian traits. Give a prior on the total SD: "half_normal(2.5)".'
            )
        return total if total.arguments else Distribution("fixed", (unit,))


def is_uneven_dirichlet(prior: object) -> bool:
    """Whether a prior, as the user wrote it, has one number for each variance."""
    return isinstance(prior, str) and "dirichlet" in prior and "," in prior


def remaining_shares(design: Design, smaller: Design) -> dict[str, str]:
    """The Dirichlet priors of a design, cut down to the variances of a smaller one."""
    shares: dict[str, str] = {}
    for prior in design.priors:
        if isinstance(prior, Partition):
            components = [design.components[position] for position in prior.positions]
            kept = [repr(a) for c, a in zip(components, prior.concentration, strict=True) if c in smaller.components]
            if kept:
                shares[trait_name(design, "shares", components[0].trait)] = f"dirichlet({', '.join(kept)})"
    return shares
