"""Pre-trained word vectors: GloVe, word2vec text and binary, fastText, or a senses model."""

import array
import contextlib
import itertools
import os
import re
import statistics
import warnings
from pathlib import Path

import numpy as np

from embedcore import archive
from embedcore.archive import PathLike
from embedcore.errors import InputError, require
from embedcore.io.files import File, existing, one_file
from embedcore.tokenizer import normalize

WordVectors = tuple[list[str], np.ndarray]

_MIXTURES_VERSION = 4  # The newest format of a senses model that has `logits` and `means`.
_HEADER = re.compile(rb"\s*([0-9]{1,20})[ \t]+([0-9]{1,20})\s*")
_BINARY = re.compile(rb"[0-9]{1,20} [0-9]{1,20} *\r?\n[^\x00]*?[\x00-\x08\x0e-\x1f]")
_PICKLE = tuple(bytes([0x80, protocol]) for protocol in range(2, 6))
_FASTTEXT = (793712314).to_bytes(4, "little")
_UNDECODED = re.compile("[\ufffd\udc80-\udcff]")
_CUT_SHORT = re.compile("([\udcc2-\udcde]|[\udce0-\udcf4][\udc80-\udcbf]+)$")
_FORMATS = "Expected a word and its numbers on each line (GloVe or word2vec), or word2vec binary."


