"""What `experiments.explore` asks a model of entities' facets."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from experiments.runs.tables import Table
from experiments.views import exports
from experiments.views.answers import Answer, Command

if TYPE_CHECKING:
    import facets

_FULL_SPACE = "full space"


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


def export(model: "facets.Model", path: str, facet: str | None, overwrite: bool) -> str:
    return exports.export(exports.entity_vectors(model, facet), path, overwrite=overwrite)


COMMANDS = {
    "words": Command("each facet's words (the default command)", facet_words),
    "neighbours": Command("an entity's neighbours, facet by facet", entity_neighbours),
    "induce": Command("more entities like a few examples", induction),
    "search": Command("the entities nearest to a text", text_search),
    "rank": Command("the entities furthest along a word", word_ranking),
    "export": Command("writes the vectors for other programs", export),
}
ARGUMENTS: dict[str, dict[str, Any]] = {
    "examples": {"nargs": "+", "help": "Entities' names, each in quotes if it has spaces"},
    "facet": {"default": None, "help": "Facets: only this one, by its name or number"},
    "best_modelled": {"default": False, "action": "store_true", "help": "Facets: by least error"},
}
