"""Whole files through a model of senses: tagged, encoded or compared."""

import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from tqdm import tqdm

from embedcore.archive import atomic_write
from embedcore.errors import require
from embedcore.io.benchmarks import read_uses
from embedcore.io.corpora import read_pieces
from experiments.explore import exports
from experiments.explore.exports import Answer, Command
from experiments.runs.console import Table

if TYPE_CHECKING:
    import mixtures


def tag_file(
    model: "mixtures.Model",
    source: str,
    target: str,
    text_column: str,
    encoding: str,
    overwrite: bool,
) -> str:
    """Writes a line for each row or line: `rock:1` for a split word, or in .jsonl every field."""
    from mixtures.model import sense_table, text_reader  # It loads JAX.

    path = exports.writable(target, overwrite)
    is_json = path.suffix.lower() == ".jsonl"
    require(is_json or path.suffix.lower() == ".txt", f"{target} must end in .txt or .jsonl.")
    split = sense_table(model).ambiguous_sizes
    opening, separator, closing = ("[", ", ", "]\n") if is_json else ("", " ", "\n")

    def written(token: str, sense: int | None, probability: float) -> str:
        if is_json:
            return json.dumps([token, sense, round(probability, 3)], ensure_ascii=False)
        return f"{token}:{sense}" if token in split else token

    texts, tokens, is_open = 0, 0, False
    with atomic_write(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        text_pieces = _pieces(model, source, text_column, encoding)
        for tags, ends_text in text_reader(model).tags(text_pieces):
            file.write(separator if is_open else opening)
            file.write(separator.join(itertools.starmap(written, tags)) + closing * ends_text)
            texts, tokens, is_open = texts + ends_text, tokens + len(tags), not ends_text
        require(tokens, f"{source} has no text.")
    return f"Tagged {tokens:,} tokens of {texts:,} texts, and wrote them to {path}."


def encode_file(
    model: "mixtures.Model",
    source: str,
    target: str,
    text_column: str,
    encoding: str,
    overwrite: bool,
) -> str:
    """Writes a vector for each row or line, under its number. A blank one has zeros."""
    from mixtures.model import text_reader  # It loads JAX.

    path = exports.writable(target, overwrite)
    vectors = text_reader(model).text_vectors(_pieces(model, source, text_column, encoding))
    require(vectors.any(), f"{source} has no word that the model knows.")
    if path.suffix.lower() == ".npy":
        with atomic_write(path) as scratch, scratch.open("wb") as file:
            np.save(file, vectors)
        return f"Wrote {len(vectors):,} vectors to {path}."
    names = [str(number + 1) for number in range(len(vectors))]
    columns = [f"dim.{column}" for column in range(vectors.shape[1])]
    return exports.export(exports.Vectors(names, columns, vectors), path, overwrite=overwrite)


def compare(
    model: "mixtures.Model", source: str, other: str, text_column: str, encoding: str, topn: int
) -> Answer:
    from mixtures.model import sense_table, text_reader  # It loads JAX.
    from mixtures.senses.compare import compare_corpora

    source_tags = text_reader(model).tags(_pieces(model, source, text_column, encoding))
    other_tags = text_reader(model).tags(_pieces(model, other, text_column, encoding))
    shifts = compare_corpora(source_tags, other_tags, sense_table(model).ambiguous_sizes, topn)
    rows = [
        [
            word,
            score,
            path,
            uses[side],
            [f"{s}: {p:.0%}" for s, p in shares[side].items()],
            texts[side],
        ]
        for word, score, shares, uses, texts in shifts
        for side, path in enumerate((source, other))
    ]
    columns = ["word", "shift", "corpus", "uses", "shares", "example"]
    note = "A shift of 0 or less is within chance, and 1 is a complete change of sense."
    return {"shifts": Table("Words whose senses differ most", columns, rows, note)}


def key_file(
    model: "mixtures.Model", uses: str, target: str, encoding: str, overwrite: bool
) -> str:
    from mixtures.evaluation import semeval_key

    path = exports.writable(target, overwrite)
    lines = [f"{line}\n" for line in semeval_key(model, read_uses(uses, encoding))]
    with atomic_write(path) as scratch:
        scratch.write_text("".join(lines), encoding="utf-8")
    return f"Wrote the senses of {len(lines):,} uses to {path}."


def _pieces(
    model: "mixtures.Model", source: str, text_column: str, encoding: str
) -> Iterator[tuple[list[str], bool]]:
    read = model.tokenizer
    with tqdm(desc="Reading", unit=" characters", unit_scale=True, delay=1) as bar:
        for text, ends in read_pieces(source, encoding, [text_column], "line", read):
            bar.update(len(text))
            yield read(text), ends


# MERGED from experiments/views/sense_answers.py
# What `experiments.explore` asks a model of words' senses.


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


def word_senses(model: "mixtures.Model", word: str) -> Answer:
    names = model.sense_names.get(model.words[model.index(word)], {})
    rows = [
        [sense, names.get(sense, ""), share, _described(model, word, sense)]
        for sense, share in model.senses(word).items()
    ]
    columns = ["sense", "name", "share", "neighbours"]
    answer = {"senses": Table(f"The senses of {word}", columns, rows)}
    if model.inventory:
        rows = [[sense, text] for sense, texts in model.examples(word).items() for text in texts]
        answer["examples"] = Table("From the corpus", ["sense", "example"], rows)
    return answer


def word_neighbours(
    model: "mixtures.Model", name: str, sense: int | None, metric: str, topn: int, guess: bool
) -> Answer:
    model, note = _knowing(model, [name], guess)
    rows = _by_sense(model, name, sense, lambda s: model.most_similar(name, s, topn, metric=metric))
    columns = ["sense", "word", "its sense", "cosine" if metric == "cosine" else "minus KL"]
    return {"neighbours": Table(f"Neighbours of {name}", columns, rows, note)}


def near_vector(model: "mixtures.Model", numbers: Sequence[float], topn: int) -> Answer:
    rows = model.most_similar(numbers, topn=topn)
    return {"neighbours": Table("Nearest to the vector", ["word", "its sense", "cosine"], rows)}


def hypernyms(model: "mixtures.Model", word: str, sense: int | None, topn: int) -> Answer:
    rows = _by_sense(model, word, sense, lambda own: model.hypernyms(word, own, topn))
    columns = ["sense", "word", "its sense", "score"]
    return {"hypernyms": Table(f"What {word} may be a kind of", columns, rows)}


def hyponyms(model: "mixtures.Model", word: str, sense: int | None, topn: int) -> Answer:
    rows = _by_sense(model, word, sense, lambda own: model.hyponyms(word, own, topn))
    return {"hyponyms": Table(f"Kinds of {word}", ["sense", "word", "its sense", "score"], rows)}


def analogy(
    model: "mixtures.Model", first: str, second: str, third: str, topn: int, guess: bool
) -> Answer:
    model, note = _knowing(model, [first, second, third], guess)
    rows, title = model.analogy(first, second, third, topn), f"{first} : {second} = {third} : ?"
    return {"analogy": Table(title, ["word", "its sense", "cosine"], rows, note)}


def sense_in_context(model: "mixtures.Model", word: str, sentence: Sequence[str]) -> Answer:
    tokens = model.tokenizer(" ".join(sentence))
    probabilities = model.disambiguate(word, tokens)
    require(
        any(token in model and token != model.tokenizer.normalize(word) for token in tokens),
        "The model knows no other word of that sentence. Give a longer one.",
    )
    rows = [
        [sense, float(probabilities[sense]), _described(model, word, sense)]
        for sense in (-probabilities).argsort(kind="stable").tolist()
        if not model.inventory or sense in model.senses(word)
    ]
    note = "It has one sense." if len(model.senses(word)) == 1 else ""
    title = f"The sense of {word} in this sentence"
    return {"senses": Table(title, ["sense", "probability", "neighbours"], rows, note)}


def tag(model: "mixtures.Model", text: Sequence[str]) -> Answer:
    def described(token: str, sense: int | None) -> list[str]:
        is_split = sense is not None and len(model.senses(token)) > 1
        return _described(model, token, sense or 0) if is_split else []

    rows = [[*tag, described(*tag[:2])] for tag in model.tag(" ".join(text), offsets=True)]
    columns = ["token", "sense", "probability", "start", "end", "neighbours"]
    return {"tokens": Table("Each token's sense", columns, rows, "An unknown word has no sense.")}


def encode(model: "mixtures.Model", text: Sequence[str]) -> Answer:
    (vector,) = model.encode([" ".join(text)])
    require(vector.any(), "The model knows no word of that text.")
    return {"vector": Table("The text's vector", ["value"], vector[:, None].tolist())}


def entailment(model: "mixtures.Model", first: str, second: str) -> Answer:
    pairs = [(first, second), (second, first)]
    rows = [[narrow, broad, model.entails(narrow, broad)] for narrow, broad in pairs]
    note = "The higher score is the likelier direction. It is a ranking, not a probability."
    return {
        "entailment": Table("Is one a kind of the other?", ["word", "entails", "score"], rows, note)
    }


def similarity(model: "mixtures.Model", first: str, second: str, guess: bool) -> Answer:
    from mixtures.similarity import SIMILARITIES

    model, note = _knowing(model, [first, second], guess)
    rows = [[metric, model.similarity(first, second, metric)] for metric in SIMILARITIES]
    return {
        "similarity": Table(f"Similarity of {first} and {second}", ["metric", "score"], rows, note)
    }


def merge(
    model: "mixtures.Model",
    model_file: Path,
    word: str,
    senses: Sequence[int],
    output: str,
    overwrite: bool,
) -> Answer:
    target = exports.writable(output, overwrite) if output else model_file
    (merged := model.merge(word, senses)).save(target)
    return word_senses(merged, word)


def name_senses(
    model: "mixtures.Model",
    model_file: Path,
    word: str,
    labels: Sequence[str],
    output: str,
    overwrite: bool,
) -> Answer:
    pairs = [each.partition("=") for each in labels]
    is_valid = all(sense.isdecimal() and equals for sense, equals, _ in pairs)
    require(is_valid, "Give each as SENSE=NAME, as in 0=money.")
    target = exports.writable(output, overwrite) if output else model_file
    (named := model.name(word, {int(sense): name for sense, _, name in pairs})).save(target)
    return word_senses(named, word)


def _by_sense(
    model: "mixtures.Model", word: str, sense: int | None, ask: Callable[[int], Sequence[Any]]
) -> list[list[Any]]:
    senses = model.senses(word) if sense is None else [sense]
    return [[own, *match] for own in senses for match in ask(own)]


def _knowing(
    model: "mixtures.Model", words: Sequence[str], guess: bool
) -> tuple["mixtures.Model", str]:
    """The model, with guesses for `words` if they are wanted, and a note that names them."""
    model = model.with_guesses(words) if guess else model
    guessed = ", ".join(word for word in words if model.is_guess(word))
    return model, guessed and f"A guess from the word's form, as the corpus lacked it: {guessed}."


def _described(model: "mixtures.Model", word: str, sense: int) -> list[str]:
    return [other for other, _, _ in model.most_similar(word, sense, _DESCRIBING_WORDS)]


def export(model: "mixtures.Model", path: str, rows: str, overwrite: bool) -> str:
    return exports.export(exports.word_vectors(model, rows), path, overwrite=overwrite)


COMMANDS = {
    "words": Command("the most ambiguous words (the default command)", ambiguous),
    "senses": Command("a word's senses, with their shares and examples", word_senses),
    "near": Command("the senses nearest to a vector", near_vector),
    "neighbours": Command("a word's neighbours, sense by sense", word_neighbours),
    "sense": Command("a word's sense in a sentence", sense_in_context),
    "tag": Command("the sense of each token of a text", tag),
    "tag-file": Command("tags every text of a file", tag_file),
    "encode": Command("the vector of a text", encode),
    "encode-file": Command("the vector of every text of a file", encode_file),
    "compare": Command("the words whose senses differ most in two corpora", compare),
    "key": Command("writes a SemEval key file for a table of uses", key_file),
    "merge": Command("joins senses of a word", merge),
    "name": Command("gives names to senses of a word", name_senses),
    "analogy": Command("first is to second as third is to what", analogy),
    "hypernyms": Command("what a word is a kind of", hypernyms),
    "hyponyms": Command("the kinds of a word", hyponyms),
    "entails": Command("which word is a kind of the other", entailment),
    "similarity": Command("how alike two words are", similarity),
    "export": Command("writes the vectors for other programs", export),
}
ARGUMENTS: dict[str, dict[str, Any]] = {
    "sentence": {"nargs": "+"},
    "senses": {"nargs": "+", "type": int},
    "labels": {"nargs": "+", "metavar": "SENSE=NAME"},
    "uses": {"help": "A table of word, sense, text and position"},
    "other": {"help": "Another such file or folder"},
    "numbers": {"nargs": "+", "type": float},
    "source": {"help": "Any file or folder of text that a run could train on"},
    "target": {"help": "tag-file: .txt or .jsonl. encode-file: .npy, or as for export. key: any"},
    "guess": {"default": False, "action": "store_true", "help": "Senses: guess unknown words"},
    "text_column": {"default": "text", "help": "Of a table"},
    "encoding": {"default": "utf-8", "help": "Of the file to read"},
    "sense": {"default": None, "type": int, "help": "Senses: only this one"},
    "metric": {"default": "cosine", "choices": ["cosine", "kl"], "help": "Senses: what is near"},
    "rows": {
        "default": "senses",
        "choices": exports.SENSE_ROWS,
        "help": "Senses: a row for each sense, or for each word its components joined or averaged",
    },
}
