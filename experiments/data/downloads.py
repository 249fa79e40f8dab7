"""The data folder, and downloads into it."""

import functools
import os
import shutil
import time
import urllib.parse
from pathlib import Path, PurePosixPath

from tqdm import tqdm

from embedcore.archive import replacing
from embedcore.errors import InputError
from embedcore.io.files import File
from experiments.data.cache import cache_folder, writable_folder

GENSIM_DATA = "https://github.com/RaRe-Technologies/gensim-data/releases/download"

_TIMEOUT_SECONDS = (5, 30)  # To connect, and between two reads.
_NO_CONNECTION = "no connection"
_RETRIES = 2
_RETRY_SECONDS = 60
# When and how each host last failed to answer, so that many files don't mean many waits.
_unreachable_at: dict[str, tuple[float, str]] = {}


class Unavailable(InputError):
    """Data is not in the data folder, and could not be downloaded."""


class Offline(Unavailable):
    """No server could be reached. Only then may something else stand in for the data."""


def data_folder() -> Path:
    named = os.environ.get("FACETMIX_DATA")
    return Path(named).expanduser() if named else cache_folder() / "data"


def fetch(relative_path: str, url: str | None = None, checksum: str | None = None) -> Path:
    """The file in the data folder, downloaded first if it is missing.

    `checksum` is a SHA-256, or "md5:..." and the like. It is for downloads only: a file that the
    user put there is theirs to vouch for.
    """
    target, spare = data_folder() / relative_path, cache_folder() / "data" / relative_path
    for path in (target, spare):
        if path.exists():
            return path
    if not url:
        raise Unavailable(f"{target} is missing, and has no download. Put it there.")
    is_writable = os.access(next(filter(Path.exists, target.absolute().parents)), os.W_OK)
    destination = target if is_writable else writable_folder("data") / relative_path
    try:
        _download(url, checksum, destination)
    except Unavailable as error:
        raise type(error)(
            f"Could not download {url}: {error}. Save it as {target}, "
            "or set FACETMIX_DATA to the folder that has it."
        ) from error
    return destination


class _Hopeless(Exception):
    """Trying again would not help. pooch retries a ValueError, which `Unavailable` is."""


def _download(url: str, checksum: str | None, destination: Path) -> None:
    import pooch

    # No folder appears in the data folder for a download that fails.
    name, scratch = destination.name, writable_folder("downloads") / str(os.getpid())
    store = pooch.create(
        scratch, "", registry={name: checksum}, urls={name: url}, retry_if_failed=_RETRIES
    )
    pooch.get_logger().setLevel("WARNING")
    try:
        fetched = store.fetch(name, downloader=functools.partial(_try_once, name))
        with replacing(destination) as partial:
            shutil.move(fetched, partial)
    except (_Hopeless, Unavailable) as error:
        raise (Offline if str(error) == _NO_CONNECTION else Unavailable)(str(error)) from error
    except ValueError as error:
        raise Unavailable("its checksum is wrong") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _try_once(name: str, url: str, scratch: str, _: object) -> None:
    import pooch
    import requests
    from urllib3.exceptions import MaxRetryError

    host = urllib.parse.urlsplit(url).netloc
    failed_at, reason = _unreachable_at.get(host, (-float("inf"), ""))
    if time.monotonic() < failed_at + _RETRY_SECONDS:
        raise _Hopeless(reason)
    try:
        # pooch tests the bar's truth, which tqdm takes from its total.
        with tqdm(desc=name, total=1, unit="B", unit_scale=True, leave=False, disable=None) as bar:
            pooch.HTTPDownloader(progressbar=bar, timeout=_TIMEOUT_SECONDS)(url, scratch, None)
    except requests.HTTPError as error:
        reason = str(error).split(" for url")[0]
        raise (Unavailable if reason.startswith(("5", "429")) else _Hopeless)(reason) from error
    except requests.exceptions.SSLError as error:
        raise _Hopeless("TLS failed. Behind a proxy, set REQUESTS_CA_BUNDLE") from error
    except requests.RequestException as error:
        is_silent = isinstance(error, requests.ReadTimeout)
        if not is_silent and not isinstance(next(iter(error.args), None), MaxRetryError):
            raise Unavailable("it was cut short") from error
        reason = "the server did not answer" if is_silent else _NO_CONNECTION
        _unreachable_at[host] = time.monotonic(), reason
        raise _Hopeless(reason) from error
    _read_through(File(url, PurePosixPath(name), functools.partial(open, scratch, "rb")))


def _read_through(file: File) -> None:
    """Catches an empty reply, an error page, and a compressed file that fails its own checksum."""
    try:
        with file.open_bytes() as stream:
            start = stream.read(100).lstrip().lower()
            stream.seek(0, os.SEEK_END)
    except InputError as error:
        raise Unavailable("it arrived damaged") from error
    if not start or start.startswith((b"<!doctype html", b"<html")):
        raise Unavailable("it arrived empty, or as a web page")
