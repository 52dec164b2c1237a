"""A model's design with another response, at almost no cost."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from ...common.arrays import Floats
from ..design import Design, FixedEffects
from ..parameters.prior_settings import PriorSettings
from ..parameters.priors import Prior
from .assembly import Assembly
from .fixed_effects import trait_effects
from .hyperpriors import Hyperpriors


class Template:
    """`with_response` gives the design that `Model` would build from that response, with its default priors rescaled.

    The terms and the fixed effects' matrix stay the same objects, so the engine analyses them only once.
    """

    def __init__(self, assembly: Assembly) -> None:
        self.design = design = assembly.design
        encoder = assembly.encoder
        self._priors = PriorSettings(encoder.reader.settings.priors)
        self._fixed, self._variances = encoder.fixed, assembly.variances
        self._blocks = [
            coder.blocks(encoder.fitted.take(np.isin(np.arange(encoder.fitted.size), design.record[design.trait == k])))
            for k, coder in enumerate(encoder.coders)
            if self._has_default_beta
        ]

    @property
    def _has_default_beta(self) -> bool:
        return any(part.descriptions for part in self._fixed)

    @property
    def depends_on_response(self) -> bool:
        return self._has_default_beta or self._hyperpriors(2 * self.design.response) != self.design.priors

    def with_response(self, response: Floats) -> Design:
        fixed = self._fixed_effects(response) if self._has_default_beta else self.design.fixed
        parameters = replace(self.design.parameters, priors=self._hyperpriors(response))
        return replace(self.design, response=response, fixed=fixed, parameters=parameters)

    def _hyperpriors(self, response: Floats) -> tuple[Prior, ...]:
        design, hyper = self.design, Hyperpriors(self._priors, self.design.family)
        hyper.add_variances(self._variances, design.traits, response, design.trait)
        return (*hyper.priors, *design.priors[len(hyper.priors) :])

    def _fixed_effects(self, response: Floats) -> FixedEffects:
        design, parts = self.design, []
        rough = design.family.rough_eta(response, design.size) - design.fixed.offset
        for trait, (blocks, old) in enumerate(zip(self._blocks, self._fixed, strict=True)):
            prefix = f"{design.traits[trait]}, " if len(design.traits) > 1 else ""
            own, start = rough[design.trait == trait], 0
            for block in blocks if old.known else ():
                # `trait_effects` takes the known coefficients off itself, and the offset holds them already.
                own = own + block.matrix @ old.values[start : (start := start + len(block.names))]
            count = len(old.kept) - sum(len(block.names) for block in blocks)
            groups = [name.removeprefix(prefix) for name in old.names[len(old.names) - count :]]
            parts.append(trait_effects(blocks, groups, prefix, (design.family, own), self._priors, []))
        root = linalg.block_diag(*(part.prior_root for part in parts)) if len(parts) > 1 else parts[0].prior_root
        return replace(design.fixed, prior_root=root, prior_mean=np.concatenate([part.prior_mean for part in parts]))