def load_word_vectors(path: PathLike, encoding: str = "utf-8") -> WordVectors:
    """Reads pre-trained word vectors.

    Args:
        path: GloVe text, word2vec text or binary, a fastText .bin, or a senses run or its
            model.npz, where a word's vector is the mean of its mixture.
        encoding: Of the words.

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
    words, vectors, skipped = read_word_vectors(path, encoding)
    if skipped:
        warnings.warn(skipped, stacklevel=2)
    return words, vectors


def read_word_vectors(path: PathLike, encoding: str) -> tuple[list[str], np.ndarray, str]:
    """`load_word_vectors`, with a sentence about the rows that were skipped, if any."""
    source = existing(path)
    if is_model(source):
        return *_mixture_means(source / "model.npz" if source.is_dir() else source), ""
    with one_file(source, "vectors_encoding") as file:
        with file.open_bytes() as stream:
            start = stream.read(4096)
        require(
            not start.startswith(_PICKLE),
            f"{file} is a pickle, which can run code, so it is not opened. Load it in gensim, and "
            "export it with .save_word2vec_format('vectors.txt'), or .wv.save_word2vec_format.",
        )
        if start.startswith(_FASTTEXT):
            words, vectors = _read_fasttext(file, encoding)
        else:
            words, vectors = (_read_binary if _BINARY.match(start) else _read_text)(file, encoding)
    is_finite = np.asarray(np.isfinite(vectors).all(axis=1))
    usable = [row for row, word in enumerate(words) if is_finite[row] and _is_whole(word)]
    require(usable, f"{path} has no word whose numbers are all finite.")
    skipped = len(words) - len(usable)
    note = f"Skipped {skipped:,} rows of {path} for a broken word or a number that is not finite."
    rows: dict[str, int] = {}
    for row in sorted(usable, key=lambda row: normalize(words[row]) != words[row]):
        rows.setdefault(normalize(words[row]), row)
    return sorted(rows, key=rows.__getitem__), vectors[sorted(rows.values())], note * bool(skipped)


def _is_whole(word: str) -> bool:
    """The word2vec tool cuts long words, at times in the middle of a character."""
    return bool(word) and not _UNDECODED.search(word)


def is_model(path: Path) -> bool:
    return (path / "model.npz").exists() or path.suffix == ".npz"


def _mixture_means(path: Path) -> WordVectors:
    from scipy.special import softmax

    header, arrays = archive.read(path, "mixtures", _MIXTURES_VERSION)
    if "sizes" in arrays:  # A row for each sense, whose logit is its log share.
        weighted = np.exp(arrays["logits"])[:, None] * arrays["means"]
        starts = np.cumsum(arrays["sizes"]) - arrays["sizes"]
        return header["words"], np.add.reduceat(weighted, starts)
    weights = softmax(arrays["logits"], axis=-1)
    return header["words"], np.einsum("vc,vcd->vd", weights, arrays["means"])


def _wrong_header(file: File, promised: str, found: str) -> InputError:
    return InputError(
        f"{file} says on its first line that it has {promised}, but has {found}. "
        "It is cut short or was edited: get it again, or mend that line."
    )


def _numbers_at_end(fields: list[bytes]) -> int:
    count = 0
    with contextlib.suppress(ValueError):
        for field in reversed(fields[1:]):
            float(field)
            count += 1
    return count


def _read_text(file: File, encoding: str) -> WordVectors:
    # gensim's text reader stops at the header's count, spreads a lone number over a row, and
    # refuses a word with a space. As bytes, a line does not split at a word's no-break space.
    numbered = enumerate(file.raw_lines(encoding, "surrogateescape"), 1)
    lines = ((n, line.encode(errors="surrogateescape")) for n, line in numbered if line.strip())
    opening = list(itertools.islice(lines, 100))
    require(opening, f"{file} is empty.")
    require(
        not re.match(rb"\s*<(!doctype|html|\?xml)", opening[0][1], re.IGNORECASE),
        f"{file} is a web page, not word vectors. Its download failed: get it again.",
    )
    if opening[0][1].startswith((b"\xff\xfe", b"\xfe\xff")):
        raise file.not_in(encoding)
    header = _HEADER.fullmatch(opening[0][1])
    del opening[: bool(header)]
    dim = statistics.mode([_numbers_at_end(line.split()) for _, line in opening] or [0])
    require(dim, f"{file} is not word vectors: it has no numbers after its words. {_FORMATS}")
    words, numbers = [], array.array("f")
    for number, line in itertools.chain(opening, lines):
        key, *fields = line.rsplit(None, dim)
        if len(fields) == dim - 1 and line.startswith(b" "):  # The word is itself a space.
            key, fields = b"", [key, *fields]
        try:
            # "route 66" is a word, but in "odd 0.5" the row has a number too many.
            if len(fields) < dim or _ends_in_a_number_like(key, fields):
                raise ValueError
            numbers.extend(map(float, fields))
        except ValueError:
            raise InputError(
                f"{file}, line {number}: expected a word and {dim} numbers, not "
                f"{line[:40].decode(errors='replace')!r}. Mend or remove that line."
            ) from None
        words.append(key.strip().decode(errors="surrogateescape"))
    # A few undecodable words among many accented ones are damage. More are another encoding.
    unusual = [word for word in words if not word.isascii() and not _CUT_SHORT.search(word)]
    if 2 * sum(map(_is_whole, unusual)) < len(unusual):
        raise file.not_in(encoding)
    vectors = np.frombuffer(numbers, np.float32).reshape(-1, dim)
    if header and (promised := tuple(map(int, header.groups()))) != vectors.shape:
        shapes = ("{} words of {} numbers".format(*each) for each in (promised, vectors.shape))
        raise _wrong_header(file, *shapes)
    return words, vectors


def _ends_in_a_number_like(key: bytes, numbers: list[bytes]) -> bool:
    parts = key.split()
    if len(parts) < 2 or not _numbers_at_end(parts):
        return False
    return not parts[-1].isdigit() or any(number.lstrip(b"-").isdigit() for number in numbers)


def _read_fasttext(file: File, encoding: str) -> WordVectors:
    from gensim.models.fasttext import load_facebook_vectors

    require(os.path.isfile(str(file)), f"{file} is in an archive. Unpack it first.")
    try:
        loaded = load_facebook_vectors(os.path.abspath(str(file)), encoding)
    except Exception as error:  # gensim raises many kinds, AssertionError among them.
        raise InputError(
            f"{file} is a fastText model that is cut short, supervised or quantised "
            f"({str(error)[:80]!r}). Give its .vec file instead."
        ) from error
    return list(loaded.index_to_key), loaded.vectors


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
    # gensim ends a word at its first space, and takes the rest of it for numbers.
    vectors = loaded.vectors[: len(words)]
    leading = np.ascontiguousarray(vectors[:, :1]).view(np.uint8)
    is_text = (leading[:, 3] == ord(" ")) & (leading >= ord(" ")).all(axis=1)
    with np.errstate(invalid="ignore"):
        is_absurd = ((vectors > 1e9) | (vectors < -1e9)).any(axis=1) & np.isfinite(vectors).all(1)
    has_bytes = [bool(re.search(r"[\x00-\x08]", word)) for word in words]
    for row in np.flatnonzero(is_text | is_absurd | np.array(has_bytes, bool))[:1]:
        raise InputError(
            f"{file}, at vector {row + 1:,} ({words[row][:30]!r}): a word has a space, which this "
            "binary format can't hold, or the file is damaged. Save the vectors as text instead."
        )
    left_over = size - sum(len(word.encode(encoding, "replace")) + 1 + 4 * dim for word in words)
    is_verbatim = len(words) == count and not any("\ufffd" in word for word in words)
    # Some writers end each vector with a line break.
    if (is_verbatim and left_over not in (0, count - 1, count)) or left_over > size / 2:
        raise _wrong_header(file, promised, "more")
    return words, vectors
