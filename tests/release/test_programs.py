"""A program written against the release keeps working. `test_docs.py` runs its manual."""

import json

import pytest

from experiments.runs import cli
from experiments.runs.flat import flatten
from tests.release import survey


@pytest.fixture
def surface(release):
    return json.loads((release / "surface.json").read_text())


def test_every_flag_is_still_there(surface):
    for command, flags in surface["flags"].items():
        assert flags
        assert set(flags) <= set(survey.flags(f"experiments.{command}")), command
    hosts = ["--coordinator=auto", "--processes=2", "--process_id=1", "--workdir=w", "--helpfull"]
    _, values = cli.parse(["moe", *hosts], "configs/wiki.py")
    assert (values.processes, values.process_id, values.workdir) == (2, 1, "w")


def test_every_config_key_takes_its_released_value(surface):
    for file, settings in surface["configs"].items():
        flags = [
            f"--config.{key}={tuple(value) if isinstance(value, list) else value}"
            for key, value in settings.items()
        ]
        config, _ = cli.parse(["command", *flags], f"configs/{file}")
        parsed = json.loads(json.dumps(flatten(config.to_dict())))
        assert {key: parsed[key] for key in settings} == settings, file
