"""A fit's page and figures."""

from importlib import import_module
from pathlib import Path

from ...common.presentation.pages import write_page
from ...common.presentation.printing import format_criteria
from ...common.runtime.progress import announce
from ..effects.breeding import direct_effects
from ..predictive_check import PredictiveCheck
from ..ratios.covariances import covariance_matrix, g_matrix
from .shown import Shown, varying
from .wording import headline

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


def write_report(fit: Shown, folder: Path, check: PredictiveCheck | None) -> None:
    from .figures import posteriors, traces

    announce("Writing the report")
    varies = varying(fit)
    figures = {"posteriors": posteriors({fit.posterior.engine: fit})} if varies else {}
    if check:
        figures["predictive_check"] = check.plot()
    if fit.posterior.is_markov and varies:
        figures["traces"] = traces(fit)
    traits = [fit.design.traits[effect.component.trait] for effect in direct_effects(fit.design)]
    ranked = traits if fit.posterior.effects else []
    write_page(
        folder,
        Path(__file__).parent / "templates" / "fit.html",
        figures,
        fit=fit,
        headline=headline(fit),
        check=check,
        criteria=format_criteria(fit.posterior.criteria),
        matrices=[g_matrix(fit.design, fit.posterior), covariance_matrix(fit.design, fit.posterior, "residual")]
        if len(traits) > 1
        else [],
        best={trait: fit.breeding_values(trait).nlargest(BEST_SHOWN, "mean") for trait in ranked},
    )


def __getattr__(name: str) -> type:
    if name != "ReportedFit":
        raise AttributeError(name)
    return import_module("..fit", __package__).Fit
