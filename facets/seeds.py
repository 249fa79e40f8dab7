"""From the seeds that a user typed to columns of the vocabulary."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from embedcore.errors import UnknownNameError, require
from embedcore.names import NameIndex
from facets.data import Data
from facets.labels import check_facet_name
from facets.targets import document_frequency

Seeds = Mapping[str, Sequence[str]]


def checked_seeds(given: Seeds) -> dict[str, tuple[str, ...]]:
    """Each facet's seeds, once each. A string is split at white space."""
    seeds = {}
    for name, listed in given.items():
        words = listed.split() if isinstance(listed, str) else listed
        require(len(words), f"The facet {name!r} has no seed words.")
        check_facet_name(name)
        seeds[name] = tuple(dict.fromkeys(map(str, words)))
    every = [word for words in seeds.values() for word in set(map(str.lower, words))]
    repeated = sorted({word for word in every if every.count(word) > 1})
    require(not repeated, f"A word can seed only one facet: {', '.join(repeated)}.")
    return seeds


def checked_exclusions(given: Seeds, seeds: Seeds) -> dict[str, tuple[str, ...]]:
    excluded = {name: checked_seeds({name: own})[name] for name, own in given.items() if len(own)}
    for name, words in excluded.items():
        both = set(map(str.lower, words)).intersection(map(str.lower, seeds.get(name, ())))
        require(not both, f"The facet {name!r} both has and excludes {', '.join(sorted(both))}.")
    return excluded


def seed_columns(data: Data, seeds: Seeds) -> dict[str, dict[str, list[int]]]:
    """For each seed of each facet, the columns of its known words, the rarest first.

    A phrase has several. A seed has none if any of its words is unknown, stop words aside.
    """
    if not seeds:
        return {}
    frequency = document_frequency(data.counts)
    # Where the vocabulary keeps case, a seed finds the commonest spelling.
    key = data.tokenizer.key
    column = {key(data.words[at]): int(at) for at in np.argsort(frequency, kind="stable")}

    def find(seed: str) -> list[int]:
        tokens = data.tokenizer(seed)
        joined = [whole for whole in map(key, (seed, "_".join(tokens))) if whole in column]
        parts = joined[:1] or list(map(key, data.tokenizer.bag(tokens)))
        known = {column[part] for part in parts} if column.keys() >= set(parts) else set()
        return sorted(known, key=lambda at: (frequency[at], at))

    return {name: {seed: find(seed) for seed in own} for name, own in seeds.items()}


def unknown_seeds(data: Data, seeds: Seeds) -> dict[str, list[str]]:
    """The seeds that the vocabulary lacks, for each facet that has any."""
    unknown = {
        name: [seed for seed, columns in own.items() if not columns]
        for name, own in seed_columns(data, seeds).items()
    }
    return {name: own for name, own in unknown.items() if own}


def explain_unknown(data: Data, seeds: Iterable[str]) -> str:
    """A sentence for each of `seeds`, with close matches in the vocabulary."""
    index, sentences = NameIndex(data.words, "seed word"), []
    for seed in seeds:
        try:
            index[seed]
        except UnknownNameError as error:
            sentences.append(str(error))
    return " ".join([*sentences, "Stop words and those under min_count are left out."])
