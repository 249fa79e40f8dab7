"""Are a model's senses real? Its agreement with people's, and which words it splits."""

import collections
import warnings
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.special import entr

from embedcore.corpus import Corpus
from embedcore.errors import require
from embedcore.io.senses import LabelledUses
from mixtures.inventory import as_tokens
from mixtures.model import Model
from mixtures.uses import stretches


class SenseModel(Protocol):
    """A Model, or a baseline that answers the same three questions."""

    def __contains__(self, word: Any) -> bool: ...

    def senses(self, word: str) -> Mapping[int, float]: ...

    def disambiguate_all(self, uses: Iterable[tuple[str, Any, int | None]]) -> np.ndarray: ...


class Agreement(NamedTuple):
    """Each is a mean over the words that have two or more labelled senses, and 1 at best."""

    ari: float  # The adjusted Rand index (Hubert & Arabie 1985). Chance is 0.
    v_measure: float  # Rosenberg & Hirschberg 2007. It favours many senses.
    paired_f: float  # Over the pairs of uses that share a sense. It favours few.


def unknown_targets(uses: LabelledUses, vocabulary: Container[str]) -> list[str]:
    """The words of `uses` that a model lacks. It is an error if those are all of them."""
    targets = dict.fromkeys(uses.words)
    unknown = [word for word in targets if word not in vocabulary]
    require(
        len(unknown) < len(targets),
        f"{uses.source}: the model has none of the words, such as {_some(unknown)}. Write each "
        "as it stands in the corpus, with no part of speech.",
    )
    return unknown


def _some(words: Sequence[str]) -> str:
    return ", ".join(map(repr, words[:5]))


def likeliest_senses(model: SenseModel, uses: LabelledUses) -> np.ndarray:
    """[uses]. A word that the model lacks has the one sense 0, and is named in a warning."""
    if unknown := unknown_targets(uses, model):
        message = f"{uses.source}: the model lacks {len(unknown):,} of the words: {_some(unknown)}."
        warnings.warn(f"{message} All of their uses count as one sense.", stacklevel=2)
    rows = [row for row, word in enumerate(uses.words) if word in model]
    chosen = np.zeros(len(uses.words), int)
    known = ((uses.words[row], *uses.contexts[row]) for row in rows)
    chosen[rows] = model.disambiguate_all(known).argmax(axis=1)
    return chosen


def sense_scores(model: SenseModel, uses: LabelledUses) -> Agreement:
    """Between the labelled senses in `uses`, from `read_uses`, and the model's likeliest."""
    scores = list(scores_by_word(model, uses).values())
    return Agreement(*(np.mean(scores, axis=0).tolist() if scores else [np.nan] * 3))


def scores_by_word(model: SenseModel, uses: LabelledUses) -> dict[str, Agreement]:
    """`sense_scores` of each word that has two or more labelled senses."""
    rows_of, chosen = collections.defaultdict(list), likeliest_senses(model, uses)
    for row, word in enumerate(uses.words):
        rows_of[word].append(row)
    tables = {
        word: _contingency([uses.senses[row] for row in rows], chosen[rows])
        for word, rows in rows_of.items()
    }
    return {word: Agreement(*_agreement(table)) for word, table in tables.items() if len(table) > 1}


def sense_agreement(model: SenseModel, uses: LabelledUses) -> float:
    """The ARI of `sense_scores`."""
    return sense_scores(model, uses).ari


def semeval_key(model: SenseModel, uses: LabelledUses) -> Iterator[str]:
    """A line for each use, as SemEval's scorers read them: `rock rock.3 rock.sense1`.

    The uses of each word are numbered from 1, in their order.
    """
    seen: dict[str, int] = collections.Counter()
    for word, sense in zip(uses.words, likeliest_senses(model, uses), strict=True):
        seen[word] += 1
        item = "_".join(word.split())
        yield f"{item} {item}.{seen[word]} {item}.sense{sense}"


def stability(first: Model, second: Model, corpus: Corpus, words: int = 300) -> tuple[float, float]:
    """Between two models of one corpus, over a sample of the words that either splits.

    Returns the share that have as many senses in both, and the mean ARI between their tags.
    """
    split, rng = (
        sorted(first._split_sizes.keys() | second._split_sizes.keys()),
        np.random.default_rng(0),
    )
    same = np.mean([len(first.senses(word)) == len(second.senses(word)) for word in split])
    rows = [corpus.words.index(word) for word in rng.permutation(split)[:words]]
    positions = rng.permutation(np.flatnonzero(np.isin(corpus.tokens, rows)))
    owners, scores = corpus.tokens[positions], []
    for row in rows:
        windows = stretches(corpus.tokens, corpus.ends, positions[owners == row][:100])
        found = [
            (corpus.words[row], *use) for use in zip(*as_tokens(windows, corpus.words), strict=True)
        ]
        tags = (model.disambiguate_all(found).argmax(axis=1) for model in (first, second))
        scores.append(_agreement(_contingency(*tags))[0])
    return float(same), float(np.mean(scores))


def _contingency(labels: Any, chosen: Any) -> np.ndarray:
    rows, columns = (np.unique(each, return_inverse=True)[1] for each in (labels, chosen))
    table = np.zeros((rows.max() + 1, columns.max() + 1))
    np.add.at(table, (rows, columns), 1)
    return table


def _agreement(table: np.ndarray) -> tuple[float, float, float]:
    """scikit-learn's scores, which take a hundred times as long on a word's few uses."""
    margins = table, table.sum(axis=1), table.sum(axis=0), table.sum()
    both, labelled, chosen, pairs = (np.sum(each * (each - 1)) for each in margins)
    expected, most = labelled * chosen / max(pairs, 1), (labelled + chosen) / 2
    joint, *apart = (entr(each / table.sum()).sum() for each in margins[:3])
    ari = (both - expected) / (most - expected) if most > expected else 1.0
    return ari, 2 - 2 * joint / sum(apart) if sum(apart) else 1.0, both / most if most else 1.0


def split_share(model: SenseModel, words: Iterable[str]) -> float:
    """Of those `words` that the model knows, the share that have more than one sense."""
    are_split = [len(model.senses(word)) > 1 for word in words if word in model]
    return float(np.mean(are_split)) if are_split else np.nan


def mean_parameters(model: Model) -> float:
    """How many numbers a word's means take, on average. Spare components are not stored."""
    _, components, dim = model.params.means.shape
    return float(dim * (components if model.inventory is None else model.inventory.sizes.mean()))
