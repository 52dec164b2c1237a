"""Backward stepwise choice of a model's terms, as in Table 1 of Holand et al. (2013)."""

import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...common.errors import EngineError, InputError, choice
from ...common.presentation.pages import write_page
from ...common.presentation.printing import Block, Printable
from ...common.runtime.display import showing_progress
from ...common.runtime.files import write_csv, write_json
from ...common.runtime.output import Location, writing
from ...common.runtime.progress import announce
from ...fitting.engines import DEFAULT_SEED, POINT_ENGINES, STAN_ENGINES, check_engine, run_engine
from ...fitting.fits import FitWarning, check_request
from ...model.building.model import Model
from ...model.families.catalogue import FAMILIES
from ...model.formula.grammar import parse_formula
from ...results.storage.saved_fit import FORMAT_VERSION
from .. import TEMPLATES
from ..checks import listed
from ..criteria import CRITERIA, family_names, loss, same_data_type
from .marginality import removable_terms

FILES = ("selection.csv", "selection.json", "report.html")


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Printable):
    """`model` is the best one found. `table` has a row for each model fitted; `kept` marks the path of the search."""

    model: Model
    table: pd.DataFrame
    criterion: str
    engine: str
    seed: int
    notes: tuple[str, ...] = ()

    @property
    def headline(self) -> str:
        return (
            f"The best model by {CRITERIA[self.criterion]} is {self.model.formula} ({family_names(self.model.design)})."
        )

    @property
    def failures(self) -> tuple[str, ...]:
        """A sentence for each model that could not be chosen because its fit failed."""
        failed = self.table[self.table["failure"] != ""]
        return tuple(f"{row.formula} ({row.family}): {row.failure}" for row in failed.itertuples())

    def save(self, folder: Location) -> None:
        record: dict[str, Any] = {"criterion": self.criterion, "engine": self.engine, "seed": self.seed}
        record |= {"failures": self.failures, "notes": self.notes}
        with writing(folder) as staging:
            write_csv(staging / "selection.csv", self.table, index=False)
            write_json(
                staging / "selection.json", {"format_version": FORMAT_VERSION, "model": self.model.settings, **record}
            )
            write_page(staging, TEMPLATES / "selection.html", {}, selection=self, steps=self._steps())

    def blocks(self) -> Iterable[Block]:
        yield self.headline
        yield "\n".join(f"FAILED: {failure}" for failure in self.failures)
        yield "\n".join(f"Note: {note}" for note in self.notes)
        for family, steps in self._steps().items():
            yield family
            yield steps

    def _steps(self) -> dict[str, pd.DataFrame]:
        table = self.table.set_index("step")
        text = table[[self.criterion, "difference"]].map(lambda value: f"{value:z,.1f}", na_action="ignore")
        text.insert(0, "without", table["without"].replace("", "(the full model)"))
        is_dropped = table["kept"] & (table["without"] != "")
        text["outcome"] = np.select([table["failure"] != "", is_dropped], ["fit failed", "term dropped"], "")
        text = text.rename(columns={self.criterion: CRITERIA[self.criterion]})
        return dict(iter(text.groupby(table["family"].to_numpy(), sort=False)))


