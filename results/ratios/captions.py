"""The sentences that go with a fit: what its ratios mean, and what to beware of."""

from collections.abc import Collection, Iterator

import numpy as np

from ...common.names import kind_of
from ...model.design import NO_RESIDUAL, Design, trait_name
from ...model.parameters.priors import Single
from ..posterior import Posterior
from ..summary import finest_sample
from .genetic_parameters import sample_scale
from .heritability import partitions
from .loadings import Rows
from .observed_scale import offsets_as_exposure
from .partition import additive_role, heritable_traits

FAR_TAIL, TAIL_WEIGHT = 20.0, 1e-3
"""A variance this many times the link's is beyond what binary records inform, and this much weight there is noted."""
VAST_SHAPE = 1000
"""A shape whose 97.5% quantile is this many times its 2.5% quantile has the prior's tail, which has no mean."""


def describe_ratios(
    design: Design, names: Collection[str], *, include_fixed: bool = False, held: str = ""
) -> tuple[str, ...]:
    """Which scale and denominator the ratios among `names` have. `held` says where, if not in the records."""
    return tuple(_sentences(design, names, include_fixed, held))


def _sentences(design: Design, names: Collection[str], include_fixed: bool, held: str) -> Iterator[str]:
    quantities = set(map(kind_of, names))
    yield (
        f"{'h2 and the shares' if 'h2' in quantities else 'The shares'} are on {_scale(design)}. Their denominator is "
        f"the sum of the random variances plus {_rest(design)}, {'with' if include_fixed else 'without'} the fixed "
        "effects' variance."
    )
    if held:
        yield f"They hold {held}."
    if any(component.slope for component in design.components):
        yield "A variance that differs among the records counts with its mean over them."
    if (design.noise.weight != 1).any():
        yield "The residual is that of a record with a weight of 1."
    if design.noise.known_variance.any():
        yield "The known standard errors are left out."
    if any(additive_role(design, trait) == "sire" for trait in heritable_traits(design)):
        yield "The additive variance is four times the sire variance."
    if any(parts.is_social for parts in partitions(design)):
        yield (
            "total_heritable_variance is Bijma's: the variance of an animal's direct effect plus its social effect on "
            "the mean number of group mates. h2_total is that over the denominator, and can be above 1."
        )
    elif "h2_total" in quantities:
        yield "h2_total is Willham's: the additive variance, half of the maternal and 1.5 covariances."
    if "h2_latent" in quantities:
        yield "h2_latent leaves the link's variance out of the denominator."
    if "h2_observed" in quantities:
        yield f"h2_observed is on the scale of {_observed(design)}."
        yield "Its denominator includes the fixed effects' variance."
    for trait in heritable_traits(design):
        if (name := trait_name(design, "h2_scaled", trait)) in names:
            yield (
                f"h2 refers to the base population. Among the recorded animals the genetic variance is "
                f"{sample_scale(design, trait):.2f} times as large (mean(diag K) − mean(K)), which {name} allows for."
            )


def _scale(design: Design) -> str:
    if all(response.family.is_exact for response in design.responses):
        return "the scale of the data"
    return f"the link scale ({_by_trait(design, [response.family.link for response in design.responses])})"


def _rest(design: Design) -> str:
    texts = []
    for trait, response in enumerate(design.responses):
        has_residual = (design.noise.position[design.trait == trait] != NO_RESIDUAL).any()
        texts.append("the residual and " * bool(has_residual and not response.is_liability))
        texts[-1] += response.family.link_variance_text
    return _by_trait(design, texts)


def _by_trait(design: Design, texts: list[str]) -> str:
    if len(set(texts)) == 1:
        return texts[0]
    return ", ".join(f"{text} for {trait}" for text, trait in zip(texts, design.traits, strict=True))


def _observed(design: Design) -> str:
    sizes = offsets_as_exposure(design, Rows.of(design)).size
    units = {"trials": "per trial", "exposure": "per unit of exposure"}
    details = (
        "by category" if response.family.parameter_is_vector else units.get(response.family.size_key or "")
        for trait, response in enumerate(design.responses)
        if response.family.parameter_is_vector or (sizes[design.trait == trait] != 1).any()
    )
    return f"the response {' or '.join(dict.fromkeys(filter(None, details)))}".strip()


def heavy_tail_notes(design: Design, posterior: Posterior) -> tuple[str, ...]:
    """Where the records cannot tell large values apart, an inverse gamma prior's tail is the posterior's."""
    hyper, weights = finest_sample(posterior)
    heavy = [p.position for p in design.priors if isinstance(p, Single) and p.distribution.name == "inv_gamma"]
    notes = []
    for trait, response in enumerate(design.responses):
        is_coarse = response.family.has_thresholds and (design.size[design.trait == trait] == 1).all()
        for position in heavy:
            name, values = design.hyper_names[position], hyper[:, position]
            if position in response.positions:
                low, high = np.quantile(values, [0.025, 0.975], weights=weights, method="inverted_cdf")
                if high > VAST_SHAPE * low or values.max() > VAST_SHAPE * high:
                    notes.append(
                        f"The records set no upper bound on {name}: they are consistent with no extra dispersion. "
                        "Its mean and SD say nothing, so read its median and its lower limit."
                    )
            elif is_coarse and position < len(design.components) and design.components[position].trait == trait:
                limit = FAR_TAIL * response.family.link_variance(0.5, 1.0)
                if (weight := np.average(values > limit, weights=weights)) > TAIL_WEIGHT:
                    notes.append(
                        f"{name} has {weight:.1%} of its posterior above {limit:.0f}, where binary records say little "
                        "and the inverse gamma prior's tail takes over. Its mean and SD, and those of the effects, may "
                        "not be finite: read the median and h2, or use the default priors."
                    )
    return tuple(notes)
