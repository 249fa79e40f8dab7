"""A program written against the release keeps working. `test_docs.py` runs its manual."""

import importlib
import inspect
import json

import pytest

from experiments.runs import cli
from experiments.runs.workdir import flatten
from tests.release import survey


@pytest.fixture
def surface(release):
    return json.loads((release / "surface.json").read_text())


def require_compatible(function, released, where):
    """Calls that give every released argument, or only the required ones, still bind."""
    if not released:
        return
    signature = inspect.signature(function)
    named = [(name, kind, needed) for name, kind, needed in released if "VAR" not in kind]
    positional = [name for name, kind, _ in named if kind != "KEYWORD_ONLY"]
    assert list(signature.parameters)[: len(positional)] == positional, where
    signature.bind_partial(*positional)
    signature.bind(**{name: None for name, *_ in named})
    signature.bind(**{name: None for name, _, needed in named if needed})


def test_every_public_name_takes_its_arguments(surface):
    for module_name, names in surface["names"].items():
        if not names:
            continue
        module = importlib.import_module(module_name)
        assert set(names) <= set(module.__all__), module_name
        for name, released in names.items():
            thing, where = getattr(module, name), f"{module_name}.{name}"
            require_compatible(thing, released.get("arguments"), where)
            for member, arguments in released.get("members", {}).items():
                assert member in survey.members(thing), f"{where}.{member}"
                require_compatible(getattr(thing, member, None), arguments, f"{where}.{member}")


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
