"""What a validation or a calibration study says of each engine."""

import pandas as pd

from ...compare.metrics import DEFAULT_TOLERANCE, overall
from ...fitting.engines import POINT_ENGINES
from ..plan.specification import Outline
from ..simulate.varied_values import heritability_names
from .summary import pick
from .uniformity import LEVEL

MOST_FAILED = 0.05
"""An engine that fails more often is not cleared by the fits that it did finish."""


def judge_engines(study: Outline, summary: pd.DataFrame) -> dict[str, str]:
    """Calibration gives `passed` or `rejected`, and validation `agree` or `differ`; either may be `inconclusive`."""
    options, verdicts = study.options, {}
    for engine in (engine for engine in options.engines if engine not in POINT_ENGINES):
        own = pick(summary, engine=engine)
        if options.kind == "calibration":
            verdict = "rejected" if (pick(own, statistic="p_value")["estimate"] <= LEVEL).any() else "passed"
        elif options.kind == "validation" and options.reference not in (None, engine):
            verdict = overall(
                _agreement(pick(own, setting=setting, parameter=name))
                for setting in study.settings.numbers
                for name in heritability_names(study.model.design)
            )
        else:
            continue
        is_shaky = pick(own, statistic="failed")["estimate"].max() > MOST_FAILED
        verdicts[engine] = "inconclusive" if is_shaky and verdict in ("passed", "agree") else verdict
    return verdicts


def _agreement(rows: pd.DataFrame) -> str:
    """The comparison's own tolerance, applied to the average over the data sets that both engines fitted."""
    found = rows.set_index("statistic")[["estimate", "mcse"]]
    if "distance" not in found.index:
        return "inconclusive"
    return DEFAULT_TOLERANCE.judge(*found.loc["distance"], *found.loc["sd_ratio"])
