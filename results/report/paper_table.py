"""A fit's estimates as the table of a paper."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from ...common.errors import choice
from ...common.names import kind_of
from ...common.presentation.printing import Block, Printable, format_table

POINTS = {"mean": "mean", "median": "q50", "mode": "mode"}
SECTIONS = {
    "beta": "Fixed effects",
    "variance": "Variances",
    "correlation": "Correlations",
    "share": "Shares of the variance",
}
"""By the kind of parameter, in the table's order. Their rows drop the kind from their names."""
OTHERS, RATIOS = "Other parameters", "Heritability"
ORDER = (*list(SECTIONS.values())[:3], OTHERS, RATIOS, SECTIONS["share"])
LATEX = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}"},
}


@dataclass(frozen=True, eq=False, repr=False)
class PaperTable(Printable):
    """`frame` holds rounded text, indexed by section and parameter."""

    frame: pd.DataFrame
    caption: str

    def blocks(self) -> Iterable[Block]:
        return self.caption, self.frame

    def markdown(self) -> str:
        def line(cells: Iterable[str], style: str = "{}") -> str:
            plain = (re.sub(r"([\\`*_<>|$&\[\]])", r"\\\1", " ".join(cell.split())) for cell in cells)
            return "| " + " | ".join(cell and style.format(cell) for cell in plain) + " |"

        width = len(self.frame.columns)
        lines = [line(["Parameter", *self.frame.columns]), line(["---", *["---:"] * width])]
        for section, rows in self._sections():
            lines += [line([section, *[""] * width], "**{}**"), *map(line, rows)]
        return "\n".join(lines)

    def latex(self) -> str:
        """A `tabular` with the rules of the booktabs package."""

        def line(cells: Iterable[str]) -> str:
            plain = ("".join(LATEX.get(sign, sign) for sign in cell) for cell in cells)
            return " & ".join(re.sub(r"(?<![\w.])-(?=\d)", "$-$", cell) for cell in plain) + r" \\"

        lines = [rf"\begin{{tabular}}{{l{'r' * len(self.frame.columns)}}}", r"\toprule"]
        lines.append(line(["Parameter", *self.frame.columns]))
        for section, rows in self._sections():
            lines += [r"\midrule", rf"\textit{{{section}}} \\", *map(line, rows)]
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])

    def _sections(self) -> Iterable[tuple[str, list[tuple[str, ...]]]]:
        for section, rows in self.frame.groupby(level=0, sort=False):
            yield str(section), list(rows.droplevel(0).itertuples(name=None))


def paper_table(summary: pd.DataFrame, point: str, hdi: bool, scales: Sequence[str], is_bayesian: bool) -> PaperTable:
    """From a summary that has the mode and the highest-density interval."""
    text = format_table(summary)
    choice("estimate", point, POINTS)
    if is_bayesian:
        low, high = (text[column] for column in (("hdi_low", "hdi_high") if hdi else ("q2.5", "q97.5")))
        interval = {"95% HDI" if hdi else "95% interval": low + " to " + high}
        frame = pd.DataFrame({point.capitalize(): text[POINTS[point]], "SD": text["sd"]} | interval)
        kind = "highest-density" if hdi else "equal-tailed credible"
        caption = f"Posterior {point}s, standard deviations and 95% {kind} intervals."
    else:
        frame, caption = pd.DataFrame({"Estimate": text["mean"], "SE": text["sd"]}), "REML estimates."
    frame.loc[summary["sd"] <= 1e-12 * summary["mean"].abs(), frame.columns[1:]] = "–"
    frame.index = pd.MultiIndex.from_tuples(list(map(_place, summary.index)), names=["section", "parameter"])
    frame = pd.concat([frame.loc[[section]] for section in ORDER if section in frame.index])
    return PaperTable(frame, " ".join([caption, *scales]))


def _place(name: str) -> tuple[str, str]:
    kind = kind_of(name)
    if kind in SECTIONS:
        return SECTIONS[kind], name[len(kind) + 1 : -1]
    return RATIOS if kind.startswith(("h2", "repeatability")) else OTHERS, name
