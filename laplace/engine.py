"""The Laplace engine, from a design to its posterior."""

import time
from functools import cache

import numpy as np
from scipy import special
from threadpoolctl import ThreadpoolController

from ..model.arrays import Floats
from ..model.design import Design
from ..model.posterior import Posterior, WeightedSample
from ..model.progress import announce
from .conditional import LatentModel
from .coordinates import Coordinates
from .draws import LaplaceEffects, Recipe
from .exploration import Exploration, explore
from .importance import resample
from .integrators import choose_integrator
from .latent import Latent, effect_marginals, integrate_latent
from .mixture import mixture_marginals
from .nodes import Nodes, choose_nodes
from .system import system_for

DRAWS = 4000
LARGEST_ERROR = 0.5
FEWEST_EFFECTIVE = 400
SMALLEST_THREADED_CORE = 2000


def approximate(design: Design, *, classic: bool = False, seed: int = 1, effects: bool = True) -> Posterior:
    """The seed changes the draws alone: the integration, and so the summary, uses fixed quasi-random points."""
    times = [time.perf_counter()]
    announce("Analysing the pedigree")
    searched, whole = _latent_models(design, effects)
    integrator, coordinates = choose_integrator(searched, classic=classic), Coordinates(searched.design)
    times.append(time.perf_counter())
    analysis = searched.system.analysis
    # Threads cost more than they save, until the dense part of the factor is large.
    with _thread_pools().limit(limits=None if analysis.widest > SMALLEST_THREADED_CORE else 1):
        exploration = explore(integrator, coordinates)
        times.append(time.perf_counter())
        sample, rng = exploration.sample, np.random.default_rng(seed)
        hyper = coordinates.hyper(sample.points)
        nodes = choose_nodes(integrator, coordinates, exploration, hyper)
        order = np.argsort(hyper[:, :1].sum(axis=1))
        even = order[resample(sample.weights[order], DRAWS)]
        drawn = rng.permutation(even)
        node_of = nodes.assign(nodes.sample_places[drawn], rng)
        latent = integrate_latent(integrator, whole, nodes, hyper[even], node_of, rng)
    offset = nodes.sample_places[drawn] - nodes.places[node_of]
    beta = latent.beta_means[node_of] + offset @ (nodes.regression @ latent.beta_means) + latent.beta_noise
    rate = _rates(design, nodes, latent)
    recipe = Recipe(nodes.hyper, nodes.sites, nodes.regression, node_of, offset)
    source = LaplaceEffects(design, recipe, beta, seed, whole, nodes.regression @ latent.means)
    marginals = effect_marginals(whole, nodes, latent) if effects else ()
    times.append(time.perf_counter())
    phases = dict(zip(("analysis", "hyperparameters", "effects"), np.diff(times).tolist(), strict=True))
    return Posterior(
        engine="laplace-classic" if classic else "laplace",
        seed=seed,
        hyper=hyper[None, drawn],
        beta=beta[None],
        rate=rate[None, drawn],
        marginals=marginals,
        effects=source if effects else None,
        weighted=WeightedSample(hyper, rate, sample.weights),
        beta_marginals=mixture_marginals(nodes.weights, latent.beta_means, latent.beta_variances),
        criteria=latent.criteria | {"log_evidence": sample.log_mass if design.fixed.is_proper else None},
        diagnostics={
            "evaluations": len(exploration.points),
            "factorisations": integrator.factorisations,
            "nodes": len(nodes.weights),
            "interpolation_error": exploration.error,
            "effective_points": sample.effective,
            "factor_entries": analysis.entries,
        },
        failures=_failures(design, exploration, classic),
        notes=_notes(design, classic),
        seconds=phases | {"total": times[-1] - times[0]},
    )


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _latent_models(design: Design, effects: bool) -> tuple[LatentModel, LatentModel]:
    """The model on which to explore the hyperparameters, and the one on which to report the effects.

    Animals with no record and no recorded descendant are left out of the first, if that pays for a second analysis.
    """
    informed, levels = (
        sum(len(term.informed) for term in design.terms),
        sum(term.structure.size for term in design.terms),
    )
    smaller = design if effects and informed >= 0.75 * levels else design.pruned()
    searched = LatentModel(smaller, system_for(smaller))
    return searched, LatentModel(design, system_for(design)) if effects and smaller is not design else searched


def _rates(design: Design, nodes: Nodes, latent: Latent) -> Floats:
    """The mean rate at each point of the sample: normal on the link's scale, about a regression on the nodes."""
    if not design.family.needs_rate:
        return np.zeros(len(nodes.sample_places))
    mean, variance = latent.rates.T
    centre, slope = (np.log(mean), mean) if design.family.link == "log" else (special.logit(mean), mean * (1 - mean))
    variance = variance / slope**2
    slopes = nodes.regression @ centre
    left = centre - nodes.places @ slopes
    spread = nodes.weights @ (variance + (left - nodes.weights @ left) ** 2)
    # Multiples of the golden ratio are evenly spread, and unrelated to the sample's own sequence.
    noise = special.ndtri((0.5 + np.arange(len(nodes.sample_places)) * (np.sqrt(5) - 1) / 2) % 1)
    values = nodes.weights @ (left - variance / 2) + nodes.sample_places @ slopes + np.sqrt(spread) * noise
    return design.family.inverse_link(values)


def _failures(design: Design, exploration: Exploration, classic: bool) -> tuple[str, ...]:
    method = "The latent approximation" if design.is_gaussian or classic else "Expectation propagation"
    failures, effective = [], exploration.sample.effective
    if exploration.unusable:
        failures.append(f"{method} failed at {exploration.unusable} plausible values of the variances.")
    if exploration.error > LARGEST_ERROR:
        failures.append(f"The posterior of the variances is too irregular: its log is off by {exploration.error:.2f}.")
    if effective < FEWEST_EFFECTIVE:
        failures.append(f"Importance sampling of the variances gave only {effective:.0f} effective points.")
    return tuple(f"{failure} Use the stan engine." for failure in failures)


def _notes(design: Design, classic: bool) -> tuple[str, ...]:
    if classic and design.family.size_key == "trials" and np.median(design.size) <= 2:
        return (
            "laplace-classic underestimates the variances and h2 of a trait with one or two trials per record, "
            "for a binary trait by about half. Use the laplace engine for estimates.",
        )
    return ()
