from itertools import product

import animalbayes as ab
import numpy as np
import pandas as pd
import pytest
from animalbayes.cli import main
from animalbayes.genomics.bslmm_chains import Chain
from animalbayes.genomics.bslmm_moves import Problem
from scipy import linalg, special, stats
from scipy.stats import qmc


def enumerate_models(y, fixed, centred, most):
    """Every set of markers, with h, ρ and log π integrated by quasi-Monte Carlo and all else exactly.

    Both genetic parts are sums over the markers, so given the set each effect has one normal prior.
    It gives the inclusion probabilities, and the posterior mean and covariance of the whole effects.
    """
    contrasts = linalg.null_space(fixed.T)
    x, y, (count, markers) = contrasts.T @ centred, contrasts.T @ y, (contrasts.shape[1], centred.shape[1])
    gram, cross, total = x.T @ x, x.T @ y, (x**2).sum() / count
    sets = np.array([chosen for chosen in product([0, 1], repeat=markers) if sum(chosen) <= most])
    points, masses, means, squares = qmc.Sobol(3, seed=1).random(2**18), [], [], []
    # Larger sets are many and each counts for little, so they get fewer points.
    sizes = np.maximum(2**15 // 2 ** np.ceil(np.log2(special.comb(markers, sets.sum(axis=1)))), 2**7).astype(int)
    for index, (chosen, size) in enumerate(zip(sets, sizes, strict=True)):
        h, rho, rarity = points[index * size % len(points) :][:size].T
        chance, genetic = markers**-rarity, h / (1 - h) / total
        variance = (genetic * (1 - rho))[:, None] + np.outer(genetic * rho / chance, chosen)
        covariance = np.linalg.inv(gram + np.eye(markers) / variance[:, None])
        mean = covariance @ cross
        left = y @ y - mean @ cross
        log_mass = (
            np.linalg.slogdet(covariance)[1] - np.log(variance).sum(axis=1) - count * np.log(left / (y @ y))
        ) / 2
        mass = np.exp(log_mass) * chance ** chosen.sum() * (1 - chance) ** (markers - chosen.sum()) / size
        masses.append(mass.sum())
        means.append(mass @ mean)
        squares.append(np.tensordot(mass * left / (count - 2), covariance, 1) + mean.T * mass @ mean)
    mean = np.sum(means, axis=0) / sum(masses)
    return masses @ sets / sum(masses), mean, np.sum(squares, axis=0) / sum(masses) - np.outer(mean, mean)


@pytest.mark.filterwarnings("ignore:Caution")
@pytest.mark.parametrize(("markers", "most"), [(8, 3), pytest.param(12, 12, marks=pytest.mark.slow)])
def test_the_chains_match_exact_enumeration(breed, markers, most):
    herd, rng = breed(100, markers, 2, seed=3), np.random.default_rng(4)
    herd.dosages[:, 2] = np.where(rng.random(100) < 0.9, herd.dosages[:, 1], herd.dosages[:, 2])
    age = rng.normal(50, 5, 100) + herd.dosages[:, 5]
    y = 20 * (0.3 * age + herd.dosages[:, 1] - 0.5 * herd.dosages[:, 6] + rng.normal(size=100))
    records, centred = pd.DataFrame({"id": herd.ids, "age": age, "y": y})[:80], herd.centred(herd.dosages)[0]
    result = ab.bslmm(ab.Model("y ~ age + animal(id)", records, genotypes=herd.frame()), most_markers=most)
    fixed = np.column_stack([np.ones(80), age[:80]])
    inclusion, mean, covariance = enumerate_models(y[:80], fixed, centred[:80], most)
    assert not result.failures and np.ptp(inclusion) > 0.2
    np.testing.assert_allclose(result.markers.inclusion, inclusion, atol=0.012)
    np.testing.assert_array_less(np.abs(result.markers.effect - mean), 0.03 * np.sqrt(covariance.diagonal()))
    values, sd = result.breeding_values().loc[herd.ids], np.sqrt((centred @ covariance @ centred.T).diagonal())
    np.testing.assert_array_less(np.abs(values["mean"] - centred @ mean), 0.04 * sd)
    np.testing.assert_allclose(values.sd, sd, rtol=0.1)
    np.testing.assert_allclose(result.predict(herd.frame()).loc[herd.ids], values["mean"], atol=1e-3 * sd.min())


@pytest.mark.slow
def test_true_values_from_the_prior_have_uniform_ranks(breed):
    """Simulation-based calibration, with more markers than records."""
    herd, rng, ranks = breed(60, 200, 4), np.random.default_rng(1), []
    centred = linalg.null_space(np.ones((1, 60))).T @ herd.centred(herd.dosages[:, herd.dosages.std(axis=0) > 0])[0]
    values, vectors = np.linalg.eigh(centred @ centred.T)
    x, values, (count, markers) = vectors.T @ centred, values / values.mean(), centred.shape
    total = (x**2).sum() / count
    while len(ranks) < 500:
        h, rho, chance = rng.random(), rng.random(), markers ** -rng.random()
        if (included := rng.random(markers) < chance).sum() > 40:
            continue
        sparse = x @ (included * rng.normal(0, np.sqrt(h / (1 - h) * rho / (chance * total)), markers))
        polygenic = rng.normal(0, np.sqrt(h / (1 - h) * (1 - rho) * values))
        y = sparse + polygenic + rng.normal(size=count)
        problem = Problem(np.ascontiguousarray(x.T, np.float32), (y / y.std()).astype(np.float32), values, total)
        chain = Chain(problem, 40, rng)
        chain.run(np.cumsum(rng.dirichlet(np.full(markers, 4))), 110, 100)
        genetic = sparse @ sparse + polygenic @ polygenic
        truth = genetic / (genetic + count), sparse @ sparse / genetic, included.sum()
        draws = np.array([draw.quantities for draw in chain.draws[11:]])
        ranks.append(((draws < truth).sum(axis=0) + rng.random(3) * ((draws == truth).sum(axis=0) + 1)) / 100)
    assert stats.ks_1samp(ranks, stats.uniform.cdf).pvalue.min() > 0.005


def test_the_command_writes_the_tables_and_a_seed_fixes_them(breed):
    herd, rng = breed(80, 30), np.random.default_rng(0)
    records = pd.DataFrame({"id": herd.ids, "y": 2 * herd.dosages[:, 12] + rng.normal(size=80)})
    records.to_csv(herd.folder / "records.csv", index=False)
    herd.bed(bp_position=rng.permutation(30))
    (path := herd.folder / "model.toml").write_text(
        'formula = "y ~ animal(id)"\ndata = "records.csv"\ngenotypes = "herd.bed"'
    )
    assert main(["bslmm", str(path), "--out", str(out := herd.folder / "out"), "--seed", "5"]) == 0
    summary, markers = (pd.read_csv(out / name, index_col=0) for name in ("summary.csv", "markers.csv"))
    assert list(summary.index) == ["pve", "pge", "markers_included"] and summary.rhat.max() < 1.01
    assert ",".join(markers) == "chromosome,position,allele,inclusion,effect" and markers.inclusion.idxmax() == "m12"
    assert markers.inclusion.sum() == pytest.approx(summary["mean"].iloc[2], rel=0.1)
    np.testing.assert_allclose(ab.bslmm(ab.Model.from_file(path), seed=5).markers.effect, markers.effect)
    assert (out / "report.html").read_text().count("<img") == 2


def test_chains_that_are_cut_short_fail(herd, records, monkeypatch):
    for name, value in {"DRAWS": 100, "FIRST_THINNING": 1, "LARGEST_THINNING": 2}.items():
        monkeypatch.setattr(f"animalbayes.genomics.bslmm_chains.{name}", value)
    with pytest.warns(ab.FitWarning, match="BSLMM"):
        result = ab.bslmm(ab.Model("y ~ animal(id)", records, genotypes=herd.frame()))
    assert "effective draws (bulk)" in " ".join(result.failures) and "FAILED" in repr(result)


@pytest.mark.parametrize(
    ("formula", "keys", "message"),
    [
        ("y ~ animal(id) + (1|pen)", {}, "only random term"),
        ("pen ~ animal(id)", {"family": "poisson"}, "Gaussian trait"),
        ("y ~ animal(id)", {"weights": "age"}, "same residual variance"),
    ],
)
def test_other_models_are_refused(herd, records, formula, keys, message):
    model = ab.Model(formula, records, genotypes=herd.frame(), **keys)
    with pytest.raises(ab.InputError, match=message):
        ab.bslmm(model)
