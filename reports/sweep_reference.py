"""The exact posterior of a small Gaussian problem, by dense algebra and importance sampling.

It shares no code with the engine: the likelihood, the priors, the coordinates and the sampler are all written here.
"""

from itertools import combinations

import numpy as np
import pandas as pd
from animalbayes.common.arrays import Floats
from scipy import linalg, special, stats

from .sweep_problems import BETA_SD, Problem

WANTED_EFFECTIVE = 5000
BATCH, MOST_BATCHES = 2048, 24
COMPONENTS, FREEDOM = 4, 6
"""Of the proposal, a mixture of Student's t."""
VAGUE = 0.2
"""A variance whose score has a larger SD gets a component of the proposal for its upper tail."""
EFFECT_DRAWS = 300


class Exact:
    """y ~ N(0, V), where V is linear in the variances and covariances.

    Records with the same traits are rotated so that most are pure residual, and those enter by their scatter.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, traits = problem, len(problem.traits)
        y = problem.records[list(problem.traits)].to_numpy() / problem.unit
        loadings = [np.c_[np.ones(len(y)), problem.records.x]]
        loadings += [effect.loading(k) for effect in problem.effects for k in range(len(effect.slopes))]
        joined, rows, self.scatters = np.hstack(loadings), [], []
        for pattern in np.unique(np.isfinite(y), axis=0):
            own, present = (np.isfinite(y) == pattern).all(axis=1), np.flatnonzero(pattern)
            basis, values = linalg.orth(joined[own]), y[own][:, present]
            left = values - basis @ (basis.T @ values)
            self.scatters.append((present, len(left) - basis.shape[1], left.T @ left))
            for trait, column in zip(present, values.T, strict=True):
                records = 1e6 * len(self.scatters) + np.arange(basis.shape[1])
                rows.append(np.c_[records, np.full(len(records), trait), basis.T @ column, basis.T @ joined[own]])
        table = np.vstack(rows)
        record, trait, self.y = table[:, :3].T
        split = np.split(table[:, 3:], np.cumsum([part.shape[1] for part in loadings])[:-1], axis=1)
        fixed, *parts = ([part * (trait == t)[:, None] for t in range(traits)] for part in split)
        self.fixed, self.blocks = BETA_SD * np.hstack(fixed), []
        for effect in problem.effects:
            self.blocks.append([matrix for _ in effect.slopes for matrix in parts.pop(0)])
        self.blocks.append(
            [(record[:, None] == np.unique(record)) * (trait == t)[:, None] * 1.0 for t in range(traits)]
        )
        self.sizes = [len(block) for block in self.blocks]
        self.pieces = np.array([(a @ b.T).ravel() for block in self.blocks for a in block for b in block])
        squares = [np.repeat((effect.columns**2).mean(axis=0), traits) for effect in problem.effects]
        self.weights = np.concatenate([*squares, np.ones(traits)])
        self.dimension = sum(size * (size + 1) // 2 for size in self.sizes)

    def parameters(self, scores: Floats) -> tuple[list[Floats], Floats]:
        """Each Σ and the log prior at points whose coordinates are normal if the SDs are exponential."""
        sd, rest = -special.log_ndtr(-scores[:, : len(self.weights)].clip(-7, 30)), scores[:, len(self.weights) :]
        density = stats.norm.logpdf(scores).sum(axis=1) + sd.sum(axis=1) - 0.5 * np.log(self.weights).sum()
        sd = sd / np.sqrt(self.weights)
        density += self._log_prior_of_sds(sd)
        matrices, partials = [], iter(special.erf(rest.clip(-6, 6) / np.sqrt(2)).T)
        for size, own in zip(self.sizes, np.split(sd, np.cumsum(self.sizes)[:-1], axis=1), strict=True):
            root = np.zeros((len(sd), size, size))
            for row in range(size):
                for column in range(row):
                    value, shape = next(partials), self.problem.eta + (size - 2 - column) / 2
                    root[:, row, column] = value * np.sqrt((1 - (root[:, row] ** 2).sum(axis=1)).clip(0))
                    density += (shape - 1) * np.log((1 - value**2) / 4) - special.betaln(shape, shape)
                root[:, row, row] = np.sqrt((1 - (root[:, row] ** 2).sum(axis=1)).clip(0))
            matrices.append(own[:, :, None] * (root @ root.mT) * own[:, None])
        return matrices, density

    def _log_prior_of_sds(self, sd: Floats) -> Floats:
        if self.problem.prior == "shares":
            parts = (sd**2 * self.weights).reshape(len(sd), -1, len(self.problem.traits))
            total, count = parts.sum(axis=1), parts.shape[1]
            each = stats.halfnorm.logpdf(np.sqrt(total), scale=2.5) - np.log(2 * np.sqrt(total))
            each += special.gammaln(count) - (count - 1) * np.log(total)
            return each.sum(axis=1) + np.log(2 * sd * self.weights).sum(axis=1)
        if self.problem.prior == "inv_gamma":
            return (stats.invgamma.logpdf(sd**2, 4) + np.log(2 * sd)).sum(axis=1)
        return (stats.halfnorm.logpdf(sd) if self.problem.prior == "half_normal" else np.log(2) - 2 * sd).sum(axis=1)

    def covariance(self, matrices: list[Floats]) -> Floats:
        entries = np.hstack([matrix.reshape(len(matrix), -1) for matrix in matrices])
        total = (entries @ self.pieces).reshape(-1, len(self.y), len(self.y))
        total += self.fixed @ self.fixed.T + 1e-9 * np.eye(len(self.y))
        return total

    def log_posterior(self, scores: Floats) -> Floats:
        matrices, density = self.parameters(scores)
        for start in range(0, len(scores), 32):
            for k, matrix in enumerate(self.covariance([each[start : start + 32] for each in matrices]), start):
                root, failed = linalg.lapack.dpotrf(matrix.T, lower=1, clean=0, overwrite_a=1)
                whitened = linalg.blas.dtrsv(root, self.y, lower=1)
                density[k] -= np.inf if failed else np.log(root.diagonal()).sum() + whitened @ whitened / 2
        for present, count, scatter in self.scatters:
            residual = matrices[-1][:, present[:, None], present] + 1e-9 * np.eye(len(present))
            density -= (count * np.linalg.slogdet(residual)[1] + (np.linalg.inv(residual) * scatter).sum((1, 2))) / 2
        return np.nan_to_num(density, nan=-np.inf)

    def effects(self, matrices: list[Floats]) -> tuple[Floats, Floats]:
        """The means and variances (points, effects) of beta, and then of the first component's breeding values."""
        root, genetic = self.problem.effects[0].root, matrices[0]
        animals = np.einsum("pc,cna->pna", genetic[:, 0], np.array(self.blocks[0]) @ root.T)
        cross = np.dstack([np.broadcast_to(BETA_SD * self.fixed, (len(genetic), *self.fixed.shape)), animals])
        gain = np.linalg.solve(self.covariance(matrices), cross)
        prior = np.c_[np.full((len(genetic), self.fixed.shape[1]), BETA_SD**2), genetic[:, :1, 0] * (root**2).sum(1)]
        return self.y @ gain, prior - (gain * cross).sum(axis=1)


