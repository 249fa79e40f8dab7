"""Pre-trained word vectors: GloVe, word2vec text and binary, or a trained mixtures model."""

import csv
import itertools
import os
import re
from pathlib import Path

import numpy as np

from embedcore import archive
from embedcore.archive import PathLike
from embedcore.errors import InputError, require
from embedcore.io.files import File, existing, one_file
from embedcore.text import normalize

WordVectors = tuple[list[str], np.ndarray]

_MIXTURES_VERSION = 2  # The newest format of a senses model that has `logits` and `means`.
_HEADER = re.compile(r"\s*([0-9]+)[ \t]+([0-9]+)\s*")
_BINARY = re.compile(rb"[0-9]+ [0-9]+ *\r?\n[^\x00]*?[\x00-\x08\x0e-\x1f]")
_FORMATS = "Expected a word and its numbers on each line (GloVe or word2vec), or word2vec binary."


def load_word_vectors(path: PathLike, encoding: str = "utf-8") -> WordVectors:
    """Reads pre-trained word vectors.

    Args:
        path: GloVe text, word2vec text or binary, or a senses run or its model.npz, where a
            word's vector is the mean of its mixture.
        encoding: Of the words.

    Returns:
        V distinct lower-case words, and their float32 vectors, [V, D]. If the file has both
        "apple" and "Apple", the vector is that of "apple".

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "glove.txt")
        ...     _ = path.write_text("Paris 1 0 2\\nrock 0 1 0")
        ...     words, vectors = load_word_vectors(path)
        >>> words, vectors.shape
        (['paris', 'rock'], (2, 3))
    """
    source = existing(path)
    if is_model(source):
        return _mixture_means(source / "model.npz" if source.is_dir() else source)
    with one_file(source) as file:
        with file.open_bytes() as stream:
            is_binary = _BINARY.match(stream.read(4096))
        words, vectors = (_read_binary if is_binary else _read_text)(file, encoding)
    for row in np.flatnonzero(~np.isfinite(vectors).all(axis=1))[:1]:
        raise InputError(
            f"{path}: vector {row + 1:,} ({words[row][:30]!r}) does not have "
            f"{vectors.shape[1]} finite numbers. Mend or remove its line."
        )
    rows: dict[str, int] = {}
    for row in sorted(range(len(words)), key=lambda row: normalize(words[row]) != words[row]):
        rows.setdefault(normalize(words[row]), row)
    return sorted(rows, key=rows.__getitem__), vectors[sorted(rows.values())]


def is_model(path: Path) -> bool:
    return (path / "model.npz").exists() or path.suffix == ".npz"


def _mixture_means(path: Path) -> WordVectors:
    from scipy.special import softmax

    header, arrays = archive.read(path, "mixtures", _MIXTURES_VERSION)
    weights = softmax(arrays["logits"], axis=-1)
    return header["words"], np.einsum("vc,vcd->vd", weights, arrays["means"])


def _wrong_header(file: File, promised: str, found: str) -> InputError:
    return InputError(
        f"{file} says on its first line that it has {promised}, but has {found}. "
        "It is cut short or was edited: get it again, or mend that line."
    )


def _read_text(file: File, encoding: str) -> WordVectors:
    # gensim's text reader stops at the header's count and spreads a lone number over a row.
    import pandas as pd

    opening = list(itertools.islice(file.lines(encoding), 2))
    require(opening, f"{file} is empty.")
    (number, first_line), width = opening[0], max(len(line.split()) for _, line in opening)
    require(
        not re.match(r"<(!doctype|html|\?xml)", first_line, re.IGNORECASE),
        f"{file} is a web page, not word vectors. Its download failed: get it again.",
    )
    header = _HEADER.fullmatch(first_line)
    with file.open_text(encoding) as stream:
        try:
            table = pd.read_csv(
                stream,
                sep=r"\s+",
                header=None,
                skiprows=number if header else 0,
                quoting=csv.QUOTE_NONE,
                dtype={0: object} | dict.fromkeys(range(1, width + 1), np.float32),
                keep_default_na=False,
                na_values=[""],
            )
        except UnicodeError:
            raise
        except ValueError as error:
            reason = str(error).split("error: ")[-1].strip()[:100]
            raise InputError(f"{file} is not word vectors: {reason}. {_FORMATS}") from error
    words, vectors = table[0].tolist(), table.iloc[:, 1:].to_numpy(np.float32)
    require(vectors.size, f"{file} has no numbers after its words. {_FORMATS}")
    if header and tuple(map(int, header.groups())) != vectors.shape:
        shapes = (
            "{} words of {} numbers".format(*each) for each in (header.groups(), vectors.shape)
        )
        raise _wrong_header(file, *shapes)
    return words, vectors


def _read_binary(file: File, encoding: str) -> WordVectors:
    from gensim.models import KeyedVectors

    with file.open_bytes() as stream:
        count, dim = map(int, stream.readline().split())
        start = stream.tell()
        size = stream.seek(0, os.SEEK_END) - start
    promised = f"{count} words of {dim} numbers"
    if not 0 < count * dim * 4 < size:
        raise _wrong_header(file, promised, "another number")
    require(os.path.isfile(str(file)), f"{file} is in an archive. Unpack it first.")
    try:
        # The C tool cuts long words in the middle of a character.
        loaded = KeyedVectors.load_word2vec_format(
            os.path.abspath(str(file)), binary=True, encoding=encoding, unicode_errors="replace"
        )
    except EOFError:
        raise _wrong_header(file, promised, "fewer") from None
    words = [word for word in loaded.index_to_key if word is not None]
    left_over = size - sum(len(word.encode(encoding, "replace")) + 1 + 4 * dim for word in words)
    is_verbatim = len(words) == count and not any("\ufffd" in word for word in words)
    # Some writers end each vector with a line break.
    if (is_verbatim and left_over not in (0, count - 1, count)) or left_over > size / 2:
        raise _wrong_header(file, promised, "more")
    return words, loaded.vectors[: len(words)]
