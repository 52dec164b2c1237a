"""Every covariance structure against the dense matrix that it stands for."""

import numpy as np
import pytest
from animalbayes.inputs.pedigree_description import describe_pedigree
from animalbayes.structures.matrices import DenseMatrix, Independent, SparseInverse
from numpy.testing import assert_allclose
from scipy import sparse


@pytest.fixture(params=range(3))
def pair(request, population, tabular):
    table = population(request.param)[0]
    pedigree = describe_pedigree(table).pedigree
    return pedigree, tabular(table).loc[pedigree.labels, pedigree.labels].to_numpy()


@pytest.mark.parametrize("kind", ["pedigree", "dense", "inverse", "independent"])
def test_structure_matches_its_matrix(pair, kind):
    pedigree, matrix = pair
    identity = np.eye(pedigree.size)
    structure, matrix = {
        "pedigree": (pedigree, matrix),
        "dense": (DenseMatrix(pedigree.labels, matrix), matrix),
        "inverse": (SparseInverse(pedigree.labels, sparse.csc_array(pedigree.precision)), matrix),
        "independent": (Independent(pedigree.labels), identity),
    }[kind]
    root = structure.colour(identity)
    assert_allclose(structure.multiply(identity), matrix, atol=1e-10)
    assert_allclose(structure.multiply(identity[3]), matrix[3], atol=1e-10)
    assert_allclose(root @ root.T, matrix, atol=1e-10)
    assert_allclose(structure.precision.toarray(), np.linalg.inv(matrix), atol=1e-9)
    assert_allclose(structure.diagonal, np.diag(matrix))
    assert structure.log_determinant == pytest.approx(np.linalg.slogdet(matrix)[1])


def test_ancestors_keep_their_relationships(pair):
    pedigree, matrix = pair
    kept = pedigree.with_ancestors(np.arange(pedigree.size) >= pedigree.size - 3)
    genes = np.linalg.inv(np.eye(pedigree.size) - pedigree.parent_mean.toarray())
    assert (kept == (genes[-3:] > 1e-12).any(axis=0)).all()
    assert_allclose(pedigree.subset(kept).multiply(np.eye(kept.sum())), matrix[np.ix_(kept, kept)], atol=1e-12)
    assert_allclose(pedigree.ascend(np.eye(pedigree.size)), genes.T, atol=1e-12)
