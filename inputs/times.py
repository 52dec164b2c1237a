"""Durations, which are numbers of days, and dates, which are neither numbers nor a factor until the user says."""

import re

import numpy as np
import pandas as pd

from ..common.arrays import Floats, Labels

MOST_TIME_LEVELS = 20
"""A few texts such as `7 days` or `5 May` name treatments or visits. More of them measure time."""

_CLOCK = r"\d+:[0-5]\d(?::[0-5]\d(?:[.,]\d+)?)?(?: ?[ap]m)?"
_MONTH = (
    r"(?:jan|ene|gen|f[eé][bv]|m[aä][ragiy]|a[pvb]r|ju[nli]|giu|lug|a[uog][gûo]|se[pt]|o[ckt]t|nov|d[eéi][cz])"
    r"[^\W\d]*"
)
_UNIT = r"(?:y|yrs?|years?|m|mo|months?|w|wks?|weeks?|d|days?|h|hrs?|hours?|mins?|minutes?|s|secs?|seconds?)"
_GAP = r"(?:[-/., ]|\bde\b)*"
DAYS = re.compile(r"(-?\d+(?:\.\d+)?) days?(?:,? \+?(\d+):(\d\d):(\d\d(?:\.\d+)?))?")
"""A duration as pandas, Python and R write it."""
TIME = re.compile(
    rf"(?:[^\W\d]+\.?,? )?(?:\d\d?(?:st|nd|rd|th)?{_GAP}{_MONTH}{_GAP}\d{{0,4}}"
    rf"|{_MONTH}{_GAP}\d\d?(?:st|nd|rd|th)?(?:{_GAP}\d{{4}})?"
    rf"|\d{{4}}{_GAP}{_MONTH}{_GAP}\d\d?"
    rf"|\d{{1,4}}[-/.年] ?\d\d?[-/.月] ?\d{{1,4}}日?)(?:,?[ T]{_CLOCK}.*)?"
    rf"|\d\d?:[0-5]\d(?::[0-5]\d(?:[.,]\d+)?| ?[ap]m)"
    rf"|(?:-?[\d.]+ ?{_UNIT},? ?)+(?:\+?{_CLOCK})?|P(?:[\d.]+[YMWDHS]|T)+",
    re.IGNORECASE,
)


def holds_dates(series: pd.Series) -> bool:
    return pd.api.types.infer_dtype(series) in ("datetime64", "datetime", "date", "time", "period")


def days_in(text: Labels) -> Floats:
    """NaN for the texts that are not durations."""
    days = np.full(len(text), np.nan)
    for place, match in enumerate(map(DAYS.fullmatch, text)):
        if match:
            whole, hours, minutes, seconds = (float(part or 0) for part in match.groups())
            days[place] = whole + (3600 * hours + 60 * minutes + seconds) / 86400
    return days


def measures_time(text: Labels) -> bool:
    """Whether these distinct texts are mostly dates, times or durations, and not the names of a few levels."""
    found = [cell for cell in text if TIME.fullmatch(cell)]
    is_written_by_program = any(":" in cell and DAYS.fullmatch(cell) for cell in found)
    return 2 * len(found) > len(text) and (len(found) > MOST_TIME_LEVELS or is_written_by_program)
