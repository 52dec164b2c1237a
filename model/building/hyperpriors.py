"""The priors of the variances, the correlations and the family's parameter, as given or by default."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ...common.arrays import Floats, Integers
from ...common.errors import InputError
from ..design import Component, Covariance, Design, trait_name
from ..families.catalogue import Family, Gaussian
from ..parameters.distributions import Distribution
from ..parameters.prior_settings import PriorSettings
from ..parameters.priors import Lkj, Partition, Prior, Single

UNIFORM_SHARES = Distribution("dirichlet", (1.0,))
UNIFORM_CORRELATIONS = Distribution("lkj", (1.0,))


@dataclass(frozen=True)
class Variance:
    """`term` names it without its trait. `weight` is the mean square of a slope's covariate, and otherwise 1."""

    component: Component
    term: str
    weight: float = 1.0


@dataclass(eq=False)
class Hyperpriors:
    """Collects the priors, with a description of each."""

    settings: PriorSettings
    family: Family
    priors: list[Prior] = field(default_factory=list)
    descriptions: dict[str, str] = field(default_factory=dict)

    def add_variances(
        self, variances: Sequence[Variance], traits: Sequence[str], response: Floats, trait: Integers
    ) -> None:
        """Within each trait, the variances without a prior of their own share a simplex. Arrays go by observation."""
        for number, name in enumerate(traits):
            shared = {}
            for position, variance in enumerate(variances):
                if variance.component.trait == number and not self._add_own(position, variance):
                    shared[position] = variance
            if shared:
                self._add_partition(shared, response[trait == number], f"[{name}]" if len(traits) > 1 else "")

    def add_correlations(self, covariance: Covariance, terms: Sequence[str]) -> None:
        if covariance.correlations:
            keys = [f"correlation[{name}]" for name in dict.fromkeys([", ".join(terms), *terms])]
            prior = self.settings.get(*keys, "correlation") or UNIFORM_CORRELATIONS
            self.priors.append(Lkj(covariance.correlations, covariance.size, prior.arguments[0]))
            self.descriptions[keys[0]] = str(prior)

    def add_family_parameter(self, position: int) -> None:
        if (name := self.family.parameter) and (prior := self.settings.get(name) or self.family.parameter_prior):
            self.priors.append(
                Single(position, prior, bounds=(0.0, 1.0 if self.family.parameter_is_probability else np.inf))
            )
            self.descriptions[name] = str(prior)

    def _add_own(self, position: int, variance: Variance) -> bool:
        label = variance.component.label
        if own := self.settings.for_variance(label, variance.term):
            distribution, on_sd = own
            self.priors.append(Single(position, distribution, on_sd))
            self.descriptions[f"{'sd' if on_sd else 'variance'}[{label}]"] = str(distribution)
        return own is not None

    def _add_partition(self, shared: dict[int, Variance], response: Floats, suffix: str) -> None:
        labels = "; ".join(variance.component.label for variance in shared.values())
        shares = self.settings.get(f"shares{suffix}", "shares") or UNIFORM_SHARES
        if len(shares.arguments) not in (1, len(shared)):
            raise InputError(f"The prior shares = {shares} needs one number, or one for each of: {labels}.")
        total = self._total(response, suffix)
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

    def _total(self, response: Floats, suffix: str) -> Distribution:
        is_gaussian = isinstance(self.family, Gaussian)
        unit = float(np.std(response, ddof=1)) if is_gaussian else 1.0
        total = self.settings.get(f"total{suffix}", "total")
        if total is None:
            return Distribution("half_normal", (self.family.total_sd_scale * unit,))
        if not total.arguments and not is_gaussian:
            raise InputError(
                'total = "fixed" is for Gaussian traits. Give a prior on the total SD: "half_normal(2.5)".'
            )
        return total if total.arguments else Distribution("fixed", (unit,))


def is_uneven_dirichlet(prior: str) -> bool:
    """Whether a prior, as the user wrote it, has one number for each variance."""
    return "dirichlet" in prior and "," in prior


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
