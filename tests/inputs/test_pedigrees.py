import io

import numpy as np
import pandas as pd
import pytest
from animalbayes.common.errors import InputError
from animalbayes.inputs.pedigree_description import describe_pedigree
from animalbayes.model.building.model import Model
from numpy.testing import assert_allclose


@pytest.fixture
def read(write):
    return lambda rows, **keys: describe_pedigree(write("id,sire,dam\n" + rows.replace("; ", "\n") + "\n"), **keys)


def test_offspring_may_come_before_parents(read, dense):
    assert dense(read("c,a,b; a,,; b,,").pedigree).equals(dense(read("a,,; b,,; c,a,b").pedigree))


def test_a_deep_chain_in_reverse(read):
    pedigree = read("; ".join(f"{i + 1},{i}," for i in range(5000, 0, -1))).pedigree
    assert list(pedigree.labels) == [str(i) for i in range(1, 5002)]
    assert pedigree.generation[-1] == 5000


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,c,; b,a,; c,b,; d,c,", r"lines 2, 3, 4: .* cycle a, b, c \("),
        ("d,c,; a,c,; b,a,; c,b,", r"cycle a, b, c \("),
        ("a,a,", r"line 2: .* cycle a \("),
        ("0,,; a,0,0", r"line 2: '0' is both an id and a code .* unknown = \[\]"),
        ("NA,,; a,NA,", "'NA' is both an id and a code"),
        ("a,-999,-999; b,-999,-999", r"'-999' has no row.* unknown = \[\"-999\"\].* a row of its own"),
        ("a,UNK,; b,UNK,", "'UNK' has no row"),
        ("a,zz,zz; b,zz,zz; c,zz,zz", "probably a code for an unknown parent"),
        ("c,a,b; c,a,x", "lines 2, 3: .* c,a,b and c,a,x"),
        ("a,,; ,a,", "line 3: there are parents but no id"),
        ("007,,; a,7,", "'7' for '007'"),
        ("bob,,; a,Bob,", "'Bob' for 'bob'"),
        ('1001,,; a,"1,001",', "'1,001' for '1001'"),
        ("a,9.00720E+15,", "lost digits"),
        ("a,#REF!,", "spreadsheet errors"),
        ("1,,; 2,1,; Total,1,", "line 4 looks like a row of totals"),
    ],
)
def test_refusals(read, rows, message):
    with pytest.raises(InputError, match=message):
        read(rows)


def test_a_mother_may_mate_with_her_son(read):
    assert list(read("m,,; s,,m; k,s,m").pedigree.inbreeding) == [0, 0, 0.25]


@pytest.mark.parametrize("code", ["", "0", "NA", "*", ".", "0.0"])
def test_unknown_codes(read, dense, code):
    description = read(f"a,{code},{code}; b,{code},{code}; c,a,{code}")
    assert dense(description.pedigree).to_numpy().tolist() == [[1, 0, 0.5], [0, 1, 0], [0.5, 0, 1]]
    assert not description.notes


def test_either_meaning_of_a_code_can_be_declared(read, dense):
    assert dense(read("0,,; a,0,NA", unknown=[]).pedigree).loc["0", "a"] == 0.5
    assert list(read("0,0,0; a,0,0", unknown=[0]).pedigree.labels) == ["a"]
    assert dense(read("a,-999,-999; b,-999,NA", unknown=["-999"]).pedigree).loc["a", "b"] == 0
    assert dense(read("UNK,,; a,UNK,; b,UNK,").pedigree).loc["a", "b"] == 0.25


def test_parents_without_rows_become_founders(read, dense):
    description = read("c,a,b; d,a,b")
    assert dense(description.pedigree).loc["c", "d"] == 0.5
    assert "added as founders: 'a', 'b'" in description.notes[0]


def test_a_repeated_row_is_merged(read):
    description = read("a,,; c,a,NA; c,a,0")
    assert description.pedigree.size == 2
    assert "line 4 ('c'): merged" in description.notes[0]


def test_selfing(read):
    description = read("p,,; s1,p,p; s2,s1,s1")
    assert list(description.pedigree.inbreeding) == [0, 0.5, 0.75]
    assert "both a sire and a dam" in description.notes[0]


def test_a_line_of_mothers(read, dense):
    assert list(dense(read("g,,; m,,g; k,,m").pedigree).loc["g"]) == [1, 0.5, 0.25]


def test_an_inbred_only_parent(read):
    pedigree = read("f,e,; d,a,b; b,,; e,c,d; a,,; c,a,b").pedigree
    assert (pedigree.inbreeding[4], pedigree.mendelian[5]) == (0.25, 0.6875)


def test_ids_are_text(read):
    labels = read("007,,; 7,,; 9007199254740993,007,7; 9007199254740992,7,").pedigree.labels
    assert list(labels) == ["7", "007", "9007199254740992", "9007199254740993"]