def reference(problem: Problem) -> pd.DataFrame:
    """The mean, SD and 95% interval of each parameter, with their Monte Carlo errors in SDs."""
    exact, rng = Exact(problem), np.random.default_rng(0)
    points, weights = _importance_sample(exact, rng)
    matrices, rows = exact.parameters(points)[0], {}
    names = [problem.names(effect.name, effect.slopes) for effect in problem.effects] + [problem.names("residual")]
    for own, matrix in zip(names, matrices, strict=True):
        variances = matrix.diagonal(axis1=1, axis2=2).T
        pairs = combinations(range(len(variances)), 2)
        correlations = [matrix[:, a, b] / np.sqrt(variances[a] * variances[b]) for a, b in pairs]
        for name, values in zip(own, [*variances * problem.unit**2, *correlations], strict=True):
            rows[name] = _describe(values, weights)
    # In order of the additive variance, on which the breeding values depend most.
    order = np.argsort(matrices[0][:, 0, 0])
    chosen = order[np.searchsorted(np.cumsum(weights[order]), (np.arange(EFFECT_DRAWS) + 0.5) / EFFECT_DRAWS)]
    means, variances = exact.effects([matrix[chosen] for matrix in matrices])
    squares = variances + (means - means.mean(axis=0)) ** 2
    sd = np.sqrt(squares.mean(axis=0))
    errors = np.array([means.std(axis=0) / sd, squares.std(axis=0) / sd**2 / 2]) / np.sqrt(EFFECT_DRAWS)
    labels = [f"beta {k}" for k in range(exact.fixed.shape[1])] + [f"animal {name}" for name in problem.pedigree.id]
    for label, mean, spread, error in zip(labels, means.mean(axis=0), sd, errors.T, strict=True):
        rows[label] = [mean * problem.unit, spread * problem.unit, np.nan, np.nan, *error, np.nan, np.nan]
    columns = ["mean", "sd", "q2.5", "q97.5"]
    table = pd.DataFrame(rows, index=columns + [f"{column} error" for column in columns]).T
    return table.assign(effective=1 / (weights @ weights))


