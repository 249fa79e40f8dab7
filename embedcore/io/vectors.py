"""Reading pre-trained word vectors: GloVe, word2vec text and binary, fastText, or a senses model.

Begin at `load_word_vectors`. The format is recognised from a file's first bytes, not its name.
gensim and scipy.special are slow to import, so only the functions that need them import them.
"""

import array
import itertools
import os
import re
import statistics
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from embedcore import archive
from embedcore.archive import PathLike
from embedcore.errors import InputError, require
from embedcore.io.files import File, existing_path, open_one_file
from embedcore.tokenizer import lower_and_compose

WordVectors = tuple[list[str], np.ndarray]  # V words, and their vectors, [V, D].

_MIXTURES_VERSION = 4  # The newest format of a senses model that has `logits` and `means`.

_SIGNATURE_BYTES = 4096
_PICKLE_SIGNATURES = tuple(bytes([0x80, protocol]) for protocol in range(2, 6))
_FASTTEXT_SIGNATURE = (793712314).to_bytes(4, "little")
# word2vec's header of two numbers, and then a control byte, which a text file would not have.
_BINARY_SIGNATURE = re.compile(rb"[0-9]{1,20} [0-9]{1,20} *\r?\n[^\x00]*?[\x00-\x08\x0e-\x1f]")

# What a byte that is not valid in the encoding becomes, under "replace" or "surrogateescape".
_UNDECODED_BYTE = re.compile("[\ufffd\udc80-\udcff]")


def load_word_vectors(path: PathLike, encoding: str = "utf-8") -> WordVectors:
    """Reads pre-trained word vectors.

    A word may contain spaces in a text file, as in GloVe 840B, but not in a binary one.

    Args:
        path: GloVe text, word2vec text or binary, a fastText .bin, or a senses run or its
            model.npz, where a word's vector is the mean of its mixture.
        encoding: The encoding of the words.

    Returns:
        V distinct lower-case words, and their float32 vectors, [V, D]. If the file has both
        "apple" and "Apple", the vector is that of "apple". Rows with a broken word or a number
        that is not finite are skipped, with a warning.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "glove.txt")
        ...     _ = path.write_text("Paris 1 0 2\\nrock 0 1 0")
        ...     words, vectors = load_word_vectors(path)
        >>> words, vectors.shape
        (['paris', 'rock'], (2, 3))
    """
    source = existing_path(path)
    if is_stored_model(source):
        return _mixture_means(source / "model.npz" if source.is_dir() else source)
    words, vectors, warning = read_vector_file(path, encoding)
    if warning:
        warnings.warn(warning, stacklevel=2)
    return words, vectors


def is_stored_model(path: Path) -> bool:
    """Whether `path` is a run's workdir or a stored model, rather than a file of word vectors."""
    return (path / "model.npz").exists() or path.suffix == ".npz"


def _mixture_means(path: Path) -> WordVectors:
    """Returns the words of a senses model, and the mean of each word's mixture."""
    from scipy.special import softmax

    header, arrays = archive.read(path, "mixtures", _MIXTURES_VERSION)
    if "sizes" in arrays:
        # There is a row for each sense, and `sizes` [V] says how many rows each word has.
        weights = np.exp(arrays["logits"])  # [senses]. These logits are log probabilities.
        first_rows = np.cumsum(arrays["sizes"]) - arrays["sizes"]
        return header["words"], np.add.reduceat(weights[:, None] * arrays["means"], first_rows)
    weights = softmax(arrays["logits"], axis=-1)  # [V, components]
    return header["words"], np.einsum("vc,vcd->vd", weights, arrays["means"])


def read_vector_file(path: PathLike, encoding: str) -> tuple[list[str], np.ndarray, str]:
    """Returns a file's words and vectors, and a warning about skipped rows, or "" if none were."""
    with open_one_file(existing_path(path), "vectors_encoding") as file:
        words, vectors = _read_any_format(file, encoding)

    is_finite = np.asarray(np.isfinite(vectors).all(axis=1))
    usable_rows = [row for row, word in enumerate(words) if is_finite[row] and _is_intact(word)]
    require(usable_rows, f"{path} has no word whose numbers are all finite.")
    warning = ""
    if skipped := len(words) - len(usable_rows):
        warning = (
            f"Skipped {skipped:,} rows of {path} for a broken word or a number that is not finite."
        )

    row_of = _rows_by_lower_case(words, usable_rows)
    kept_words = sorted(row_of, key=lambda word: row_of[word])
    return kept_words, vectors[sorted(row_of.values())], warning


def _read_any_format(file: File, encoding: str) -> WordVectors:
    """Reads fastText, word2vec binary or text, as the file's first bytes indicate."""
    with file.open_bytes() as stream:
        first_bytes = stream.read(_SIGNATURE_BYTES)
    require(
        not first_bytes.startswith(_PICKLE_SIGNATURES),
        f"{file} is a pickle, which can run code, so it is not opened. Load it in gensim, and "
        "export it with .save_word2vec_format('vectors.txt'), or .wv.save_word2vec_format.",
    )
    if first_bytes.startswith(_FASTTEXT_SIGNATURE):
        return _read_fasttext(file, encoding)
    if _BINARY_SIGNATURE.match(first_bytes):
        return _read_binary(file, encoding)
    return _read_text(file, encoding)


