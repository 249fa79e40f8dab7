"""From what an algorithm learned to a Model. In NumPy: it would not repay a compilation."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from embedcore.arrays import unit_rows
from embedcore.errors import InputError
from embedcore.fingerprints import describe_edits
from embedcore.provenance import storable_settings
from facets.counts import make_targets, with_values
from facets.data import Data
from facets.model import Model, origins_of
from facets.options import AnyOptions, Options
from facets.query.explain import KeyWords, learned_presence, top_columns
from facets.query.fold_in import FoldIn
from facets.query.given_columns import Column, append_given_facets
from facets.storage import Provenance
from facets.training.discovery import is_filler
from facets.training.supervision import exclusions, facet_names, seed_columns

_NAMING_WORDS, _NAMES_AMONG = 3, 30
_SAME_VALUE = 0.8  # Two words at such a cosine in a facet say the same, as "shoe" and "lace" do.
_KEY_WORDS = 256  # Of each facet, for `Model.explain`.
_TOLERANCE = 0.05  # EM has converged if its last round moved less than this share of the words.
# Normalizing turns a facet's length x into x / √(x² + this · the mean of x²). So the facets even
# out, and yet a facet in which an entity is faint stays faint.
_EVENING = 0.3
_PAPER_EVENING = 1.0  # The same for the paper's method, which normalizes only if asked to.


class Fitted(NamedTuple):
    encoder: FoldIn  # Not yet calibrated.
    raw: np.ndarray  # [N, D]: what it gives for the training entities.
    gate: np.ndarray  # [K, V]
    salience: Any  # [V]
    claims: Any  # [K, V]: from 0 to 1, how surely each word speaks of each facet.
    own_words: tuple[np.ndarray, np.ndarray] | None = None  # Word vectors [V, D] and ε, if learned.
    anchors: np.ndarray | None = None  # [K, V, d + 1], with the nearness last.
    named: int = 0


def build_model(fitted: Fitted, data: Data, options: AnyOptions, change: float) -> Model:
    count, dim = options.experts, options.total_dim // options.experts
    evening = _EVENING if isinstance(options, Options) else _PAPER_EVENING
    encoder = fitted.encoder.calibrated(fitted.raw[data.described], count, evening)
    learned = encoder.normalized(fitted.raw * data.described[:, None])
    columns = given_columns(data, options)
    vectors = append_given_facets(learned, count, columns, data.given_values)
    word_vectors, errors = fitted.own_words or _regress_words(data, encoder, learned, count)
    extra = [(0, len(columns)), (0, 0)]

    ranked = [top_columns(gate, fitted.salience, _KEY_WORDS) for gate in fitted.gate]
    names = [*_names(ranked, word_vectors, data, options), *columns]
    seeds = dict(zip(names, data.start.seeds, strict=False)) if data.start else {}
    for name, own in seed_columns(data, getattr(options, "seeds", {})).items():
        seeds[name] = tuple(data.tokenizer.lower(seed) for seed in own if own[seed])
    return Model(
        entities=data.entities,
        words=data.words,
        facet_names=tuple(names),
        vectors=vectors,
        word_vectors=np.pad(word_vectors, [(0, 0), (0, dim * len(columns))]),
        gate=np.pad(fitted.gate * data.has_words, extra),
        errors=np.pad(errors, extra, constant_values=errors.max()),
        tokenizer=data.tokenizer,
        provenance=_provenance(data, options, names),
        seeds=tuple(seeds.get(name, ()) for name in names),
        converged=bool(change < _TOLERANCE),
        _salience=fitted.salience,
        _fold_in=encoder,
        _key_words=KeyWords.of(data.counts, np.unique(np.concatenate(ranked))),
        _claims=fitted.claims,
        _presence=learned_presence(data.counts, fitted.claims, data.vectors),
        _given=tuple(columns.values()),
        _anchors=None if fitted.anchors is None else fitted.anchors.astype(np.float16),
        _named_count=fitted.named,
        _thesaurus=data.thesaurus,
    )


def _provenance(data: Data, options: AnyOptions, names: Sequence[str]) -> Provenance:
    """All that `start` knew, and then what this fit was given."""
    earlier, columns = Provenance(), {name: name for name in data.taught}
    if data.start is not None:
        earlier = data.start.provenance
        known = zip(data.start.facet_names, earlier.columns, strict=False)
        columns |= {name: column for name, column in known if column}
    excluded = exclusions(data, options) if isinstance(options, Options) else {}
    return Provenance(
        read_with={**earlier.read_with, **data.read_with},
        settings=storable_settings(options, without=("seeds", "exclude")),
        edited_equations=describe_edits(options.equations),
        columns=tuple(columns.get(name, name if name in data.given else "") for name in names),
        excluded=tuple(excluded.get(name, ()) for name in names),
        teachers=data.teachers,
    )


def given_columns(data: Data, options: AnyOptions) -> dict[str, Column]:
    """After `start`, its own come first and keep their coordinates."""
    columns = {} if data.start is None else origins_of(data.start).given
    for name in columns.keys() - data.given_values.keys():
        raise InputError(f"start has the given facet {name!r}. Give its values again.")
    dim = options.total_dim // options.experts
    for name, own in data.given_values.items():
        if name in columns:
            columns[name] = columns[name].with_new_classes(name, own)
        else:
            columns[name] = Column.of(name, own, dim)
    return columns


def _names(
    ranked: list[np.ndarray], word_vectors: np.ndarray, data: Data, options: AnyOptions
) -> list[str]:
    """A discovered facet is named by top words that stand for different values of it."""
    names = facet_names(data, options) if isinstance(options, Options) else []
    # The paper's gate is too unsure, and a matrix's columns may have no words.
    has_words = isinstance(options, Options) and data.has_words
    has_words = has_words and not all(map(str.isdecimal, data.words))
    filler, blocks = is_filler(data), np.split(word_vectors, options.experts, axis=1)
    for facet in range(len(names), options.experts):
        columns = ranked[facet][np.argsort(filler[ranked[facet]], kind="stable")][:_NAMES_AMONG]
        directions = unit_rows(blocks[facet][columns])
        repeats = np.triu(directions @ directions.T > _SAME_VALUE, 1).any(axis=0)
        columns = columns[np.lexsort((repeats, filler[columns]))]
        name = "-".join(data.words[word] for word in columns[:_NAMING_WORDS])
        is_usable = has_words and name and not name.isdecimal()
        names.append(name if is_usable and name not in [*names, *data.given] else f"facet {facet}")
    return names


def _regress_words(
    data: Data, encoder: FoldIn, vectors: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The word vectors [V, D] that best predict the targets from each facet's entity vectors.

    Also the share of each word's squared targets that each facet leaves, [K, V].
    """
    targets = make_targets(data.counts, encoder.target, encoder.idf)
    mass = np.ones(len(vectors), np.float32) @ with_values(targets, targets.data**2)
    centred = (vectors - vectors.mean(axis=0)) * vectors.any(axis=1, keepdims=True)
    products = np.stack(np.split(targets.T @ centred, count, axis=1))
    grams = np.stack([block.T @ block for block in np.split(centred, count, axis=1)])
    words = products @ np.linalg.pinv(grams, rcond=1e-4, hermitian=True)
    explained = np.einsum("kvd,kvd->kv", words, products) / (mass + 1e-12)
    return joined(words), np.clip(1 - explained, 0, 1)


def joined(blocks: Any) -> np.ndarray:
    """[K, rows, d] as [rows, K·d]."""
    return np.concatenate(list(blocks), axis=1)
