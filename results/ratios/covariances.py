"""Covariance matrices among traits and effects, and the response to selection that they imply."""

from collections.abc import Mapping

import numpy as np

from ...common.arrays import Floats
from ...common.errors import InputError, first_few, suggest
from ...model.design import Design
from ..effects.breeding import Effect, all_effects, heritable_effects
from ..estimates import CovarianceMatrix, Estimates
from ..posterior import Posterior, flat


def covariance_among(effects: list[Effect], hyper: Floats) -> Floats:
    """(draws, effects, effects). Effects of different terms are independent."""
    result = np.zeros((len(hyper), len(effects), len(effects)))
    for index in {effect.index for effect in effects}:
        places = np.array([place for place, effect in enumerate(effects) if effect.index == index])
        columns = np.array([effects[place].column for place in places])
        matrix = effects[places[0]].term.covariance.matrix(hyper)
        result[:, places[:, None], places] = matrix[:, columns[:, None], columns]
    return result


def g_matrix(design: Design, posterior: Posterior) -> CovarianceMatrix:
    effects = heritable_effects(design)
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
    return loading @ within_record(effects, hyper) @ loading.T + design.residual_matrix(hyper)


def within_record(effects: list[Effect], hyper: Floats) -> Floats:
    """The covariance of the effects on one record. An animal shares half of its genes with its dam."""
    maternal = np.array([effect.component.role == "maternal" for effect in effects])
    return covariance_among(effects, hyper) * np.where(maternal[:, None] == maternal, 1, 0.5)
