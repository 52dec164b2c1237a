"""Signs that genotypes belong to other animals than their ids say."""

import numpy as np

from ..common.arrays import Floats, Integers
from ..common.errors import first_few
from ..structures.pedigree import Pedigree
from .genotypes import Genotypes, in_blocks
from .genotypes_products import Products
from .ids import quote

SINGLE_COPY = ("x", "y", "z", "w", "m", "mt")
"""Chromosomes on which a son may oppose his sire, since one copy is written as two."""
OPPOSED_SHARE, FEWEST_OPPOSED = 0.25, 4
"""Of the opposing homozygotes that strangers have. Errors of genotyping give under a tenth, a half sib a half."""
CLOSE = 0.45
"""The relationship of parents and full sibs, with room for rounding."""
LARGEST_DEFICIT, DEFICIT_SDS = 0.35, 5
"""A stranger lacks 0.5 of a close relative's relationship, and Mendelian sampling rarely takes away 0.2."""
SAME_GENOME = 0.02
"""Of the mean squared distance between two animals. Full sibs are at about 0.5."""


def pedigree_conflicts(
    genotypes: Genotypes, products: Products, pedigree: Pedigree, genotyped: Integers, expected: Floats
) -> list[str]:
    """`genotyped` is each genotyped animal's position in the pedigree, and `expected` is A₂₂."""
    labels, frequency, cautions = genotypes.labels, products.frequency, []
    child, parent = _genotyped_pairs(pedigree, genotyped)
    wrong = _are_opposed(genotypes, frequency, child, parent) if len(child) else np.zeros(0, dtype=bool)
    if wrong.any():
        pairs = [
            f"{labels[c]!r} and its parent {labels[p]!r}" for c, p in zip(child[wrong], parent[wrong], strict=True)
        ]
        cautions.append(
            f"Caution: the genotypes contradict the pedigree in {wrong.sum():,} of {len(wrong):,} pairs of parent and "
            f"offspring, which are too often opposite homozygotes: {first_few(pairs)}. Check these parents and samples."
        )
    called = 1 - products.missing / len(frequency)
    strangers = np.setdiff1d(_unlike_relatives(products.matrix, expected, called), child[wrong])
    if len(strangers):
        cautions.append(
            f"Caution: the genotypes of {quote(labels[strangers])} contradict the pedigree: they are far less like "
            "those of their parents, offspring and full sibs than they should be. Check their rows and samples."
        )
    return cautions


def duplicate_samples(genotypes: Genotypes, genomic: Floats) -> list[str]:
    diagonal, labels = genomic.diagonal(), genotypes.labels
    half_distance = diagonal[:, None] / 2 - genomic
    half_distance += diagonal / 2
    first, second = np.nonzero(half_distance < SAME_GENOME * diagonal.mean())
    pairs = [f"{labels[i]!r} and {labels[j]!r}" for i, j in zip(first, second, strict=True) if i < j]
    # With few markers, strangers are alike by chance.
    if not pairs or len(genotypes.markers) < 2 / SAME_GENOME:
        return []
    return [f"{genotypes.name}: these have nearly the same genotypes, as clones or one sample do: {first_few(pairs)}."]


def _genotyped_pairs(pedigree: Pedigree, genotyped: Integers) -> tuple[Integers, Integers]:
    place = np.full(pedigree.size + 1, -1)
    place[genotyped] = np.arange(len(genotyped))
    parents = place[np.column_stack([pedigree.sire, pedigree.dam])[genotyped]]
    parents[parents[:, 0] == parents[:, 1], 1] = -1
    child, side = np.nonzero(parents >= 0)
    return child, parents[child, side]


def _are_opposed(genotypes: Genotypes, frequency: Floats, child: Integers, parent: Integers) -> Floats:
    """A parent and its offspring share an allele everywhere. Strangers have none in common with the chance 2p²q²."""
    chromosome = genotypes.markers["chromosome"].str.lower().str.removeprefix("chr")
    opposed, by_chance = np.zeros(len(child)), np.zeros(len(child))
    for block in in_blocks(np.flatnonzero(~chromosome.isin(SINGLE_COPY).to_numpy() & ~np.isnan(frequency))):
        dosages = genotypes.read(block)
        gap = np.abs(dosages[child] - dosages[parent])
        opposed += (gap > 1.5).sum(axis=1)
        by_chance += ~np.isnan(gap) @ (2 * (frequency[block] * (1 - frequency[block])) ** 2)
    return (opposed > OPPOSED_SHARE * by_chance) & (opposed >= FEWEST_OPPOSED)


def _unlike_relatives(genomic: Floats, expected: Floats, called: Floats) -> Integers:
    """The animals whose G with their close relatives is on average far below A, both centred and on one scale.

    Missing genotypes shrink G by the share that is `called` in each of the two animals.
    """
    centre = expected.mean(axis=0) - expected.mean() / 2
    centred = (expected - np.add.outer(centre, centre)) * np.outer(called, called)
    deficit = centred - genomic * (centred.trace() / genomic.trace())
    close = (expected >= CLOSE) & ~np.eye(len(expected), dtype=bool)
    mean = deficit.sum(axis=1, where=close) / np.maximum(close.sum(axis=1), 1)
    return np.flatnonzero(mean > max(LARGEST_DEFICIT, DEFICIT_SDS * deficit.std()))