def _describe(values: Floats, weights: Floats) -> list[float]:
    mean, order = weights @ values, np.argsort(values)
    sd, below = np.sqrt(weights @ (values - mean) ** 2), np.cumsum(weights[order])
    scores, ends, errors = (values - mean) / sd, [], []
    for level in (0.025, 0.975):
        ends.append(np.interp(level, below, values[order]))
        noise = np.linalg.norm(weights * ((values <= ends[-1]) - level))
        errors.append(np.ptp(np.interp([level - noise, level + noise], below, values[order])) / 2 / sd)
    return [mean, sd, *ends, np.linalg.norm(weights * scores), np.linalg.norm(weights * (scores**2 - 1)) / 2, *errors]


def _importance_sample(exact: Exact, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The proposal is adapted from a wide start under tempered weights, and then held fixed for the sample."""
    mixture, settled = [(1.0, np.zeros(exact.dimension), 1.5 * np.eye(exact.dimension))], 0.0
    while settled < 3:
        points, ratios = _draw(exact, mixture, rng)
        power = 1.0
        while (weights := special.softmax(power * ratios)) @ weights > 1 / (60 + 10 * exact.dimension):
            power *= 0.8
        mixture = _fit_mixture(points, weights, COMPONENTS if settled else 1, rng)
        settled += 1 if power == 1 else 0.15
    # The SD of a variance with few levels is ruled by a thin upper tail, which only the prior ends.
    centre, whole = weights @ points, np.cov(points.T, aweights=weights)
    for k in np.flatnonzero(whole.diagonal()[: len(exact.weights)] > VAGUE**2):
        own = np.arange(exact.dimension) == k
        wide = np.where(own | own[:, None], np.diag(own), whole)
        mixture.append((0.08, np.where(own, max(centre[k] + 1, 0.7), centre), np.linalg.cholesky(wide)))
    batches: list[tuple[Floats, Floats]] = []
    while len(batches) < MOST_BATCHES:
        batches.append(_draw(exact, mixture, rng))
        weights = special.softmax(np.concatenate([batch[1] for batch in batches]))
        if weights @ weights < 1 / WANTED_EFFECTIVE:
            break
    return np.vstack([batch[0] for batch in batches]), weights


type Mixture = list[tuple[float, Floats, Floats]]
"""Each component's share, centre and Cholesky root."""


def _log_components(mixture: Mixture, points: Floats) -> Floats:
    """Up to a constant that they share."""
    squares = [(((points - centre) @ np.linalg.inv(root).T) ** 2).sum(axis=1) for _, centre, root in mixture]
    levels = np.array([np.log(share) - np.log(root.diagonal()).sum() for share, _, root in mixture])
    return levels[:, None] - (FREEDOM + points.shape[1]) / 2 * np.log1p(np.array(squares) / FREEDOM)


def _draw(exact: Exact, mixture: Mixture, rng: np.random.Generator) -> tuple[Floats, Floats]:
    noise = rng.normal(size=(BATCH, exact.dimension)) / np.sqrt(rng.chisquare(FREEDOM, (BATCH, 1)) / FREEDOM)
    shares, centres, roots = map(np.array, zip(*mixture, strict=True))
    which = rng.choice(len(mixture), BATCH, p=shares / shares.sum())
    points = centres[which] + np.einsum("pij,pj->pi", roots[which], noise)
    with np.errstate(all="ignore"):
        return points, exact.log_posterior(points) - special.logsumexp(_log_components(mixture, points), axis=0)


def _fit_mixture(points: Floats, weights: Floats, count: int, rng: np.random.Generator) -> Mixture:
    """Weighted EM, with each component shrunk towards the whole, and a wide one added in defence."""
    whole = np.cov(points.T, aweights=weights)
    root, strength = np.linalg.cholesky(whole), 3 * len(whole) * (weights @ weights)
    mixture = [(1 / count, centre, root) for centre in points[rng.choice(len(points), count, False, weights)]]
    for _ in range(8 if count > 1 else 1):
        parts, mixture = special.softmax(_log_components(mixture, points), axis=0) * weights, []
        for part in parts:
            centre = part @ points / part.sum()
            scatter = ((points - centre).T * part) @ (points - centre)
            mixture.append(
                (part.sum(), centre, np.linalg.cholesky((scatter + strength * whole) / (part.sum() + strength)))
            )
    return [*mixture, (0.08, weights @ points, 1.7 * root)]
