"""What must not change the results."""

import numpy as np
import pandas as pd
import pytest
from animalbayes.inputs.pedigree_description import describe_pedigree
from animalbayes.model.building.model import Model
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

FORMULA = "mass ~ sex + animal(id)"
SEEDS = st.integers(0, 10_000)
quick = settings(max_examples=4, deadline=None, derandomize=True, database=None)


def shuffle(pedigree, records, matrix):
    return {"pedigree": pedigree.sample(frac=1, random_state=1), "data": records.sample(frac=1, random_state=2)}


def change_the_id_type(pedigree, records, matrix):
    return {"pedigree": pedigree.astype(float), "data": records.astype({"id": int})}


def change_the_unknown_code(pedigree, records, matrix):
    return {"pedigree": pedigree.fillna("-999"), "unknown": ["-999"]}


def omit_founders(pedigree, records, matrix):
    is_parent = pedigree.id.isin(pedigree.sire) | pedigree.id.isin(pedigree.dam)
    return {"pedigree": pedigree[pedigree.sire.notna() | pedigree.dam.notna() | ~is_parent]}


def add_descendants(pedigree, records, matrix):
    return {"pedigree": pd.concat([pedigree, pd.DataFrame({"id": ["x", "y"], "sire": ["89", "x"], "dam": "90"})])}


def give_the_matrix(pedigree, records, matrix):
    return {"relationship": matrix}


def give_the_inverse(pedigree, records, matrix):
    return {"inverse": describe_pedigree(pedigree).inverse()}


def assert_alike(first, second, rows=slice(None)):
    assert_allclose(first[0].loc[rows, ["mean", "sd"]], second[0].loc[rows, ["mean", "sd"]], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    "change",
    [
        shuffle,
        change_the_id_type,
        change_the_unknown_code,
        omit_founders,
        add_descendants,
        give_the_matrix,
        give_the_inverse,
    ],
)
@quick
@given(seed=SEEDS)
def test_the_same_study_in_another_form(population, tabular, fitted, change, seed):
    pedigree, records = population(seed)
    before = fitted(Model(FORMULA, records, pedigree=pedigree))
    after = fitted(Model(FORMULA, **{"data": records} | change(pedigree, records, tabular(pedigree))))
    assert_alike(before, after)
    assert_allclose(after[1][before[1].index], before[1], atol=1e-4)


@quick
@given(seed=SEEDS, prefix=st.text("aZé<=' ", max_size=3))
def test_renaming_the_animals(population, fitted, seed, prefix):
    pedigree, records = population(seed)
    names = dict(zip(pedigree.id, (f"k{prefix}{k}" for k in np.random.default_rng(seed).permutation(90)), strict=True))
    before = fitted(Model(FORMULA, records, pedigree=pedigree))
    after = fitted(Model(FORMULA, records.replace({"id": names}), pedigree=pedigree.replace(names)))
    assert_alike(before, after)
    assert_allclose(after[1][before[1].index.map(names)], before[1], atol=1e-4)


@pytest.mark.parametrize("terms", ["sex + age", "0 + sex + age", "sex * age"])
@pytest.mark.parametrize(("scale", "shift"), [(1e-3, 0), (1e3, 0), (1, 1e4)])
@pytest.mark.parametrize("column", ["mass", "age"])
@settings(quick, max_examples=2)
@given(seed=SEEDS)
def test_units_leave_h2_alone(population, fitted, terms, scale, shift, column, seed):
    pedigree, records = population(seed)
    model = Model(f"mass ~ {terms} + animal(id)", records, pedigree=pedigree)
    changed = model.replace(data=records.assign(**{column: records[column] * scale + shift}))
    assert_alike(fitted(model), fitted(changed), ["h2"])
