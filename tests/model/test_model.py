import copy

import numpy as np
import pandas as pd
import pytest
from animalbayes.common.errors import InputError
from animalbayes.common.runtime.fingerprint import digest
from animalbayes.inputs.pedigree_description import describe_pedigree
from animalbayes.model.building.model import Model
from numpy.testing import assert_allclose

FORMULA = "mass ~ sex + scale(age) + animal(id) + maternal(dam) + (1|nest)"


@pytest.fixture
def model(pedigree, records):
    return Model(FORMULA, records, pedigree=pedigree)


def test_a_model_does_not_change_with_its_frame(model, records):
    expected = model.fingerprint
    records.loc[0, "mass"] = 15.0
    assert model.replace().fingerprint == copy.deepcopy(model).fingerprint == expected
    assert model.replace(data=records).fingerprint != expected
    assert model.replace(priors={"beta": "flat"}).fingerprint != expected
    with pytest.raises(AttributeError, match="replace"):
        model.formula = "mass ~ 1"


def test_misspelt_keys(model, records):
    with pytest.raises(InputError, match="Did you mean 'family'"):
        Model("mass ~ 1", records, familly="poisson")
    with pytest.raises(InputError, match="Did you mean 'priors'"):
        model.replace(prior={})


def test_without_keeps_the_rows_and_drops_the_terms_priors(pedigree, records):
    records.loc[:4, "age"] = np.nan
    priors = {"beta[scale(age)]": "normal(0, 1)", "sd[nest]": "exponential(1)", "shares": "dirichlet(1, 2, 3)"}
    model = Model(FORMULA, records.rename(columns={"id": "animal"}), pedigree=pedigree, priors=priors)
    smaller = model.without("scale(age)").without("(1 | nest)").without("animal(id)")
    direct = Model("mass ~ sex + maternal(dam)", records[5:], pedigree=pedigree, priors={"shares": "dirichlet(2, 3)"})
    assert smaller.fingerprint == direct.fingerprint and smaller.pedigree is model.pedigree
    assert (smaller.fixed_terms, smaller.random_terms) == (("sex",), ("maternal(dam)",))
    sizes = [len(model.replace(formula="mass ~ 1", priors={}, same_rows=same).records) for same in (True, False)]
    assert sizes == [85, 90]
    with pytest.raises(InputError, match="Did you mean 'sex'"):
        model.without("sax")


def test_new_records_are_coded_like_the_old(model, records, write):
    design, new = model.design, model.encode(write(records[-7:].drop(columns="mass").to_csv(index=False)))
    assert_allclose(new.matrix.toarray(), design.fixed.matrix.toarray()[-7:])
    for (matrix,), term in zip(new.matrices, design.terms, strict=True):
        assert (matrix != term.matrices[0][-7:]).nnz == 0
    assert list(model.encode(records[:4].assign(nest=["x", "y", "x", None])).matrices[2][0].indices) == [5, 6, 5, 7]
    for change, message in [
        ({"sex": "X"}, "level of sex"),
        ({"age": np.nan}, "'age' is missing"),
        ({"id": "z"}, "lacks"),
    ]:
        with pytest.raises(InputError, match=message):
            model.encode(records.assign(**change))


def test_the_animal_table_covers_all_records_and_the_pedigree(pedigree, records, write):
    records.loc[0, "mass"] = np.nan
    paths = write(records[:50].to_csv(index=False), "r.csv"), write(pedigree.assign(born=2000).to_csv(index=False))
    table = Model("mass ~ animal(id)", paths[0], pedigree=paths[1]).animal_table()
    assert table.loc["1", "age"] == pytest.approx(records.age[0]) and table.loc["90", "born"] == 2000


@pytest.mark.parametrize("key", ["pedigree", "relationship", "inverse"])
def test_a_saved_model_is_whole(pedigree, records, tabular, tmp_path, key):
    relatives = {
        "pedigree": pedigree,
        "relationship": tabular(pedigree),
        "inverse": describe_pedigree(pedigree).inverse(),
    }
    records = records.assign(
        sex=pd.Categorical(records.sex, ["M", "F"]),
        seen=pd.Timestamp("2020-01-01"),
        marks=[[1, 2]] * 90,
        eggs=records.eggs.astype("Int64").mask(records.eggs == 3),
        remark=np.resize(np.array(["=1", None, 2.5], dtype=object), 90),
    )
    model = Model("mass ~ sex + eggs + animal(id)", records, matrices={"d": tabular(pedigree)}, **{key: relatives[key]})
    model.without("eggs").save(tmp_path)
    loaded, model = Model.load(tmp_path), model.without("eggs")
    assert digest(loaded.design) == loaded.fingerprint == model.fingerprint
    assert (loaded.notes, loaded.settings, loaded.input_hashes) == (model.notes, model.settings, model.input_hashes)
    pd.testing.assert_frame_equal(loaded.records, model.records)


def test_a_damaged_save_is_refused(model, tmp_path):
    model.save(tmp_path)
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(InputError, match="does not hold a saved model"):
        Model.load(tmp_path)
