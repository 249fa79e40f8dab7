"""Opening a user's file, folder or archive, with errors that say which file is at fault."""

import bz2
import codecs
import contextlib
import dataclasses
import errno
import functools
import gzip
import io
import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any, TextIO

from embedcore import archive
from embedcore.archive import PathLike
from embedcore.corpus import Piece
from embedcore.errors import InputError, require
from embedcore.tokenizer import MAX_TOKEN_CHARACTERS, continues_token, require_short

MAX_RECORD_CHARACTERS = 50_000_000
_PIECE_CHARACTERS = 1 << 20

_DECOMPRESS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_DOCUMENTS = (
    *(".xlsx", ".xls", ".ods", ".numbers", ".pdf", ".doc", ".docx", ".odt", ".rtf", ".epub"),
    *(".parquet", ".feather", ".arrow", ".pkl", ".pickle", ".sqlite", ".7z", ".rar", ".zst"),
)
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_CLUTTER = ("__MACOSX", "Thumbs.db", "desktop.ini", "_SUCCESS")
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)


@dataclasses.dataclass(frozen=True)
class File:
    """A file on disk or in an archive, compressed or not. It prints as its full path."""

    label: str
    name: PurePosixPath  # Within its folder or archive.
    open_raw: Callable[[], Any]
    encoding_setting: str = "encoding"  # The one to suggest if the file can't be decoded.

    def __str__(self) -> str:
        return self.label

    @property
    def plain_name(self) -> PurePosixPath:
        """The name without its .gz, .bz2 or .xz."""
        return self.name.with_suffix("") if self.name.suffix.lower() in _DECOMPRESS else self.name

    @property
    def suffix(self) -> str:
        return self.plain_name.suffix.lower()

    @contextlib.contextmanager
    def open_bytes(self) -> Iterator[IO[bytes]]:
        decompress = _DECOMPRESS.get(self.name.suffix.lower(), contextlib.nullcontext)
        with _naming_damage(self.label), self.open_raw() as raw, decompress(raw) as stream:
            yield stream

    @contextlib.contextmanager
    def open_text(self, encoding: str, errors: str = "strict") -> Iterator[TextIO]:
        require(
            self.suffix not in _DOCUMENTS,
            f"{self} is not a text file. Unpack it, or save it as CSV, JSON Lines or plain text.",
        )
        with self.open_bytes() as stream:
            try:
                yield io.TextIOWrapper(stream, _codec(encoding), errors)
            except UnicodeError as error:
                raise self.not_in(encoding) from error

    def not_in(self, encoding: str) -> InputError:
        return InputError(
            f"{self} is not {encoding} text. Save it as UTF-8, or name its encoding, as in "
            f"--config.data.{self.encoding_setting}=cp1252 (Windows) or =utf-16 (Excel's Unicode)."
        )

    def raw_lines(self, encoding: str, errors: str = "strict") -> Iterator[str]:
        with self.open_text(encoding, errors) as stream:
            read_line = functools.partial(stream.readline, MAX_RECORD_CHARACTERS + 1)
            for number, line in enumerate(iter(read_line, ""), 1):
                if len(line) > MAX_RECORD_CHARACTERS:
                    raise self.too_long(f", line {number}")
                yield line

    def lines(self, encoding: str) -> Iterator[tuple[int, str]]:
        """The number and stripped text of each line that is not blank."""
        numbered = enumerate(map(str.strip, self.raw_lines(encoding)), 1)
        return ((number, line) for number, line in numbered if line)

    def read_text(self, encoding: str) -> str:
        with self.open_text(encoding) as stream:
            text = stream.read(MAX_RECORD_CHARACTERS + 1)
        if len(text) > MAX_RECORD_CHARACTERS:
            raise self.too_long("")
        return text

    def pieces(self, encoding: str) -> Iterator[Piece]:
        """Each line as a document, in pieces of bounded size however long it is."""
        with self.open_text(encoding) as stream:
            is_open = False
            while text := stream.readline(_PIECE_CHARACTERS):
                # Any tokeniser can cut at a space. Text that has none is cut at punctuation.
                rest: list[str] = []
                last = text[-1]
                while last and not last.isspace():
                    if len(rest) > MAX_TOKEN_CHARACTERS // 10 and not continues_token(last):
                        break
                    rest.append(last := stream.read(1))
                    if len(rest) > 2 * MAX_TOKEN_CHARACTERS:
                        require_short(["".join(rest)], self)
                text += "".join(rest)
                is_open = not text.endswith("\n")
                yield text, not is_open
        if is_open:
            yield "\n", True

    def too_long(self, place: str) -> InputError:
        return InputError(
            f"{self}{place}: a record may have at most {MAX_RECORD_CHARACTERS:,} characters. "
            "Split it into several."
        )


