"""From the key `genotypes`, and the pedigree if there is one, to G or H, with a note for each repair."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from ..common.arrays import Floats
from ..common.errors import InputError, first_few
from ..common.limits import check_limit
from ..structures.genomic import Genomic, SingleStep, relationships
from ..structures.pedigree import Pedigree
from .genotypes import Genotypes
from .genotypes_checks import duplicate_samples, pedigree_conflicts
from .genotypes_plink import SUFFIXES, read_plink
from .genotypes_products import Products, cross_products
from .genotypes_table import read_dosage_table
from .ids import id_text, is_among, locate, lookalikes, quote
from .tables import Source, Table

NO_VARIATION = 1e-7
"""A mean squared dosage, summed over the markers, that rounding alone can leave."""
POORLY_CALLED = 0.2
"""The share of missing dosages above which an animal's relationships are visibly shrunk."""


@dataclass(frozen=True, eq=False)
class GenomicFile:
    """What a model keeps of its genotypes. They are not among the fields, so they are not saved with it.

    `markers` is that of `Genotypes`, with the `frequency` and `variance` of `Products`. `covariates` has the dosages
    of the markers that the formula names, for each level of `structure`. `path` is where to find the rest again.
    """

    structure: Genomic | SingleStep
    markers: pd.DataFrame
    name: str
    file_hash: str
    path: str | None
    notes: tuple[str, ...]
    covariates: dict[str, Floats]

    def __getstate__(self) -> dict[str, object]:
        """Another process reads a file for itself, if it needs it."""
        return {name: value for name, value in vars(self).items() if name != "_genotypes" or not self.path}

    def genotypes(self, source: Source | None = None) -> Genotypes:
        """Those of `structure.genotyped`, in that order. After loading they are read again, from `source` if given."""
        if source is not None or "_genotypes" not in vars(self):
            remedy = "A saved fit does not hold them. Pass them as genotypes=..., to its method or to model.replace."
            if source is None and not (self.path and Path(self.path).is_file()):
                raise InputError(f"The genotypes in {self.path or 'the frame'} are no longer there. {remedy}")
            found = read_genotypes(str(self.path) if source is None else source)
            if found.file_hash != self.file_hash:
                raise InputError(f"{found.name} is not as the genotypes were when the model was made. {remedy}")
            self._holding(found.take(is_among(found.labels, self.structure.labels[self.structure.genotyped])))
        return vars(self)["_genotypes"]

    def for_formula(self, columns: Iterable[str], records: Table) -> "GenomicFile":
        """With a covariate for each column of the formula that is a marker and is not in the records."""
        names, covariates = self.markers["marker"].to_numpy(), {}
        for column in (column for column in columns if column in names and not records.find([column])):
            covariates[column] = self.covariates[column] if column in self.covariates else self._dosages(column)
        changed = replace(self, covariates=covariates)
        return changed._holding(vars(self)["_genotypes"]) if "_genotypes" in vars(self) else changed

    def with_markers(self, records: Table, id_column: str | None) -> Table:
        """The records with the `covariates` that they lack. An animal that is not among the levels has the mean."""
        if not (wanted := [name for name in self.covariates if not records.find([name])]):
            return records
        if id_column is None:
            raise InputError(f"The marker {wanted[0]!r} needs the animals' ids. Add animal(id) to the formula.")
        level = locate(self.structure.labels, id_text(records, id_column))
        mean = 2 * self.markers.drop_duplicates("marker").set_index("marker")["frequency"]
        columns = {name: np.append(self.covariates[name], mean[name])[level] for name in wanted}
        return replace(records, frame=records.frame.assign(**columns))

    def _dosages(self, marker: str) -> Floats:
        """An animal without genotypes has the dosage that is expected from its genotyped relatives."""
        place = np.flatnonzero(self.markers["marker"] == marker)
        if len(place) > 1:
            raise InputError(f"{self.name} has {len(place)} markers called {marker!r}. Give each its own name.")
        mean, structure = 2 * self.markers["frequency"].to_numpy()[place], self.structure
        known = self.genotypes().read(place)[:, 0].astype(float)
        known = np.where(np.isnan(known), mean, known)
        dosages = mean + structure.extend(known - mean)
        dosages[structure.genotyped] = known
        return dosages

    def _holding(self, genotypes: Genotypes) -> "GenomicFile":
        vars(self)["_genotypes"] = genotypes
        return self


