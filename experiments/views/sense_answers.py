"""What `experiments.explore` asks a model of words' senses."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from embedcore.errors import require
from embedcore.text import normalize, tokenize
from experiments.runs.tables import Table
from experiments.views import exports
from experiments.views.answers import Answer, Command

if TYPE_CHECKING:
    import mixtures

_DESCRIBING_WORDS = 6


def ambiguous(model: "mixtures.Model", topn: int) -> Answer:
    from mixtures.ellipses import ambiguous_words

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


def export(model: "mixtures.Model", path: str, rows: str, overwrite: bool) -> str:
    return exports.export(exports.word_vectors(model, rows), path, overwrite=overwrite)


COMMANDS = {
    "words": Command("the most ambiguous words (the default command)", ambiguous),
    "neighbours": Command("a word's neighbours, sense by sense", word_neighbours),
    "sense": Command("a word's sense in a sentence", sense_in_context),
    "entails": Command("which word is a kind of the other", entailment),
    "similarity": Command("how alike two words are", similarity),
    "export": Command("writes the vectors for other programs", export),
}
ARGUMENTS: dict[str, dict[str, Any]] = {
    "sentence": {"nargs": "+"},
    "sense": {"default": None, "type": int, "help": "Senses: only this one"},
    "metric": {"default": "cosine", "choices": ["cosine", "kl"], "help": "Senses: what is near"},
    "rows": {
        "default": "senses",
        "choices": exports.SENSE_ROWS,
        "help": "Senses: a row for each sense, or for each word its components joined or averaged",
    },
}
