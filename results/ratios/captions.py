"""The sentences that go with a fit: what its ratios mean, and what to beware of."""

from collections.abc import Collection

import numpy as np

from ...common.names import kind_of
from ...model.design import Design, trait_name
from ...model.parameters.priors import Single
from ..effects.breeding import direct_effects
from ..posterior import Posterior, flat
from .genetic_parameters import sample_scale

FAR_TAIL, TAIL_WEIGHT = 20.0, 1e-3


def describe_ratios(design: Design, names: Collection[str], *, include_fixed: bool = False) -> tuple[str, ...]:
    """Which scale and denominator the ratios among `names` have."""
    family, quantities = design.family, set(map(kind_of, names))
    scale = "the scale of the data" if design.is_gaussian else f"the latent ({family.link}) scale"
    sentences = [
        f"{'h2 and the shares' if 'h2' in quantities else 'The shares'} are on {scale}. Their denominator is the sum "
        f"of the random variances plus {family.link_variance_text}, "
        f"{'with' if include_fixed else 'without'} the fixed effects' variance."
    ]
    if any(component.slope for component in design.components):
        sentences.append("They hold where the covariate of every random slope is zero.")
    if any(effect.component.role == "sire" for effect in direct_effects(design)):
        sentences.append("The additive variance is four times the sire variance.")
    if "h2_total" in quantities:
        sentences.append("h2_total is Willham's: the additive variance, half of the maternal and 1.5 covariances.")
    if "h2_observed" in quantities:
        unit = "per trial" if family.size_key == "trials" else "per unit of exposure"
        trait = (
            "the response"
            if (design.size == 1).all()
            else f"the response {unit}, at the records' own {family.size_key}"
        )
        sentences.append(
            f"h2_observed is on the scale of {trait}. Its denominator includes the fixed effects' variance."
        )
    for effect in direct_effects(design):
        if (name := trait_name(design, "h2_scaled", effect.component.trait)) in names:
            sentences.append(
                f"h2 refers to the base population. Among the recorded animals the genetic variance is "
                f"{sample_scale(effect):.2f} times as large (mean(diag K) − mean(K)), which {name} allows for."
            )
    return tuple(sentences)


def heavy_tail_notes(design: Design, posterior: Posterior) -> tuple[str, ...]:
    """Binary records cannot tell large variances apart, so there an inverse gamma's tail is the posterior's."""
    if not design.is_binary:
        return ()
    hyper, weights = flat(posterior.hyper), None
    if posterior.weighted:
        hyper, weights = posterior.weighted.hyper, posterior.weighted.weights
    limit, notes = FAR_TAIL * design.family.link_variance(0.5, 1.0), []
    for prior in design.priors:
        if isinstance(prior, Single) and prior.distribution.name == "inv_gamma":
            weight = np.average(hyper[:, prior.position] > limit, weights=weights)
            if weight > TAIL_WEIGHT:
                notes.append(
                    f"{design.hyper_names[prior.position]} has {weight:.1%} of its posterior above {limit:.0f}, where "
                    "binary records say little and the inverse gamma prior's tail takes over. Its mean and SD, and "
                    "those of the effects, may not be finite: read the median and h2, or use the default priors."
                )
    return tuple(notes)
