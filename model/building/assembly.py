"""From checked sources and settings to the numeric design."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.sparse.csgraph import connected_components

from ...common.arrays import Flags
from ...common.errors import InputError
from ...common.limits import check_limit
from ...common.names import join_label
from ...inputs.ids import distinct, locate
from ...inputs.pedigree_reader import PedigreeFile
from ...inputs.settings import Settings
from ..design import NO_RESIDUAL, Component, Covariance, Design, FixedEffects, Groups, Noise, Term, ZeroSum
from ..families.catalogue import Gaussian
from ..formula.coding import Coder
from ..formula.grammar import Formula
from ..parameters.hyperparameters import Parameters
from ..parameters.prior_settings import PriorSettings
from ..response import Response
from ..term import incidence
from .cautions import data_notes, identifiability
from .encoding import Encoded, Encoder, group_columns, total_offset
from .fixed_effects import trait_effects
from .hyperpriors import Hyperpriors, Variance
from .levels import with_founders
from .random_terms import Bundle, make_bundles
from .records import RecordReader, Records
from .responses import Data, select_data
from .sources import Sources


@dataclass(frozen=True, eq=False)
class Assembly:
    """`everyone` is all the records, `rows` marks those used, and `idle_priors` gives why each fits no parameter."""

    design: Design
    encoder: Encoder
    variances: list[Variance]
    everyone: Records
    rows: Flags
    notes: tuple[str, ...]
    prior_descriptions: dict[str, str]
    idle_priors: dict[str, str]


def assemble(formula: Formula, settings: Settings, sources: Sources) -> Assembly:
    priors = PriorSettings(settings.priors)
    notes = [note for file in (sources.relatives, *sources.matrices.values()) if file for note in file.notes]
    is_genetic = sources.relatives is not None or any(term.kind for term in formula.random)
    genetic = sources.genetic_structure(settings) if is_genetic else None
    matrices = {name: file.structure for name, file in sources.matrices.items()}
    reader = RecordReader(formula, settings, genetic, matrices, sources.id_column)
    everyone = reader.read(sources.records, notes)
    data, rows = select_data(reader, everyone, sources.rows, notes)
    if settings.unlisted == "founders":
        reader = _with_unlisted(reader, data.records)
    bundles = make_bundles(reader, data.records, data.traits, notes)
    encoder = _make_encoder(reader, data, bundles, sources, priors, notes)
    design, variances, descriptions = _make_design(encoder, data, sources, priors)
    notes = [*identifiability(design, bundles), *notes, *data_notes(design, encoder, data.records)]
    given = {key: str(prior).removesuffix("()") for key, prior in priors.used.items() if key.startswith("beta")}
    defaults = {key: text for fixed in encoder.fixed for key, text in fixed.descriptions.items()}
    descriptions = defaults | given | descriptions
    return Assembly(
        design, encoder, variances, everyone, rows, tuple(dict.fromkeys(notes)), descriptions, priors.unmatched()
    )


def _with_unlisted(reader: RecordReader, records: Records) -> RecordReader:
    """All the genetic terms get the same new founders."""
    columns = [term.columns[0] for term in reader.formula.random if term.kind]
    if reader.genetic is None or not columns:
        return reader
    ids = np.concatenate([records.keys[column] for column in columns])
    strangers = distinct(ids[(locate(reader.genetic.labels, ids) < 0) & (ids != "")])
    return replace(reader, genetic=with_founders(reader.genetic, strangers, *np.zeros((2, 0), dtype=int)))


def _make_encoder(
    reader: RecordReader, data: Data, bundles: list[Bundle], sources: Sources, priors: PriorSettings, notes: list[str]
) -> Encoder:
    file, shares = sources.relatives, {}
    if isinstance(file, PedigreeFile) and file.group_names:
        shares = {index: bundle.group_shares(file) for index, bundle in enumerate(bundles) if bundle.is_genetic}
    coders = [Coder(reader.formula.fixed, "S" if reader.settings.sum_to_zero else "T") for _ in data.traits]
    fixed = []
    for trait, (coder, present) in enumerate(zip(coders, data.present.T, strict=True)):
        scope = data.records.scope.take(present)
        rough = data.family.rough_eta(data.response[present, trait], data.size[present])
        outcome = data.family, rough - total_offset(reader.formula, coder, scope)
        effects = [bundles[index].effects[column] for index, column in group_columns(bundles, shares, trait)]
        groups = [name for effect in effects for name in effect.group_names(sources.group_names)]
        prefix = f"{name}, " if (name := data.trait_name(trait)) else ""
        fixed.append(trait_effects(coder.blocks(scope), groups, prefix, outcome, priors, notes))
        check_limit("fixed effects", sum(len(part.names) for part in fixed))
    return Encoder(reader, data.records.scope, coders, fixed, bundles, shares)


def _make_design(
    encoder: Encoder, data: Data, sources: Sources, priors: PriorSettings
) -> tuple[Design, list[Variance], dict[str, str]]:
    bundles, family = encoder.bundles, data.family
    blocks = _residual_blocks(data)
    sizes = [*(len(bundle.effects) for bundle in bundles), *map(len, blocks)]
    check_limit("hyperparameters", sum(size * (size + 1) // 2 for size in sizes) + bool(family.parameter))
    covariances = _covariances(sizes)
    encoded = encoder.encode(data.records, data.present, data.size)
    variances = _variances(bundles, blocks, encoded, data)
    pairs = [pair for block in blocks for pair in combinations([data.traits[trait] for trait in block], 2)]
    correlations = [label for bundle in bundles for label in bundle.correlations]
    correlations += [f"residual, {first}, {second}" for first, second in pairs]
    hyper = Hyperpriors(priors, family)
    hyper.add_variances(variances, data.traits, data.response[data.present], encoded.trait)
    names = [
        *(list(dict.fromkeys(effect.name for effect in b.effects)) for b in bundles),
        *[["residual"]] * len(blocks),
    ]
    for covariance, term_names in zip(covariances, names, strict=True):
        hyper.add_correlations(covariance, term_names)
    hyper.add_family_parameter(len(variances) + len(correlations))
    fixed = _fixed_effects(encoder, encoded)
    count, start = len(variances) + len(correlations), family.parameter_start(data.response[data.present])
    hyper_names = (
        *(f"variance[{variance.component.label}]" for variance in variances),
        *(f"correlation[{label}]" for label in correlations),
        *filter(None, [family.parameter]),
    )
    position = np.full(len(data.traits), NO_RESIDUAL)
    for place, variance in enumerate(variances):
        if variance.component.role == "residual":
            position[variance.component.trait] = place
    design = Design(
        responses=tuple(
            Response(name, family, (count,) * bool(family.parameter), family.is_exact) for name in data.traits
        ),
        censoring=np.zeros(len(encoded.trait), dtype=int),
        noise=Noise(position[encoded.trait], np.ones(len(encoded.trait)), np.zeros(len(encoded.trait))),
        animal=None if data.records.ids is None else pd.factorize(data.records.ids)[0],
        response=data.response[data.present],
        size=encoded.size,
        record=encoded.record,
        trait=encoded.trait,
        fixed=fixed,
        terms=tuple(_term(k, covariances[k], encoder, encoded, fixed, sources) for k in range(len(bundles))),
        residuals=tuple(covariances[len(bundles) :]),
        components=tuple(variance.component for variance in variances),
        correlations=tuple(correlations),
        parameters=Parameters(hyper_names, tuple(hyper.priors), dict(enumerate(start, count))),
    )
    return design, variances, hyper.descriptions


def _residual_blocks(data: Data) -> list[list[int]]:
    """The sets of traits that are linked by being recorded together."""
    if not isinstance(data.family, Gaussian):
        return []
    count, block = connected_components(data.present.T @ data.present)
    return [np.flatnonzero(block == index).tolist() for index in range(count)]


def _covariances(sizes: list[int]) -> list[Covariance]:
    variance, correlation, covariances = 0, sum(sizes), []
    for size in sizes:
        variances = range(variance, variance := variance + size)
        correlations = range(correlation, correlation := correlation + size * (size - 1) // 2)
        covariances.append(Covariance(tuple(variances), tuple(correlations)))
    return covariances


def _variances(bundles: list[Bundle], blocks: list[list[int]], encoded: Encoded, data: Data) -> list[Variance]:
    variances = []
    for bundle, weights in zip(bundles, encoded.weight, strict=True):
        for effect, weight in zip(bundle.effects, weights.T, strict=True):
            component = effect.component
            mean_square = float(np.mean(weight[encoded.trait == component.trait] ** 2))
            if not mean_square:
                raise InputError(f"In {effect.term.text}, {component.slope} is always zero. Remove the slope.")
            variances.append(Variance(component, join_label(effect.name, component.slope), mean_square))
    for trait in (trait for block in blocks for trait in block):
        label = join_label("residual", data.trait_name(trait))
        variances.append(Variance(Component(label, "residual", trait), "residual"))
    return variances


def _fixed_effects(encoder: Encoder, encoded: Encoded) -> FixedEffects:
    parts = encoder.fixed
    return FixedEffects(
        names=tuple(name for part in parts for name in part.names),
        matrix=encoded.matrix,
        prior_root=linalg.block_diag(*(part.prior_root for part in parts)),
        prior_mean=np.concatenate([part.prior_mean for part in parts]),
        offset=encoded.offset,
        known={name: value for part in parts for name, value in part.known.items()},
    )


def _term(
    index: int, covariance: Covariance, encoder: Encoder, encoded: Encoded, fixed: FixedEffects, sources: Sources
) -> Term:
    bundle = encoder.bundles[index]
    structure, private, zero_sum, groups = bundle.levels.structure, bundle.levels.private, None, None
    if bundle.is_genetic and encoder.reader.settings.sum_to_zero:
        zero_sum = ZeroSum((np.arange(structure.size) >= private).astype(float))
    if index in encoder.shares:
        columns = [
            [fixed.names.index(join_label(effect.trait_name, name)) for name in names]
            for effect in bundle.effects
            for names in [effect.group_names(sources.group_names)]
        ]
        groups = Groups(sources.group_names, encoder.shares[index], np.array(columns))
    pairs = zip(encoded.level[index].T, encoded.weight[index].T, strict=True)
    matrices = tuple(incidence(level, weight, structure.size) for level, weight in pairs)
    return Term(structure, covariance, matrices, private, zero_sum, groups)
