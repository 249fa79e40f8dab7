import os

import numpy as np
import pytest

from embedcore import archive
from embedcore.errors import InputError


@pytest.fixture
def stored(tmp_path):
    archive.write(tmp_path / "model.npz", "facets", 2, {"names": ["é", "\0"]}, {"x": [1.0, 2.0]})
    return tmp_path / "model.npz"


def test_an_archive_opens_in_later_versions(stored):
    header, arrays = archive.read(stored, "facets", 3)
    assert (header["names"], header["format_version"]) == (["é", "\0"], 2)
    assert arrays["x"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("kind", "version", "message"), [("facets", 1, "Upgrade"), ("mixtures", 2, "facets.load")]
)
def test_a_newer_or_foreign_archive_is_refused(stored, kind, version, message):
    with pytest.raises(InputError, match=message):
        archive.read(stored, kind, version)


@pytest.mark.parametrize("share", [0, 0.5, 0.95])
def test_an_archive_cut_short_is_named(stored, share):
    os.truncate(stored, int(share * stored.stat().st_size))
    with pytest.raises(InputError, match="cut short"):
        archive.read(stored, "facets", 2)


def test_a_failed_write_leaves_the_good_archive_alone(stored):
    before = stored.read_bytes()
    with pytest.raises(InputError, match="not finite"):
        archive.write(stored, "facets", 2, {}, {"x": [np.nan]})
    with pytest.raises(OSError, match="full"), archive.atomic_write(stored) as scratch:
        scratch.write_text("half")
        raise OSError("full")
    assert stored.read_bytes() == before
    assert os.listdir(stored.parent) == ["model.npz"]
