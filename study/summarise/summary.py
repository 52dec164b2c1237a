"""From a study's rows to its tidy summary: one statistic on each row, with its Monte Carlo error."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ...common.arrays import Floats
from ...fitting.engines import POINT_ENGINES
from ..criteria import loss
from ..plan.options import Options
from ..plan.replicates import OK
from ..plan.settings import Settings
from ..plan.specification import Outline
from . import statistics, uniformity
from .statistics import Statistic

type Entry = tuple[int | None, str, str, str, str, Statistic]

COLUMNS = ("setting", "model", "engine", "parameter", "statistic")


class Fits:
    """The fits that succeeded, as series by replicate, so that those of one data set pair up."""

    def __init__(self, replicates: pd.DataFrame) -> None:
        good = replicates[replicates["status"] == OK].set_index("replicate")
        self._groups = dict(iter(good.groupby(["setting", "model", "engine"])))
        self.parameters = [column.removesuffix(":mean") for column in good if column.endswith(":mean")]

    def get(self, setting: int, model: str, engine: str, column: str) -> pd.Series:
        group = self._groups.get((setting, model, engine), {})
        return group[column].dropna().astype(float) if column in group else pd.Series(dtype=float)

    def advantage(self, setting: int, alternative: str, engine: str, options: Options) -> Floats:
        """ΔDIC or its like: positive where the criterion favours the generating model."""
        criterion = options.criterion_of(engine)
        own, other = (self.get(setting, model, engine, criterion) for model in (options.name, alternative))
        return loss(criterion, other - own).dropna().to_numpy()


def summarise_study(study: Outline, replicates: pd.DataFrame) -> pd.DataFrame:
    fits, options, settings = Fits(replicates), study.options, study.settings
    entries: list[Entry] = []
    for key, status in replicates.groupby(["setting", "model", "engine"], sort=False)["status"]:
        entries.append((*key, "", "failed", statistics.proportion((status != OK).to_numpy())))
        for name in fits.parameters:
            entries += [(*key, name, *pair) for pair in _parameter_statistics(fits, key, name, options)]
    for engine in options.engines:
        entries += _choices(fits, list(study.models), engine, settings, options)
        entries += _calibration(fits, engine, options)
        for alternative in options.alternatives:
            if engine in POINT_ENGINES and study.models[alternative].fixed_terms != study.model.fixed_terms:
                continue
            entries += _tests(fits, alternative, engine, settings, options)
    table = pd.DataFrame([(*entry[:-1], *entry[-1]) for entry in entries], columns=[*COLUMNS, *Statistic._fields])
    table["setting"] = table["setting"].astype("Int64")
    table.insert(1, "value", table["setting"].map(dict(enumerate(settings.values, 1))).astype(float))
    return table.sort_values("setting", kind="stable", ignore_index=True)


def _parameter_statistics(
    fits: Fits, key: tuple[int, str, str], name: str, options: Options
) -> Iterator[tuple[str, Statistic]]:
    setting, model, engine = key
    true, mean, sd, low, high = (fits.get(*key, f"{name}:{x}") for x in ("true", "mean", "sd", "q2.5", "q97.5"))
    if not sd.any():
        return
    series = {"true": true, "mean": mean, "sd": sd, "q2.5": low, "q97.5": high, "width": high - low}
    series["bias"] = mean - true
    if model != options.name:
        series["shift"] = mean - fits.get(setting, options.name, engine, f"{name}:mean")
    if (reference := options.reference) not in (None, engine):
        centre, scale = (fits.get(setting, model, str(reference), f"{name}:{x}") for x in ("mean", "sd"))
        series |= {"distance": (mean - centre).abs() / scale, "sd_ratio": sd / scale}
    for statistic, values in series.items():
        if len(values := values.dropna()):
            yield statistic, statistics.mean(values.to_numpy())
    if len(true):
        yield "rmse", statistics.root_mean_square((mean - true).dropna().to_numpy())
        yield "coverage", statistics.proportion(((true - low) * (high - true)).dropna().to_numpy() >= 0)


def _choices(fits: Fits, models: list[str], engine: str, settings: Settings, options: Options) -> Iterator[Entry]:
    """How often each model has the best criterion."""
    for setting in settings.numbers if len(models) > 1 else ():
        values = pd.DataFrame({model: fits.get(setting, model, engine, options.criterion) for model in models})
        best = loss(options.criterion, values.dropna().to_numpy()).argmin(axis=1)
        for place, model in enumerate(models if len(best) else ()):
            yield setting, model, engine, "", "chosen", statistics.proportion(best == place)


def _tests(fits: Fits, alternative: str, engine: str, settings: Settings, options: Options) -> Iterator[Entry]:
    """The critical value is itself an estimate, so the errors of all that follows from it come from one bootstrap."""
    rng, key = np.random.default_rng(0), (alternative, engine, "")
    found = {setting: fits.advantage(setting, alternative, engine, options) for setting in settings.numbers}
    found = {setting: values for setting, values in found.items() if len(values)}
    for setting, values in found.items():
        yield setting, *key, "difference", statistics.mean(values)
        yield setting, *key, "rule_rate", statistics.proportion(values > options.rule)
    if not (nulls := [setting for setting in settings.nulls[alternative] if setting in found]):
        return
    samples = {setting: statistics.with_resamples(values, rng) for setting, values in found.items()}
    # Where the smaller model is true in several settings, the test must keep its level in all of them.
    critical = np.max([np.quantile(samples[setting], 1 - options.level, axis=1) for setting in nulls], axis=0)
    count = min(len(found[setting]) for setting in nulls)
    yield None, *key, "critical_value", statistics.bootstrapped(critical, count)
    powers = {setting: (sample > critical[:, None]).mean(axis=1) for setting, sample in samples.items()}
    for setting, values in found.items():
        plain = statistics.proportion(values > critical[0])
        yield setting, *key, "power", plain._replace(mcse=max(plain.mcse, powers[setting][1:].std(ddof=1)))
    if settings.vary and len(nulls) < len(found):
        order = sorted(found, key=lambda setting: abs(settings.values[setting - 1]))
        sizes = np.abs([settings.values[setting - 1] for setting in order])
        smallest = statistics.first_crossing(sizes, np.column_stack([powers[k] for k in order]), options.power)
        yield None, alternative, engine, settings.vary, "smallest_effect", statistics.bootstrapped(smallest, count)


def ranks_of(fits: Fits, engine: str, options: Options) -> dict[str, Floats]:
    ranks = {name: fits.get(1, options.name, engine, f"{name}:rank").to_numpy() for name in fits.parameters}
    return {name: values for name, values in ranks.items() if len(values)}


def _calibration(fits: Fits, engine: str, options: Options) -> Iterator[Entry]:
    """Each p-value is multiplied by the number of parameters (Bonferroni), so the level holds over all of them."""
    ranks = ranks_of(fits, engine, options)
    for name, values in ranks.items():
        adjusted = min(1.0, len(ranks) * uniformity.p_value(values))
        yield 1, options.name, engine, name, "p_value", Statistic(adjusted, np.nan, len(values))


def pick(summary: pd.DataFrame, **wanted: Any) -> pd.DataFrame:
    """The rows of a summary that have these values."""
    return summary[np.all([summary[column].isin([value]) for column, value in wanted.items()], axis=0)]
