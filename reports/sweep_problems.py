"""Small Gaussian problems over random formulas, each made from its seed alone."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from animalbayes.common.arrays import Floats, Integers

BETA_SD = 10.0
"""In the trait's units, like the scales of the other priors."""
PRIORS = ("shares", "shares", "half_normal", "exponential", "inv_gamma")
KINDS = ("intercepts", "slopes", "slopes", "traits")


@dataclass(frozen=True, eq=False)
class Effect:
    """Effects on `levels` whose relationship is root·root′, for each of the `columns` (records, slopes) and trait."""

    name: str
    text: str
    root: Floats
    levels: Integers
    columns: Floats
    slopes: tuple[str, ...] = ("Intercept",)

    def loading(self, slope: int) -> Floats:
        """From independent standard normals to the records."""
        return self.columns[:, slope, None] * self.root[self.levels]


@dataclass(frozen=True, eq=False)
class Problem:
    kind: str
    records: pd.DataFrame
    pedigree: pd.DataFrame
    traits: tuple[str, ...]
    effects: tuple[Effect, ...]
    prior: str
    unit: float
    eta: float
    """Of the LKJ prior."""

    @property
    def formula(self) -> str:
        left = self.traits[0] if len(self.traits) == 1 else f"mvbind({', '.join(self.traits)})"
        return f"{left} ~ x + " + " + ".join(effect.text for effect in self.effects)

    @property
    def priors(self) -> dict[str, str]:
        variances = {
            "shares": {"shares": "dirichlet(1)", "total": f"half_normal({2.5 * self.unit})"},
            "half_normal": {"sd": f"half_normal({self.unit})"},
            "exponential": {"sd": f"exponential({2 / self.unit})"},
            "inv_gamma": {"variance": f"inv_gamma(4, {self.unit**2})"},
        }
        return {"beta": f"normal(0, {BETA_SD * self.unit})", "correlation": f"lkj({self.eta})"} | variances[self.prior]

    def names(self, term: str, slopes: tuple[str, ...] = ("Intercept",)) -> list[str]:
        """A term's variances and then its correlations, as a summary names them."""
        parts = self.traits if len(self.traits) > 1 else slopes
        variances = [f"variance[{term}]" if part == "Intercept" else f"variance[{term}, {part}]" for part in parts]
        return variances + [f"correlation[{term}, {first}, {second}]" for first, second in combinations(parts, 2)]


def make_problem(seed: int) -> Problem:
    rng, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    traits = ("y", "z", "w")[: rng.choice([2, 2, 3]) if kind == "traits" else 1]
    animals = int(rng.integers(20, 40) / len(traits) ** 0.8)
    pedigree, root = _pedigree(rng, animals)
    count = int(animals * rng.choice([1.5, 3, 8, 25]))
    animal, x, sex = rng.integers(animals, size=count), rng.normal(size=count), rng.permutation(count) % 2
    x = (x - x.mean()) * rng.choice([0.3, 1, 5])
    records = pd.DataFrame({"id": pedigree.id.to_numpy()[animal], "x": x, "sex": np.array(["F", "M"])[sex]})
    prior, ones = str(rng.choice(PRIORS)), np.ones((count, 1))

    def grouping(name: str, slopes: dict[str, Floats], most: int) -> Effect:
        size = rng.integers(3, most + 1)
        levels = np.unique(rng.choice(size, count, p=rng.dirichlet(np.full(size, 5))), return_inverse=True)[1]
        records[name] = [f"{name}{level}" for level in levels]
        text = f"({' + '.join(['1', *(slope.split('[')[0] for slope in slopes)])}|{name})"
        columns = np.column_stack([ones, *slopes.values()])
        return Effect(name, text, np.eye(levels.max() + 1), levels, columns, ("Intercept", *slopes))

    effects = [Effect("animal", "animal(id)", root, animal, ones)]
    if kind == "slopes":
        # The shares of correlated slopes are defined about the covariate's mean, which for x is zero.
        choices: list[dict[str, Floats]] = (
            [{"x": x}] if prior == "shares" else [{"x": x}, {"sex[T.M]": sex}, {"x": x, "sex[T.M]": sex}]
        )
        if rng.random() < 0.25:
            effects = [Effect("animal", "animal(1 + x|id)", root, animal, np.c_[ones, x], ("Intercept", "x"))]
        if len(effects[0].slopes) == 1 or rng.random() < 0.4:
            effects.append(grouping("herd", choices[rng.integers(len(choices))], 10))
    elif rng.random() < (0.7, 0.6, 0)[len(traits) - 1]:
        effects.append(grouping("herd", {}, 12 // len(traits)))
    if kind != "traits" and rng.random() < 0.3:
        effects.append(grouping("year", {}, 6))
    if kind == "intercepts" and rng.random() < 0.4:
        effects.append(Effect("id", "(1|id)", np.eye(animals), animal, ones))
    unit = float(rng.choice([1, 1, 0.01, 100]))
    records[list(traits)] = unit * _responses(rng, effects, len(traits), x)
    if kind == "traits" and rng.random() < 0.5:
        records.loc[rng.choice(count, min(count // 4, 8), replace=False), traits[-1]] = np.nan
    return Problem(kind, records, pedigree, traits, tuple(effects), prior, unit, float(rng.choice([1, 1, 2])))


def _pedigree(rng: np.random.Generator, size: int) -> tuple[pd.DataFrame, Floats]:
    """Overlapping generations, and a root of their relationships by the tabular method."""
    sire, dam, table = np.full(size, -1), np.full(size, -1), np.zeros((size + 1, size + 1))
    for k in range(size):
        if k >= max(size // 3, 2):
            sire[k], dam[k] = 2 * rng.integers(k // 2), 2 * rng.integers(k // 2) + 1
        table[k, :k] = table[:k, k] = (table[sire[k], :k] + table[dam[k], :k]) / 2
        table[k, k] = 1 + table[sire[k], dam[k]] / 2
    ids = np.array([*(f"a{k}" for k in range(size)), None])
    return pd.DataFrame({"id": ids[:-1], "sire": ids[sire], "dam": ids[dam]}), np.linalg.cholesky(table[:-1, :-1])


def _responses(rng: np.random.Generator, effects: list[Effect], traits: int, x: Floats) -> Floats:
    """Each component is absent one time in four, and the others are correlated at random."""

    def draw(count: int, size: int) -> Floats:
        mixing = np.eye(size) + rng.choice([0, 0.5, 2]) * rng.normal(size=(size, size))
        return rng.normal(size=(count, size)) @ (mixing / np.linalg.norm(mixing, axis=0))

    total = 1 + 0.3 * x[:, None] / x.std() + draw(len(x), traits) * rng.uniform(0.4, 1, traits)
    for effect in effects:
        size = len(effect.slopes) * traits
        values = effect.root @ draw(len(effect.root), size) * rng.choice([0, 0.3, 0.7, 1.2], size)
        columns = effect.columns / np.sqrt((effect.columns**2).mean(axis=0))
        total += np.einsum("rs,rst->rt", columns, values[effect.levels].reshape(len(x), -1, traits))
    return total
