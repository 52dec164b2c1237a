"""Each structure that a term builds, against its definition as a dense matrix."""

import animalbayes as ab
import numpy as np
import pandas as pd
import pytest
from animalbayes.structures.autoregressive import Autoregressive


def among_records(term, first=0, second=0):
    """Z K Z', through the inverse that the engine uses."""
    inverse = np.linalg.inv(term.structure.precision.toarray())
    return term.matrices[first] @ inverse @ term.matrices[second].T


def parents_of(pedigree):
    place = {name: k for k, name in enumerate(pedigree.id)}
    return [np.array([place.get(parent, -1) for parent in pedigree[role]]) for role in ("sire", "dam")]


@pytest.mark.parametrize("shape", [(2,), (7,), (4, 3)])
def test_autoregression(shape):
    rho = np.array([0.8, -0.4])[: len(shape)]
    grid = Autoregressive.over(("a", "b")[: len(shape)], (1,) * len(shape), shape).at(rho)

    def expected(rho):
        places = np.indices(shape).reshape(len(shape), -1)
        return np.prod(rho[:, None, None] ** abs(places[:, :, None] - places[:, None]), axis=0)

    identity, root = np.eye(grid.size), grid.colour(np.eye(grid.size))
    for found in (np.linalg.inv(grid.precision.toarray()), grid.multiply(identity), root @ root.T):
        np.testing.assert_allclose(found, expected(rho), atol=1e-12)
    assert grid.log_determinant == pytest.approx(np.linalg.slogdet(expected(rho))[1])
    _, slopes, determinant = grid.coefficients(rho)
    for axis, step in enumerate(1e-6 * np.eye(len(shape))):
        up, down = expected(rho + step), expected(rho - step)
        change = sum(weight * matrix.toarray() for weight, matrix in zip(slopes[axis], grid.basis, strict=True))
        np.testing.assert_allclose(change, (np.linalg.inv(up) - np.linalg.inv(down)) / 2e-6, atol=1e-5)
        assert determinant[axis] == pytest.approx((np.linalg.slogdet(up)[1] - np.linalg.slogdet(down)[1]) / 2e-6)


def test_positions_with_gaps_keep_their_distances(records):
    rng = np.random.default_rng(0)
    records = records.assign(
        row=rng.choice([-2, -1, 3, 4], len(records)), column=rng.choice([10, 11, 15], len(records))
    )
    design = ab.Model("mass ~ ar1(row, column)", records).design
    assert design.hyper_names == (
        "variance[row:column]", "variance[residual]", "autocorrelation[row]", "autocorrelation[column]"
    )  # fmt: skip
    term, hyper = design.terms[0], np.array([1, 1, 0.7, 0.3])
    found = term.matrices[0] @ term.structure_at(hyper).multiply(term.matrices[0].T.toarray())
    distance = [abs(np.subtract.outer(*[records[axis].to_numpy()] * 2)) for axis in ("row", "column")]
    np.testing.assert_allclose(found, 0.7 ** distance[0] * 0.3 ** distance[1], atol=1e-12)


@pytest.mark.parametrize(
    ("values", "message"), [([1, 2.5, 3], "whole number"), ([2, 4, 8], "multiple of 2"), ([5, 5, 5], "one value")]
)
def test_unusable_positions(records, values, message):
    with pytest.raises(ab.InputError, match=message):
        ab.Model("mass ~ ar1(year)", records.assign(year=np.resize(values, len(records))))


