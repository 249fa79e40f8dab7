import tarfile
from pathlib import Path

import pytest


@pytest.fixture
def release(tmp_path, monkeypatch):
    """The current folder, holding a fresh copy of what `record.py` made of the release."""
    with tarfile.open(Path(__file__).with_name("932394f.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path
