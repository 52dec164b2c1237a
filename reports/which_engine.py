"""The advice, drawn from the results of the other reports."""

import pandas as pd

from . import binary
from .page import Page, Run

ADVICE = [
    ("Gaussian traits", "`laplace`", "It is exact apart from its integration over the variances, which checks itself."),
    (
        "Any other family, alone or with other traits",
        "`laplace`, and `compare` once",
        "EP is an approximation, and only Stan can check it on your data.",
    ),
    ("Several rare binary records or sparse counts for each animal", "`stan`, or `compare`", "EP drifts most here."),
    ("A `laplace` fit that failed its diagnostics", "`stan`", ""),
    ("MCMC for a Gaussian trait with one genetic term", "`stan-marginal`", "The breeding values are integrated out."),
    (
        "Simulation studies, model searches and very large pedigrees",
        "`laplace`",
        "A `validation` study checks it against Stan on your design.",
    ),
    ("A Stan program to read, edit or check the others with", "`stan-plain`", "It uses none of our reductions."),
    (
        "To set a Gaussian fit beside published REML estimates",
        "`reml`",
        "Its standard errors are poor near a boundary.",
    ),
    ("To see what INLA would report", "`laplace-classic`", "Never for estimates of a binary trait."),
]


def write(run: Run) -> None:
    page = Page(run, "which-engine", "Which engine should I use?")
    page.text(
        """Start with `laplace`. Before you publish a trait that is not Gaussian, run `animalbayes compare` on the final
        model."""
    )
    page.table(pd.DataFrame(ADVICE, columns=["For", "Use", "Why"]))

    page.heading("The evidence")
    accuracy = binary.accuracy(
        pd.concat(run.stored(f"binary-{k + 1}") for k in range(len(binary.PAPER | binary.FURTHER)))
    )
    classic, refined = (accuracy[accuracy.Engine == engine] for engine in binary.FAST)
    page.text(
        f"""**[Binary traits](binary.md).** With one record for each animal, `laplace-classic` finds
        {classic["Estimate over truth"].iloc[0]:.0%} of the true h² and its 95% intervals cover it in
        {classic.Coverage.iloc[0]:.0%} of data sets. `laplace` finds {refined["Estimate over truth"].iloc[0]:.0%} and
        covers it in {refined.Coverage.iloc[0]:.0%}. Over all {len(refined)} designs, its h² was never further from
        Stan's than {refined["Furthest from Stan, in SDs"].max():.2f} posterior SD."""
    )
    hard = run.stored("binary-hard").query("engine == 'laplace'")
    doubts = [
        f"{row.design} (`{row.verdict}`, off by {abs(row.difference):.2f} SD)"
        for row in hard.itertuples()
        if row.verdict != "agree"
    ]
    page.text(
        f"""**[Hard designs](binary.md#where-ep-begins-to-drift).** `laplace` agreed with Stan on
        {len(hard) - len(doubts)} of {len(hard)} designs chosen to strain
        it.{f" The others: {'; '.join(doubts)}." if doubts else ""}"""
    )
    speed = run.stored("benchmark-inla")
    faster = (
        f", {(speed.inla / speed.ours).min():.0f} to {(speed.inla / speed.ours).max():.0f} times faster than R-INLA"
        if "inla" in speed
        else ""
    )
    page.text(f"**[Time](benchmark.md).** `laplace` took {speed.ours.min():.2f} to {speed.ours.max():.1f} s{faster}.")

    page.heading("When to use another program")
    page.text(
        """animalbayes has no proportional-hazards or unordered categorical likelihood, and fits at most four traits;
        brms has those. National evaluations with many millions of animals, or genomic matrices of more than 10,000,
        need programs such as BLUPF90."""
    )
    page.heading("The other reports")
    page.text(
        """[Gaussian problems against exact answers](sweep.md), [the rest of the first paper](first-paper.md),
        [maternal effects](maternal.md), [the workshop's voles](workshop.md) and [published estimates](real-data.md)."""
    )
    page.save()
