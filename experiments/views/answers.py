"""The questions of `experiments.explore`. An answer is a few tables, under their JSON keys."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from embedcore.errors import require
from embedcore.text import normalize, tokenize
from experiments.runs.tables import Table

if TYPE_CHECKING:
    import facets
    import mixtures

Answer = dict[str, Table]

_FULL_SPACE = "full space"
_DESCRIBING_WORDS = 6


def facet_words(model: "facets.Model", facet: str | None, topn: int, best_modelled: bool) -> Answer:
    rank = model.best_modelled_words if best_modelled else model.top_words
    rows = [[name, [word for word, _ in rank(name, topn)]] for name in _facets(model, facet)]
    title = "Best-modelled words" if best_modelled else "Top words"
    return {"facets": Table(title, ["facet", "words"], rows)}


def entity_neighbours(model: "facets.Model", name: str, facet: str | None, topn: int) -> Answer:
    spaces = [None, *model.facet_names] if facet is None else _facets(model, facet)
    rows = [
        [space or _FULL_SPACE, *match]
        for space in spaces
        for match in model.most_similar(name, space, topn)
    ]
    return {"neighbours": Table(f"Neighbours of {name}", ["facet", "entity", "cosine"], rows)}


def induction(model: "facets.Model", examples: Sequence[str], topn: int) -> Answer:
    found = model.induce(examples, topn)
    return {
        "matches": Table(f"More like {', '.join(examples)}", ["entity", "score"], found.matches),
        "facets": Table("The facets that decided", ["facet", "share"], found.facets),
        "words": Table("The words that they share", ["word", "score"], found.words),
    }


def text_search(model: "facets.Model", text: Sequence[str], facet: str | None, topn: int) -> Answer:
    matches = model.search(" ".join(text), facet, topn)
    return {"matches": Table("Nearest to the text", ["entity", "cosine"], matches)}


def word_ranking(model: "facets.Model", word: str, facet: str | None, topn: int) -> Answer:
    matches = model.rank_by_word(word, facet, topn)
    return {"matches": Table(f"Furthest along {word}", ["entity", "score"], matches)}


def _facets(model: "facets.Model", facet: str | None) -> Sequence[str]:
    return model.facet_names if facet is None else [model.facet_names[model.facet_index(facet)]]


def ambiguous(model: "mixtures.Model", topn: int) -> Answer:
    from experiments.views.ellipses import ambiguous_words

    rows = [
        [word, score, sense, weight, _described(model, word, sense)]
        for word, score in ambiguous_words(model, topn)
        for sense, weight in model.senses(word).items()
    ]
    columns = ["word", "ambiguity", "sense", "weight", "neighbours"]
    return {"words": Table("Most ambiguous words", columns, rows)}


def word_neighbours(
    model: "mixtures.Model", name: str, sense: int | None, metric: str, topn: int
) -> Answer:
    rows = [
        [own, *match]
        for own in (model.senses(name) if sense is None else [sense])
        for match in model.most_similar(name, own, topn, metric=metric)
    ]
    columns = ["sense", "word", "its sense", "cosine" if metric == "cosine" else "minus KL"]
    return {"neighbours": Table(f"Neighbours of {name}", columns, rows)}


def sense_in_context(model: "mixtures.Model", word: str, sentence: Sequence[str]) -> Answer:
    tokens = tokenize(" ".join(sentence))
    probabilities = model.disambiguate(word, tokens)
    require(
        any(token in model and token != normalize(word) for token in tokens),
        "The model knows no other word of that sentence. Give a longer one.",
    )
    rows = [
        [sense, float(probabilities[sense]), _described(model, word, sense)]
        for sense in (-probabilities).argsort(kind="stable").tolist()
    ]
    note = "Its components coincide: it has one sense." if len(model.senses(word)) == 1 else ""
    title = f"The sense of {word} in this sentence"
    return {"senses": Table(title, ["sense", "probability", "neighbours"], rows, note)}


def entailment(model: "mixtures.Model", first: str, second: str) -> Answer:
    pairs = [(first, second), (second, first)]
    rows = [[narrow, broad, model.entails(narrow, broad)] for narrow, broad in pairs]
    note = "The higher score is the likelier direction. It is a ranking, not a probability."
    return {
        "entailment": Table("Is one a kind of the other?", ["word", "entails", "score"], rows, note)
    }


def similarity(model: "mixtures.Model", first: str, second: str) -> Answer:
    from mixtures.scores import SIMILARITIES

    rows = [[metric, model.similarity(first, second, metric)] for metric in SIMILARITIES]
    return {"similarity": Table(f"Similarity of {first} and {second}", ["metric", "score"], rows)}


def _described(model: "mixtures.Model", word: str, sense: int) -> list[str]:
    return [other for other, _, _ in model.most_similar(word, sense, _DESCRIBING_WORDS)]
