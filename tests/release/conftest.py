import tarfile
from pathlib import Path

import pytest

from tests.release.survey import RELEASES


@pytest.fixture(params=RELEASES)
def release(request, tmp_path, monkeypatch):
    """The current folder, holding a fresh copy of what `record.py` made of a release."""
    for path in Path(__file__).parent.glob(f"{request.param}*.tar.xz"):
        with tarfile.open(path) as archive:
            archive.extractall(tmp_path / request.param, filter="data")
    monkeypatch.chdir(tmp_path / request.param)
    return tmp_path / request.param
