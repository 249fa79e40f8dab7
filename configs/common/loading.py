"""The papers' methods, by name. Each is defined by its config file, and nowhere else."""

import runpy
from pathlib import Path

from ml_collections import ConfigDict

from embedcore.errors import InputError, require

OF_FACETS = {"MoEGloVe": "wiki_paper.py", "MoEGloVe notebook": "wiki_notebook.py"}
OF_SENSES = {"GM_KL": "text8_paper.py", "w2gm": "text8_w2gm.py", "w2g": "text8_w2g.py"}

_INSTALLED = Path(__file__).parent.parent
_REMEDY = "A config is a Python file whose get_config() returns a ConfigDict."


def split_argument(name: str) -> tuple[str, str | None]:
    """A config's file and its argument, from "my_idea.py:0.1"."""
    file, colon, argument = name.partition(".py:")
    return (f"{file}.py", argument) if colon else (name, None)


def load_config(name: str) -> ConfigDict:
    """The config in the file `name`, or else the installed one of that name.

    As in ml_collections, FILE:ARG calls `get_config(ARG)`, and the argument is a string.
    """
    file, argument = split_argument(name)
    path = Path(file).expanduser()
    if not path.is_file() and path.parent in (Path("configs"), Path()):
        path = _INSTALLED / f"{path.stem}.py"
    if not path.is_file():
        files = sorted(_INSTALLED.glob("*.py"))
        names = (each.name for each in files if b"\ndef get_config" in each.read_bytes())
        raise InputError(f"There is no config {file}. configs/ has: {', '.join(names)}.")
    require(path.suffix == ".py", f"{file} is not a config. {_REMEDY}")
    try:
        get_config = runpy.run_path(str(path))["get_config"]
        config = get_config() if argument is None else get_config(argument)
    except Exception as error:
        raise InputError(
            f"{name} failed with {type(error).__name__}: {error}. {_REMEDY} "
            "With --config=FILE:ARG, it is given ARG as a string."
        ) from error
    require(isinstance(config, ConfigDict), f"{file} is not a config. {_REMEDY}")
    if argument is not None:  # A table names the file's functions by it.
        with config.unlocked():
            config.argument = argument
    return config


def preset(file: str) -> ConfigDict:
    """An installed config, whatever the current folder holds."""
    return load_config(str(path_of(file)))


def path_of(file: str) -> Path:
    return _INSTALLED / file
