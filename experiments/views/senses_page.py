"""The content of a senses model's report, which `templates/senses/` shows.

`template_values` is the entry point. Its largest part is `_script_data`, from which the page's
scripts find neighbours, draw ellipses and tag sentences. As in `SenseTable`, an *entry* is one
Gaussian of one word: a sense, or a trained component.
"""

import collections
import dataclasses
import itertools
import string
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from embedcore.arrays import top_k, unit_rows
from embedcore.corpus import GAP
from embedcore.languages import stop_list, stop_list_names
from embedcore.plotting import PALETTE
from experiments.views import page_data
from experiments.views.page_data import pack, pack_rows, page_bytes
from mixtures import Model, ellipses
from mixtures.model import known_substitutes, sense_table, text_reader
from mixtures.senses import context_encoder, tag
from mixtures.senses.inventory import Inventory, sense_mask

# These caps decide how much the page holds of each word. It then holds the commonest words, up to
# `page_data.MOST_BYTES`.
_MOST_TAGGER_BYTES = 5_800_000  # Its network grows as dim², and reaches this at about dim=500.
_NUMBER_BYTES_AT_12_BITS = 5_500_000  # With the tagger's. Beyond this, vectors get 6 bits.
_MOST_WHOLE_EXAMPLES = 27_000  # They take about 4 MB. With more, or at 6 bits, examples are brief.
_BRIEF_REACH = 6  # A brief example has this many tokens on either side of its word.
_TWICE_QUOTED_WORDS = 4000  # The commonest words have two brief examples a sense, the others one.

_FAMILIAR_WORDS = ("rock", "star", "bank", "plane")  # The page opens on one, if the model split it.
_LEAST_FEATURED_COUNT = 40  # A rarer word's neighbours are noise.
_AMBIGUOUS_WORDS = 40
_OPENING_NEIGHBOURS = 3

_Examples = list[list[str]]  # For each sense of one word, its examples.