@showing_progress()
def select(
    model: Model,
    *,
    criterion: str = "loo",
    keep: Collection[str] = (),
    families: Sequence[str] | None = None,
    engine: str = "laplace",
    seed: int = DEFAULT_SEED,
) -> Selection:
    """Leave out one fixed or random term at a time, while that improves `loo`, `dic`, `waic` or `log_evidence`.

    Terms in `keep` stay, as does any that a remaining term builds on. With `families`, the search is made in each.
    All the models use the rows of the full one. Where Stan withholds `loo`, `laplace` makes the search.
    """
    check_request(model, seed)
    search = _Search(choice("criterion", criterion, CRITERIA), check_engine(engine), int(seed))
    if engine in POINT_ENGINES:
        raise InputError(f"{engine} has no criterion for a search. Use laplace, or `likelihood_ratio_tests`.")
    formula, terms = parse_formula(model.formula), {*model.fixed_terms, *model.random_terms}
    remaining = [formula.without(str(term)) for term in listed(keep if isinstance(keep, str) else list(keep))]
    kept = {term for rest in remaining for term in terms - {*rest.fixed.terms, *(x.text for x in rest.random)}}
    starts = _in_families(model, families)
    notes: tuple[str, ...] = ()
    try:
        steps = search.from_each(starts, kept)
    except _Withheld as reason:
        # One engine ranks all the models, so that no difference between them is a difference between engines.
        search, notes = replace(search, engine="laplace"), (f"{reason} So laplace made the whole search.",)
        warnings.warn(notes[0], FitWarning, stacklevel=3)
        steps = search.from_each(starts, kept)
    best = min(steps, key=lambda step: step.loss)
    if best.loss == np.inf:
        raise EngineError(f"No model could be fitted. {best.row['failure']}")
    table = pd.DataFrame([step.row for step in steps])
    table.insert(5, "difference", [step.loss - best.loss if step.loss < np.inf else np.nan for step in steps])
    return Selection(best.model, table, criterion, search.engine, int(seed), notes)


def _in_families(model: Model, names: Sequence[str] | None) -> list[Model]:
    if not names:
        return [model]
    if len(parse_formula(model.formula).responses) > 1:
        raise InputError("`families` is for a model of one trait. Choose each trait's family in a search of its own.")
    return [_in_family(model, name) for name in dict.fromkeys(listed(names))]


def _in_family(model: Model, name: str) -> Model:
    own = next(trait.family for trait in model.assembly.encoder.data.traits if trait.owner is None)
    comparable = {family.name: family for family in FAMILIES if same_data_type(family, own)}
    family = comparable[choice(f"family for {own.name} data", name, comparable)]
    if name == own.name:
        return model
    priors = model.settings.get("priors", {})
    priors = {key: text for key, text in priors.items() if key != own.parameter or key == family.parameter}
    return model.replace(same_rows=True, family=name, link=None, priors=priors)


class _Withheld(Exception):
    """Stan's leave-one-out rests on importance sampling, which fails where records have effects of their own."""


@dataclass(frozen=True, eq=False)
class _Step:
    model: Model
    loss: float
    row: dict[str, Any]


@dataclass(frozen=True)
class _Search:
    criterion: str
    engine: str
    seed: int

    def from_each(self, starts: Sequence[Model], keep: Collection[str]) -> list[_Step]:
        return [step for start in starts for step in self._from(start, keep)]

    def _from(self, model: Model, keep: Collection[str]) -> Iterator[_Step]:
        current, number = self._fit(model, 0, ""), 0
        yield current
        while True:
            current.row["kept"], number = True, number + 1
            terms = [term for term in removable_terms(parse_formula(current.model.formula)) if term not in keep]
            steps = [self._fit(current.model.without(term), number, term) for term in terms]
            yield from steps
            best = min(steps, key=lambda step: step.loss, default=None)
            if best is None or best.loss > current.loss or best.loss == np.inf:
                return
            current = best

    def _fit(self, model: Model, number: int, term: str) -> _Step:
        announce(f"Fitting {model.formula}")
        row = {"family": family_names(model.design), "step": number, "without": term, "formula": model.formula}
        try:
            posterior = run_engine(model.design, self.engine, seed=self.seed, effects=False)
            criteria, failure = dict(posterior.criteria), " ".join(posterior.failures)
        except EngineError as error:
            criteria, failure = {}, str(error)
        if (value := criteria.get(self.criterion)) is None and not failure:
            failure = f"{self.engine} gives no {self.criterion} for this model."
            if self.criterion == "loo" and self.engine in STAN_ENGINES:
                raise _Withheld(f"{self.engine} withholds its leave-one-out estimate for {model.formula}.")
            if not number:
                given = ", ".join(name for name in CRITERIA if criteria.get(name) is not None)
                remedy = f"Choose among {given}." if given else "Use the engine laplace."
                needs = " It needs a Laplace engine and proper priors." * (self.criterion == "log_evidence")
                raise InputError(f"{failure}{needs} {remedy}")
        row |= {self.criterion: value, "kept": False, **criteria, "failure": failure}
        return _Step(model, np.inf if failure else loss(self.criterion, value), row)