def test_dominance(pedigree, records, tabular):
    pedigree.loc[80:, ["sire", "dam"]] = pedigree.loc[[60, 61] * 5, ["sire", "dam"]].to_numpy()
    relationship, (sire, dam) = np.pad(tabular(pedigree).to_numpy(), (0, 1)), parents_of(pedigree)
    expected = relationship[np.ix_(sire, sire)] * relationship[np.ix_(dam, dam)]
    expected = (expected + relationship[np.ix_(sire, dam)] * relationship[np.ix_(dam, sire)]) / 4
    np.fill_diagonal(expected, 2 - relationship.diagonal()[:-1])
    term = ab.Model("mass ~ animal(id) + dominance(id)", records.iloc[10:], pedigree=pedigree).design.terms[1]
    np.testing.assert_allclose(among_records(term), expected[10:, 10:], atol=1e-10)
    assert set(records.id[10:]) <= set(term.structure.labels[term.private :]) <= set(records.id)


@pytest.mark.parametrize("heterogametic", ["M", "F"])
def test_sex_linkage(pedigree, records, heterogametic):
    pedigree["sex"], (sire, dam) = records.sex, parents_of(pedigree)
    single, double = (sire, dam) if heterogametic == "M" else (dam, sire)
    expected = np.zeros((len(pedigree) + 1,) * 2)
    for i, has_two in enumerate(records.sex != heterogametic):
        expected[i, :i] = expected[:i, i] = expected[double[i], :i] / 2 + has_two * expected[single[i], :i]
        expected[i, i] = 1 + expected[sire[i], dam[i]] if has_two else 0.5
    assert expected.diagonal().max() > 1.1
    model = ab.Model("mass ~ animal(id) + sex_linked(id)", records, pedigree=pedigree, heterogametic=heterogametic)
    additive, term = model.design.terms
    np.testing.assert_allclose(among_records(term), expected[:-1, :-1], atol=1e-10)
    assert term.structure.precision.nnz <= additive.structure.precision.nnz


def test_group_mates_include_those_without_a_response(pedigree, records, tabular):
    records = records.assign(pen=np.random.default_rng(1).integers(25, size=len(records)))
    records.loc[::7, "mass"] = np.nan
    mates = np.equal.outer(*[records.pen.to_numpy()] * 2) & ~np.eye(len(records), dtype=bool)
    design = ab.Model("mass ~ animal(1|p|id) + social(1|p|pen)", records, pedigree=pedigree).design
    assert "correlation[animal, social]" in design.hyper_names
    used, relationship = records.mass.notna().to_numpy(), tabular(pedigree).to_numpy()
    np.testing.assert_allclose(
        among_records(design.terms[0], 0, 1), (relationship @ mates.T)[used][:, used], atol=1e-10
    )
    np.testing.assert_allclose(
        among_records(design.terms[0], 1, 1), (mates @ relationship @ mates.T)[used][:, used], atol=1e-10
    )


def test_a_partner_is_a_group_of_two(pedigree, records):
    order = np.arange(len(records))
    records = records.assign(pair=order // 2, rival=records.id.to_numpy()[order ^ 1])
    by_group, by_name = (
        ab.Model(f"mass ~ animal(1|p|id) + {term}", records, pedigree=pedigree).design
        for term in ("social(1|p|pair)", "partner(1|p|rival)")
    )
    assert by_group.hyper_names == by_name.hyper_names
    assert (by_group.terms[0].matrices[1] != by_name.terms[0].matrices[1]).nnz == 0


def test_new_offspring_are_their_parents_mean_plus_mendelian_sampling(pedigree, records, tabular):
    born = pd.DataFrame({"id": ["c", "a", "b"], "sire": ["a", "61", "61"], "dam": ["b", "62", None]})
    model = ab.Model("mass ~ animal(id)", records, pedigree=pedigree)
    structure, (matrix,) = model.design.terms[0].structure, model.encode(born).matrices[0]
    known, fresh = matrix[:, : structure.size].toarray(), matrix[:, structure.size :].toarray()
    expected = tabular(pd.concat([pedigree, born.iloc[[1, 2, 0]]])).loc[born.id]
    np.testing.assert_allclose(known @ structure.multiply(known.T) + fresh @ fresh.T, expected[born.id])
    np.testing.assert_allclose(structure.multiply(known.T).T, expected[structure.labels], atol=1e-12)
