"""The Laplace engine, from a design to its posterior."""

from dataclasses import replace

import numpy as np

from ..common.runtime.progress import announce
from ..model.design import Design
from ..results.posterior import Posterior, WeightedSample
from .clock import phases
from .hyperparameters.coordinates import Coordinates
from .hyperparameters.exploration import Exploration, explore
from .hyperparameters.support_points import choose_nodes
from .likelihood.integrators import choose_integrator
from .likelihood.propagation import Propagation
from .posterior.draws import LaplaceEffects, Recipe
from .posterior.marginals import beta_marginals, effect_marginals, integrate_latent, sample_rates
from .posterior.skew_correction import correct_for_skew
from .solver.conditional import LatentModel
from .solver.system import system_for
from .threads import threads_for

FEWEST_EFFECTIVE = 400
"""With fewer points, a mean is uncertain by more than 0.05 SD."""
WORTH_PRUNING = 0.75
"""The share of levels that must be left, or less, to pay for a second analysis."""


def approximate(design: Design, *, classic: bool = False, seed: int = 1, effects: bool = True) -> Posterior:
    """The seed changes the draws alone: the integration, and so the summary, uses fixed quasi-random points."""
    seconds: dict[str, float] = {}
    with phases(seconds) as end:
        announce("Analysing the pedigree")
        searched, whole = _latent_models(design, effects)
        integrator, coordinates = choose_integrator(searched, classic=classic), Coordinates(searched.design)
        end("analysis")
        analysis = searched.system.analysis
        with threads_for(analysis.widest):
            exploration = explore(integrator, coordinates)
            nodes = choose_nodes(integrator, coordinates, exploration)
            if isinstance(integrator, Propagation):
                exploration = correct_for_skew(integrator, exploration, nodes)
                nodes = choose_nodes(integrator, coordinates, exploration)
            uncentre = design.parameters.uncentre
            exploration = replace(exploration, hyper=uncentre(exploration.hyper))
            nodes = replace(nodes, hyper=uncentre(nodes.hyper))
            end("hyperparameters")
            sample, rng = exploration.sample, np.random.default_rng(seed)
            hyper = exploration.hyper
            even = nodes.even_draws(sample.weights, hyper)
            latent = integrate_latent(integrator, whole, nodes, (hyper, sample.weights), even.node, rng)
        beta_means = latent.beta_means[even.node] + even.offset @ (nodes.regression @ latent.beta_means)
        order, rate = rng.permutation(len(even.point)), sample_rates(design, nodes, latent)
        drawn, beta = even.point[order], (beta_means + latent.beta_noise)[order]
        source, marginals = None, effect_marginals(whole, nodes, latent) if effects else ()
        if effects:
            recipe = Recipe(nodes.hyper, nodes.sites, nodes.regression, even.node[order], even.offset[order])
            source = LaplaceEffects(design, recipe, beta, seed, whole, nodes.regression @ latent.means)
        end("effects")
    return Posterior(
        engine="laplace-classic" if classic else "laplace",
        seed=seed,
        hyper=hyper[None, drawn],
        beta=beta[None],
        rate=rate[None, drawn],
        marginals=marginals,
        effects=source,
        weighted=WeightedSample(hyper, rate, sample.weights),
        beta_marginals=beta_marginals(nodes, latent, beta_means, even.node),
        criteria=latent.criteria | {"log_evidence": sample.log_mass if design.fixed.is_proper else None},
        diagnostics={
            **exploration.diagnostics,
            "factorisations": integrator.factorisations,
            "nodes": len(nodes.weights),
            "factor_entries": analysis.entries,
        },
        failures=_failures(design, exploration, classic),
        notes=_notes(design, classic),
        seconds=seconds,
    )


def _latent_models(design: Design, effects: bool) -> tuple[LatentModel, LatentModel]:
    """The model on which to explore the hyperparameters, and the one on which to report the effects.

    The first has its slopes centred, as the priors have. Animals with no record and no recorded descendant are left
    out of it, if that pays for a second analysis.
    """
    informed = sum(len(term.informed) for term in design.terms)
    levels = sum(term.structure.size for term in design.terms)
    smaller = design.centred()
    if not effects or smaller is not design or informed < WORTH_PRUNING * levels:
        smaller = smaller.pruned()
    searched = LatentModel(smaller, system_for(smaller))
    differs = smaller is not design and (effects or design.centred() is not design)
    return searched, LatentModel(design, system_for(design)) if differs else searched


def _failures(design: Design, exploration: Exploration, classic: bool) -> tuple[str, ...]:
    method = "The latent approximation" if design.is_gaussian or classic else "Expectation propagation"
    failures, effective = [], exploration.sample.effective
    if exploration.unusable:
        failures.append(f"{method} failed at {exploration.unusable} plausible values of the variances.")
    if effective < FEWEST_EFFECTIVE:
        failures.append(f"Sampling the variances gave only {effective:.0f} effective points.")
    return tuple(f"{failure} Use the stan engine." for failure in failures)


def _notes(design: Design, classic: bool) -> tuple[str, ...]:
    trials = [
        design.size[design.trait == k] for k, each in enumerate(design.responses) if each.family.size_key == "trials"
    ]
    if classic and any(np.median(own) <= 2 for own in trials):
        return (
            "laplace-classic underestimates the variances and h2 of a trait with one or two trials per record, "
            "for a binary trait by about half. Use the laplace engine for estimates.",
        )
    return ()
