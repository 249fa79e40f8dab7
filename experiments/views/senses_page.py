"""What the script of the senses' page knows: each sense, its examples, and how to tag a text."""

import collections
import dataclasses
import functools
import itertools
import string
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from embedcore.arrays import top_k, unit_rows
from embedcore.corpus import GAP
from embedcore.languages import stop_list, stop_list_names
from experiments.views import page_data
from experiments.views.page_data import cost, packed, packed_rows
from mixtures import Model
from mixtures.ellipses import DEVIATIONS, NEIGHBOURS
from mixtures.model import sense_table, text_reader
from mixtures.senses import context_encoder, inventory, tag

_LEAST_COUNT = 40  # Of the word that the page opens on. A rarer one's neighbours are noise.
_MOST_FOR_TAGGER = 0.6  # Of the page. Its network grows as the square of the dimensions.
_BRIEF_REACH = 6  # Tokens on either side of the word, where whole examples would not fit.
_TWICE_QUOTED = 4000  # There, so many common words have two examples a sense, and the rest one.
_TOKEN_BYTES = 7  # Roughly, with its space.
_LEAST_SENTENCE = 8  # Tokens.
_PROSE_SHARE = 0.35  # Running prose has at least this share of function words, and a list has few.
_ENGLISH_CLITICS = ("s", "t", "d", "m", "ll", "re", "ve")  # What is left after an apostrophe.
# For the tagger's box to open with, by the word whose sense each one shows.
_SENTENCES = {
    "rock": "The band played rock music at a concert in the city.",
    "star": "The planet moves around a bright star in our galaxy.",
    "bank": "The town was built on the north bank of the river.",
    "plane": "The pilot landed the plane at the airport.",
    "apollo": "The crew of Apollo landed on the Moon.",
    "state": "Water is in a solid state at a low temperature.",
    "field": "The magnetic field of the Earth is very weak.",
    "power": "The king came to power after a long war.",
}


def sense_data(model: Model, featured: Sequence[str]) -> dict[str, Any]:
    """As many of the commonest words as fit. The page opens on the first ambiguous of `featured`.

    A cell is one entry of the model's `SenseTable`: a sense, or a trained component.
    """
    table, counts, senses = sense_table(model), np.asarray(model.counts), model.inventory
    tagger = _split_tagger(senses) if senses else _trained_tagger(model)
    tagger = tagger if cost(tagger) < page_data.MAX_BYTES * _MOST_FOR_TAGGER else {}
    names = {word: dict(own) for word, own in model.sense_names.items()}
    function_words = _function_words(model)
    room = page_data.MAX_BYTES - cost(tagger) - cost(names) - cost(sorted(function_words))

    gaussian = table.params.means.shape[2] + table.params.log_variances.shape[2]
    boundary = senses.centres.shape[1] if senses and tagger else 0
    numbers = table.sizes * gaussian + (table.sizes - 1) * boundary
    extras = (3 * table.sizes - 2) * page_data.SCALE_DIGITS + 3 * table.sizes + 4
    sound = [model.index(word) for word in featured if word in model]
    sound = [row for row in sound if counts[row] >= _LEAST_COUNT]
    quoted = _quoter(model, set(sound), room - np.sum(2 * numbers + extras))

    def cost_of(row: int) -> int:
        return extras[row] + numbers[row] + cost([model.words[row], quoted(row)]) - 2

    wanted = [*sound, *map(model.index, names), *np.argsort(-counts, kind="stable").tolist()]
    costs = page_data.those_that_fit(map(cost_of, order := list(dict.fromkeys(wanted))), room)
    rows = np.sort(order[: len(costs)])
    words, sizes = [model.words[row] for row in rows], table.sizes[rows]
    digits = 2 if sum(costs) + numbers[rows].sum() <= room else 1

    owners, components = np.nonzero(inventory.sense_mask(sizes, table.weights.shape[1]))
    cells = rows[owners], components
    if tagger and senses:
        tagger |= _of_words(senses, rows, tagger["frequentWords"], digits)
        tagger["wordWeights"] = packed(text_reader(model).lexicon.weights[rows], 2)
    elif tagger:
        tagger["wordWeights"] = packed(text_reader(model).trained_tagger.informativeness[rows], 2)
    first = max(sound or order[:1], key=lambda row: len(table.senses(row)) > 1)
    examples, reads = list(map(quoted, rows.tolist())), model.tokenizer
    on_page = set(words)
    shown_first = [row for row in dict.fromkeys([first, *sound]) if model.words[row] in on_page]
    examples_by_word = {model.words[row]: quoted(row) for row in shown_first}
    return {
        "names": words,
        "omitted": len(model.words) - len(words),
        "first": int(rows.searchsorted(first)),
        "sizes": packed(sizes, 1),
        "senses": packed(components if senses else table.sense_of[cells], 1),
        "senseNames": list(names.items()),
        "weights": packed(table.weights[cells], 2),
        "means": packed_rows(table.params.means[cells], digits),
        "logVariances": packed(table.params.log_variances[cells], digits),
        "examples": examples if any(map(any, examples)) else [],
        "marksGaps": bool(senses and np.any(senses.examples == GAP)),
        "tokenizer": {
            "name": reads.name,
            "language": reads.language,
            "phrases": any(reads.phrases),
        },
        "tagger": tagger,
        "sentence": _first_sentence(model, on_page, examples_by_word, function_words),
        "functionWords": sorted(function_words & on_page),
        "deviations": DEVIATIONS,
        "neighbours": NEIGHBOURS,
    }


