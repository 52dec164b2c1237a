import pickle

import numpy as np
import pytest
from animalbayes.common.algebra import elimination
from animalbayes.common.algebra.cholesky import Factor, NotPositiveDefinite
from animalbayes.common.errors import InputError
from scipy import sparse


def random_precision(size, density, seed=0):
    root = sparse.random_array((size, size), density=density, rng=seed)
    return sparse.csc_array(root @ root.T + sparse.eye_array(size))


def joined_blocks():
    """Two dense blocks that meet only through a third, so that a wide supernode has rows below it.

    Small blocks beside them keep the core sparse.
    """
    root = np.random.default_rng(1).normal(size=(200, 400))
    root[:80, :200] = root[80:160, 200:] = 0
    return sparse.block_diag([root @ root.T + np.eye(200), *[random_precision(45, 0.5)] * 6], format="csc")


def mesh():
    """Each point of a grid meets those within two steps, which gives many narrow supernodes with long columns."""
    line = sparse.diags_array([-0.2, -1.0, 3.0, -1.0, -0.2], offsets=range(-2, 3), shape=(36, 36))
    return sparse.csc_array(sparse.kron(line, line))


MATRICES = {
    "mesh": mesh,
    "diagonal": lambda: sparse.eye_array(3, format="csc") * 2,
    "thin": lambda: random_precision(150, 0.006),
    "thin with a core": lambda: random_precision(500, 0.006),
    "dense": lambda: random_precision(90, 0.5),
    "joined blocks": joined_blocks,
}


@pytest.mark.parametrize("name", MATRICES)
def test_factor_matches_dense_algebra(name):
    matrix = MATRICES[name]()
    factor, size, inverse = Factor.of(matrix), matrix.shape[0], np.linalg.inv(matrix.toarray())
    vector = np.random.default_rng(2).normal(size=size)
    assert factor.log_determinant == pytest.approx(np.linalg.slogdet(matrix.toarray())[1])
    np.testing.assert_allclose(factor.solve(vector), inverse @ vector, atol=1e-11)
    root = factor.colour(np.eye(size))
    np.testing.assert_allclose(root @ root.T, inverse, atol=1e-11)
    pattern = factor.analysis
    rows, columns = pattern.order[pattern.indices], np.repeat(pattern.order, np.diff(pattern.indptr))
    np.testing.assert_allclose(factor.selected_inverse(), inverse[rows, columns], atol=1e-11)


@pytest.mark.parametrize("name", ["thin", "dense", "joined blocks"])
@pytest.mark.parametrize("value", [-1.0, np.nan])
def test_a_matrix_without_a_factor_is_refused(name, value):
    matrix = MATRICES[name]()
    matrix[0, 0] = value
    with pytest.raises(NotPositiveDefinite):
        Factor.of(matrix)


def test_a_factor_can_go_to_another_process():
    factor = Factor.of(joined_blocks())
    ones = np.ones(factor.analysis.size)
    assert not factor.analysis.is_core_dense
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(factor)).solve(ones), factor.solve(ones))


def test_too_much_fill_is_refused_before_the_factor_is_allocated(monkeypatch):
    monkeypatch.setattr(elimination, "MOST_FACTOR_ENTRIES", 1000)
    with pytest.raises(InputError, match="more than 1,000 entries"):
        Factor.of(MATRICES["dense"]())
