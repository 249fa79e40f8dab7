"""The commands of `experiments.explore` for a model of words' senses.

Each command's docstring is its help. `COMMANDS` and `ARGUMENTS`, at the end, give the commands
their names and explain their parameters. `mixtures` is imported only inside functions, because it
loads JAX, and a query of facets imports this file too.
"""

import functools
import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from embedcore.archive import atomic_write
from embedcore.errors import require
from embedcore.io.benchmarks import read_uses
from experiments.explore import exports
from experiments.explore.concordance import concordance, file_pieces
from experiments.runs.tables import Table

if TYPE_CHECKING:
    from mixtures.model import Model
    from mixtures.senses.tag import Piece
    from mixtures.similarity import Match

_DESCRIBING_WORDS = 6  # A table describes a sense by this many of its neighbours.
_EXAMPLE_CHARACTERS = 48  # So that a row of `compare` fits 100 columns.

# Queries about words


def _ambiguous_words(model: "Model", topn: int = 10) -> dict[str, Table]:
    """Lists the most ambiguous common words, with each sense's weight and neighbours."""
    from mixtures.ellipses import ambiguous_words

    rows = []
    for word, ambiguity in ambiguous_words(model, topn):
        for sense, weight in model.senses(word).items():
            rows.append([word, ambiguity, sense, weight, _describe_sense(model, word, sense)])
    columns = ["word", "ambiguity", "sense", "weight", "neighbours"]
    return {"words": Table("Most ambiguous words", columns, rows)}


def _word_senses(model: "Model", word: str) -> dict[str, Table]:
    """Lists a word's senses, each with its name, share of uses, neighbours and examples.

    Only a model that was trained with split=True, the default, has examples from its corpus. A word
    that a BERT read also has substitutes, which could stand in its place.
    """
    spelling = model.words[model.index(word)]
    names = model.sense_names.get(spelling, {})
    rows = [
        [sense, names.get(sense, ""), share, _describe_sense(model, word, sense)]
        for sense, share in model.senses(word).items()
    ]
    columns = ["sense", "name", "share", "neighbours"]
    answer = {"senses": Table(f"The senses of {word}", columns, rows)}
    answer |= _substitutes_table(model, [spelling])
    if model.inventory is not None:
        example_rows = []
        for sense, examples in model.examples(word).items():
            example_rows += [[sense, example] for example in examples]
        answer["examples"] = Table("From the corpus", ["sense", "example"], example_rows)
    return answer


def _substitutes_table(model: "Model", words: Sequence[str]) -> dict[str, Table]:
    """Returns a table of the substitutes of the words' senses, or none if no word has any."""
    from mixtures.model import known_substitutes

    rows = []
    for word in words:
        for sense, substitutes in known_substitutes(model, model.index(word)).items():
            rows.append([word, sense, substitutes[:_DESCRIBING_WORDS]])
    table = Table("What could stand in its place", ["word", "sense", "substitutes"], rows)
    return {"substitutes": table} if rows else {}


def _neighbours(
    model: "Model",
    name: str,
    sense: int | None = None,
    metric: str = "cosine",
    topn: int = 10,
    guess: bool = False,
) -> dict[str, Table]:
    """Lists the nearest neighbours of each of a word's senses."""
    if guess:
        model = model.with_guesses([name])
    note = _note_on_guesses(model, [name])
    most_similar = functools.partial(model.most_similar, metric=metric)
    rows = _matches_by_sense(most_similar, model, name, sense, topn)
    columns = ["sense", "word", "its sense", "cosine" if metric == "cosine" else "minus KL"]
    return {"neighbours": Table(f"Neighbours of {name}", columns, rows, note)}


def _near_vector(model: "Model", numbers: Sequence[float], topn: int = 10) -> dict[str, Table]:
    """Lists the senses nearest to a vector, by cosine."""
    rows = model.most_similar(numbers, topn=topn)
    return {"neighbours": Table("Nearest to the vector", ["word", "its sense", "cosine"], rows)}


