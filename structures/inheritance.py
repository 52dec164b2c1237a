"""Dominance and sex-linked relationships, from a pedigree, each as a sparse inverse."""

import numba
import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from ..common.arrays import Flags, Floats, Integers
from ..common.errors import InputError, first_few
from ..common.limits import check_limit
from .base import PRIVATE
from .matrices import SparseInverse
from .pedigree import UNKNOWN, Pedigree, ancestors_first

BLOCK_VALUES = 5_000_000
"""Columns of A are made this many values at a time."""
SMALLEST_OWN_VARIANCE = 1e-8


def dominance(pedigree: Pedigree, recorded: Flags) -> SparseInverse:
    """D[i, j] = (A[s, s′]·A[d, d′] + A[s, d′]·A[d, s′])/4 between animals, and 1 − F on the diagonal.

    That depends only on the two pairs of parents. So an animal's effect is its full-sib family's plus an independent
    part, and only the families of recorded animals need a dense matrix. They are the first, private, levels. The
    others are the recorded animals and their full sibs.
    """
    parents = np.sort([pedigree.sire, pedigree.dam], axis=0)
    mating = np.where(parents[0] == UNKNOWN, -1, parents[0] * pedigree.size + parents[1])
    matings = np.unique(mating[recorded & (mating >= 0)])
    check_limit("full-sib families in a dominance term", len(matings))
    animals = np.flatnonzero(recorded | np.isin(mating, matings))
    among = _among_families(pedigree, *np.divmod(matings, pedigree.size))
    members = np.flatnonzero(mating[animals] >= 0)
    family = np.searchsorted(matings, mating[animals[members]])
    own = 1 - pedigree.inbreeding[animals]
    own[members] -= among.diagonal()[family]
    if (inbred := own < SMALLEST_OWN_VARIANCE).any():
        raise InputError(
            f"{first_few(pedigree.labels[animals[inbred]])} are so inbred that the dominance relationships of a "
            "pedigree do not hold for them. Drop dominance(), or give a matrix from markers in `matrices`."
        )
    shape = len(animals), len(matings)
    own_part = sparse.hstack(
        [-sparse.csr_array((np.ones(len(members)), (members, family)), shape), sparse.eye_array(len(animals))]
    )
    precision = sparse.block_diag([_inverse_by_blocks(among), sparse.csr_array((len(animals),) * 2)])
    precision += own_part.T @ sparse.diags_array(1 / own) @ own_part
    labels = np.array([f"{PRIVATE}family {k + 1}" for k in range(len(matings))], dtype=object)
    return SparseInverse(np.concatenate([labels, pedigree.labels[animals]]), sparse.csc_array(precision))


def _among_families(pedigree: Pedigree, first: Integers, second: Integers) -> sparse.csr_array:
    is_parent = np.bincount(np.concatenate([first, second]), minlength=pedigree.size) > 0
    kept = pedigree.with_ancestors(is_parent)
    part, place = pedigree.subset(kept), np.cumsum(kept) - 1
    first, second, blocks = place[first], place[second], [sparse.csr_array((0, len(first)))]
    width = max(1, BLOCK_VALUES // max(part.size, len(first), 1))
    for start in range(0, len(first), width):
        one, other = (_columns(part, side[start : start + width]) for side in (first, second))
        blocks.append(sparse.csr_array((one[first] * other[second] + other[first] * one[second]).T / 4))
    return sparse.vstack(blocks, format="csr")


def _columns(pedigree: Pedigree, animals: Integers) -> Floats:
    """A[:, animals]."""
    units = np.zeros((pedigree.size, len(animals)))
    units[animals, np.arange(len(animals))] = 1
    return pedigree.multiply(units)


def _inverse_by_blocks(matrix: sparse.csr_array) -> sparse.csr_array:
    """Most families share no dominance with most others, and each connected set is inverted alone."""
    part = connected_components(matrix, directed=False)[1]
    sizes = np.bincount(part)
    order = np.lexsort([part, sizes[part] > 1])
    matrix, alone = matrix[order][:, order], int(np.sum(sizes == 1))
    ends = alone + np.cumsum([0, *sizes[sizes > 1]])
    blocks = [sparse.diags_array(1 / matrix.diagonal()[:alone])]
    for start, end in zip(ends, ends[1:], strict=False):
        inverse = linalg.inv(matrix[start:end, start:end].toarray(), overwrite_a=True)
        blocks.append(sparse.csr_array((inverse + inverse.T) / 2))
    back = np.argsort(order)
    return sparse.csr_array(sparse.block_diag(blocks))[back][:, back]


def sex_linked(pedigree: Pedigree, is_heterogametic: Flags, *, sires_have_one: bool) -> SparseInverse:
    """S⁻¹ = (I − P)' D⁻¹ (I − P), without dosage compensation.

    Every animal gets half of its homogametic parent's value, and the homogametic sex also gets the whole of the other
    parent's. With `sires_have_one`, as in XY species, that other parent is the sire.
    """
    whole, halved = (pedigree.sire, pedigree.dam) if sires_have_one else (pedigree.dam, pedigree.sire)
    whole, rows = np.where(is_heterogametic, UNKNOWN, whole), np.arange(pedigree.size)
    root = sparse.eye_array(pedigree.size, format="csr")
    for parent, weight in ((halved, 0.5), (whole, 1.0)):
        known = parent != UNKNOWN
        root -= sparse.csr_array((np.full(known.sum(), weight), (rows[known], parent[known])), root.shape)
    variance = _own_variances(halved, whole, is_heterogametic)
    return SparseInverse(pedigree.labels, sparse.csc_array(root.T @ sparse.diags_array(1 / variance) @ root))


@numba.njit(cache=True)
def _own_variances(halved: Integers, whole: Integers, is_heterogametic: Flags) -> Floats:
    """D. A chromosome from a known homogametic parent adds (1 − F)/4, where F is S between that parent's parents.

    One from an unknown parent adds ½. S[a, b] = Σ over ancestors k of share(a, k)·share(b, k)·D[k].
    """
    size = len(halved)
    variance, inbreeding, shares = np.zeros(size), np.zeros(size), np.zeros((2, size + 1))
    seen, stack, found = np.full(size, -1), np.empty(size, np.int64), np.empty(size, np.int64)
    is_needed = np.zeros(size + 1, np.bool_)
    is_needed[halved] = True
    for i in range(size):
        variance[i] = 0.5 if halved[i] == UNKNOWN else max((1 - inbreeding[halved[i]]) / 4, SMALLEST_OWN_VARIANCE)
        if whole[i] == UNKNOWN and not is_heterogametic[i]:
            variance[i] += 0.5
        if is_needed[i] and halved[i] != UNKNOWN and whole[i] != UNKNOWN:
            count = ancestors_first(halved[i], halved, whole, seen, i, stack, found, 0)
            count = ancestors_first(whole[i], halved, whole, seen, i, stack, found, count)
            shares[0, halved[i]] = shares[1, whole[i]] = 1
            for k in found[:count][::-1]:
                inbreeding[i] += shares[0, k] * shares[1, k] * variance[k]
                for side in range(2):
                    shares[side, halved[k]] += shares[side, k] / 2
                    shares[side, whole[k]] += shares[side, k]
                    shares[side, k] = 0
    return variance
