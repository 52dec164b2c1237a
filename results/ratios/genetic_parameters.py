"""Heritabilities beyond the plain latent ratio, and evolvability."""

from collections.abc import Iterable

import numpy as np

from ...common.arrays import Floats
from ...common.errors import InputError, suggest
from ...model.design import Design, trait_name
from ..effects.breeding import Effect, all_effects, direct_effects, heritable_effects
from ..estimates import Estimates
from ..posterior import Posterior, flat
from .covariances import within_record
from .fixed_part import fixed_part
from .heritability import additive_variance, latent_variance, variance_ratios
from .observed_scale import observed_scale

FAR_FROM_ONE = 0.1


def sample_scale(effect: Effect) -> float:
    """mean(diag K) − mean(K) among the recorded animals: their genetic variance, in units of the base population's."""
    term = effect.term
    share = np.zeros(term.structure.size)
    share[term.level[term.weight[:, effect.column] != 0, effect.column]] = 1
    share /= share.sum()
    return float(share @ (term.structure.diagonal - term.structure.multiply(share)))


def further_heritabilities(design: Design, posterior: Posterior, *, include_fixed: bool = False) -> dict[str, Floats]:
    """`h2_observed` for a non-Gaussian family, and `h2_scaled` where `sample_scale` is far from 1."""
    hyper, draws = flat(posterior.hyper), {}
    for effect in direct_effects(design):
        trait = effect.component.trait
        additive = additive_variance(design, hyper, trait)
        if not design.is_gaussian:
            observed = observed_scale(design, hyper, fixed_part(design, posterior.beta))
            draws["h2_observed"] = observed.slope**2 * additive / observed.variance
        if abs((scale := sample_scale(effect)) - 1) > FAR_FROM_ONE:
            change = (scale - 1) * hyper[:, effect.position]
            total = _denominator(design, posterior, trait, include_fixed) + change
            draws[trait_name(design, "h2_scaled", trait)] = (additive + effect.scale**2 * change) / total
    return {name: values.reshape(posterior.shape) for name, values in draws.items()}


def _denominator(design: Design, posterior: Posterior, trait: int, include_fixed: bool) -> Floats:
    total = latent_variance(design, flat(posterior.hyper), flat(posterior.rate), trait)
    return total + fixed_part(design, posterior.beta, trait).overall_variance if include_fixed else total


def heritabilities(design: Design, posterior: Posterior, *, include_fixed: bool) -> dict[str, Floats]:
    """Every ratio of variances, with or without the fixed effects' variance below the line."""
    ratios = variance_ratios(design, flat(posterior.hyper), flat(posterior.rate))
    for trait in range(len(design.traits) if include_fixed else 0):
        shrink = _denominator(design, posterior, trait, False) / _denominator(design, posterior, trait, True)
        own = {f"share[{component.label}]" for component in design.components if component.trait == trait}
        own |= {trait_name(design, name, trait) for name in ("h2", "h2_total", "repeatability")}
        ratios |= {name: ratios[name] * shrink for name in own & ratios.keys()}
    return ratios | further_heritabilities(design, posterior, include_fixed=include_fixed)


def evolvability(design: Design, posterior: Posterior) -> Estimates:
    """Houle's I_A = V_A / mean², on the scale of the data."""
    hyper, draws = flat(posterior.hyper), {}
    for effect in heritable_effects(design):
        trait = effect.component.trait
        fixed = fixed_part(design, posterior.beta, trait)
        if not design.is_gaussian:
            observed = observed_scale(design, hyper, fixed)
            per_mean = observed.slope / observed.mean
        elif design.response[design.trait == trait].min() < 0:
            raise InputError(
                f"{design.traits[trait]} has negative values, and evolvability needs a trait with a true zero. "
                "Fit the trait before it was centred."
            )
        else:
            per_mean = 1 / fixed.overall_mean
        draws[trait_name(design, "evolvability", trait)] = additive_variance(design, hyper, trait) * per_mean**2
    return Estimates("Evolvability", draws, "The additive variance over the squared mean, on the scale of the data.")


def heritability_along(
    design: Design, posterior: Posterior, covariate: str, values: Iterable[float] | None
) -> Estimates:
    """h² and the additive variance at values of a random slope's covariate; by default, across the records' range."""
    effects, hyper = all_effects(design), flat(posterior.hyper)
    slopes = {effect.component.slope: effect for effect in effects if effect.component.slope}
    if covariate not in slopes:
        hint = suggest(covariate, slopes) if slopes else "It has no random slopes."
        raise InputError(f"The model has no random slope on {covariate!r}. {hint}")
    if values is None:
        slope = slopes[covariate]
        recorded = slope.term.weight[design.trait == slope.component.trait, slope.column]
        values = np.linspace(recorded.min(), recorded.max(), 9)
    values, ratios, variances = list(values), {}, {}
    for direct in heritable_effects(design):
        trait = direct.component.trait
        own = [e for e in effects if e.component.trait == trait and e.component.slope in (None, covariate)]
        covariance = within_record(own, hyper)
        sloped = np.array([effect.component.slope is not None for effect in own])
        genetic = direct.scale * np.array([effect.component.role == direct.component.role for effect in own])
        rest = latent_variance(design, hyper, flat(posterior.rate), trait) - covariance @ ~sloped @ ~sloped
        for value in values:
            loading = np.where(sloped, value, 1.0)
            additive = covariance @ (loading * genetic) @ (loading * genetic)
            label = f"{design.traits[trait]}, " * (len(design.traits) > 1) + f"{covariate}={value:.6g}"
            ratios[f"h2[{label}]"] = additive / (rest + covariance @ loading @ loading)
            variances[f"additive_variance[{label}]"] = additive
    caption = "On the scale and with the denominator of h2. Any other random slope is held at zero."
    return Estimates(f"Heritability along {covariate}", ratios | variances, caption)
