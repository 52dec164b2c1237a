"""The result of fitting a model, whichever engine did it."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from scipy import sparse

from ..common.arrays import Floats
from ..common.errors import InputError, suggest
from ..common.presentation.printing import Block, Printable, format_criteria
from ..common.runtime.display import showing_progress
from ..common.runtime.files import write_csv, write_json
from ..common.runtime.output import Location, writing
from ..model.building.model import Model
from .effects.breeding import Effect, all_effects, combine, direct_effects, effect_table, find_effect
from .effects.trend import Trend, genetic_trend
from .estimates import CovarianceMatrix, Estimates
from .inference_data import Group, chain_diagnostics, data_tree, tree_groups, write_tree
from .joint_draws import DEFAULT_DRAWS, affordable_draws, choose_positions, holding_effects
from .posterior import Posterior
from .prediction import predict
from .predictive_check import PredictiveCheck, predictive_check
from .ratios import covariances, genetic_parameters
from .ratios.captions import describe_ratios, heavy_tail_notes
from .report.fit_report import write_report
from .report.shown import varying as varying
from .storage import saved_fit as storage
from .summary import named_draws, summarise

if TYPE_CHECKING:
    from xarray import DataTree

    from ..common.presentation.plotting import Chart

TREE_DRAWS = 400
FEWEST_USEFUL_DRAWS = 40


class Fit(Printable):
    """A model with its posterior.

    Where a method takes `effect`, that is a trait's name for its breeding values, or a label as in `variance[...]`,
    such as `maternal`. Where it takes `draws`, that is the most joint draws of the random effects to use.
    """

    def __init__(self, model: Model, posterior: Posterior) -> None:
        self.model, self.design, self.posterior = model, model.design, posterior
        self.engine, self.seed = posterior.engine, posterior.seed
        self.criteria, self.diagnostics, self.seconds = posterior.criteria, posterior.diagnostics, posterior.seconds
        self.failures = posterior.failures
        """A sentence for each diagnostic that the fit failed. Do not rely on a fit that has any."""
        self._tables: dict[tuple[int, bool], pd.DataFrame] = {}

    @cached_property
    def versions(self) -> dict[str, str]:
        """Of the software that made the fit."""
        return storage.versions()

    @cached_property
    def draws(self) -> dict[str, Floats]:
        """Every parameter of the summary, as (chains, draws)."""
        draws = named_draws(self.design, self.posterior)
        beta = {name: values for name, values in draws.items() if name.startswith("beta[")}
        further = genetic_parameters.further_heritabilities(self.design, self.posterior)
        return {name: values for name, values in draws.items() if name not in beta} | further | beta

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """Every repair of the input, and every caution about the model or the result."""
        return (*self.model.notes, *self.posterior.notes, *heavy_tail_notes(self.design, self.posterior))

    @cached_property
    def scales(self) -> tuple[str, ...]:
        """Which scale and denominator the summary's ratios have."""
        return describe_ratios(self.design, self.draws)

    @cached_property
    def _summary(self) -> pd.DataFrame:
        table = summarise(self.design, self.posterior, self.draws)
        if self.posterior.is_markov:
            chains = pd.DataFrame(map(chain_diagnostics, self.draws.values()), index=table.index)
            table = table.join(chains[["ess", "mcse", "rhat"]].astype(float))
        return table

    def summary(self) -> pd.DataFrame:
        """The posterior mean, SD and quantiles of every parameter, and for Stan `ess`, `mcse` and `rhat`."""
        return self._summary.copy()

    def heritability(self, *, include_fixed: bool = False) -> Estimates:
        """h² on each scale, repeatability and each term's share; optionally over the fixed effects' variance too."""
        draws = genetic_parameters.heritabilities(self.design, self.posterior, include_fixed=include_fixed)
        caption = " ".join(describe_ratios(self.design, draws, include_fixed=include_fixed))
        return Estimates("Heritability and shares of the variance", draws, caption)

    def heritability_along(self, covariate: str, values: Iterable[float] | None = None) -> Estimates:
        """h² and the additive variance along a random slope's covariate; by default at nine values across its range."""
        return genetic_parameters.heritability_along(self.design, self.posterior, covariate, values)

    def evolvability(self) -> Estimates:
        """The additive variance over the squared mean, on the scale of the data."""
        return genetic_parameters.evolvability(self.design, self.posterior)

    def g_matrix(self) -> CovarianceMatrix:
        """The additive genetic covariance among the traits."""
        return covariances.g_matrix(self.design, self.posterior)

    def covariance(self, term: str) -> CovarianceMatrix:
        """The covariance among one term's traits and slopes: `"animal"`, `"residual"`, or a column's name."""
        return covariances.covariance_matrix(self.design, self.posterior, term)

    def selection_response(
        self, *, gradient: Mapping[str, float] | None = None, differential: Mapping[str, float] | None = None
    ) -> Estimates:
        """The change of each trait's mean in a generation, from selection gradients or differentials by trait."""
        return covariances.selection_response(self.design, self.posterior, gradient, differential)

    def breeding_values(self, effect: str | None = None, *, groups: bool = True) -> pd.DataFrame:
        """Each animal's breeding value, reliability and inbreeding, recorded or not, indexed by id.

        With several traits and no `effect`, their tables are stacked with a `trait` column.
        Genetic groups are included unless `groups` is false.
        """
        if effect is None and len(direct := direct_effects(self.design)) > 1:
            tables = (self._table(e, groups).assign(trait=self.design.traits[e.component.trait]) for e in direct)
            return pd.concat(tables)
        return self._table(find_effect(self.design, effect), groups)

    def _table(self, effect: Effect, groups: bool = True) -> pd.DataFrame:
        if (key := (effect.position, groups)) not in self._tables:
            variance = self._summary["mean"].iloc[effect.position]
            self._tables[key] = effect_table(effect, self.posterior, variance, groups=groups)
        return self._tables[key].copy(deep=False)

    @showing_progress()
    def combine_breeding_values(
        self,
        weights: Mapping[str, float] | pd.Series | pd.DataFrame,
        effect: str | None = None,
        *,
        draws: int = DEFAULT_DRAWS,
    ) -> Estimates:
        """The posterior of Σ weight·breeding value, from weights by id. A data frame has one combination per column.

        Combinations of different effects with the same `draws` are joint, so their draws may be added.
        """
        table = weights if isinstance(weights, pd.DataFrame) else pd.Series(weights).to_frame("combination")
        chosen = find_effect(self.design, effect)
        given = sparse.coo_array(table.fillna(0).to_numpy(dtype=float).T)
        places = given.row, chosen.locate(table.index)[given.col]
        matrix = sparse.csr_array((given.data, places), shape=(table.shape[1], len(chosen.ids)))
        values = combine(chosen, self.posterior, matrix, choose_positions(self.posterior, draws))
        title = f"Combinations of breeding values ({chosen.component.label})"
        return Estimates(title, dict(zip(map(str, table.columns), values.T, strict=True)))

    @showing_progress()
    def genetic_trend(self, cohort: str | pd.Series, effect: str | None = None, *, draws: int = DEFAULT_DRAWS) -> Trend:
        """The trend over a column of the records or the pedigree, or over a series of cohorts indexed by id."""
        if isinstance(cohort, str):
            animals = self.model.animal_table()
            if cohort not in animals:
                raise InputError(
                    f"The records and pedigree have no column {cohort!r}. {suggest(cohort, animals.columns)}"
                )
            cohort = animals[cohort]
        return genetic_trend(find_effect(self.design, effect), self.posterior, pd.Series(cohort), draws)

    @showing_progress()
    def predict(self, records: pd.DataFrame | Location, *, draws: int = DEFAULT_DRAWS) -> pd.DataFrame:
        """Each new record's expected response, the 95% interval of a response (`new_...`) and the `latent` mean."""
        return predict(self.design, self.posterior, self.model.encode(records), draws)

    @showing_progress()
    def predictive_check(self, *, draws: int | None = None) -> PredictiveCheck:
        """The records beside replicates of them: 400, or fewer for very large data."""
        if draws is None:
            return predictive_check(self.design, self._thinned, TREE_DRAWS)
        return predictive_check(self.design, self.posterior, draws)

    def plot(self, parameters: list[str] | None = None) -> "Chart":
        """The posterior densities of these parameters, or of the main ones, as a matplotlib figure."""
        from .report.figures import posteriors

        return posteriors({self.engine: self}, parameters)

    @showing_progress()
    def to_arviz(self, *, draws: int | None = None) -> "DataTree":
        """An ArviZ tree. Its group `breeding_values` has 400 draws, fewer above 25,000 effects, none above 250,000."""
        return data_tree(self._tree_groups(draws))

    def _tree_groups(self, draws: int | None = None) -> dict[str, Group]:
        if draws is None and self._draws_unasked:
            return tree_groups(self.design, self._thinned, self.draws, TREE_DRAWS)
        return tree_groups(self.design, self.posterior, self.draws, draws or 0)

    @property
    def _draws_unasked(self) -> bool:
        """Whether files get joint draws. For a huge model the few that fit would cost as much as the fit itself."""
        return self.posterior.effects is not None and affordable_draws(self.design, TREE_DRAWS) >= FEWEST_USEFUL_DRAWS

    @cached_property
    def _thinned(self) -> Posterior:
        """The few joint draws that the tree and the predictive check share."""
        return holding_effects(self.design, self.posterior, affordable_draws(self.design, TREE_DRAWS))

    @showing_progress()
    def save(self, folder: Location) -> None:
        """Write the fit's files, whole or not at all, in place of an earlier result. `load` reads them."""
        with writing(folder) as staging:
            self.write(staging)

    def write(self, folder: Path) -> None:
        """The files of `save`, written straight into an empty folder."""
        write_csv(folder / "summary.csv", self._summary)
        direct = [effect.position for effect in direct_effects(self.design)]
        others = [e for e in all_effects(self.design) if e.is_genetic and e.position not in direct]
        if direct and self.posterior.effects:
            write_csv(folder / "breeding_values.csv", self.breeding_values())
        if others and self.posterior.effects:
            tables = (self._table(effect).assign(effect=effect.component.label) for effect in others)
            write_csv(folder / "genetic_effects.csv", pd.concat(tables))
        write_tree(folder / "posterior.nc", self._tree_groups())
        write_json(folder / "run.json", self._provenance())
        storage.write_store(folder, self.model, self.posterior, self.versions)
        write_report(self, folder, self.predictive_check() if self._draws_unasked else None)

    def _provenance(self) -> dict[str, Any]:
        return {
            "format_version": storage.FORMAT_VERSION,
            "engine": self.engine,
            "seed": self.seed,
            "model": self.model.settings,
            "priors": self.model.prior_descriptions,
            "input_hashes": self.model.input_hashes,
            "fingerprint": self.model.fingerprint,
            "versions": self.versions,
            "scales": self.scales,
            "notes": self.notes,
            "failures": self.failures,
            "diagnostics": dict(self.diagnostics),
            "criteria": dict(self.criteria),
            "seconds": dict(self.seconds),
        }

    def blocks(self) -> Iterable[Block]:
        records, family = self.design.record_count, self.design.family
        facts = f"{family.name} ({family.link}), {records:,} records, engine {self.engine}, seed {self.seed}"
        yield f"{self.model.formula}\n{facts}"
        yield "\n".join(f"FAILED: {failure}" for failure in self.failures)
        yield self._summary
        yield " ".join(self.scales)
        yield "   ".join(f"{name} {value}" for name, value in format_criteria(self.criteria).items())
        yield "\n".join(["Priors", *(f"  {name}: {prior}" for name, prior in self.model.prior_descriptions.items())])
        yield "\n".join(f"Note: {note}" for note in self.notes)