def _is_intact(word: str) -> bool:
    """Whether a word was decoded whole. The word2vec tool cuts long words, even in a character."""
    return word != "" and not _UNDECODED_BYTE.search(word)


def _rows_by_lower_case(words: Sequence[str], rows: Sequence[int]) -> dict[str, int]:
    """Chooses one of `rows` for each word, once the words are lower-cased.

    That is the first row whose word is already in lower case, or else the first row of any case.
    """
    row_of: dict[str, int] = {}
    for row in rows:
        lower = lower_and_compose(words[row])
        if lower not in row_of:
            row_of[lower] = row
            continue
        is_better_spelling = words[row] == lower and words[row_of[lower]] != lower
        if is_better_spelling:
            row_of[lower] = row
    return row_of


def _wrong_header_error(file: File, stated_count: int, stated_dim: int, actual: str) -> InputError:
    return InputError(
        f"{file} says on its first line that it has {stated_count} words of {stated_dim} numbers, "
        f"but has {actual}. It is cut short or was edited: get it again, or mend that line."
    )


# GloVe and word2vec text

_LINES_SEARCHED_FOR_DIM = 100
_TEXT_HEADER = re.compile(rb"\s*(?P<count>[0-9]{1,20})[ \t]+(?P<dim>[0-9]{1,20})\s*")
_WEB_PAGE_START = re.compile(rb"\s*<(!doctype|html|\?xml)", re.IGNORECASE)
_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
# The first bytes of a UTF-8 character without its last, as "surrogateescape" decodes them.
_ENDS_WITHIN_CHARACTER = re.compile("([\udcc2-\udcde]|[\udce0-\udcf4][\udc80-\udcbf]+)$")


def _read_text(file: File, encoding: str) -> WordVectors:
    """Reads a word and its numbers from each line, below word2vec's header if there is one.

    gensim's text reader won't do: it stops at the header's count, spreads a lone number over a
    row, and refuses a word that has a space.
    """
    lines = _lines_as_bytes(file, encoding)
    first_lines = list(itertools.islice(lines, _LINES_SEARCHED_FOR_DIM))
    require(first_lines, f"{file} is empty.")
    _, first_line = first_lines[0]
    require(
        not _WEB_PAGE_START.match(first_line),
        f"{file} is a web page, not word vectors. Its download failed: get it again.",
    )
    if first_line.startswith(_UTF16_MARKS):
        raise file.encoding_error(encoding)
    header = _TEXT_HEADER.fullmatch(first_line)
    if header:
        del first_lines[0]

    dims = [_count_trailing_numbers(line) for _, line in first_lines]
    dim = statistics.mode(dims) if dims else 0
    require(
        dim,
        f"{file} is not word vectors: it has no numbers after its words. Expected a word and its "
        "numbers on each line (GloVe or word2vec), or word2vec binary.",
    )

    words = []
    numbers = array.array("f")
    for line_number, line in itertools.chain(first_lines, lines):
        try:
            word, number_fields = _split_row(line, dim)
            numbers.extend(map(float, number_fields))
        except ValueError:
            raise InputError(
                f"{file}, line {line_number}: expected a word and {dim} numbers, not "
                f"{line[:40].decode(errors='replace')!r}. Mend or remove that line."
            ) from None
        words.append(word.strip().decode(errors="surrogateescape"))
    if _are_in_another_encoding(words):
        raise file.encoding_error(encoding)

    if header:
        stated_count = int(header["count"])
        stated_dim = int(header["dim"])
        if (stated_count, stated_dim) != (len(words), dim):
            actual = f"{len(words)} words of {dim} numbers"
            raise _wrong_header_error(file, stated_count, stated_dim, actual)
    return words, np.frombuffer(numbers, np.float32).reshape(-1, dim)


def _lines_as_bytes(file: File, encoding: str) -> Iterator[tuple[int, bytes]]:
    """Yields the number and the UTF-8 of each line that is not blank.

    Bytes split only at ASCII white space, so a word keeps any no-break space that it has.
    """
    for number, line in enumerate(file.raw_lines(encoding, "surrogateescape"), start=1):
        if not line.isspace():
            yield number, line.encode(errors="surrogateescape")


def _count_trailing_numbers(line: bytes) -> int:
    """Counts the numbers at the end of a line. Its first field is a word, even if it is "007"."""
    count = 0
    for field in reversed(line.split()[1:]):
        try:
            float(field)
        except ValueError:
            break
        count += 1
    return count


def _split_row(line: bytes, dim: int) -> tuple[bytes, list[bytes]]:
    """Splits a line into its word, which may have spaces, and the fields of its `dim` numbers.

    Raises a ValueError if the line has too few fields, or too many numbers.
    """
    fields = line.rsplit(maxsplit=dim)
    if len(fields) == dim and line.startswith(b" "):  # The word is itself a space.
        return b"", fields
    word = fields[0]
    number_fields = fields[1:]
    if len(number_fields) < dim or _has_extra_number(word, number_fields):
        raise ValueError
    return word, number_fields


