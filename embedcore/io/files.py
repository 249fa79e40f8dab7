"""Opening a user's file, folder or archive.

Begin at `open_files`. It turns a path into `File`s, which are read in the same way whether they are
on disk, compressed or inside an archive. Every error names the file that is at fault.
"""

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
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any, TextIO

from embedcore import archive
from embedcore.archive import PathLike
from embedcore.corpus import Piece
from embedcore.errors import InputError, require
from embedcore.tokenizer import MAX_TOKEN_CHARACTERS, continues_token, require_short_tokens

# A record is whatever must be held whole: a table's line or cell, an HTML page, an entity's file.
MAX_RECORD_CHARACTERS = 50_000_000

_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_MAX_ARCHIVE_DEPTH = 2  # The published Buildings data is an archive within an archive.
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_ZIP_ENCRYPTED_FLAG = 0x1

# Files that operating systems, Office, TensorBoard and Spark leave among the data.
_CLUTTER_PREFIXES = (".", "~$", "events.out.tfevents.")
_CLUTTER_NAMES = ("__MACOSX", "Thumbs.db", "desktop.ini", "_SUCCESS")


@contextlib.contextmanager
def open_files(path: PathLike, encoding_setting: str = "encoding") -> Iterator[list["File"]]:
    """Gives the file at `path`, or the files in the folder or archive there.

    Archives stay open until the `with` block ends. `encoding_setting` is the setting that an error
    suggests if a file can't be decoded.
    """
    path = existing_path(path)
    root = path if path.is_dir() else path.parent
    with contextlib.ExitStack() as open_archives:
        files = []
        for file_path in paths_in(path):
            file = File(
                full_path=str(file_path),
                name=PurePosixPath(file_path.relative_to(root).as_posix()),
                open_raw=functools.partial(file_path.open, "rb"),
                encoding_setting=encoding_setting,
            )
            files += _unpack(file, open_archives, _MAX_ARCHIVE_DEPTH)
        require(files, f"{path} has no files in it.")
        yield files


@contextlib.contextmanager
def open_one_file(path: PathLike, encoding_setting: str = "encoding") -> Iterator["File"]:
    """Gives the file at `path`. A folder or archive there must hold exactly one file."""
    with open_files(path, encoding_setting) as files:
        require(
            len(files) == 1,
            f"{path} holds {len(files)} files, such as {files[0].name}. Give the path of one.",
        )
        yield files[0]


def existing_path(path: PathLike) -> Path:
    """Returns `path` with its ~ expanded, and refuses anything but an existing file or folder."""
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


def paths_in(path: Path) -> list[Path]:
    """Lists the files below the folder `path` in order of name, or `path` itself if it is a file.

    Hidden files and the workdirs of runs are skipped. If `path` is itself a workdir, only the
    results of its run are skipped.
    """
    if not path.is_dir():
        return [path]
    relative_paths = []
    visited = set()
    for folder_name, subfolders, file_names in os.walk(path, followlinks=True):
        folder = Path(folder_name)
        is_workdir = archive.is_workdir(folder)
        # A link may lead back to a folder that has been read.
        if folder.resolve() in visited or (is_workdir and folder != path):
            subfolders.clear()
            continue
        visited.add(folder.resolve())
        results = archive.RUN_FILE_NAMES if is_workdir else ()
        # os.walk enters only the subfolders that stay in this list.
        subfolders[:] = sorted(
            name for name in subfolders if name not in results and not _is_clutter(name)
        )
        relative_folder = folder.relative_to(path)
        for name in file_names:
            if name not in results and not _is_clutter(name):
                relative_paths.append((relative_folder / name).as_posix())
    return [path / relative_path for relative_path in sorted(relative_paths)]


def _is_clutter(relative_path: str) -> bool:
    """Whether a file, or a folder on its path, is hidden or is some program's bookkeeping."""
    return any(
        name.startswith(_CLUTTER_PREFIXES) or name in _CLUTTER_NAMES
        for name in PurePosixPath(relative_path).parts
    )