@functools.cache
def _codec(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except LookupError:
        raise InputError(
            f"{encoding!r} is not an encoding. Try utf-8, utf-16, cp1252 or latin-1."
        ) from None
    return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding


@contextlib.contextmanager
def _naming_damage(label: str) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, NotImplementedError, UnicodeDecodeError, OSError) as error:
        # gzip and bz2 report damage as an OSError, which unlike the system's has no number.
        if getattr(error, "errno", None) not in (None, errno.EINVAL):
            raise
        raise InputError(
            f"{label} is cut short or damaged. Delete it, and copy or download it again."
        ) from error


def existing(path: PathLike) -> Path:
    expanded = Path(path).expanduser()
    require(
        "://" not in str(path), f"{path} is an address. Download it, and give the path of the file."
    )
    require(expanded.exists(), f"There is no file or folder {path}.")
    require(
        expanded.is_file() or expanded.is_dir(),
        f"{path} is a pipe or a device, which can't be read twice. Save it to a file first.",
    )
    return expanded


def _without_clutter(names: Iterable[str]) -> list[str]:
    def is_clutter(part: str) -> bool:
        return part.startswith((".", "~$", "events.out.tfevents.")) or part in _CLUTTER

    return [name for name in names if not any(map(is_clutter, PurePosixPath(name).parts))]


def paths_in(path: Path) -> list[Path]:
    """`path` itself, or the files below it in order of name, but for hidden ones and runs'."""
    if not path.is_dir():
        return [path]
    names, visited = [], set()
    for name, subfolders, files in os.walk(path, followlinks=True):
        folder = Path(name)
        is_workdir = archive.is_workdir(folder)
        # A link may lead back to a folder that has been read.
        if folder.resolve() in visited or (is_workdir and folder != path):
            subfolders.clear()
            continue
        visited.add(folder.resolve())
        left_out = archive.RESULTS if is_workdir else ()
        subfolders[:] = sorted(_without_clutter(set(subfolders).difference(left_out)))
        within = folder.relative_to(path)
        names += [(within / file).as_posix() for file in files if file not in left_out]
    return [path / name for name in sorted(_without_clutter(names))]


@contextlib.contextmanager
def files_in(path: PathLike, encoding_setting: str = "encoding") -> Iterator[list[File]]:
    """The file at `path`, or those in the folder or archive there."""
    path = existing(path)
    root = path if path.is_dir() else path.parent
    with contextlib.ExitStack() as stack:
        files = []
        for found in paths_in(path):
            name = PurePosixPath(found.relative_to(root).as_posix())
            file = File(str(found), name, functools.partial(found.open, "rb"))
            files += _unpacked(file, stack, depth=2)
        require(files, f"{path} has no files in it.")
        yield [dataclasses.replace(file, encoding_setting=encoding_setting) for file in files]


def _unpacked(file: File, stack: contextlib.ExitStack, depth: int) -> list[File]:
    if not (depth and file.name.name.lower().endswith(_ARCHIVES)):
        return [file]
    return [
        each for member in _members(file, stack) for each in _unpacked(member, stack, depth - 1)
    ]


def _members(file: File, stack: contextlib.ExitStack) -> list[File]:
    """The files in a zip or tar archive, which stays open as long as `stack` does."""
    openers: dict[str, Callable[[], Any]]
    with _naming_damage(file.label):
        stream = stack.enter_context(file.open_raw())
        if file.suffix == ".zip":
            zipped = stack.enter_context(zipfile.ZipFile(stream))
            require(
                not any(member.flag_bits & 1 for member in zipped.infolist()),
                f"{file} has a password. Unpack it first.",
            )
            require(
                all(member.compress_type in _ZIP_METHODS for member in zipped.infolist()),
                f"{file} uses Deflate64 or another method that Python lacks. Unpack it first.",
            )
            names = sorted(name for name in zipped.namelist() if not name.endswith("/"))
            openers = {name: functools.partial(zipped.open, name) for name in names}
        else:
            # Left in stored order, because going back in a compressed tar means starting again.
            tar = stack.enter_context(tarfile.open(fileobj=stream))  # noqa: SIM115
            members = filter(tarfile.TarInfo.isfile, tar)
            openers = {each.name: functools.partial(tar.extractfile, each) for each in members}
    return [
        File(f"{file}/{name}", PurePosixPath(name), openers[name])
        for name in _without_clutter(openers)
    ]


@contextlib.contextmanager
def one_file(path: PathLike, encoding_setting: str = "encoding") -> Iterator[File]:
    with files_in(path, encoding_setting) as files:
        require(
            len(files) == 1,
            f"{path} holds {len(files)} files, such as {files[0].name}. Give the path of one.",
        )
        yield files[0]
