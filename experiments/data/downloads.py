"""The data folder, which holds the named data sets, and downloads into it. Begin at `fetch`.

pooch and requests are slow to import, so only a download imports them.
"""

import functools
import os
import shutil
import time
import urllib.parse
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from tqdm import tqdm

from embedcore.archive import atomic_write
from embedcore.errors import InputError
from embedcore.io.files import File
from experiments.data.cache import cache_folder, writable_cache_folder

GENSIM_DATA = "https://github.com/RaRe-Technologies/gensim-data/releases/download"


class Unavailable(InputError):
    """Data is not in the data folder, and could not be downloaded."""


class Offline(Unavailable):
    """No server could be reached. Only then may other data stand in for what is missing."""


def fetch(relative_path: str, url: str | None = None, checksum: str | None = None) -> Path:
    """Returns the path of a file in the data folder, and downloads it first if it is missing.

    `checksum` is a SHA-256, or "md5:..." and the like. Only a download is checked against it: a
    file that the user put there is trusted. If the data folder is read-only, the cache takes the
    download.
    """
    in_data_folder = data_folder() / relative_path
    in_cache = cache_folder() / "data" / relative_path
    for path in (in_data_folder, in_cache):
        if path.exists():
            return path
    if not url:
        raise Unavailable(f"{in_data_folder} is missing, and has no download. Put it there.")

    if _can_create(in_data_folder):
        destination = in_data_folder
    else:
        destination = writable_cache_folder("data") / relative_path
    try:
        _download(url, checksum, destination)
    except Unavailable as error:
        error_class = Offline if isinstance(error, Offline) else Unavailable
        raise error_class(
            f"Could not download {url}: {error}. Save it as {in_data_folder}, "
            "or set FACETMIX_DATA to the folder that has it."
        ) from error
    return destination


def data_folder() -> Path:
    """Returns $FACETMIX_DATA, or else the folder "data" in the cache."""
    if folder := os.environ.get("FACETMIX_DATA"):
        return Path(folder).expanduser()
    return cache_folder() / "data"


def _can_create(path: Path) -> bool:
    nearest_folder = next(folder for folder in path.absolute().parents if folder.exists())
    return os.access(nearest_folder, os.W_OK)


_RETRIES = 2
_TIMEOUT_SECONDS = (5, 30)  # To connect, and between two reads.
_NO_CONNECTION = "no connection"


class _PermanentFailure(Exception):
    """A failure that trying again would not mend.

    pooch tries again after any ValueError, and so after `Unavailable`, but not after this.
    """


class _Outage(NamedTuple):
    """Why a host could not be reached, and until when it is not tried again."""

    reason: str
    ends_at: float  # By `time.monotonic`.


# The outages by host, so that many files from an unreachable host don't mean many waits.
_outages: dict[str, _Outage] = {}
_OUTAGE_SECONDS = 60


def _download(url: str, checksum: str | None, destination: Path) -> None:
    """Downloads and checks a file, or raises `Unavailable` with only the reason as its message."""
    import pooch

    # The file arrives in a scratch folder, so a failure leaves nothing in the data folder.
    scratch_folder = writable_cache_folder("downloads") / str(os.getpid())
    name = destination.name
    store = pooch.create(
        scratch_folder,
        base_url="",
        registry={name: checksum},
        urls={name: url},
        retry_if_failed=_RETRIES,
    )
    pooch.get_logger().setLevel("WARNING")
    try:
        downloaded = store.fetch(name, downloader=functools.partial(_download_once, name))
        with atomic_write(destination) as scratch_file:
            shutil.move(downloaded, scratch_file)
    except (_PermanentFailure, Unavailable) as error:
        reason = str(error)
        error_class = Offline if reason == _NO_CONNECTION else Unavailable
        raise error_class(reason) from error
    except ValueError as error:
        raise Unavailable("its checksum is wrong") from error
    finally:
        shutil.rmtree(scratch_folder, ignore_errors=True)


def _download_once(name: str, url: str, output_path: str, _store: object) -> None:
    """Makes one attempt at a download. pooch calls this with the last three arguments.

    Raises `Unavailable` if another attempt may succeed, and `_PermanentFailure` if not.
    """
    import pooch
    import requests
    from urllib3.exceptions import MaxRetryError

    host = urllib.parse.urlsplit(url).netloc
    outage = _outages.get(host)
    if outage is not None and time.monotonic() < outage.ends_at:
        raise _PermanentFailure(outage.reason)
    try:
        # pooch tests whether the bar is true, which tqdm can only tell from a total.
        with tqdm(desc=name, total=1, unit="B", unit_scale=True, leave=False, disable=None) as bar:
            pooch.HTTPDownloader(progressbar=bar, timeout=_TIMEOUT_SECONDS)(url, output_path, None)
    except requests.HTTPError as error:
        status = str(error).split(" for url")[0]  # As in "404 Client Error: Not Found".
        is_server_busy = status.startswith(("5", "429"))
        if is_server_busy:
            raise Unavailable(status) from error
        raise _PermanentFailure(status) from error
    except requests.exceptions.SSLError as error:
        raise _PermanentFailure("TLS failed. Behind a proxy, set REQUESTS_CA_BUNDLE") from error
    except requests.RequestException as error:
        if isinstance(error, requests.ReadTimeout):
            reason = "the server did not answer"
        elif error.args and isinstance(error.args[0], MaxRetryError):
            reason = _NO_CONNECTION
        else:
            raise Unavailable("it was cut short") from error
        _outages[host] = _Outage(reason, ends_at=time.monotonic() + _OUTAGE_SECONDS)
        raise _PermanentFailure(reason) from error
    _check_content(File(url, PurePosixPath(name), functools.partial(open, output_path, "rb")))


def _check_content(file: File) -> None:
    """Refuses an empty reply, an error page, and a compressed file that fails its own checksum."""
    try:
        with file.open_bytes() as stream:
            first_bytes = stream.read(100).lstrip().lower()
            stream.seek(0, os.SEEK_END)  # To get there, a compressed file is decompressed whole.
    except InputError as error:
        raise Unavailable("it arrived damaged") from error
    if not first_bytes or first_bytes.startswith((b"<!doctype html", b"<html")):
        raise Unavailable("it arrived empty, or as a web page")
