"""`--sweep`: a run for each combination of some settings' values, and then one table."""

import itertools
import re
import sys
import urllib.parse
from collections.abc import Callable, Sequence
from pathlib import Path

from ml_collections import ConfigDict

from configs.common.loading import split_argument
from embedcore.archive import is_workdir
from embedcore.errors import DivergenceError, InputError, require

Cell = dict[str, str]  # One run of a sweep: a value for each swept setting, as it was typed.

_FORM = "Write it as in --sweep model.experts=2,4,8 --sweep seed=0,1,2."
_VALUE = re.compile(r"(?:\[[^\]]*\]|\([^)]*\)|[^,])+")  # Brackets keep a list's own commas.


def cells_of(sweeps: Sequence[str], flags: Sequence[str]) -> list[Cell]:
    """Every combination, from each `--sweep`'s KEY=A,B. `flags` is the rest of the command."""
    values: dict[str, list[str]] = {}
    fixed = {flag.lstrip("-").partition("=")[0].removeprefix("config.") for flag in flags}
    for sweep in sweeps:
        key, _, typed = sweep.partition("=")
        key = key.strip().removeprefix("config.")
        listed = [value.strip() for value in _VALUE.findall(typed)]
        if key == "config":
            listed = _with_files(listed)
        require(key and listed, f"--sweep {sweep} has no values. {_FORM}")
        require(key not in values, f"--sweep has {key} twice. {_FORM}")
        require(key not in fixed, f"{key} is both swept and set. Give it in one place.")
        require(len(set(listed)) == len(listed), f"--sweep {sweep} repeats a value.")
        values[key] = listed
    return [dict(zip(values, cell, strict=True)) for cell in itertools.product(*values.values())]


def _with_files(configs: Sequence[str]) -> list[str]:
    """In my_idea.py:0.1,1,10 the file goes with each argument."""
    whole: list[str] = []
    for config in configs:
        file, argument = split_argument(whole[-1]) if whole else ("", None)
        is_an_argument = argument is not None and ".py" not in config
        whole.append(f"{file}:{config}" if is_an_argument else config)
    return whole


def flags_of(cell: Cell) -> list[str]:
    return [
        f"--config={value}" if key == "config" else f"--config.{key}={value}"
        for key, value in cell.items()
    ]


def folder_name(cell: Cell) -> str:
    """The same whatever the order of the flags, and safe on any file system."""
    keys = sorted(cell, key=lambda key: (key == "seed", key))
    return ",".join(f"{key}={urllib.parse.quote(cell[key], safe='')}" for key in keys)


def short_name(config_file: str) -> str:
    """Such as "my_idea-0.1", for "ideas/my_idea.py:0.1"."""
    file, argument = split_argument(config_file)
    stem = Path(file).stem
    return stem if argument is None else f"{stem}-{urllib.parse.quote(argument, safe='')}"


def run_sweep(
    run_cell: Callable[[ConfigDict, Path], object], configs: dict[str, ConfigDict], folder: Path
) -> None:
    """Runs or resumes each config in the subfolder of its name, and prints the table."""
    from experiments.runs.devices import on_first_process
    from experiments.scoring import runs
    from experiments.scoring.runs import named_records, summary

    require(not is_workdir(folder), f"{folder} holds a single run. Choose another --workdir.")
    on_first_process(lambda: runs.note_order(folder, list(configs)))
    finished, diverged = [], []
    for number, (name, config) in enumerate(configs.items(), 1):
        print(f"\nRun {number} of {len(configs)}: {urllib.parse.unquote(name)}", flush=True)
        try:
            run_cell(config, folder / name)
        except DivergenceError as error:  # That is a result, and the other cells may be sound.
            print(f"Error: {error}", file=sys.stderr)
            diverged.append(urllib.parse.unquote(name))
        else:
            finished.append(runs.Run.open(str(folder / name)))
    if finished:
        print(f"\n{summary(finished, named_records(finished))}")
        print(f"For every score, other formats and curves: python -m experiments.score {folder}")
    if diverged:
        raise InputError(f"These runs diverged, and are not in the table: {'; '.join(diverged)}.")
