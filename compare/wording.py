"""The sentences with which the reports open."""

from ..common.errors import first_few
from ..common.presentation.printing import duration, format_number
from ..fitting.engines import LAPLACE_ENGINES
from .agreement import Agreement, running_time


def recommendation(comparison: Agreement) -> str:
    """Which engine to use for this model and these data."""
    subject, reference, fits = comparison.subject, comparison.reference, comparison.fits
    if subject is None and reference and not comparison.errors:
        other = "laplace" if fits[reference].posterior.is_markov else "stan"
        return f"There is no verdict, because REML's estimates are only shown. To get one, add the engine {other}."
    if reference is None or subject is None or subject not in fits:
        return f"There is no verdict, because {' and '.join(comparison.errors)} did not finish."
    if fits[reference].failures:
        return f"There is no verdict, because the reference, {reference}, failed its own diagnostics."
    if comparison.verdict == "agree":
        own, other = (duration(running_time(fits[name])) for name in (subject, reference))
        return f"You can use {subject} for this model: it agrees with {reference}, in {own} against {other}."
    if comparison.verdict == "differ":
        return f"Use {reference} for this model: {subject} differs from it."
    return f"Use {reference} for this model: the comparison could not confirm that {subject} agrees with it."


def findings(comparison: Agreement) -> list[str]:
    return [finding(comparison, name) for name in comparison.verdicts] + [
        _shown(comparison, x) for x in comparison.shown
    ]


def _shown(comparison: Agreement, name: str) -> str:
    text = f"{name}: shown, and not judged, since an estimate at the likelihood's peak need not be a posterior mean."
    if name not in comparison.table.index.unique("engine"):
        return text
    distance = comparison.table.xs(name)["difference"].abs()
    return f"{text} It is furthest from {comparison.reference} in {distance.idxmax()}, by {distance.max():.2f} SDs."


def finding(comparison: Agreement, name: str) -> str:
    """One engine's verdict, and the reason."""
    opening = f"{name}: {comparison.verdicts[name]}."
    if name not in comparison.table.index.unique("engine"):
        return (
            f"{opening} {'It did not finish' if name in comparison.errors else 'There is nothing to compare it with'}."
        )
    rows = comparison.table.xs(name).query("verdict != ''")
    if len(outside := rows.query("verdict == 'differ'")):
        worst = outside.loc[outside["difference"].abs().idxmax()]
        return (
            f"{opening} Outside the tolerance: {first_few(outside.index)}. The mean of {worst.name} is "
            f"{format_number(worst['mean'])} against {format_number(worst['reference_mean'])}, "
            f"and its SD {format_number(worst['sd'])} against {format_number(worst['reference_sd'])}."
        )
    if len(unsure := rows.query("verdict == 'inconclusive'")):
        return f"{opening} Too near the tolerance to tell, given the Monte Carlo error: {first_few(unsure.index)}."
    return (
        f"{opening} Its means are within {rows['difference'].abs().max():.2f} reference SDs, and its SDs are "
        f"{rows['sd_ratio'].min():.2f} to {rows['sd_ratio'].max():.2f} times the reference's."
    )


def notes(comparison: Agreement) -> list[str]:
    """The fits' notes, once each. One that is not common to all starts with its engines."""
    owners: dict[str, list[str]] = {}
    for name, fit in comparison.fits.items():
        for note in fit.notes:
            owners.setdefault(note, []).append(name)
    found = [
        note if len(by) == len(comparison.fits) or note.lower().startswith(by[0]) else f"{', '.join(by)}: {note}"
        for note, by in owners.items()
    ]
    if comparison.reference and comparison.fits[comparison.reference].engine in LAPLACE_ENGINES:
        found.append("The reference is itself a Laplace fit. For an independent check, compare with stan.")
    return found