def read_genotypes(source: Source) -> Genotypes:
    if isinstance(source, str | PathLike):
        path = Path(source).expanduser()
        if path.suffix.lower() in SUFFIXES:
            return read_plink(path)
        if not path.exists() and Path(f"{path}.bed").exists():
            return read_plink(Path(f"{path}.bed"))
    return read_dosage_table(source)


def read_genomic(source: Source | GenomicFile, pedigree: Pedigree | None, unlisted: str) -> GenomicFile:
    """G, or with a pedigree H. An earlier `GenomicFile` stands for its genotypes, when the pedigree has changed."""
    if isinstance(source, GenomicFile):
        genotypes, path = read_genotypes(source.path) if source.path else source.genotypes(), source.path
    else:
        genotypes = read_genotypes(source)
        path = str(Path(source).expanduser().resolve()) if isinstance(source, str | PathLike) else None
    notes = list(genotypes.notes)
    if pedigree is not None:
        genotypes, pedigree = _reconcile(genotypes, pedigree, unlisted, notes)
    check_limit("genotyped animals", len(genotypes.labels), genotypes.name)
    products = cross_products(genotypes, np.arange(len(genotypes.markers)))
    if not products.matrix.trace() > NO_VARIATION * len(genotypes.labels):
        raise InputError(f"{genotypes.name} has no marker that varies between animals, so it gives no relationships.")
    genomic = np.divide(products.matrix, products.variance.sum(), out=products.matrix)
    notes += [*_describe(genotypes, products), *duplicate_samples(genotypes, genomic)]
    structure: Genomic | SingleStep
    if pedigree is None:
        structure = Genomic.of(genotypes.labels, genomic)
    else:
        genotyped = locate(pedigree.labels, genotypes.labels)
        expected = relationships(pedigree, genotyped, genotyped)
        notes[:0] = pedigree_conflicts(genotypes, products, pedigree, genotyped, expected)
        structure = SingleStep.of(pedigree, genotyped, genomic, expected)
    markers = genotypes.markers.assign(frequency=products.frequency, variance=products.variance)
    return GenomicFile(structure, markers, genotypes.name, genotypes.file_hash, path, tuple(notes), {})._holding(
        genotypes
    )


def _reconcile(genotypes: Genotypes, pedigree: Pedigree, unlisted: str, notes: list[str]) -> tuple[Genotypes, Pedigree]:
    """Genotyped animals that the pedigree lacks are treated as recorded ones are."""
    if (listed := is_among(genotypes.labels, pedigree.labels)).all():
        return genotypes, pedigree
    strangers = genotypes.labels[~listed]
    text = f"{genotypes.name}: the pedigree lacks the genotyped animals {quote(strangers)}. "
    if twins := lookalikes(strangers, pedigree.labels):
        text += f"Did you mean {first_few([f'{twin!r} for {stranger!r}' for stranger, twin in twins.items()])}? "
    if not listed.any():
        raise InputError(text + "The two have no id in common. Give the genotypes the pedigree's ids.")
    if unlisted == "refuse":
        raise InputError(
            text + 'Correct the ids, or set unlisted = "founders" to add them with unknown parents, or '
            'unlisted = "drop" to leave out their genotypes.'
        )
    notes.append(text + ("Their genotypes were left out." if unlisted == "drop" else "Added as founders."))
    if unlisted == "drop":
        return genotypes.take(listed), pedigree
    return genotypes, pedigree.with_founders(strangers, *np.zeros((2, 0), dtype=int))


def _describe(genotypes: Genotypes, products: Products) -> list[str]:
    name, animals, markers = genotypes.name, len(genotypes.labels), len(genotypes.markers)
    notes = [f"{name}: {animals:,} animals are genotyped at {markers:,} markers."]
    if missing := int(products.missing.sum()):
        notes.append(
            f"{name}: {missing:,} missing genotypes ({missing / (animals * markers):.2%}) were imputed as their "
            "marker's mean."
        )
    if (constant := products.variance == 0).any():
        dropped = quote(genotypes.markers["marker"][constant])
        notes.append(f"{name}: the markers that do not vary were dropped: {dropped}.")
    if (poor := products.missing > POORLY_CALLED * markers).any():
        notes.append(
            f"Caution: {name} lacks over {POORLY_CALLED:.0%} of the genotypes of {quote(genotypes.labels[poor])}, "
            "which shrinks their relationships towards zero. Impute these genotypes first, or leave the animals out."
        )
    if not np.nanmax(genotypes.read(np.flatnonzero(~constant)[:1000])) > 1:
        notes.append(
            f"Caution: the dosages in {name} run from 0 to 1. They are read as copies of an allele in a diploid, so "
            "code inbred lines as 0 and 2."
        )
    return notes
