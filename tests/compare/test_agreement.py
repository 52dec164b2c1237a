"""The engines agree on correlated effects, several traits, genetic groups and a second matrix."""

import animalbayes as ab
import numpy as np
import pandas as pd
import pytest

ONE_TRAIT = {"variance[animal]": 1.0, "variance[residual]": 1.5}
TWO_TRAITS = {f"variance[{term}, {trait}]": 1.0 for term in ("animal", "residual") for trait in "yz"}
FEATURES = {
    "two traits with gaps": ("mvbind(y, z) ~ sex + animal(id)", TWO_TRAITS | {"correlation[animal, y, z]": 0.5}),
    "one trait in two sexes": ("mvbind(y, z) ~ animal(id)", TWO_TRAITS | {"correlation[animal, y, z]": 0.5}),
    "direct and maternal": (
        "y ~ animal(1|p|id) + maternal(1|p|dam)",
        ONE_TRAIT | {"variance[maternal]": 0.8, "correlation[animal, maternal]": -0.3},
    ),
    "slopes": (
        "y ~ x + animal(1 + x|id) + (0 + x|herd)",
        ONE_TRAIT | {"variance[animal, x]": 0.6, "variance[herd, x]": 0.3, "correlation[animal, Intercept, x]": 0.4},
    ),
    "genetic groups": ("y ~ sex + animal(id)", ONE_TRAIT | {"beta[group[immigrant]]": 1.0}),
    "second matrix": ("y ~ animal(id) + (1|gr(herd, cov=place))", ONE_TRAIT | {"variance[place]": 0.5}),
}


@pytest.mark.slow
@pytest.mark.parametrize("feature", FEATURES)
def test_the_engines_agree(feature):
    (formula, truth), rng = FEATURES[feature], np.random.default_rng(0)
    pedigree = ab.livestock_pedigree(600, generations=3, sires=15)
    records = pedigree[["id", "sex"]].assign(herd=rng.integers(20, size=600))
    records[["x", "y", "z"]] = rng.normal(size=(600, 3))
    keys = {}
    if feature == "two traits with gaps":
        records["z"] = records.z.mask(rng.random(600) < 0.3)
    elif feature == "one trait in two sexes":
        records = records.assign(y=records.y.where(records.sex == "male"), z=records.z.mask(records.sex == "male"))
    elif feature == "genetic groups":
        pedigree["origin"], keys["genetic_groups"] = np.where(pedigree.id % 3, "native", "immigrant"), "origin"
    elif feature == "second matrix":
        herds = np.arange(20)
        keys["matrices"] = {"place": pd.DataFrame(0.6 ** abs(herds - herds[:, None]), herds.astype(str), herds)}
    model = ab.Model(formula, records, pedigree=pedigree, **keys)
    comparison = ab.compare_engines(model.replace(data=ab.simulate(model, truth)))
    assert comparison.verdict == "agree", comparison
    assert comparison.breeding_values["correlation"].min() > 0.995