def template_values(model: Model, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the variables of `senses/page.html`."""
    ambiguous = [word for word, _ in ellipses.ambiguous_words(model, _AMBIGUOUS_WORDS)]
    featured = [*map(str, settings.get("evaluation.words", ())), *_FAMILIAR_WORDS, *ambiguous]
    data = _script_data(model, featured)

    opening_word = data["names"][data["first"]]
    opening_senses = []
    for sense, share in model.senses(opening_word).items():
        matches = model.most_similar(opening_word, sense, _OPENING_NEIGHBOURS)
        opening_senses.append({"share": share, "neighbours": [word for word, _, _ in matches]})
    return {
        "ambiguous": ambiguous,
        "ambiguous_count": len(sense_table(model).ambiguous_sizes),
        "opening_word": opening_word,
        "opening_senses": opening_senses,
        "data": data,
    }


# The scripts' data


def _script_data(model: Model, featured: Sequence[str]) -> dict[str, Any]:
    """Returns the scripts' `DATA`. The page opens on the first ambiguous word of `featured`."""
    table = sense_table(model)
    inventory = model.inventory
    has_substitutes = inventory is not None and inventory.substitutes is not None
    function_words = _function_words(model)
    sense_names = [(word, dict(names)) for word, names in model.sense_names.items()]
    tagger = _split_tagger(inventory) if inventory else _trained_tagger(model)
    if page_bytes(tagger) > _MOST_TAGGER_BYTES:
        tagger = {}

    number_bytes = _number_bytes(model, bool(tagger), digits=2)
    digits = 2 if page_bytes(tagger) + number_bytes.sum() <= _NUMBER_BYTES_AT_12_BITS else 1
    number_bytes = _number_bytes(model, bool(tagger), digits)

    featured_rows = _featured_rows(model, featured)
    room = page_data.MOST_BYTES - page_bytes([tagger, sense_names, sorted(function_words)])
    examples_by_row: dict[int, _Examples] = {}
    for row, examples in _rows_with_examples(model, featured_rows, digits):
        # Words and their examples vary too much between languages for a cap on their number.
        room -= number_bytes[row] + page_bytes([model.words[row], examples])
        if has_substitutes:
            room -= page_bytes(_substitutes(model, row)) + 1
        if room < 0 and examples_by_row:
            break
        examples_by_row[row] = examples

    rows = np.array(sorted(examples_by_row))
    words = [model.words[row] for row in rows]
    page_words = set(words)
    opening_row = next(iter(examples_by_row))
    all_examples = [examples_by_row[row] for row in rows]
    opening_rows = [row for row in [opening_row, *featured_rows] if row in examples_by_row]
    opening_examples = {model.words[row]: examples_by_row[row] for row in opening_rows}
    if tagger:
        tagger |= _tagger_words(model, rows, tagger.get("frequentWords", 0), digits)
    positions, components = np.nonzero(sense_mask(table.sizes[rows], table.weights.shape[1]))
    entries = (rows[positions], components)  # An index into arrays [words, components, ...].
    return {
        "names": words,
        "omitted": len(model.words) - len(words),
        "first": int(rows.searchsorted(opening_row)),
        "sizes": pack(table.sizes[rows], digits=1),
        "senses": pack(components if inventory else table.sense_of[entries], digits=1),
        "senseNames": sense_names,
        "weights": pack(table.weights[entries], digits=2),
        "means": pack_rows(table.params.means[entries], digits),
        "logVariances": pack(table.params.log_variances[entries], digits),
        "examples": all_examples if any(any(examples) for examples in all_examples) else [],
        "substitutes": [_substitutes(model, row) for row in rows] if has_substitutes else [],
        "marksGaps": inventory is not None and bool(np.any(inventory.examples == GAP)),
        "tokenizer": {
            "name": model.tokenizer.name,
            "language": model.tokenizer.language,
            "phrases": any(model.tokenizer.phrases),
        },
        "tagger": tagger or None,
        "sentence": _opening_sentence(model, page_words, opening_examples, function_words),
        "functionWords": sorted(function_words & page_words),
        "palette": PALETTE,
        "deviations": ellipses.DEVIATIONS,
        "neighbours": ellipses.NEIGHBOURS,
    }


def _substitutes(model: Model, row: int) -> list[list[str]]:
    """Returns the substitutes of each of a word's senses, or [] if it has none."""
    return list(known_substitutes(model, row).values())


def _number_bytes(model: Model, has_tagger: bool, digits: int) -> np.ndarray:
    """Returns [words]: the bytes of each word's packed numbers, if vectors have `digits` digits."""
    table = sense_table(model)
    gaussian_width = table.params.means.shape[2] + table.params.log_variances.shape[2]
    entry_bytes = digits * gaussian_width + page_data.SCALE_DIGITS + 3  # With its sense and weight.
    number_bytes = table.sizes * entry_bytes + 4  # With the word's size, weight and encoder flag.
    if has_tagger and model.inventory:
        slope_bytes = digits * model.inventory.centres.shape[1] + page_data.SCALE_DIGITS
        number_bytes += (table.sizes - 1) * (slope_bytes + 3)  # With the intercept.
    return number_bytes


def _featured_rows(model: Model, featured: Sequence[str]) -> list[int]:
    """Returns the rows of the featured words that are common enough, the first ambiguous first."""
    rows = [model.index(word) for word in featured if word in model]
    rows = [row for row in rows if model.counts[row] >= _LEAST_FEATURED_COUNT]
    ambiguous_rows = [row for row in rows if len(sense_table(model).senses(row)) > 1]
    return list(dict.fromkeys(ambiguous_rows[:1] + rows))


def _rows_with_examples(
    model: Model, featured_rows: list[int], digits: int
) -> Iterator[tuple[int, _Examples]]:
    """Yields each word's row and examples: featured words, then named ones, then the commonest."""
    named_rows = [model.index(word) for word in model.sense_names]
    rows_by_count = np.argsort(-np.asarray(model.counts), kind="stable").tolist()
    rows = dict.fromkeys(featured_rows + named_rows + rows_by_count)
    inventory = model.inventory
    if inventory is None or inventory.examples.size == 0:
        for row in rows:
            yield row, []
        return

    sense_count, examples_a_sense, token_count = inventory.examples.shape
    all_are_whole = digits == 2 and sense_count * examples_a_sense <= _MOST_WHOLE_EXAMPLES
    middle = token_count // 2
    near_tokens = slice(max(0, middle - _BRIEF_REACH), middle + _BRIEF_REACH + 1)
    brief_inventory = inventory._replace(examples=inventory.examples[:, :2, near_tokens])
    brief_model = dataclasses.replace(model, inventory=brief_inventory)
    common_rows = set(top_k(model.counts, _TWICE_QUOTED_WORDS).tolist())
    for row in rows:
        word = model.words[row]
        if all_are_whole or row in featured_rows:
            yield row, list(model.examples(word).values())
        else:
            count = 2 if row in common_rows else 1
            yield row, [examples[:count] for examples in brief_model.examples(word).values()]


# What tagger.js needs


def _split_tagger(inventory: Inventory) -> dict[str, Any]:
    """Returns what `SplitTagger` needs for all words alike, which is the context encoder."""
    encoder = inventory.encoder
    if encoder is None:  # The corpus was too small to split any word.
        return {"isSplit": True, "matrices": {}}
    arrays = encoder.network._asdict() | {
        "topicCentre": encoder.topic.centre,
        "topicMatrix": encoder.topic.matrix,
        "slotCentre": encoder.slot.centre,
        "slotMatrix": encoder.slot.matrix,
    }
    return {
        "isSplit": True,
        "matrices": {name: pack_rows(np.atleast_2d(arrays[name]), digits=2) for name in arrays},
        "nearness": np.asarray(encoder.attention.nearness).tolist(),
        "beyond": float(encoder.attention.beyond),
        "halfTrusted": float(encoder.attention.half_trusted),
        "frequentWords": len(encoder.network.frequent) - 1,
        "reach": context_encoder.REACH,
        "near": context_encoder.NEAR.tolist(),
        "topicWeight": context_encoder.TOPIC_WEIGHT,
    }


def _trained_tagger(model: Model) -> dict[str, Any]:
    """Returns what `TrainedTagger` needs for all words alike.

    That includes the directions of its background words, which may be too rare for the page.
    """
    table = sense_table(model)
    background_rows = text_reader(model).trained_tagger.background_rows
    directions = unit_rows(table.params.means[background_rows])
    return {
        "isSplit": False,
        "background": pack_rows(directions.reshape(-1, directions.shape[2]), digits=1),
        "backgroundWeights": pack(table.weights[background_rows], digits=2),
        "backgroundWords": len(background_rows),
        "reach": tag.TRAINED_REACH,
        "concentration": tag.CONCENTRATION,
        "trust": tag.TRUST,
    }


def _tagger_words(
    model: Model, rows: np.ndarray, frequent_words: int, digits: int
) -> dict[str, Any]:
    """Returns what the tagger needs for each of the words in `rows`.

    All senses of a split model have one variance, so the log density ratio of a word's later sense
    to its first is linear in the use vector. The page holds the slopes and intercepts in place of
    the centres, which saves one vector for each word.
    """
    reader = text_reader(model)
    inventory = model.inventory
    if inventory is None:
        return {"wordWeights": pack(reader.trained_tagger.informativeness[rows], digits=2)}

    is_later_sense = sense_mask(inventory.sizes[rows] - 1, inventory.sizes.max())
    positions, later_senses = np.nonzero(is_later_sense)  # Sense 1 is later sense 0.
    first_centre_rows = inventory.first_centres[rows[positions]]
    first_centres = inventory.centres[first_centre_rows]
    later_centres = inventory.centres[first_centre_rows + 1 + later_senses]
    slopes = (later_centres - first_centres) / inventory.variance
    intercepts = np.sum(first_centres**2 - later_centres**2, axis=1) / (2 * inventory.variance)
    is_external = np.zeros(0) if inventory.is_external is None else inventory.is_external[rows]
    return {
        "wordWeights": pack(reader.lexicon.weights[rows], digits=2),
        "slopes": pack_rows(slopes, digits),
        "intercepts": pack(intercepts, digits=3),
        "isExternal": pack(is_external, digits=1),
        # The network's table of frequent words is indexed by the model's rows, not the page's.
        "frequentRows": pack(rows[rows < frequent_words], digits=3),
    }


# The sentence that the tagger opens on

_ENGLISH_CLITICS = ("s", "t", "d", "m", "ll", "re", "ve")  # What is left after an apostrophe.
_ENOUGH_TOKENS = 8
_PROSE_SHARE = 0.35  # Running prose has at least this share of function words, and a list has few.
# Each sentence shows one sense of its key.
_STOCK_SENTENCES = {
    "rock": "The band played rock music at a concert in the city.",
    "star": "The planet moves around a bright star in our galaxy.",
    "bank": "The town was built on the north bank of the river.",
    "plane": "The pilot landed the plane at the airport.",
    "apollo": "The crew of Apollo landed on the Moon.",
    "state": "Water is in a solid state at a low temperature.",
    "field": "The magnetic field of the Earth is very weak.",
    "power": "The king came to power after a long war.",
}


def _opening_sentence(
    model: Model,
    page_words: Collection[str],
    examples_by_word: Mapping[str, _Examples],
    function_words: Collection[str],
) -> str:
    """Returns a text that has only the page's words, and if possible an ambiguous one to tag.

    The corpus's examples have lost their punctuation and start in mid-sentence, so a stock sentence
    is preferred. Otherwise the text is the part of an example that reads most like prose.
    """
    is_external = model.inventory.is_external if model.inventory else None

    def can_tag(word: str) -> bool:
        if word not in page_words or len(model.senses(word)) < 2:
            return False
        return is_external is None or not is_external[model.index(word)]

    for word in [*examples_by_word, *_STOCK_SENTENCES]:
        tokens = model.tokenizer(_STOCK_SENTENCES.get(word, ""))
        if word in tokens and can_tag(word) and all(token in page_words for token in tokens):
            return _STOCK_SENTENCES[word]

    def likeness_to_prose(tokens: list[str]) -> tuple[int, float]:
        # Each function word counts once, or "the lion the tiger the bear" would pass for prose.
        share = len({token for token in tokens if token in function_words}) / len(tokens)
        return min(len(tokens), _ENOUGH_TOKENS), min(share, _PROSE_SHARE)

    taggable_words = [word for word in examples_by_word if can_tag(word)]
    candidates = []
    for word in taggable_words or examples_by_word:
        for example in itertools.chain.from_iterable(examples_by_word[word]):
            stretches = _known_stretches(example, page_words, function_words)
            candidates += [tokens for tokens in stretches if word in tokens]
    return " ".join(max(candidates, key=likeness_to_prose, default=[]))


def _known_stretches(
    example: str, page_words: Collection[str], function_words: Collection[str]
) -> Iterator[list[str]]:
    """Yields each run of the page's words in an example, without a dangling "of the" at its end."""
    for is_known, run in itertools.groupby(example.split(), lambda token: token in page_words):
        if is_known:
            tokens = list(run)
            while tokens and tokens[-1] in function_words:
                tokens.pop()
            yield tokens


def _function_words(model: Model) -> set[str]:
    """Finds the model's words such as "the", by the stop list that covers most of its corpus."""
    lower_words = [model.tokenizer.lower(word) for word in model.words]
    counts: collections.Counter[str] = collections.Counter()
    for word, count in zip(lower_words, np.asarray(model.counts).tolist(), strict=True):
        counts[word] += count
    languages = [name for name in stop_list_names() if name != "scikit-learn"]
    stop_lists = {language: set(stop_list(language)) for language in languages}
    stop_lists["english"].update(_ENGLISH_CLITICS)
    stop_words = max(stop_lists.values(), key=lambda words: sum(counts[word] for word in words))

    function_words = set()
    for word, lower_word in zip(model.words, lower_words, strict=True):
        # A phrase counts if all its words do, and so does a token that is only punctuation.
        phrase_words = lower_word.strip(string.punctuation).replace("_", " ").split()
        if stop_words.issuperset(phrase_words):
            function_words.add(word)
    return function_words
