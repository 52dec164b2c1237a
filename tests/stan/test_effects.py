"""The levels that Stan never saw are drawn from their exact distribution. None of this needs CmdStan."""

import numpy as np
import pytest
from animalbayes.model.likelihood import log_likelihood
from animalbayes.model.parameters.priors import sample_prior
from animalbayes.stan.tuned import summaries
from animalbayes.stan.tuned.effects import StanEffects
from animalbayes.stan.tuned.hyperparameters import Hyperparameters
from animalbayes.stan.tuned.program import reduce
from scipy import special

DRAWS = 6000
REPEATED = "y ~ x + animal(id) + (1|id) + (1|year)"
MODELS = {
    "maternal": ("y ~ x + animal(id) + maternal(dam) + (1|dam)", {}, False),
    "repeated": (REPEATED, {"records": "repeated"}, False),
    "groups of rotated records": ("y ~ x + animal(id) + (1|id) + (1|dam)", {"records": "repeated"}, False),
    "groups with a slope": ("y ~ x + animal(id) + (0 + x|year)", {}, False),
    "inverse": (REPEATED, {"records": "repeated", "relatives": "rounded_inverse"}, False),
    "dense": ("y ~ x + animal(id)", {"relatives": "relationship", "sum_to_zero": True}, False),
    "zero sum": (REPEATED, {"records": "repeated", "sum_to_zero": True}, False),
    "traits with gaps": ("mvbind(y, gaps, y3) ~ x + animal(id) + (1|id)", {"records": "repeated"}, False),
    "direct and maternal": ("y ~ x + animal(1|p|id) + maternal(1|p|dam)", {}, False),
    "marginal": (REPEATED, {"records": "repeated", "sum_to_zero": True}, True),
    "marginal traits": ("mvbind(y, y2) ~ x + animal(id)", {"relatives": "rounded_inverse"}, True),
}


def held(design, joint, marginal=False):
    """A source whose every draw has the same hyperparameters, beta and sampled effects; and the dense model there."""
    rng, reduction = np.random.default_rng(1), reduce(design, marginal=marginal)
    hyper = Hyperparameters(design).guess * rng.uniform(0.5, 2, len(design.hyper_names))
    correlations = slice(len(design.components), None)
    hyper[correlations] = sample_prior(design.priors, rng, 1)[0, correlations]
    dense = joint(reduction, hyper)
    effect = rng.multivariate_normal(np.zeros(len(dense.covariance)), dense.covariance)[dense.sampled]
    beta = rng.normal(size=len(design.fixed.names))
    hyper, beta, effect = (np.tile(values, (DRAWS, 1)) for values in (hyper, beta, effect))
    return StanEffects(lambda: reduction, 5, hyper, beta, np.arange(DRAWS), effect), dense


def flat_draws(source, positions=None):
    batches = source.draw(source.available if positions is None else positions)
    return np.vstack([np.hstack([term.mT.reshape(len(at), -1) for term in terms]) for at, terms in batches])


@pytest.mark.parametrize(("formula", "keys", "marginal"), MODELS.values(), ids=MODELS)
def test_gaussian_effects_have_their_conditional_distribution(herd, joint, formula, keys, marginal):
    design = herd.design(formula, **keys)
    source, dense = held(design, joint, marginal)
    errors = design.response - design.fixed.offset - design.fixed.matrix @ source.beta[0]
    mean, covariance = dense.given_records(errors, *dense.given_sampled(source.effect[0]))
    draws, sd = flat_draws(source), np.sqrt(np.diag(covariance).clip(0)) + 1e-5
    assert (abs(draws.mean(axis=0) - mean) < 4.5 * sd / np.sqrt(DRAWS)).all()
    assert (abs(np.cov(draws.T) - covariance) < 6 * np.outer(sd, sd) / np.sqrt(DRAWS)).all()


def test_probit_effects_match_importance_sampling(herd, joint):
    design = herd.design("wins ~ x + animal(id)", family="binomial", link="probit", trials="trials")
    source, dense = held(design, joint)
    assert source.reduce().integrates
    prior = np.random.default_rng(2).multivariate_normal(*dense.given_sampled(source.effect[0]), 200_000, method="eigh")
    eta = design.fixed.matrix @ source.beta[0] + prior @ dense.incidence.T
    weights = special.softmax(design.family.log_density(design.response, design.size, eta, 0.0).sum(axis=1))
    mean, draws = weights @ prior, flat_draws(source)
    assert abs(mean - prior.mean(axis=0)).max() > 0.15
    np.testing.assert_allclose(draws.mean(axis=0), mean, atol=0.04)
    np.testing.assert_allclose(draws.std(axis=0), np.sqrt(weights @ (prior - mean) ** 2), atol=0.03)


def test_a_draw_is_the_same_in_any_batch(herd, joint):
    source, _ = held(herd.design(REPEATED, "repeated"), joint)
    np.testing.assert_allclose(
        flat_draws(source, np.array([7, 3])), flat_draws(source, np.arange(10))[[7, 3]], atol=1e-12
    )


def test_summaries_in_several_passes_are_those_of_the_draws(herd, joint, monkeypatch):
    design = herd.design("mvbind(y, gaps) ~ x + animal(id) + (1|year)")
    source = held(design, joint)[0].thinned(500)
    monkeypatch.setattr(summaries, "PASS_VALUES", 500 * 13)
    marginals, criteria, _ = summaries.summarise_effects(design, source, marginals=True)
    [(positions, effects)] = source.draw(source.available)
    for table, draws in zip(marginals, effects, strict=True):
        expected = [draws.mean(axis=0), draws.std(axis=0, ddof=1), *np.quantile(draws, [0.025, 0.5, 0.975], axis=0)]
        np.testing.assert_allclose(table, np.stack(expected, axis=-1), atol=1e-5)
    density = log_likelihood(design, design.predictor(source.beta[positions], effects), source.hyper[positions])
    assert criteria["dic"] - criteria["p_dic"] == pytest.approx(-2 * density.mean(axis=0).sum(), rel=1e-5)
    assert criteria["p_waic"] == pytest.approx(density.var(axis=0, ddof=1).sum(), rel=1e-5)
