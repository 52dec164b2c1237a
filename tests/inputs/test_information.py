"""A pedigree described with its records."""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from animalbayes.common.errors import InputError
from animalbayes.inputs.pedigree_description import describe_pedigree
from animalbayes.model.building.model import Model
from numpy.testing import assert_allclose


@pytest.fixture
def sparse_records(records):
    return records.assign(mass=records.mass.where(np.random.default_rng(0).random(90) < 0.4))


def test_the_counts_are_those_of_enumeration(pedigree, sparse_records, tabular):
    ids, counts = list(sparse_records.dropna().id), Counter()
    sire, dam = (pedigree.set_index("id")[role].dropna().to_dict() for role in ("sire", "dam"))
    for animal in ids:
        counts.update({"paternities": animal in sire, "maternities": animal in dam})
        counts.update({"sire-offspring pairs": sire.get(animal) in ids, "dam-offspring pairs": dam.get(animal) in ids})
        grandparents = {line.get(parent.get(animal)) for line in (sire, dam) for parent in (sire, dam)}
        counts["grandparent-grandchild pairs"] += len(grandparents & set(ids))
    for one, other in combinations(ids, 2):
        same = tuple(one in parent and parent[one] == parent.get(other) for parent in (sire, dam))
        counts["full-sib pairs"] += same == (True, True)
        counts["paternal half-sib pairs"] += same == (True, False)
        counts["maternal half-sib pairs"] += same == (False, True)
    counts["recorded with no recorded relative"] = ((tabular(pedigree).loc[ids, ids] > 0).sum() == 1).sum()
    statistics = describe_pedigree(pedigree, sparse_records, trait="mass").statistics
    assert {name: statistics[name] for name in counts} == counts and statistics["recorded animals"] == len(ids)


def test_pruning_keeps_the_relationships_among_the_recorded(pedigree, sparse_records, tabular, dense):
    ids = list(sparse_records.dropna().id)
    pruned = describe_pedigree(pedigree.assign(tag="t" + pedigree.id), sparse_records, trait="mass").pruned()
    table = pruned.table()
    model = Model("mass ~ animal(id)", sparse_records, pedigree=table)
    assert_allclose(dense(model.pedigree).loc[ids, ids], tabular(pedigree).loc[ids, ids], atol=1e-12)
    assert len(table) < 70 and list(table.tag) == list("t" + table.id)


def test_a_line_of_lone_ancestors_is_pruned(write):
    pedigree = write("id,sire,dam\na,,\nb,a,\nc,b,\nd,c,\ne,c,\nf,e,\nx,,\ny,x,x\n", "pedigree.csv")
    keys = {"trait": "y", "data_columns": {"id": 1, "y": 2}, "missing": [-9]}
    description = describe_pedigree(pedigree, write("d 1\ne 2\ny 3\nf -9\nz 1\n"), **keys)
    assert set(description.pruned().table().id) == set("cdexy")
    expected = {
        "animals that link them": 2,
        "recorded with no recorded relative": 1,
        "greatest depth of the recorded": 3,
    }
    assert description.statistics.items() >= expected.items() and "not counted: 'z'" in description.notes[-1]


def test_the_drawing_has_each_parent_above_its_offspring(pedigree, sparse_records):
    figure = describe_pedigree(pedigree, sparse_records, trait="mass").plot()
    sires, dams, others, recorded = figure.axes[0].collections
    assert (len(sires.get_segments()), len(dams.get_segments())) == (pedigree.sire.count(), pedigree.dam.count())
    assert all(parent[1] < child[1] for parent, child in sires.get_segments() + dams.get_segments())
    assert len(recorded.get_offsets()) == 90 - len(others.get_offsets()) == sparse_records.mass.count()
    assert figure.png().startswith(b"\x89PNG")


def test_what_needs_the_records(pedigree, records):
    with pytest.raises(InputError, match="Pruning needs"):
        describe_pedigree(pedigree).pruned()
    with pytest.raises(InputError, match="needs `data`"):
        describe_pedigree(pedigree, trait="mass")
    with pytest.raises(InputError, match="none of the recorded animals: 'x1'"):
        describe_pedigree(pedigree, records.assign(id="x" + records.id))
