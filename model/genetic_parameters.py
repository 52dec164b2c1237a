"""Heritabilities beyond the plain latent ratio, evolvability, covariance matrices and the response to selection."""

from collections.abc import Iterable, Mapping

import numpy as np

from .arrays import Floats
from .breeding import Effect, all_effects, direct_effects, find_effect
from .design import Design
from .errors import InputError, first_few, suggest
from .estimates import CovarianceMatrix, Estimates
from .fixed_part import fixed_part
from .heritability import additive_variance, latent_variance, trait_name, variance_ratios
from .observed_scale import observed_scale
from .posterior import Posterior, flat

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
    return {name: values.reshape(posterior.rate.shape) for name, values in draws.items()}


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
    for effect in _heritable(design):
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


def _heritable(design: Design) -> list[Effect]:
    return direct_effects(design) or [find_effect(design, None)]  # which explains that there is none


def covariance_among(effects: list[Effect], hyper: Floats) -> Floats:
    """(draws, effects, effects). Effects of different terms are independent."""
    result = np.zeros((len(hyper), len(effects), len(effects)))
    for index in {effect.index for effect in effects}:
        places = np.array([place for place, effect in enumerate(effects) if effect.index == index])
        columns = np.array([effects[place].column for place in places])
        result[:, places[:, None], places] = effects[places[0]].term.covariance.matrix(hyper)[
            :, columns[:, None], columns
        ]
    return result


def g_matrix(design: Design, posterior: Posterior) -> CovarianceMatrix:
    effects = _heritable(design)
    scale = np.array([effect.scale for effect in effects])
    traits = tuple(design.traits[effect.component.trait] for effect in effects)
    draws = covariance_among(effects, flat(posterior.hyper)) * np.outer(scale, scale)
    return CovarianceMatrix("Additive genetic covariance (G)", traits, draws)


def covariance_matrix(design: Design, posterior: Posterior, name: str) -> CovarianceMatrix:
    """Of the residuals, or of the effects whose label starts with `name` and of those correlated with them."""
    hyper, effects = flat(posterior.hyper), all_effects(design)
    if name == "residual" and design.is_gaussian:
        return CovarianceMatrix("Residual covariance", design.traits, design.residual_matrix(hyper))
    terms = [effect.component.term for effect in effects]
    if name not in terms:
        raise InputError(f"The model has no term {name!r}. {suggest(name, terms + ['residual'] * design.is_gaussian)}")
    indices = {effect.index for effect, term in zip(effects, terms, strict=True) if term == name}
    chosen = [effect for effect in effects if effect.index in indices]
    labels = tuple(effect.component.label for effect in chosen)
    return CovarianceMatrix(f"Covariance of the {name} effects", labels, covariance_among(chosen, hyper))


def selection_response(
    design: Design, posterior: Posterior, gradient: Mapping[str, float] | None, differential: Mapping[str, float] | None
) -> Estimates:
    """The breeder's equation: G·gradient, or G·P⁻¹·differential."""
    given = gradient or differential
    if not given or (gradient and differential):
        raise InputError("Give either `gradient` or `differential`, as a value for each trait under selection.")
    genetic = g_matrix(design, posterior)
    for trait in given.keys() - set(genetic.labels):
        raise InputError(f"The model has no heritable trait {trait!r}. {suggest(trait, genetic.labels)}")
    strength = np.array([float(given.get(trait, 0)) for trait in genetic.labels])[:, None]
    if differential:
        if missing := [trait for trait in genetic.labels if trait not in differential]:
            raise InputError(f"A differential includes indirect selection, so give one for {first_few(missing)} too.")
        strength = np.linalg.solve(_phenotypic_matrix(design, posterior), strength)
    change = (genetic.draws @ strength)[..., 0]
    units = "the units of each trait" if design.is_gaussian else f"units of the {design.family.link} scale"
    draws = {f"response[{trait}]": values for trait, values in zip(genetic.labels, change.T, strict=True)}
    return Estimates("Predicted response to selection", draws, f"The change of the mean in one generation, in {units}.")


def _phenotypic_matrix(design: Design, posterior: Posterior) -> Floats:
    if not design.is_gaussian:
        raise InputError("A selection differential needs Gaussian traits. Give the `gradient` on the latent scale.")
    hyper = flat(posterior.hyper)
    effects = [effect for effect in all_effects(design) if effect.component.slope is None]
    loading = np.array([[effect.component.trait == trait for effect in effects] for trait in range(len(design.traits))])
    return loading @ _within_record(effects, hyper) @ loading.T + design.residual_matrix(hyper)


def _within_record(effects: list[Effect], hyper: Floats) -> Floats:
    """The covariance of the effects on one record. An animal shares half of its genes with its dam."""
    maternal = np.array([effect.component.role == "maternal" for effect in effects])
    return covariance_among(effects, hyper) * np.where(maternal[:, None] == maternal, 1, 0.5)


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
    for direct in _heritable(design):
        trait = direct.component.trait
        own = [e for e in effects if e.component.trait == trait and e.component.slope in (None, covariate)]
        covariance = _within_record(own, hyper)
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
