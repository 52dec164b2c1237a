"""A fit's page and figures."""

from pathlib import Path
from typing import TYPE_CHECKING

from ...common.presentation.pages import write_page
from ...common.presentation.printing import format_criteria
from ...common.runtime.progress import announce
from ..effects.breeding import direct_effects
from ..fit import Fit, varying
from .wording import headline

if TYPE_CHECKING:
    from ...common.presentation.plotting import Chart

BEST_SHOWN = 10
FILES = (
    "summary.csv",
    "breeding_values.csv",
    "posterior.nc",
    "run.json",
    "report.html",
    "posteriors.png",
    "predictive_check.png",
    "traces.png",
    "genetic_effects.csv",
)
"""All that a fit may write."""


class ReportedFit(Fit):
    """A `Fit` that can also plot itself, and whose saved files include the report."""

    def plot(self, parameters: list[str] | None = None) -> "Chart":
        """The posterior densities of these parameters, or of the main ones, as a matplotlib figure."""
        from .figures import posteriors

        return posteriors({self.engine: self}, parameters)

    def write(self, folder: Path) -> None:
        from .figures import traces

        super().write(folder)
        announce("Writing the report")
        check = self.predictive_check() if self._draws_unasked else None
        figures = {"posteriors": self.plot()} if varying(self) else {}
        if check:
            figures["predictive_check"] = check.plot()
        if self.posterior.is_markov and varying(self):
            figures["traces"] = traces(self)
        traits = [self.design.traits[effect.component.trait] for effect in direct_effects(self.design)]
        ranked = traits if self.posterior.effects else []
        write_page(
            folder,
            Path(__file__).parent / "templates" / "fit.html",
            figures,
            fit=self,
            headline=headline(self),
            check=check,
            criteria=format_criteria(self.criteria),
            matrices=[self.g_matrix(), self.covariance("residual")] if len(traits) > 1 else [],
            best={trait: self.breeding_values(trait).nlargest(BEST_SHOWN, "mean") for trait in ranked},
        )