def _unpack(file: "File", open_archives: contextlib.ExitStack, max_depth: int) -> list["File"]:
    """Returns the files in an archive, or `file` alone if it is not an archive.

    Archives within archives are unpacked too, to `max_depth` levels in all.
    """
    is_archive = file.name.name.lower().endswith(_ARCHIVE_SUFFIXES)
    if not is_archive or max_depth == 0:
        return [file]
    with _reporting_damage(file):
        stream = open_archives.enter_context(file.open_raw())
        if file.suffix == ".zip":
            openers = _zip_openers(file, open_archives.enter_context(zipfile.ZipFile(stream)))
        else:
            tar = open_archives.enter_context(tarfile.open(fileobj=stream))  # noqa: SIM115
            openers = _tar_openers(tar)
    files = []
    for name, open_member in openers.items():
        if not _is_clutter(name):
            member = File(
                full_path=f"{file}/{name}",
                name=PurePosixPath(name),
                open_raw=open_member,
                encoding_setting=file.encoding_setting,
            )
            files += _unpack(member, open_archives, max_depth - 1)
    return files


def _zip_openers(file: "File", zipped: zipfile.ZipFile) -> dict[str, Callable[[], Any]]:
    """Maps the name of each file in a zip, in sorted order, to a function that opens the file."""
    require(
        not any(member.flag_bits & _ZIP_ENCRYPTED_FLAG for member in zipped.infolist()),
        f"{file} has a password. Unpack it first.",
    )
    require(
        all(member.compress_type in _ZIP_METHODS for member in zipped.infolist()),
        f"{file} uses Deflate64 or another method that Python lacks. Unpack it first.",
    )
    names = sorted(name for name in zipped.namelist() if not name.endswith("/"))
    return {name: functools.partial(zipped.open, name) for name in names}


def _tar_openers(tar: tarfile.TarFile) -> dict[str, Callable[[], Any]]:
    """Maps the name of each file in a tar to a function that opens the file.

    The files keep their stored order, because going back in a compressed tar means starting again.
    """
    members = [member for member in tar if member.isfile()]
    return {member.name: functools.partial(tar.extractfile, member) for member in members}


# Reading one file

_DECOMPRESSORS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
_NOT_TEXT_SUFFIXES = (
    *(".xlsx", ".xls", ".ods", ".numbers", ".pdf", ".doc", ".docx", ".odt", ".rtf", ".epub"),
    *(".parquet", ".feather", ".arrow", ".pkl", ".pickle", ".sqlite", ".7z", ".rar", ".zst"),
)
# What the decompressors and the readers of archives raise for damaged bytes.
_DAMAGE_ERRORS = (
    EOFError,
    NotImplementedError,
    OSError,
    UnicodeDecodeError,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)

_PIECE_CHARACTERS = 1 << 20
# How far a piece of text may run on in search of a space, before punctuation will do instead.
_CHARACTERS_TO_FIND_A_SPACE = MAX_TOKEN_CHARACTERS // 10