def _function_words(model: Model) -> set[str]:
    """The model's words such as "the" and "we", by the stop list that covers most of its corpus."""
    lowered = [model.tokenizer.lower(word) for word in model.words]
    frequency: collections.Counter[str] = collections.Counter()
    for word, count in zip(lowered, np.asarray(model.counts).tolist(), strict=True):
        frequency[word] += count
    lists = {name: set(stop_list(name)) for name in stop_list_names() if name != "scikit-learn"}
    lists["english"].update(_ENGLISH_CLITICS)
    listed = max(lists.values(), key=lambda words: sum(frequency[word] for word in words))
    # A phrase is one if all its words are, and so is a token of punctuation alone.
    parts = (word.strip(string.punctuation).replace("_", " ").split() for word in lowered)
    return {word for word, own in zip(model.words, parts, strict=True) if listed.issuperset(own)}


def _first_sentence(
    model: Model,
    on_page: Collection[str],
    examples_by_word: dict[str, list[list[str]]],
    function_words: Collection[str],
) -> str:
    """A text of the page's own words, in which it can tag one.

    The corpus's examples have lost their punctuation and start in mid-sentence, so one of our
    sentences comes first. Failing that, it is the example that reads most like prose.
    """
    external = model.inventory.is_external if model.inventory else None

    def can_tag(word: str) -> bool:
        if word not in on_page or len(model.senses(word)) < 2:
            return False
        return external is None or not external[model.index(word)]

    for word in [*examples_by_word, *_SENTENCES]:
        tokens = model.tokenizer(_SENTENCES.get(word, ""))
        if word in tokens and can_tag(word) and all(token in on_page for token in tokens):
            return _SENTENCES[word]

    def likeness_to_prose(tokens: list[str]) -> tuple[int, float]:
        # Counting each once keeps "the lion the tiger the bear" a list.
        share = len({token for token in tokens if token in function_words}) / len(tokens)
        return min(len(tokens), _LEAST_SENTENCE), min(share, _PROSE_SHARE)

    stretches = [
        stretch
        for word in [*filter(can_tag, examples_by_word)] or examples_by_word
        for example in itertools.chain.from_iterable(examples_by_word[word])
        for stretch in _known_stretches(example, on_page, function_words)
        if word in stretch
    ]
    return " ".join(max(stretches, key=likeness_to_prose, default=[]))


