"""The data folder, and downloads into it."""

import os
import shutil
import time
import urllib.parse
from pathlib import Path, PurePosixPath

from tqdm import tqdm

from embedcore.archive import replacing
from embedcore.errors import InputError
from embedcore.io.files import File
from experiments.data.cache import cache_folder

GENSIM_DATA = "https://github.com/RaRe-Technologies/gensim-data/releases/download"

_TIMEOUT_SECONDS = (5, 30)  # To connect, and between two reads.
_RETRY_SECONDS = 60
# When each host last failed to answer, so that many files don't mean many waits.
_unreachable_at: dict[str, float] = {}


class Unavailable(InputError):
    """Data is not in the data folder, and could not be downloaded."""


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
    destination = target if is_writable else spare
    try:
        _download(url, checksum, destination)
    except Unavailable as error:
        raise Unavailable(
            f"Could not download {url}: {error}. Save it as {target}, "
            "or set FACETMIX_DATA to the folder that has it."
        ) from error
    return destination


def _download(url: str, checksum: str | None, destination: Path) -> None:
    import pooch
    import requests

    host = urllib.parse.urlsplit(url).netloc
    if time.monotonic() < _unreachable_at.get(host, -float("inf")) + _RETRY_SECONDS:
        raise Unavailable("no connection")
    # No folder appears in the data folder for a download that fails.
    scratch = cache_folder() / "downloads" / f"{os.getpid()}-{destination.name}"
    scratch.parent.mkdir(parents=True, exist_ok=True)
    try:
        # pooch tests the bar's truth, which tqdm takes from its total.
        with tqdm(
            desc=destination.name, total=1, unit="B", unit_scale=True, leave=False, disable=None
        ) as bar:
            pooch.HTTPDownloader(progressbar=bar, timeout=_TIMEOUT_SECONDS)(url, scratch, None)
        if checksum and not pooch.hashes.hash_matches(scratch, checksum):
            raise Unavailable("its checksum is wrong")
        _read_through(File(url, PurePosixPath(destination.name), lambda: scratch.open("rb")))
        with replacing(destination) as partial:
            shutil.move(scratch, partial)
    except requests.HTTPError as error:
        raise Unavailable(str(error).split(" for url")[0]) from error
    except (requests.ConnectionError, requests.Timeout) as error:
        _unreachable_at[host] = time.monotonic()
        raise Unavailable("no connection") from error
    except requests.RequestException as error:
        raise Unavailable("it was cut short") from error
    finally:
        scratch.unlink(missing_ok=True)


def _read_through(file: File) -> None:
    """Compressed files carry their own checksum, which catches an error page sent instead."""
    try:
        with file.open_bytes() as stream:
            stream.seek(0, os.SEEK_END)
    except InputError as error:
        raise Unavailable("it arrived damaged") from error
