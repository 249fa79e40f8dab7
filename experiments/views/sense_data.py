"""What the script of the senses' page knows: each sense, its examples, and how to tag a text."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from embedcore.search import unit_rows
from experiments.views import packing
from experiments.views.packing import cost, packed, packed_rows
from mixtures import Model, disambiguation, inventory, uses
from mixtures.ellipses import DEVIATIONS, NEIGHBOURS
from mixtures.neighbours import SenseTable

_LEAST_EXAMPLE_COUNT = 40  # A rarer word's neighbours are noise.
_SHARE_FOR_QUOTES = 0.2  # Of the page, if the words alone could fill it.
_MOST_FOR_TAGGER = 0.6  # Its network grows as the square of the dimensions.
_SPLIT_FIRST = 30  # A split word is quoted as readily as a plain one that is so much commoner.
_NEXT_QUOTE = 12  # A word's next example is worth so much less than the one before.
_SHORT_REACH = 6  # Tokens on either side. Only the featured words' examples are whole.


def sense_data(model: Model, featured: Sequence[str], quotes: bool) -> dict[str, Any]:
    """A cell is one row of the model's `SenseTable`: a sense, or a trained component."""
    table, counts, room = model._table, np.asarray(model.counts), packing.MAX_BYTES
    dim, variances = table.params.means.shape[2], table.params.log_variances.shape[2]
    tagger = _split_tagger(model.inventory) if model.inventory else _trained_tagger(model, table)
    if cost(tagger) > room * _MOST_FOR_TAGGER:
        tagger = {}
    room -= cost(tagger)
    quotes = bool(quotes and model.inventory and model.inventory.examples.size)
    for_words = room * (1 - _SHARE_FOR_QUOTES * quotes)

    width = model.inventory.centres.shape[1] if model.inventory and tagger else 0
    numbers = table.sizes * (dim + variances + width * (table.sizes > 1))
    extras = table.sizes * (packing.SCALE_DIGITS * (1 + (table.sizes > 1)) + 3) + 3
    order = np.argsort(-counts, kind="stable")
    costs = (extras[row] + numbers[row] + cost(model.words[row]) for row in order)
    rows = order[: packing.count_that_fit(costs, for_words)]
    words, sizes = [model.words[row] for row in rows], table.sizes[rows]
    used = cost(words) + np.sum(extras[rows] + numbers[rows])
    digits = 2 if used + numbers[rows].sum() <= for_words else 1
    room -= used + (digits - 1) * numbers[rows].sum()

    owners, components = np.nonzero(inventory.in_use(sizes, table.weights.shape[1]))
    cells = rows[owners], components
    if not tagger:
        word_weights = np.zeros(len(counts))
    elif model.inventory:
        centres = (model.inventory.first_centres[cells[0]] + components)[sizes[owners] > 1]
        tagger["centres"] = packed_rows(model.inventory.centres[centres], digits)
        word_weights = uses.Lexicon.of(table.vectors, counts).weights
        # The network knows a frequent word by its row in the model, which need not be by count.
        frequent = rows[: np.flatnonzero(rows < tagger["frequentWords"]).max(initial=-1) + 1]
        tagger["rows"] = packed(np.minimum(frequent, tagger["frequentWords"]), 3)
    else:
        word_weights = model._reader._disambiguator._informativeness
    common = set(words[: np.count_nonzero(counts >= _LEAST_EXAMPLE_COUNT)])
    spelt = [model.words[model.index(word)] for word in featured if word in model]
    sound = [word for word in spelt if word in common] or words[:1]
    return {
        "names": words,
        "omitted": len(model.words) - len(words),
        "first": words.index(max(sound, key=lambda word: len(model.senses(word)) > 1)),
        "sizes": packed(sizes, 1),
        "senses": packed(components if model.inventory else table.sense_of[cells], 1),
        "weights": packed(table.weights[cells], 2),
        "means": packed_rows(table.params.means[cells], digits),
        "logVariances": packed(table.params.log_variances[cells], digits),
        "wordWeights": packed(word_weights[rows], 2),
        "examples": _examples(model, rows, set(sound), room) if quotes else {},
        "tokenizer": {"name": model.tokenizer.name, "hasPhrases": bool(model.tokenizer.phrases)},
        "tagger": tagger,
        "deviations": DEVIATIONS,
        "neighbours": NEIGHBOURS,
    }


def _examples(model: Model, rows: np.ndarray, featured: set[str], room: int) -> dict[str, Any]:
    """By a word's place in the page, the stretches of each of its senses, until `room` is full."""
    assert model.inventory
    words, most = [model.words[row] for row in rows], model.inventory.examples.shape[1]
    worth = model.counts[rows] * np.where(model.inventory.sizes[rows] > 1, _SPLIT_FIRST, 1.0)
    worth[[word in featured for word in words]] = np.inf
    wanted = np.argsort(-np.ravel(worth[:, None] / _NEXT_QUOTE ** np.arange(most)), kind="stable")
    examples: dict[str, list[list[str]]] = {}
    for place, number in zip(*divmod(wanted, most), strict=True):
        word, key = words[place], str(place)
        own = [texts[: number + 1] for texts in model.examples(word).values()]
        if word not in featured:
            own = [[_shortened(text, word) for text in texts] for texts in own]
        room -= cost(own) - (cost(examples[key]) if key in examples else -cost(key))
        if room < 0:
            break
        examples[key] = own
    return examples


def _shortened(text: str, word: str) -> str:
    tokens = text.split(" ")
    places = (place for place, token in enumerate(tokens) if token == word)
    middle = min(places, key=lambda place: abs(2 * place + 1 - len(tokens)), default=0)
    return " ".join(tokens[max(0, middle - _SHORT_REACH) : middle + _SHORT_REACH + 1])


def _split_tagger(senses: inventory.Inventory) -> dict[str, Any]:
    """For `split_tagger.js`."""
    if senses.encoder is None:
        return {"frequentWords": 0}
    network, *projections, attention = senses.encoder
    matrices = {name: np.atleast_2d(array) for name, array in network._asdict().items()}
    for name, (centre, matrix) in zip(["topic", "slot"], projections, strict=True):
        matrices |= {f"{name}Centre": centre[None], f"{name}Matrix": matrix}
    return {
        "matrices": {name: packed_rows(matrix, 2) for name, matrix in matrices.items()},
        "frequentWords": len(network.frequent) - 1,
        "reach": uses.REACH,
        "near": uses.NEAR.tolist(),
        "nearness": np.asarray(attention.nearness).tolist(),
        "beyond": float(attention.beyond),
        "topicWeight": uses._TOPIC_WEIGHT,
        "variance": float(senses.variance),
        "halfTrusted": float(attention.half_trusted),
    }


def _trained_tagger(model: Model, table: SenseTable) -> dict[str, Any]:
    """For `trained_tagger.js`. The background's words may be too rare for the page to hold."""
    background = model._reader._disambiguator._background
    directions = unit_rows(table.params.means[background])
    return {
        "background": packed_rows(directions.reshape(-1, directions.shape[2]), 1),
        "backgroundWeights": packed(table.weights[background], 2),
        "backgroundWords": len(background),
        "reach": disambiguation._REACH,
        "concentration": disambiguation._CONCENTRATION,
        "trust": disambiguation._TRUST,
    }