def _analogy(
    model: "Model", first: str, second: str, third: str, topn: int = 10, guess: bool = False
) -> dict[str, Table]:
    """Completes an analogy: first is to second as third is to the answer."""
    if guess:
        model = model.with_guesses([first, second, third])
    note = _note_on_guesses(model, [first, second, third])
    rows = model.analogy(first, second, third, topn)
    title = f"{first} : {second} = {third} : ?"
    return {"analogy": Table(title, ["word", "its sense", "cosine"], rows, note)}


def _hypernyms(
    model: "Model", word: str, sense: int | None = None, topn: int = 10
) -> dict[str, Table]:
    """Lists what each of a word's senses may be a kind of, such as "metal" for "tin"."""
    rows = _matches_by_sense(model.hypernyms, model, word, sense, topn)
    columns = ["sense", "word", "its sense", "score"]
    return {"hypernyms": Table(f"What {word} may be a kind of", columns, rows)}


def _hyponyms(
    model: "Model", word: str, sense: int | None = None, topn: int = 10
) -> dict[str, Table]:
    """Lists the likely kinds of each of a word's senses, such as "tin" for "metal"."""
    rows = _matches_by_sense(model.hyponyms, model, word, sense, topn)
    columns = ["sense", "word", "its sense", "score"]
    return {"hyponyms": Table(f"Kinds of {word}", columns, rows)}


def _entails(model: "Model", first: str, second: str) -> dict[str, Table]:
    """Scores how much each of two words looks like a kind of the other.

    The higher score is the likelier direction. A score is a ranking, not a probability.
    """
    rows = [
        [first, second, model.entails(first, second)],
        [second, first, model.entails(second, first)],
    ]
    columns = ["word", "entails", "score"]
    note = "The higher score is the likelier direction. It is a ranking, not a probability."
    return {"entailment": Table("Is one a kind of the other?", columns, rows, note)}


def _similarity(model: "Model", first: str, second: str, guess: bool = False) -> dict[str, Table]:
    """Scores how alike two words are, by every measure of similarity."""
    from mixtures.similarity import SIMILARITIES

    if guess:
        model = model.with_guesses([first, second])
    note = _note_on_guesses(model, [first, second])
    rows = [[metric, model.similarity(first, second, metric)] for metric in SIMILARITIES]
    title = f"Similarity of {first} and {second}"
    return {"similarity": Table(title, ["metric", "score"], rows, note)}


def _describe_sense(model: "Model", word: str, sense: int) -> list[str]:
    """Returns the few words nearest to a sense, from which a reader can tell its meaning."""
    return [neighbour for neighbour, _, _ in model.most_similar(word, sense, _DESCRIBING_WORDS)]


def _matches_by_sense(
    query: Callable[[str, int, int], list["Match"]],
    model: "Model",
    word: str,
    only_sense: int | None,
    topn: int,
) -> list[list[Any]]:
    """Returns a row for each match of `query(word, sense, topn)`, for one sense or for all."""
    senses = list(model.senses(word)) if only_sense is None else [only_sense]
    rows = []
    for sense in senses:
        rows += [[sense, *match] for match in query(word, sense, topn)]
    return rows


def _note_on_guesses(model: "Model", words: Sequence[str]) -> str:
    """Returns a note that names those of `words` whose vectors are guesses, or "" if none is."""
    guessed = [word for word in words if model.is_guess(word)]
    if not guessed:
        return ""
    return f"Not in the corpus, so guessed from the spelling: {', '.join(guessed)}."


# Queries about one text


def _sense_in_sentence(model: "Model", word: str, sentence: Sequence[str]) -> dict[str, Table]:
    """Gives the probability of each of a word's senses in a sentence, the likeliest first."""
    tokens = model.tokenizer(" ".join(sentence))
    probabilities = model.disambiguate(word, tokens)
    require(
        any(token in model and token != model.tokenizer.normalize(word) for token in tokens),
        "The model knows no other word of that sentence. Give a longer one.",
    )
    senses = model.senses(word)
    rows = []
    for component in np.argsort(-probabilities, kind="stable").tolist():
        # In a model whose words were split, the components beyond a word's senses are padding.
        if model.inventory is None or component in senses:
            neighbours = _describe_sense(model, word, component)
            rows.append([component, float(probabilities[component]), neighbours])
    note = "It has one sense." if len(senses) == 1 else ""
    title = f"The sense of {word} in this sentence"
    return {"senses": Table(title, ["sense", "probability", "neighbours"], rows, note)}