def _known_stretches(
    example: str, on_page: Collection[str], function_words: Collection[str]
) -> Iterator[list[str]]:
    """The runs of words between gaps and words that the page lacks, with no dangling "of the"."""
    for is_known, run in itertools.groupby(example.split(), lambda token: token in on_page):
        tokens = list(run)
        while tokens and tokens[-1] in function_words:
            tokens.pop()
        if is_known:
            yield tokens


def _quoter(model: Model, featured: set[int], room: int) -> Callable[[int], list[list[str]]]:
    """From a word's row to its senses' examples. Short of `room`, they are fewer and briefer."""
    senses = model.inventory
    if not (senses and senses.examples.size):
        return lambda _: []
    is_roomy = _TOKEN_BYTES * np.count_nonzero(senses.examples != context_encoder.BLANK) < room
    middle = senses.examples.shape[2] // 2
    cut = senses.examples[..., max(0, middle - _BRIEF_REACH) : middle + _BRIEF_REACH + 1]
    brief = dataclasses.replace(model, inventory=senses._replace(examples=cut[:, :2]))
    common = set(top_k(model.counts, _TWICE_QUOTED).tolist())

    @functools.cache
    def quoted(row: int) -> list[list[str]]:
        if is_roomy or row in featured:
            return list(model.examples(model.words[row]).values())
        return [own[: 1 + (row in common)] for own in brief.examples(model.words[row]).values()]

    return quoted


def _split_tagger(senses: inventory.Inventory) -> dict[str, Any]:
    """For `split_tagger.js`."""
    if senses.encoder is None:
        return {"frequentWords": 0}
    network, topic, slot, attention = senses.encoder
    matrices = {name: np.atleast_2d(array) for name, array in network._asdict().items()}
    for name, (centre, matrix) in {"topic": topic, "slot": slot}.items():
        matrices |= {f"{name}Centre": centre[None], f"{name}Matrix": matrix}
    return {
        "matrices": {name: packed_rows(matrix, 2) for name, matrix in matrices.items()},
        "attention": {name: np.asarray(own).tolist() for name, own in attention._asdict().items()},
        "frequentWords": len(network.frequent) - 1,
        "reach": context_encoder.REACH,
        "near": context_encoder.NEAR.tolist(),
        "topicWeight": context_encoder.TOPIC_WEIGHT,
    }


def _of_words(
    senses: inventory.Inventory, rows: np.ndarray, frequent: int, digits: int
) -> dict[str, Any]:
    """With one variance for all senses, the log odds of a sense and the first are linear in a use.

    The page holds that line in place of the centres, which saves a row for each word.
    """
    owners, later = np.nonzero(inventory.sense_mask(senses.sizes[rows] - 1, senses.sizes.max()))
    firsts = senses.first_centres[rows[owners]]
    first, own = senses.centres[firsts], senses.centres[firsts + later + 1]
    is_external = np.zeros(0) if senses.is_external is None else senses.is_external[rows]
    return {
        "slopes": packed_rows((own - first) / senses.variance, digits),
        "intercepts": packed(np.sum(first**2 - own**2, axis=1) / (2 * senses.variance), 3),
        "isExternal": packed(is_external, 1),
        "rows": packed(rows[rows < frequent], 3),  # The network knows these by their model's rows.
    }


def _trained_tagger(model: Model) -> dict[str, Any]:
    """For `trained_tagger.js`. The background's words may be too rare for the page to hold."""
    table = sense_table(model)
    background = text_reader(model).trained_tagger.background_rows
    directions = unit_rows(table.params.means[background])
    return {
        "background": packed_rows(directions.reshape(-1, directions.shape[2]), 1),
        "backgroundWeights": packed(table.weights[background], 2),
        "backgroundWords": len(background),
        "reach": tag.TRAINED_REACH,
        "concentration": tag.CONCENTRATION,
        "trust": tag.TRUST,
    }
