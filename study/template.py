"""A model's design with another response, at almost no cost."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from ..model.arrays import Floats
from ..model.design import Design, FixedEffects
from ..model.fixed_effects import trait_effects
from ..model.hyperpriors import Hyperpriors, Variance
from ..model.model import Model
from ..model.prior_settings import PriorSettings
from ..model.priors import Partition, Prior


class Template:
    """`with_response` gives the design that `Model` would build from that response, with its default priors rescaled.

    The terms and the fixed effects' matrix stay the same objects, so the engine analyses them only once.
    """

    def __init__(self, model: Model) -> None:
        self.design = design = model.design
        self._priors = PriorSettings(model.settings.get("priors", {}))
        encoder = model._assembly.encoder
        self._fixed = encoder.fixed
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
        return replace(self.design, response=response, fixed=fixed, priors=self._hyperpriors(response))

    def _hyperpriors(self, response: Floats) -> tuple[Prior, ...]:
        design, hyper = self.design, Hyperpriors(self._priors, self.design.family)
        weights = {
            position: weight
            for prior in design.priors
            if isinstance(prior, Partition)
            for position, weight in zip(prior.positions, prior.weights, strict=True)
        }
        for trait, name in enumerate(design.traits):
            suffix = f", {name}" if len(design.traits) > 1 else ""
            variances = {
                position: Variance(component, component.label.replace(suffix, "", 1), weights.get(position, 1.0))
                for position, component in enumerate(design.components)
                if component.trait == trait
            }
            hyper.add_variances(variances, response[design.trait == trait], name if suffix else None)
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