def _tag(model: "Model", text: Sequence[str]) -> dict[str, Table]:
    """Gives each token of a text its likeliest sense, with that sense's probability.

    The columns start and end count characters, so that text[start:end] is the token. An unknown
    word has no sense. A word that has several senses is shown with the chosen sense's neighbours.
    """
    rows = []
    for token, sense, probability, start, end in model.tag(" ".join(text), offsets=True):
        is_ambiguous = sense is not None and len(model.senses(token)) > 1
        neighbours = _describe_sense(model, token, sense) if is_ambiguous else []
        rows.append([token, sense, probability, start, end, neighbours])
    columns = ["token", "sense", "probability", "start", "end", "neighbours"]
    return {"tokens": Table("Each token's sense", columns, rows, "An unknown word has no sense.")}


def _encode(model: "Model", text: Sequence[str]) -> dict[str, Table]:
    """Prints a text's vector: a weighted average of its words' senses, of length 1."""
    vector = model.encode([" ".join(text)])[0]
    require(vector.any(), "The model knows no word of that text.")
    rows = [[value] for value in vector.tolist()]
    return {"vector": Table("The text's vector", ["value"], rows)}


# Whole files


def _tag_file(
    model: "Model",
    source: str,
    target: str,
    text_column: str = "text",
    encoding: str = "utf-8",
    overwrite: bool = False,
) -> str:
    """Tags every text of a corpus in bounded memory, and writes a .txt or a .jsonl.

    The target has a line for each row or line of the source. A .txt marks the words that have
    several senses, as in rock:1. A .jsonl has [token, sense, probability] for every token.
    """
    from mixtures.model import sense_table, text_reader

    path = exports.writable_path(target, overwrite)
    is_json = path.suffix.lower() == ".jsonl"
    require(is_json or path.suffix.lower() == ".txt", f"{target} must end in .txt or .jsonl.")
    ambiguous_words = sense_table(model).ambiguous_sizes
    line_start, separator, line_end = ("[", ", ", "]\n") if is_json else ("", " ", "\n")

    def format_tag(token: str, sense: int | None, probability: float) -> str:
        if is_json:
            return json.dumps([token, sense, round(probability, 3)], ensure_ascii=False)
        return f"{token}:{sense}" if token in ambiguous_words else token

    text_count = 0
    token_count = 0
    starts_text = True
    with atomic_write(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        # A long text arrives in several pieces, which are written to one line.
        pieces = _read_tokens(model, source, text_column, encoding)
        for tags, ends_text in text_reader(model).tags(pieces):
            file.write(line_start if starts_text else separator)
            file.write(separator.join(itertools.starmap(format_tag, tags)))
            token_count += len(tags)
            if ends_text:
                file.write(line_end)
                text_count += 1
            starts_text = ends_text
        require(token_count, f"{source} has no text.")
    return f"Tagged {token_count:,} tokens of {text_count:,} texts, and wrote them to {path}."


def _encode_file(
    model: "Model",
    source: str,
    target: str,
    text_column: str = "text",
    encoding: str = "utf-8",
    overwrite: bool = False,
) -> str:
    """Writes a vector for every text of a corpus, to a .npy or in any export format.

    Each row or line of the source is a text, whose name is its number from 1. A text that is blank
    or has no known word gets zeros. `export --help` describes the formats.
    """
    from mixtures.model import text_reader

    path = exports.writable_path(target, overwrite)
    vectors = text_reader(model).text_vectors(_read_tokens(model, source, text_column, encoding))
    require(vectors.any(), f"{source} has no word that the model knows.")
    if path.suffix.lower() == ".npy":
        with atomic_write(path) as scratch, scratch.open("wb") as file:
            np.save(file, vectors)
        return f"Wrote {len(vectors):,} vectors to {path}."
    names = [str(row + 1) for row in range(len(vectors))]
    return _export_vectors(names, vectors, path, overwrite)


def _compare(
    model: "Model",
    source: str,
    other: str,
    text_column: str = "text",
    encoding: str = "utf-8",
    topn: int = 10,
) -> dict[str, Table]:
    """Lists the words whose use differs most between two corpora, with a document in each line.

    Each word has a row for each corpus, with its number of uses, its senses' shares and an example.
    A second table describes those senses. Only a shift over 0 is beyond chance.
    """
    from mixtures.model import sense_table, text_reader
    from mixtures.senses.compare import compare_corpora

    pieces = [_read_tokens(model, corpus, text_column, encoding) for corpus in (source, other)]
    shifts = compare_corpora(pieces[0], pieces[1], text_reader(model), sense_table(model), topn)
    shift_rows = []
    sense_rows = []
    for shift in shifts:
        for side, corpus in enumerate("AB"):
            shares = "/".join(f"{100 * share:.0f}" for share in shift.shares[side].values())
            example = _around_the_word(shift.examples[side], shift.word)
            shift_rows.append([shift.word, shift.score, corpus, shift.uses[side], shares, example])
        for sense in shift.shares[0]:
            sense_rows.append([shift.word, sense, _describe_sense(model, shift.word, sense)])

    columns = ["word", "shift", "corpus", "uses", "shares", "example"]
    note = (
        f"A is {source}, and B is {other}. A shift over 0 is significant, but about one word in "
        "a hundred has one by chance. The shares are each sense's percentage of the uses."
    )
    return {
        "shifts": Table("Words whose use differs most", columns, shift_rows, note),
        "senses": Table("Their senses", ["word", "sense", "neighbours"], sense_rows),
        **_substitutes_table(model, [shift.word for shift in shifts]),
    }


def _around_the_word(example: str, word: str) -> str:
    """Drops tokens from the longer side of an example's [word], until the example fits a line."""
    before, marked, after = (part.split() for part in example.partition(f"[{word}]"))
    while (before or after) and len(" ".join(before + marked + after)) > _EXAMPLE_CHARACTERS:
        if len(" ".join(before)) > len(" ".join(after)):
            before.pop(0)
        else:
            after.pop()
    return " ".join(before + marked + after)


def _write_key(
    model: "Model", uses: str, target: str, encoding: str = "utf-8", overwrite: bool = False
) -> str:
    """Writes a SemEval key file, with the model's sense for each row of a table of uses.

    Its lines are such as "rock rock.3 rock.sense1". Each word's uses are numbered from 1.
    """
    from mixtures.evaluation import semeval_key

    path = exports.writable_path(target, overwrite)
    lines = [f"{line}\n" for line in semeval_key(model, read_uses(uses, encoding))]
    with atomic_write(path) as scratch:
        scratch.write_text("".join(lines), encoding="utf-8")
    return f"Wrote the senses of {len(lines):,} uses to {path}."


def _read_tokens(model: "Model", source: str, text_column: str, encoding: str) -> Iterator["Piece"]:
    """Streams a corpus as lists of tokens, each with whether it ends a text, and shows progress."""
    for text, ends_text, _ in file_pieces(model, source, encoding, [text_column], "line"):
        yield model.tokenizer(text), ends_text


# Edits


def _merge_senses(
    model: "Model", word: str, senses: Sequence[int], *, save_to: Path
) -> dict[str, Table]:
    """Joins some of a word's senses into one, and lists its senses with their new numbers.

    The model must have been trained with split=True, the default.
    """
    edited = model.merge(word, senses)
    edited.save(save_to)
    return _word_senses(edited, word)


def _name_senses(
    model: "Model", word: str, labels: Sequence[str], *, save_to: Path
) -> dict[str, Table]:
    """Gives names to a word's senses, and lists its senses."""
    names = {}
    for label in labels:
        sense, equals_sign, name = label.partition("=")
        require(sense.isdecimal() and equals_sign, "Give each as SENSE=NAME, as in 0=money.")
        names[int(sense)] = name
    edited = model.name(word, names)
    edited.save(save_to)
    return _word_senses(edited, word)


# Exports


def _export(model: "Model", path: str, rows: str = "senses", overwrite: bool = False) -> str:
    """Writes the means of the senses, or a vector for each word, for other programs.

    To train facets with these words' vectors, no export is needed: give the run's folder as
    --config.gate.vectors.
    """
    logits = np.asarray(model.params.logits)  # [words, components]
    means = np.asarray(model.params.means)  # [words, components, dim]
    names = list(model.words)
    if rows == "senses":
        names = []
        sense_means = []
        for word, word_means in zip(model.words, means, strict=True):
            for sense in model.senses(word):
                names.append(f"{word}:{sense}")
                sense_means.append(word_means[sense])
        values = np.array(sense_means)
    elif rows == "joined":
        heaviest_first = np.argsort(-logits, axis=1, kind="stable")
        sorted_means = np.take_along_axis(means, heaviest_first[..., None], axis=1)
        values = sorted_means.reshape(len(names), -1)
    else:
        weights = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))  # A softmax.
        values = np.einsum("vc,vcd->vd", weights, means)
    return _export_vectors(names, values, path, overwrite)


