"""Several fits of one model, measured against a reference."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from ..fitting.engines import POINT_ENGINES
from ..results.effects.breeding import all_effects
from ..results.fit import Fit
from .metrics import DEFAULT_TOLERANCE, Tolerance, Verdict, compare_marginals, effect_agreement, overall


@dataclass(frozen=True, eq=False, repr=False)
class Agreement:
    """Fits by engine. `errors` has the engines that could not finish; `reference` is None if it is among them."""

    fits: Mapping[str, Fit]
    reference: str | None
    tolerance: Tolerance = DEFAULT_TOLERANCE
    errors: Mapping[str, Exception] = field(default_factory=dict)

    @property
    def candidates(self) -> dict[str, Fit]:
        return {name: fit for name, fit in self.fits.items() if name != self.reference}

    @property
    def shown(self) -> list[str]:
        """The fits that are estimates and not posteriors. They are measured, but get no verdict."""
        return [name for name, fit in self.candidates.items() if not fit.posterior.is_bayesian]

    @property
    def best_fit(self) -> Fit:
        """The reference, or where that failed, the most accurate fit that did not."""
        order = [self.fits.get(name) for name in (self.reference or "", "laplace", *self.fits)]
        return min(filter(None, order), key=lambda fit: (not fit.posterior.is_bayesian, bool(fit.failures)))

    @cached_property
    def table(self) -> pd.DataFrame:
        """The errors of each engine's parameters. `verdict` is empty for those that do not count in the engine's."""
        reference = self.fits.get(self.reference or "")
        return compare_marginals(self.candidates if reference else {}, reference or self.best_fit, self.tolerance)

    @cached_property
    def verdicts(self) -> dict[str, Verdict]:
        """For each engine but the reference. A fit that failed its diagnostics cannot agree, nor serve as reference."""
        judged = [name for name in (*self.candidates, *self.errors) if name not in (*self.shown, *POINT_ENGINES)]
        verdicts: dict[str, Verdict] = dict.fromkeys(judged, "inconclusive")
        if self.reference and not self.fits[self.reference].failures:
            for name, rows in self.table.drop(self.shown, level="engine", errors="ignore").groupby("engine"):
                verdicts[name] = overall([*rows["verdict"], "inconclusive" if self.fits[name].failures else ""])
        return verdicts

    @property
    def subject(self) -> str | None:
        """The engine that `verdict` is about: `laplace`, unless that is absent or is the reference. It may be none."""
        return "laplace" if "laplace" in self.verdicts else next(iter(self.verdicts), None)

    @property
    def verdict(self) -> Verdict:
        return self.verdicts[self.subject] if self.subject else "inconclusive"

    @property
    def failures(self) -> tuple[str, ...]:
        """A sentence for each engine that could not finish, and for each diagnostic that a fit failed."""
        unfinished = (f"{name} did not finish: {error}" for name, error in self.errors.items())
        return (*unfinished, *(f"{name}: {failure}" for name, fit in self.fits.items() for failure in fit.failures))

    @cached_property
    def breeding_values(self) -> pd.DataFrame:
        """How each engine's breeding values, and other genetic effects, agree with the reference's."""
        rows = {}
        if self.reference and all(fit.posterior.effects for fit in self.fits.values()):
            for label in (effect.component.label for effect in all_effects(self.best_fit.design) if effect.is_genetic):
                expected = self.fits[self.reference].breeding_values(label)
                for name, fit in self.candidates.items():
                    rows[name, label] = effect_agreement(fit.breeding_values(label), expected)
        return pd.DataFrame(rows.values(), index=pd.MultiIndex.from_tuples(list(rows), names=["engine", "effect"]))

    @cached_property
    def timing(self) -> pd.DataFrame:
        """Wall seconds by phase. For Stan, the fewest effective draws of a parameter, per second after compiling."""
        table = pd.DataFrame(
            [dict(fit.seconds) for fit in self.fits.values()], pd.Index(list(self.fits), name="engine")
        )
        table = table.reindex(columns=["compile", "warmup", "sampling", "total"]).astype(float)
        effective = [fit.summary()["ess"].min() if fit.posterior.is_markov else np.nan for fit in self.fits.values()]
        seconds = list(map(running_time, self.fits.values()))
        return table.assign(ess=effective, ess_per_second=np.divide(effective, seconds))


def running_time(fit: Fit) -> float:
    """Seconds without compilation, which happens only once for a kind of model."""
    return fit.seconds["total"] - fit.seconds.get("compile", 0)
