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
        if f"`configs/{file}`" in CHANGELOG and not (ROOT / "configs" / file).exists():
            continue
        today = flatten(cli.parse(["command"], f"configs/{file}")[0].to_dict())
        gone = (key.split(".")[-1] for key in released.keys() - today.keys())
        assert not [name for name in gone if not re.search(rf"`[\w.]*\b{name}\b", CHANGELOG)], file
        settings = {key: released[key] for key in released.keys() & today.keys()}
        settings = {key: value for key, value in settings.items() if value is not None}
        flags = [
            f"--config.{key}={tuple(value) if isinstance(value, list) else value}"
            for key, value in settings.items()
        ]
        config, _ = cli.parse(["command", *flags], f"configs/{file}")
        parsed = json.loads(json.dumps(flatten(config.to_dict())))
        assert {key: parsed[key] for key in settings} == settings, file
