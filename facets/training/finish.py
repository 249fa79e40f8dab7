"""Builds a `Model` from what either algorithm has learned. Begin with `build_model`.

The code is NumPy, because it runs once and would not repay a compilation.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from embedcore.arrays import unit_rows
from embedcore.errors import require
from embedcore.fingerprints import describe_edits
from embedcore.provenance import storable_settings
from facets.counts import document_frequency, make_targets, with_values
from facets.data import Data
from facets.model import Model, origins_of
from facets.options import AnyOptions, Options
from facets.query.explain import KeyWords, learned_presence, top_columns
from facets.query.fold_in import FoldIn
from facets.query.given_columns import Column, append_given_facets
from facets.storage import Provenance
from facets.training import supervision
from facets.training.families import familiar_mask

_KEY_WORDS = 256  # `Model.explain` can name this many top words of each facet.
_TOLERANCE = 0.05  # EM has converged if its last round reassigned a smaller share of the words.
# Normalising turns a facet's length x into x / √(x² + this · the mean of x²). So the facets even
# out, and yet a facet in which an entity is faint stays faint.
_EVENING = 0.3
_PAPER_EVENING = 1.0  # The same for the paper's method, which normalises only if asked to.
_WORDS_IN_A_NAME = 3
_NAME_CANDIDATES = 30  # A discovered facet's name is taken from this many words.
_SAME_VALUE = 0.8  # Two words above this cosine in a facet are one value, like "shoe" and "lace".


class Fitted(NamedTuple):
    """What an algorithm has learned, in the form that `build_model` takes."""

    fold_in: FoldIn  # It is not yet calibrated for normalising.
    raw_vectors: np.ndarray  # [N, D]: the entities' vectors before normalising.
    gate: np.ndarray  # [K, V]
    salience: np.ndarray  # [V]: ranks the words of which the gate is equally sure.
    claims: np.ndarray  # [K, V]: how surely each word belongs to each facet, from 0 to 1.
    # Only the paper's method learns these two. For the default, a regression gives them.
    word_vectors: np.ndarray | None = None  # [V, D]
    errors: np.ndarray | None = None  # [K, V]
    # Only the default method has these two.
    anchors: np.ndarray | None = None  # [K, V, d + 1], with the nearness last.
    named_count: int = 0  # The number of seeded or taught facets.


def build_model(fitted: Fitted, data: Data, options: AnyOptions, last_change: float) -> Model:
    """Normalises the vectors, appends the given facets, and names the discovered ones."""
    evening = _EVENING if isinstance(options, Options) else _PAPER_EVENING
    described = data.described
    fold_in = fitted.fold_in.calibrated(fitted.raw_vectors[described], options.experts, evening)
    learned = fold_in.normalized(fitted.raw_vectors * described[:, None])
    if fitted.word_vectors is None or fitted.errors is None:
        word_vectors, errors = _regress_words(data, fold_in, learned, options.experts)
    else:
        word_vectors = fitted.word_vectors
        errors = fitted.errors

    given = given_columns(data, options)
    top_words = [top_columns(gate, fitted.salience, _KEY_WORDS) for gate in fitted.gate]
    names = [*_learned_names(fitted, word_vectors, data, options), *given]
    # No word belongs to a given facet, so the words' arrays are padded for those facets.
    given_dims = len(given) * (options.total_dim // options.experts)
    given_rows = [(0, len(given)), (0, 0)]
    gate = fitted.gate if data.has_words else np.zeros_like(fitted.gate)
    return Model(
        entities=data.entities,
        words=data.words,
        facet_names=tuple(names),
        vectors=append_given_facets(learned, options.experts, given, data.given_values),
        word_vectors=np.pad(word_vectors, [(0, 0), (0, given_dims)]),
        gate=np.pad(gate, given_rows),
        errors=np.pad(errors, given_rows, constant_values=errors.max()),
        tokenizer=data.tokenizer,
        provenance=_provenance(data, options, names),
        seeds=_seeds_used(data, options, names),
        converged=last_change < _TOLERANCE,
        _salience=fitted.salience,
        _fold_in=fold_in,
        _key_words=KeyWords.of(data.counts, np.unique(np.concatenate(top_words))),
        _claims=fitted.claims,
        _presence=learned_presence(data.counts, fitted.claims, data.vectors),
        _given=tuple(given.values()),
        _anchors=None if fitted.anchors is None else fitted.anchors.astype(np.float16),
        _named_count=fitted.named_count,
        _thesaurus=data.thesaurus,
    )


def given_columns(data: Data, options: AnyOptions) -> dict[str, Column]:
    """Returns the given facets. Those of a warm start come first, and keep their coordinates."""
    columns = {} if data.start is None else origins_of(data.start).given
    for name in columns:
        require(
            name in data.given_values, f"start has the given facet {name!r}. Give its values again."
        )
    for name, values in data.given_values.items():
        if name in columns:
            columns[name] = columns[name].with_new_classes(name, values)
        else:
            columns[name] = Column.of(name, values, options.total_dim // options.experts)
    return columns


def _regress_words(
    data: Data, fold_in: FoldIn, vectors: np.ndarray, facet_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Regresses each word's targets on each facet's entity vectors.

    Returns the word vectors [V, D], and the errors [K, V]: the unexplained share of Σ_i t[i,j]².
    """
    targets = make_targets(data.counts, fold_in.target, fold_in.idf)
    mass = np.ones(len(vectors), np.float32) @ with_values(targets, targets.data**2)
    centred = (vectors - vectors.mean(axis=0)) * vectors.any(axis=1, keepdims=True)
    products = np.stack(np.split(targets.T @ centred, facet_count, axis=1))  # [K, V, d]
    grams = np.stack([facet.T @ facet for facet in np.split(centred, facet_count, axis=1)])
    words = products @ np.linalg.pinv(grams, rcond=1e-4, hermitian=True)
    explained = np.einsum("kvd,kvd->kv", words, products) / (mass + 1e-12)
    return np.hstack(list(words)), np.clip(1 - explained, 0, 1)


