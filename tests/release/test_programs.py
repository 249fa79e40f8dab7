"""A program written against the release keeps working. `test_docs.py` runs its manual."""

import json
import re
from pathlib import Path

import pytest

from configs.common.tracking import flatten
from experiments.runs import cli
from tests.release import survey

ROOT = Path(__file__).parents[2]
CHANGELOG = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")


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


def test_every_config_key_takes_its_released_value_or_has_an_upgrade_step(surface):
    for file, released in surface["configs"].items():
        path = f"configs/{file}"
        if f"`{path}`" in CHANGELOG and not (ROOT / path).exists():
            continue
        today = parse_settings(path, flags=[])
        for removed_key in released.keys() - today.keys():
            name = removed_key.split(".")[-1]
            assert re.search(rf"`[\w.]*\b{name}\b", CHANGELOG), f"{file}: {removed_key}"

        kept = {key: value for key, value in released.items() if key in today and value is not None}
        parsed = parse_settings(path, [as_flag(key, value) for key, value in kept.items()])
        parsed_as_json = json.loads(json.dumps(parsed))  # The release's values were read from JSON.
        assert {key: parsed_as_json[key] for key in kept} == kept, file


def parse_settings(config_path, flags):
    """Returns the config that a command line gives, by keys such as "model.dim"."""
    config, _ = cli.parse(["command", *flags], config_path)
    return flatten(config.to_dict())


def as_flag(key, value):
    return f"--config.{key}={tuple(value) if isinstance(value, list) else value}"
