import shutil
from pathlib import Path

import numpy as np
import pytest

from embedcore.errors import InputError
from experiments.runs import checkpoints
from experiments.runs.workdir import Workdir
from tests.experiments.runs import toy_trainer as toy


@pytest.mark.parametrize("pattern", ["run.json", "state/**/d/*", "state/_METADATA"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(pattern, crash, steps_of, tmp_path):
    crash(4)
    for path in (tmp_path / "checkpoints/4").glob(pattern):
        path.write_bytes(path.read_bytes()[:20])
    assert steps_of() == [3, 4, 5]
    assert toy.saved_weights(tmp_path) == toy.expected_weights()


def test_no_whole_checkpoint_is_a_refusal(crash, steps_of, tmp_path):
    crash(1)
    shutil.rmtree(tmp_path / "checkpoints/1/state")
    with pytest.raises(InputError, match="No checkpoint .* is whole"):
        steps_of()
    assert len(steps_of(overwrite=True)) == 6


def test_a_stored_version_1_checkpoint_resumes(steps_of, tmp_path):
    shutil.copytree(Path(__file__).with_name("checkpoint_v1"), tmp_path / "checkpoints/1")
    assert steps_of() == [4, 5]
    assert toy.saved_weights(tmp_path) == toy.expected_weights()


def test_checkpoints_from_other_versions_are_refused(crash, steps_of, tmp_path, monkeypatch):
    crash(1)
    with (
        Workdir(tmp_path, toy.get_config(), toy.SOURCE) as workdir,
        pytest.raises(InputError, match="different checkpoint layout"),
    ):
        workdir.restore(toy.init()._replace(weights=np.zeros(4)))
    monkeypatch.setattr(checkpoints, "FORMAT_VERSION", 0)
    with pytest.raises(InputError, match="Upgrade facetmix"):
        steps_of()
