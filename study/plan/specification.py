"""Which data sets a study simulates and how it fits them, checked before any work starts."""

from collections.abc import Mapping
from typing import Any

from ...common.errors import InputError, choice
from ...fitting.engines import DEFAULT_SEED
from ...fitting.fits import check_request, fit
from ...model.building.model import Model
from ...results.fit import Fit
from ..simulate.true_values import fitted_parameters
from .alternatives import read_alternatives
from .options import KEYS, Options, read_options
from .planned import planned_model
from .replicates import Plan
from .settings import make_settings


class Outline:
    def __init__(
        self, model: Model | Fit | Mapping[str, Any], kind: str, *, seed: int = DEFAULT_SEED, **keys: Any
    ) -> None:
        for key in keys:
            choice("study key", key, (*KEYS, "seed"))
        self.notes: list[str] = []
        if isinstance(model, Mapping):
            model, keys = planned_model(model, kind, keys, self.notes)
        self._source, self._kind, self._keys = model, kind, keys
        own = model.model if isinstance(model, Fit) else model
        check_request(own, seed)
        self.seed, options = int(seed), read_options(own.design, kind, keys)
        self.prepare({options.name: own} | read_alternatives(own, options))

    def prepare(self, models: Mapping[str, Model]) -> None:
        """Set the study up for these models, of which the first generates the data."""
        self.models, self.model, kind = dict(models), next(iter(models.values())), self._kind
        self.options: Options = read_options(self.model.design, kind, self._keys)
        fitted = self._starting_values()
        self.starts_from_fit = bool(fitted)
        self.settings = make_settings(self.models, self.options, fitted)
        self._templates = {name: one.template() for name, one in self.models.items()}
        if kind == "calibration" and (self._templates[self.options.name].depends_on_response or not self._is_proper):
            raise InputError(
                "Calibration draws the truth from the priors, so they must be proper and, unlike the defaults, not "
                'scaled to the data. Give priors such as beta = "normal(0, 1)" and sd = "half_normal(1.5)".'
            )
        if self.options.criterion == "log_evidence" and not self._is_proper:
            raise InputError("There is no log evidence under a flat prior. Change the prior or the `criterion`.")

    @property
    def plan(self) -> Plan:
        """What a worker needs."""
        return Plan(self._templates, self.settings.truths, self.seed)

    @property
    def _is_proper(self) -> bool:
        return all(model.design.fixed.is_proper for model in self.models.values())

    def _starting_values(self) -> Mapping[str, float]:
        source, from_fit = self._source, self.options.from_fit
        if from_fit is None:
            from_fit = isinstance(source, Fit) or not (self.options.parameters or self.options.settings)
        if not from_fit or self.options.kind == "calibration":
            return {}
        is_own = isinstance(source, Fit) and source.design.hyper_names == self.model.design.hyper_names
        return fitted_parameters(source if isinstance(source, Fit) and is_own else fit(self.model))
