"""From what an algorithm learned to a Model. In NumPy: it would not repay a compilation."""

from typing import Any, NamedTuple

import numpy as np

from embedcore.search import top_k
from facets.columns import Column
from facets.data import Data
from facets.encoder import Encoder
from facets.key_words import KeyWords, presence
from facets.model import Model
from facets.options import AnyOptions, Options
from facets.reading import with_columns
from facets.seeds import seed_columns
from facets.supervision import facet_names
from facets.targets import make_targets, with_values

_NAMING_WORDS = 3
_KEY_WORDS = 256  # Of each facet, for `Model.explain`.


class Fitted(NamedTuple):
    encoder: Encoder  # Not yet calibrated.
    raw: np.ndarray  # [N, D]: what it gives for the training entities.
    gate: np.ndarray  # [K, V]
    salience: Any  # [V]
    claims: Any  # [K, V]: from 0 to 1, how surely each word speaks of each facet.
    own_words: tuple[np.ndarray, np.ndarray] | None = None  # Word vectors [V, D] and ε, if learned.
    anchors: np.ndarray | None = None  # [K, V, d + 1], with the nearness last.
    named: int = 0


def build_model(fitted: Fitted, data: Data, options: AnyOptions, change: float) -> Model:
    count, dim = options.experts, options.total_dim // options.experts
    encoder = fitted.encoder.calibrated(fitted.raw[data.described], count)
    learned = encoder.normalized(fitted.raw * data.described[:, None])
    earlier = {} if data.start is None else data.start._given_by_name
    columns = {
        name: earlier[name].extended(name, own) if name in earlier else Column.of(name, own, dim)
        for name, own in data.given.items()
    }
    vectors = with_columns(learned, count, columns, data.given)
    word_vectors, errors = fitted.own_words or _regress_words(data, encoder, learned, count)
    extra = [(0, len(columns)), (0, 0)]

    ranked = [top_k(gate**4 * fitted.salience, _KEY_WORDS) for gate in fitted.gate]
    names = [*_names(ranked, data, options), *columns]
    seeds = dict(zip(names, data.start.seeds, strict=False)) if data.start else {}
    for name, own in seed_columns(data, getattr(options, "seeds", {})).items():
        seeds[name] = tuple(data.tokenizer.lower(seed) for seed in own if own[seed])
    return Model(
        entities=data.entities,
        words=data.words,
        facet_names=tuple(names),
        vectors=vectors,
        word_vectors=np.pad(word_vectors, [(0, 0), (0, dim * len(columns))]),
        gate=np.pad(fitted.gate, extra),
        errors=np.pad(errors, extra, constant_values=errors.max()),
        tokenizer=data.tokenizer,
        naming=data.naming,
        seeds=tuple(seeds.get(name, ()) for name in names),
        converged=bool(change < options.tolerance) if options.tolerance else None,
        _salience=fitted.salience,
        _encoder=encoder,
        _key_words=KeyWords.of(data.counts, np.unique(np.concatenate(ranked))),
        _claims=fitted.claims,
        _presence=presence(data.counts, fitted.claims, data.vectors),
        _given=tuple(columns.values()),
        _anchors=None if fitted.anchors is None else fitted.anchors.astype(np.float16),
        _named=fitted.named,
        _thesaurus=data.thesaurus,
    )


def _names(ranked: list[np.ndarray], data: Data, options: AnyOptions) -> list[str]:
    names = facet_names(data, options) if isinstance(options, Options) else []
    # The paper's gate is too unsure, and a matrix's columns may have no words.
    has_words = isinstance(options, Options) and data.has_words
    has_words = has_words and not all(map(str.isdecimal, data.words))
    for facet in range(len(names), options.experts):
        words = [data.words[word] for word in ranked[facet]]
        words.sort(key=lambda word: len(word.encode()) < 3)  # Initials make no name.
        name = "-".join(words[:_NAMING_WORDS])
        is_usable = has_words and not name.isdecimal() and name not in [*names, *data.given]
        names.append(name if is_usable else f"facet {facet}")
    return names


def _regress_words(
    data: Data, encoder: Encoder, vectors: np.ndarray, count: int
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
