"""A model's design with another response, at almost no cost."""

from dataclasses import replace

from ...common.arrays import Floats
from ..design import Design
from ..parameters.prior_settings import PriorSettings
from ..parameters.priors import Prior
from .assembly import Assembly, fixed_part, join_fixed_effects
from .hyperpriors import Hyperpriors


class Template:
    """`with_response` gives the design that `Model` would build from that response, with its default priors rescaled.

    The terms and the fixed effects' matrix stay the same objects, so the engine analyses them only once.
    """

    def __init__(self, assembly: Assembly) -> None:
        self.design, self._specified = assembly.design, assembly.specified
        self._pinned = replace(assembly.pinned, fixed_columns=frozenset(self.design.fixed.names))
        encoder = assembly.encoder
        self._priors = PriorSettings(encoder.reader.settings.priors)
        self._encoder = encoder if any(part.descriptions for part in encoder.fixed) else None
        traits = range(len(encoder.fixed) if self._encoder else 0)
        self._columns = [(encoder.blocks(encoder.data, k), encoder.offset(encoder.data, k)) for k in traits]

    @property
    def depends_on_response(self) -> bool:
        return bool(self._encoder) or self._hyperpriors(2 * self.design.response) != self.design.priors

    def with_response(self, response: Floats) -> Design:
        design, fixed = self.design, self.design.fixed
        if self._encoder:
            parts = [
                fixed_part(
                    self._encoder, k, blocks, response[design.trait == k], offset, self._priors, self._pinned, []
                )
                for k, (blocks, offset) in enumerate(self._columns)
            ]
            fixed = join_fixed_effects(parts, fixed)
        parameters = replace(design.parameters, priors=self._hyperpriors(response))
        return replace(design, response=response, fixed=fixed, parameters=parameters)

    def _hyperpriors(self, response: Floats) -> tuple[Prior, ...]:
        design, hyper = self.design, Hyperpriors(self._priors, self._specified.known)
        traits = [(own.name, own.family) for own in design.responses]
        hyper.add_variances(self._specified.variances, traits, response, design.trait)
        return (*hyper.priors, *design.priors[len(hyper.priors) :])
