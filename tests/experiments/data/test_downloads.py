"""Downloads, from a server on loopback."""

import gzip
import hashlib
import http.server
import os
import threading

import pytest

from experiments.data import downloads, sources
from experiments.data.downloads import Unavailable, fetch

BODY = gzip.compress(b"some words " * 100, mtime=0)
SHA256 = hashlib.sha256(BODY).hexdigest()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path == "/silent":
            self.server.closing.wait()
            return
        body = b"<html>Please log in</html>" if self.path == "/page" else BODY
        body = b"" if self.path == "/empty" else body
        is_busy = self.path == "/busy" and len(self.server.requests) < 3
        self.send_response(404 if self.path == "/missing" else 503 if is_busy else 200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body[:20] if self.path == "/cut" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(data_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("FACETMIX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(downloads, "_outages", {})
    monkeypatch.setattr("pooch.core.time.sleep", lambda _: None)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.closing = [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.mark.parametrize("checksum", [SHA256, f"md5:{hashlib.md5(BODY).hexdigest()}", None])
def test_a_file_is_downloaded_once(checksum, server, data_folder):
    for _ in range(2):
        assert fetch("set/a.gz", f"{server.url}/a", checksum) == data_folder / "set/a.gz"
    assert (data_folder / "set/a.gz").read_bytes() == BODY
    assert server.requests == ["/a"]


@pytest.mark.parametrize(
    ("route", "checksum", "reason"),
    [
        ("a", "0" * 64, "checksum is wrong"),
        ("missing", None, "404"),
        ("cut", None, "cut short"),
        ("empty", None, "arrived empty"),
        ("page", None, "arrived damaged"),
    ],
)
def test_a_bad_download_leaves_nothing(route, checksum, reason, server, tmp_path):
    with pytest.raises(Unavailable, match=f"{reason}.*Save it as .*a.gz"):
        fetch("set/a.gz", f"{server.url}/{route}", checksum)
    assert not any(map(os.path.isfile, tmp_path.rglob("*")))


@pytest.mark.parametrize("name", sources._DOWNLOADS)
def test_every_data_set_is_checked(name, server, monkeypatch):
    local = [download._replace(url=f"{server.url}/a.gz") for download in sources._DOWNLOADS[name]]
    monkeypatch.setitem(sources._DOWNLOADS, name, local)
    with pytest.raises(Unavailable, match="checksum is wrong"):
        sources._data_set_paths(name)


def test_a_busy_server_is_tried_again(server):
    assert fetch("a.gz", f"{server.url}/busy").read_bytes() == BODY


def test_a_failure_of_tls_is_named(server):
    with pytest.raises(Unavailable, match="TLS failed"):
        fetch("a.gz", server.url.replace("http:", "https:"))


def test_a_silent_host_is_waited_for_only_once(server, monkeypatch):
    monkeypatch.setattr(downloads, "_TIMEOUT_SECONDS", (5, 0.1))
    for route in ["silent", "a"]:
        with pytest.raises(Unavailable, match="did not answer"):
            fetch("a.gz", f"{server.url}/{route}")
    assert "/a" not in server.requests


def test_a_read_only_data_folder_sends_downloads_to_the_cache(server, tmp_path, monkeypatch):
    # File modes don't bind root, as whom containers run the tests.
    monkeypatch.setattr(downloads.os, "access", lambda *_: False)
    for _ in range(2):
        assert fetch("set/a.gz", f"{server.url}/a") == tmp_path / "cache/data/set/a.gz"
    assert server.requests == ["/a"]


def test_a_file_with_no_address_must_be_in_the_folder(data_folder):
    with pytest.raises(Unavailable, match="a.txt is missing"):
        fetch("a.txt")