@pytest.mark.parametrize("written", ["100000.0", "1e+05", "1.00000E+05", " 100000 "])
def test_whole_numbers_written_as_floats(read, written):
    assert list(read(f"100000,,; 100001,{written},").pedigree.sire) == [-1, 0]


def test_accents_and_spaces_that_look_alike(read):
    assert list(read("Zo\u00eb 1,,; later,Zoe\u0308\u00a01,").pedigree.sire) == [-1, 0]


@pytest.mark.parametrize("kind", ["float", "Int64", "category", "object", "saved"])
def test_id_types(pedigree, write, kind):
    numbers = pd.read_csv(io.StringIO(pedigree.to_csv(index=False)))
    source = write(numbers.to_csv(index=False)) if kind == "saved" else numbers.astype(kind)
    assert describe_pedigree(source).inbreeding().equals(describe_pedigree(pedigree).inbreeding())


def test_floats_that_have_lost_digits_are_refused():
    with pytest.raises(InputError, match="row 2 .* lost digits"):
        describe_pedigree(pd.DataFrame({"id": [2**53 + 1, 5], "sire": [None, 2**53 + 1], "dam": None}))


def test_parent_columns_go_by_name(write):
    assert list(describe_pedigree(write("ID DAM SIRE\nc m f\n")).inbreeding().iloc[-1][:3]) == ["c", "f", "m"]
    with pytest.raises(InputError, match="pedigree_columns"):
        describe_pedigree(write("tier,mutter,vater\nc,m,f\n"))
    names = {"id": "tier", "sire": "vater", "dam": "mutter"}
    assert describe_pedigree(write("tier,mutter,vater\nc,m,f\n"), pedigree_columns=names).inbreeding().dam[2] == "m"


def test_description(read):
    description = read("a,,; b,,; c,a,b; d,a,b; e,c,d; <f>,e,")
    expected = {"animals": 6, "generations": 4, "founders": 2, "with one known parent": 1, "inbred animals": 1}
    expected |= {"greatest inbreeding": 0.25, "sires": 3, "full-sib families": 2, "greatest family size": 2}
    assert description.statistics.items() >= expected.items()
    assert "founders" in repr(description) and "<table>" in description._repr_html_()


def test_the_exported_inverse_is_a_models_inverse(pedigree, records, tabular, dense):
    model = Model("mass ~ animal(id)", records, inverse=describe_pedigree(pedigree).inverse())
    matrix = dense(model.design.terms[0].structure)
    assert_allclose(matrix, tabular(pedigree).loc[matrix.index, matrix.index], atol=1e-10)


def test_published_pedigrees(shared):
    deer = describe_pedigree(shared / "data/red_deer_rum/raw/deer.ped")
    assert deer.inbreeding().equals(describe_pedigree(shared / "data/red_deer_rum/pedigree.csv").inbreeding())
    assert (deer.statistics["founders"], deer.statistics["with one known parent"]) == (569, 2551)
    big = describe_pedigree(shared / "data/big_family/pedigree.csv").pedigree
    assert (big.size, np.sum(big.generation == 0)) == (178_431, 672)


@pytest.mark.parametrize(("role", "code"), [("dam", "wild"), ("sire", "unbanded"), ("dam", "9999"), ("sire", "5000")])
def test_a_code_for_a_parent_is_told_by_its_family(population, role, code):
    pedigree, records = population(size=300)
    hidden = np.random.default_rng(0).random(300) < 0.3
    coded, blank = (pedigree.assign(**{role: pedigree[role].mask(hidden, value)}) for value in (code, None))
    with pytest.raises(InputError, match=rf"'{code}' has no row, yet is the {role} of .* unknown = \[\"{code}\"\]"):
        Model("mass ~ animal(id)", records, pedigree=coded)
    settled = Model("mass ~ animal(id)", records, pedigree=coded, unknown=[code])
    assert settled.fingerprint == Model("mass ~ animal(id)", records, pedigree=blank).fingerprint
    recorded = pd.concat([records, records[:1].assign(id=code)])
    assert Model("mass ~ animal(id)", recorded, pedigree=coded).pedigree.size == 301


def test_popular_or_named_sires_need_no_rows():
    pedigree = pd.DataFrame({"id": [f"cow{k}" for k in range(600)], "sire": None, "dam": None})
    popular = np.repeat([f"bull{k}" for k in range(21)], [200, *[20] * 20])
    assert describe_pedigree(pedigree.assign(sire=popular)).statistics["sires"] == 21
    assert describe_pedigree(pedigree.assign(sire=["Chief", "Elevation"] * 300)).statistics["sires"] == 2
    with pytest.raises(InputError, match="'open' has no row"):
        describe_pedigree(pedigree.assign(sire="open", dam=popular))