@dataclasses.dataclass(frozen=True)
class File:
    """A file on disk or in an archive, compressed or not. It prints as its full path."""

    full_path: str  # A file in an archive has a path such as "data.zip/a.txt".
    name: PurePosixPath  # The path within its folder or archive.
    open_raw: Callable[[], Any]  # Opens the bytes as they are stored, perhaps compressed.
    encoding_setting: str = "encoding"  # The setting to suggest if the file can't be decoded.

    def __str__(self) -> str:
        return self.full_path

    @property
    def uncompressed_name(self) -> PurePosixPath:
        """The name without its .gz, .bz2 or .xz."""
        is_compressed = self.name.suffix.lower() in _DECOMPRESSORS
        return self.name.with_suffix("") if is_compressed else self.name

    @property
    def suffix(self) -> str:
        """The suffix that tells the format, in lower case: ".csv" for "shop.CSV.gz"."""
        return self.uncompressed_name.suffix.lower()

    @contextlib.contextmanager
    def open_bytes(self) -> Iterator[IO[bytes]]:
        """Opens the file's decompressed bytes."""
        decompress = _DECOMPRESSORS.get(self.name.suffix.lower(), contextlib.nullcontext)
        with _reporting_damage(self), self.open_raw() as raw, decompress(raw) as stream:
            yield stream

    @contextlib.contextmanager
    def open_text(self, encoding: str, errors: str = "strict") -> Iterator[TextIO]:
        """Opens the file's decoded text. `errors` is as in the built-in `open`."""
        require(
            self.suffix not in _NOT_TEXT_SUFFIXES,
            f"{self} is not a text file. Unpack it, or save it as CSV, JSON Lines or plain text.",
        )
        with self.open_bytes() as stream:
            try:
                yield io.TextIOWrapper(stream, _codec_name(encoding), errors)
            except UnicodeError as error:
                raise self.encoding_error(encoding) from error

    def read_text(self, encoding: str) -> str:
        """Returns the whole text, which must be no longer than one record."""
        with self.open_text(encoding) as stream:
            text = stream.read(MAX_RECORD_CHARACTERS + 1)
        if len(text) > MAX_RECORD_CHARACTERS:
            raise self.too_long_error()
        return text

    def raw_lines(self, encoding: str, errors: str = "strict") -> Iterator[str]:
        """Yields every line with its line break. An overlong line is refused before it is held."""
        with self.open_text(encoding, errors) as stream:
            number = 1
            while line := stream.readline(MAX_RECORD_CHARACTERS + 1):
                if len(line) > MAX_RECORD_CHARACTERS:
                    raise self.too_long_error(f"line {number}")
                yield line
                number += 1

    def lines(self, encoding: str) -> Iterator[tuple[int, str]]:
        """Yields the number, from 1, and the stripped text of each line that is not blank."""
        for number, line in enumerate(self.raw_lines(encoding), start=1):
            if text := line.strip():
                yield number, text

    def line_pieces(self, encoding: str) -> Iterator[Piece]:
        """Yields the lines in pieces of bounded size, each with whether it ends its line.

        No piece ends within a token, so a line of any length can be tokenised piece by piece.
        """
        ends_line = True
        with self.open_text(encoding) as stream:
            while text := stream.readline(_PIECE_CHARACTERS):
                if not text[-1].isspace():
                    text += self._read_to_end_of_token(stream)
                ends_line = text.endswith("\n")
                yield text, ends_line
        if not ends_line:
            yield "\n", True

    def _read_to_end_of_token(self, stream: TextIO) -> str:
        """Reads through the next space, where any tokeniser can cut.

        Text that goes on for long with no space is cut at punctuation instead.
        """
        characters = []
        while character := stream.read(1):
            characters.append(character)
            if len(characters) > 2 * MAX_TOKEN_CHARACTERS:
                require_short_tokens(
                    ["".join(characters)], self
                )  # Refuses a token that has no end.
            if character.isspace():
                break
            if len(characters) > _CHARACTERS_TO_FIND_A_SPACE and not continues_token(character):
                break
        return "".join(characters)

    def encoding_error(self, encoding: str) -> InputError:
        """Returns the error to raise if this file is not text in `encoding`."""
        return InputError(
            f"{self} is not {encoding} text. Save it as UTF-8, or name its encoding, as in "
            f"--config.data.{self.encoding_setting}=cp1252 (Windows) or =utf-16 (Excel's Unicode)."
        )

    def too_long_error(self, place: str = "") -> InputError:
        """Returns the error to raise for an overlong record, at a `place` such as "line 3"."""
        where = f"{self}, {place}" if place else str(self)
        return InputError(
            f"{where}: a record may have at most {MAX_RECORD_CHARACTERS:,} characters. "
            "Split it into several."
        )


@functools.cache
def _codec_name(encoding: str) -> str:
    """Checks `encoding`. For UTF-8, returns the codec that also skips a byte-order mark."""
    try:
        "a".encode(encoding)  # Unlike codecs.lookup, this also rejects such codecs as "hex".
    except LookupError:
        raise InputError(
            f"{encoding!r} is not an encoding. Try utf-8, utf-16, cp1252 or latin-1."
        ) from None
    return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding


@contextlib.contextmanager
def _reporting_damage(file: File) -> Iterator[None]:
    """Turns an error that damaged bytes cause into an InputError that names `file`."""
    try:
        yield
    except _DAMAGE_ERRORS as error:
        # gzip and bz2 report damage as an OSError with no number, and a damaged zip can cause an
        # invalid seek. Any other OSError is the system's, such as a denied permission.
        is_system_error = isinstance(error, OSError) and error.errno not in (None, errno.EINVAL)
        if is_system_error:
            raise
        raise InputError(
            f"{file} is cut short or damaged. Delete it, and copy or download it again."
        ) from error
