"""A pedigree as a figure: a row for each generation, and a line from each animal to each parent."""

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from ..common.arrays import Flags, Floats, Integers
from ..common.presentation.plotting import BLUE, GREY, INK, ORANGE, Chart, panels
from ..structures.pedigree import UNKNOWN, Pedigree

MOST_DRAWN = 10_000
"""The lines of more animals than this only fill the page, and take minutes."""
MOST_LABELLED = 60
SWEEPS = 3


def draw_pedigree(pedigree: Pedigree, recorded: Flags | None) -> Chart:
    row = _rows(pedigree)
    points = np.column_stack([_places(pedigree, row), row])
    drawn = np.unique(np.linspace(0, pedigree.size - 1, MOST_DRAWN).round().astype(int))
    ink, size = float(np.clip(12 / np.sqrt(len(drawn)), 0.08, 0.9)), float(np.clip(3000 / len(drawn), 1.5, 30))
    with panels(1, height=float(np.clip(0.6 * (row.max() + 1), 3, 8))) as (figure, [panel]):
        keys = []
        for label, parent, colour in (("to the sire", pedigree.sire, BLUE), ("to the dam", pedigree.dam, ORANGE)):
            child = drawn[parent[drawn] != UNKNOWN]
            lines = list(np.stack([points[parent[child]], points[child]], axis=1))
            panel.add_collection(LineCollection(lines, colors=colour, alpha=ink, linewidths=ink + 0.2, zorder=1))
            keys.append(Line2D([], [], color=colour, label=label))
        kinds = [("animal", drawn, INK)]
        if recorded is not None:
            kinds = [("no record", drawn[~recorded[drawn]], GREY), ("recorded", drawn[recorded[drawn]], INK)]
        for label, animals, colour in kinds:
            panel.scatter(points[animals, 0], points[animals, 1], s=size, color=colour, linewidths=0, zorder=2)
            keys.append(Line2D([], [], color=colour, marker="o", linestyle="", label=label))
        for label, point in zip(pedigree.labels, points, strict=True) if pedigree.size <= MOST_LABELLED else ():
            panel.annotate(label, point, xytext=(4, 3), textcoords="offset points", fontsize=7)
        some = f"{len(drawn):,} of " * (len(drawn) < pedigree.size)
        panel.set(title=f"{some}{pedigree.size:,} animals", ylabel="generation", xticks=[], xlim=(-0.02, 1.02))
        panel.locator_params(axis="y", integer=True, nbins=10)
        panel.invert_yaxis()
        panel.spines["bottom"].set_visible(False)
        figure.legend(handles=keys, loc="outside lower center", ncols=len(keys))
    return figure


def _rows(pedigree: Pedigree) -> Integers:
    """Each animal's generation, except that a founder stands just above its first offspring, as an immigrant does."""
    generation = pedigree.generation
    first = np.full(pedigree.size + 1, generation.max() + 1)
    for parent in (pedigree.sire, pedigree.dam):
        np.minimum.at(first, parent, generation)
    return np.where((generation == 0) & (first[:-1] <= generation.max()), first[:-1] - 1, generation)


def _places(pedigree: Pedigree, row: Integers) -> Floats:
    """From 0 to 1 along each row. Animals move towards their parents, and founders towards their offspring."""
    links = pedigree.parent_mean
    known, is_founder = links.sum(axis=1), pedigree.generation == 0
    place = np.linspace(0, 1, pedigree.size)
    for _ in range(SWEEPS):
        towards_offspring = (links.T @ place) / np.maximum(links.sum(axis=0), 0.5)
        for members in pd.Series(row).groupby(row).indices.values():
            towards_parents = (links[members] @ place) / np.maximum(known[members], 0.5)
            order = np.argsort(
                np.where(is_founder[members], towards_offspring[members], towards_parents), kind="stable"
            )
            place[members[order]] = (np.arange(len(members)) + 0.5) / len(members)
    return place