def _learned_names(
    fitted: Fitted, word_vectors: np.ndarray, data: Data, options: AnyOptions
) -> list[str]:
    """Returns the K facets' names. A discovered facet is named after its words, or numbered."""
    if not isinstance(options, Options):  # The paper's gate is too unsure for its words to be apt.
        return [f"facet {facet}" for facet in range(options.experts)]

    names = supervision.facet_names(data, options)
    has_real_words = data.has_words and not all(word.isdecimal() for word in data.words)
    is_familiar = familiar_mask(data)
    # A name should fit many entities, so it favours common words more than `Model.top_words` does.
    aptness = fitted.salience * np.sqrt(document_frequency(data.counts))
    if is_familiar.any():
        aptness *= is_familiar
    vectors_by_facet = np.split(word_vectors, options.experts, axis=1)
    for facet in range(len(names), options.experts):
        candidates = top_columns(fitted.gate[facet] * (aptness > 0), aptness, _NAME_CANDIDATES)
        columns = _of_different_values(candidates, vectors_by_facet[facet])[:_WORDS_IN_A_NAME]
        name = "-".join(data.words[column] for column in columns)
        is_usable = has_real_words and name != "" and not name.isdecimal()
        is_taken = name in names or name in data.given
        names.append(name if is_usable and not is_taken else f"facet {facet}")
    return names


def _of_different_values(columns: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Moves to the end of `columns` each word that stands for the same value as an earlier one."""
    directions = unit_rows(vectors[columns])
    is_same_value = directions @ directions.T > _SAME_VALUE
    repeats_earlier_word = np.triu(is_same_value, 1).any(axis=0)
    return columns[np.argsort(repeats_earlier_word, kind="stable")]


def _seeds_used(
    data: Data, options: AnyOptions, names: Sequence[str]
) -> tuple[tuple[str, ...], ...]:
    """Returns each facet's seeds that the vocabulary has, or else its seeds in a warm start."""
    seeds = {} if data.start is None else dict(zip(names, data.start.seeds, strict=False))
    if isinstance(options, Options):
        for name, columns_by_seed in supervision.seed_columns(data, options.seeds).items():
            known_seeds = [seed for seed, columns in columns_by_seed.items() if columns]
            seeds[name] = tuple(data.tokenizer.lower(seed) for seed in known_seeds)
    return tuple(seeds.get(name, ()) for name in names)


def _provenance(data: Data, options: AnyOptions, names: Sequence[str]) -> Provenance:
    """Records what this fit was given, on top of what a warm start had recorded."""
    read_with = dict(data.read_with)
    column_by_facet = {name: name for name in [*data.given, *data.taught]}
    skill_by_facet: dict[str, float | None] = {}
    if data.start is not None:
        earlier = data.start.provenance
        skill_by_facet.update(zip(data.start.facet_names, earlier.skills, strict=False))
        read_with = {**earlier.read_with, **data.read_with}
        for name, column in zip(data.start.facet_names, earlier.columns, strict=False):
            if column:
                column_by_facet[name] = column
    excluded = {}
    if isinstance(options, Options):
        excluded = supervision.exclusions(data, options)
        for name in options.named_facets(data.taught):  # New seeds or labels replace the old ones.
            is_taught = name in data.taught
            skill_by_facet[name] = supervision.held_out_skill(data, name) if is_taught else None
    return Provenance(
        read_with=read_with,
        settings=storable_settings(options, without=("seeds", "exclude")),
        edited_equations=describe_edits(options.equations),
        columns=tuple(column_by_facet.get(name, "") for name in names),
        excluded=tuple(excluded.get(name, ()) for name in names),
        skills=tuple(skill_by_facet.get(name) for name in names),
        teachers=data.teachers,
    )
