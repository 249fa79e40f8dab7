"""Loads a config from its file: a user's own, or a *preset*, which is installed with facetmix."""

import runpy
from pathlib import Path

from ml_collections import ConfigDict

from embedcore.errors import InputError, require

# The presets of the papers' methods. Each method is defined in its file, and nowhere else.
FACET_METHODS = {"MoEGloVe": "wiki_paper.py", "MoEGloVe notebook": "wiki_notebook.py"}
SENSE_METHODS = {"GM_KL": "text8_paper.py", "w2gm": "text8_w2gm.py", "w2g": "text8_w2g.py"}

_PRESETS_FOLDER = Path(__file__).parent.parent
_REMEDY = "A config is a Python file whose get_config() returns a ConfigDict."


def load_config(name: str) -> ConfigDict:
    """Returns the config in the file `name`, or else the installed one of that name.

    As in ml_collections, FILE:ARG calls `get_config(ARG)`, and the argument is a string.
    """
    file, argument = split_argument(name)
    path = _locate(file)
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
    if argument is not None:  # A table of scores shows it beside the names of the file's functions.
        with config.unlocked():
            config.argument = argument
    return config


def load_preset(file: str) -> ConfigDict:
    """Returns an installed config, even if the current folder has a file of that name."""
    return load_config(str(preset_path(file)))


def preset_path(file: str) -> Path:
    """Returns the path of an installed config."""
    return _PRESETS_FOLDER / file


def split_argument(name: str) -> tuple[str, str | None]:
    """Splits "my_idea.py:0.1" into the config's file and its argument, which may be None."""
    stem, separator, argument = name.partition(".py:")
    return (f"{stem}.py", argument) if separator else (name, None)


def _locate(file: str) -> Path:
    """Returns `file` if it exists. Otherwise "configs/NAME.py", "NAME.py" or "NAME" is a preset."""
    path = Path(file).expanduser()
    if not path.is_file() and path.parent in (Path("configs"), Path()):
        path = preset_path(f"{path.stem}.py")
    if not path.is_file():
        modules = sorted(_PRESETS_FOLDER.glob("*.py"))
        presets = [module.name for module in modules if b"\ndef get_config" in module.read_bytes()]
        raise InputError(f"There is no config {file}. configs/ has: {', '.join(presets)}.")
    return path