def _has_extra_number(word: bytes, number_fields: list[bytes]) -> bool:
    """Whether `word` ends in a number that seems to belong to the vector.

    "route 66" is a word, as long as the vector's numbers are not whole numbers too. In "odd 0.5",
    the row has a number too many.
    """
    if _count_trailing_numbers(word) == 0:
        return False
    ends_in_whole_number = word.split()[-1].isdigit()
    vector_has_whole_number = any(field.lstrip(b"-").isdigit() for field in number_fields)
    return vector_has_whole_number or not ends_in_whole_number


def _are_in_another_encoding(words: Sequence[str]) -> bool:
    """Whether most words beyond ASCII failed to decode. A few such words are only damage."""
    beyond_ascii = [
        word for word in words if not word.isascii() and not _ENDS_WITHIN_CHARACTER.search(word)
    ]
    intact_count = sum(_is_intact(word) for word in beyond_ascii)
    return intact_count < len(beyond_ascii) / 2


# The binary formats, which gensim reads

_FLOAT_BYTES = 4
_IMPLAUSIBLE_MAGNITUDE = 1e9  # Letters that are read as a float32 usually give more than this.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08]")


def _read_fasttext(file: File, encoding: str) -> WordVectors:
    from gensim.models.fasttext import load_facebook_vectors

    path = _path_for_gensim(file)
    try:
        loaded = load_facebook_vectors(path, encoding)
    except Exception as error:  # gensim raises many kinds, AssertionError among them.
        raise InputError(
            f"{file} is a fastText model that is cut short, supervised or quantised "
            f"({str(error)[:80]!r}). Give its .vec file instead."
        ) from error
    return list(loaded.index_to_key), loaded.vectors


def _read_binary(file: File, encoding: str) -> WordVectors:
    """Reads word2vec binary, and checks its header against its size, which gensim does not."""
    from gensim.models import KeyedVectors

    with file.open_bytes() as stream:
        count, dim = map(int, stream.readline().split())
        header_bytes = stream.tell()
        body_bytes = stream.seek(0, os.SEEK_END) - header_bytes
    vector_bytes = dim * _FLOAT_BYTES
    if not 0 < count * vector_bytes < body_bytes:
        raise _wrong_header_error(file, count, dim, "another number")

    try:
        # The word2vec tool cuts long words, even in the middle of a character.
        loaded = KeyedVectors.load_word2vec_format(
            _path_for_gensim(file), binary=True, encoding=encoding, unicode_errors="replace"
        )
    except EOFError:
        raise _wrong_header_error(file, count, dim, "fewer") from None
    # gensim skips a repeated word, and leaves a None at the end in its place.
    words = [word for word in loaded.index_to_key if word is not None]
    vectors = loaded.vectors[: len(words)]
    _require_no_word_with_space(file, words, vectors)

    # A row is a word, a space and a vector. Some writers add a line break, after or between rows.
    bytes_read = sum(len(word.encode(encoding, "replace")) + 1 + vector_bytes for word in words)
    unread_bytes = body_bytes - bytes_read
    is_size_exact = len(words) == count and not any("\ufffd" in word for word in words)
    only_line_breaks_unread = unread_bytes in (0, count - 1, count)
    if (is_size_exact and not only_line_breaks_unread) or unread_bytes > body_bytes / 2:
        raise _wrong_header_error(file, count, dim, "more")
    return words, vectors


def _path_for_gensim(file: File) -> str:
    """Returns the file's absolute path, since gensim opens these formats itself."""
    require(os.path.isfile(file.full_path), f"{file} is in an archive. Unpack it first.")
    return os.path.abspath(file.full_path)


def _require_no_word_with_space(file: File, words: Sequence[str], vectors: np.ndarray) -> None:
    """Refuses a binary file in which gensim has misread a word that has a space.

    gensim ends a word at its first space, and takes the following letters for numbers. That leaves
    one of three traces: a first number whose bytes are text, a huge number, or a later word that
    begins with the bytes of a number.
    """
    first_number_bytes = np.ascontiguousarray(vectors[:, :1]).view(np.uint8)  # [V, 4]
    is_printable = (first_number_bytes >= ord(" ")).all(axis=1)
    begins_with_text = is_printable & (first_number_bytes[:, -1] == ord(" "))
    with np.errstate(invalid="ignore"):
        magnitudes = np.maximum(vectors.max(axis=1), -vectors.min(axis=1))  # [V]
        has_huge_number = np.isfinite(magnitudes) & (magnitudes > _IMPLAUSIBLE_MAGNITUDE)
    has_binary_word = np.array([bool(_CONTROL_CHARACTER.search(word)) for word in words], bool)

    misread_rows = np.flatnonzero(begins_with_text | has_huge_number | has_binary_word)
    if len(misread_rows):
        row = misread_rows[0]
        raise InputError(
            f"{file}, at vector {row + 1:,} ({words[row][:30]!r}): a word has a space, which this "
            "binary format can't hold, or the file is damaged. Save the vectors as text instead."
        )