def _export_vectors(names: list[str], values: np.ndarray, path: str | Path, overwrite: bool) -> str:
    headings = [f"dim.{column}" for column in range(values.shape[1])]
    return exports.export(exports.Vectors(names, headings, values), path, overwrite=overwrite)


# The command line

COMMANDS: dict[str, Callable[..., str | dict[str, Table]]] = {
    "words": _ambiguous_words,
    "senses": _word_senses,
    "near": _near_vector,
    "neighbours": _neighbours,
    "sense": _sense_in_sentence,
    "tag": _tag,
    "tag-file": _tag_file,
    "encode": _encode,
    "encode-file": _encode_file,
    "compare": _compare,
    "concordance": concordance,
    "key": _write_key,
    "merge": _merge_senses,
    "name": _name_senses,
    "analogy": _analogy,
    "hypernyms": _hypernyms,
    "hyponyms": _hyponyms,
    "entails": _entails,
    "similarity": _similarity,
    "export": _export,
}

# argparse's keywords for each parameter. Those of both kinds of model are in `__init__.py`.
ARGUMENTS: dict[str, dict[str, Any]] = {
    "word": {"help": "A word of the model's vocabulary."},
    "words": {"nargs": "+", "metavar": "WORD", "help": "Words of the model's vocabulary."},
    "first": {"help": "A word."},
    "second": {"help": "A second word."},
    "third": {"help": "A third word."},
    "sentence": {"nargs": "+", "help": "The word's context, in quotes or as separate words."},
    "numbers": {
        "nargs": "+",
        "type": float,
        "help": "A number for each of the model's dimensions. If a negative one has an exponent, "
        "as -1e-3 does, put -- before the numbers.",
    },
    "senses": {"nargs": "+", "type": int, "help": "The numbers of two senses or more."},
    "labels": {
        "nargs": "+",
        "metavar": "SENSE=NAME",
        "help": "A sense's number and its name, as in 0=money. An empty name removes the name.",
    },
    "source": {"help": "Any file or folder of text that a run could train on."},
    "other": {"help": "The file or folder of the second corpus."},
    "uses": {
        "help": "A table with the columns word, sense, text (tokens with spaces between) and "
        "position (the word's place among the tokens, from 0). If it has a column split, only the "
        "rows with the value test are read."
    },
    "target": {"help": "The file to write."},
    "output": {"help": "A .csv, .xlsx or .parquet file to write, in place of printing."},
    "document": {
        "choices": ["line", "file"],
        "help": "Whether a document of a text file is a line, or the whole file.",
    },
    "sense": {"type": int, "help": "Answer only for the sense with this number."},
    "metric": {
        "choices": ["cosine", "kl"],
        "help": "Rank by the cosine between means, or by -KL(sense || neighbour).",
    },
    "guess": {
        "action": "store_true",
        "help": "Guess an unknown word's vector from the known words that are spelled like it.",
    },
    "text_column": {"help": "The column that holds the texts, if the corpus is a table."},
    "encoding": {"help": "The encoding of the files to read."},
    "rows": {
        "choices": ["senses", "joined", "mean"],
        "help": "What a row is. senses: a distinct sense's mean, named as in rock:1. joined: a "
        "word, with its components' means concatenated, heaviest first. mean: a word, as the mean "
        "of its mixture.",
    },
}
