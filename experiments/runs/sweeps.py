"""`--sweep` makes a run for each combination of some settings' values, and then prints one table.

Each run has an ordinary workdir within the sweep's folder, but writes no report. To get a report,
repeat that run's settings without `--sweep`, and give its folder as `--workdir`.
"""

import itertools
import re
import sys
import urllib.parse
from collections.abc import Callable, Sequence
from pathlib import Path

from etils import epy
from ml_collections import ConfigDict

from configs.common.loading import split_argument
from embedcore.archive import is_workdir
from embedcore.errors import DivergenceError, InputError, require
from experiments.runs.devices import on_first_process
from experiments.runs.sharing import sharing_between_runs

with epy.lazy_imports():  # So that --help and a mistyped flag don't wait for it.
    from experiments.scoring import compare_runs

Combination = dict[str, str]  # A value for each swept setting, as it was typed.

_USAGE = "Write it as in --sweep model.experts=2,4,8 --sweep seed=0,1,2."
_VALUE = re.compile(r"(?:\[[^\]]*\]|\([^)]*\)|[^,])+")  # Commas within brackets don't end a value.


@sharing_between_runs()
def run_sweep(
    run_in_sweep: Callable[[ConfigDict, Path], object], configs: dict[str, ConfigDict], folder: Path
) -> None:
    """Runs or resumes each config in the subfolder of its name, and prints the table."""
    require(not is_workdir(folder), f"{folder} holds a single run. Choose another --workdir.")
    on_first_process(lambda: compare_runs.record_sweep_order(folder, list(configs)))
    finished = []
    diverged = []
    for number, (name, config) in enumerate(configs.items(), start=1):
        print(f"\nRun {number} of {len(configs)}: {urllib.parse.unquote(name)}", flush=True)
        try:
            run_in_sweep(config, folder / name)
        except DivergenceError as error:  # That is a result, and the other runs may be sound.
            print(f"Error: {error}", file=sys.stderr)
            diverged.append(urllib.parse.unquote(name))
        else:
            finished.append(compare_runs.Run.open(str(folder / name)))
    if finished:
        finished = compare_runs.with_method_names(finished)
        print(f"\n{compare_runs.summary_table(finished, compare_runs.named_records(finished))}")
        print(f"For every score, other formats and curves: python -m experiments.score {folder}")
    if diverged:
        raise InputError(f"These runs diverged, and are not in the table: {'; '.join(diverged)}.")


def combinations_of(sweeps: Sequence[str], flags: Sequence[str]) -> list[Combination]:
    """Returns every combination of the values in `sweeps`, each of which is like "KEY=A,B".

    `flags` are the command's other arguments, which must not set a swept key.
    """
    fixed_keys = {flag.lstrip("-").partition("=")[0].removeprefix("config.") for flag in flags}
    values_by_key: dict[str, list[str]] = {}
    for sweep in sweeps:
        typed_key, _, typed_values = sweep.partition("=")
        key = typed_key.strip().removeprefix("config.")
        values = [value.strip() for value in _VALUE.findall(typed_values)]
        if key == "config":
            values = _with_file_repeated(values)
        require(key and values, f"--sweep {sweep} has no values. {_USAGE}")
        require(key not in values_by_key, f"--sweep has {key} twice. {_USAGE}")
        require(key not in fixed_keys, f"{key} is both swept and set. Give it in one place.")
        require(len(set(values)) == len(values), f"--sweep {sweep} repeats a value.")
        values_by_key[key] = values
    combinations = itertools.product(*values_by_key.values())
    return [dict(zip(values_by_key, combination, strict=True)) for combination in combinations]


def _with_file_repeated(values: Sequence[str]) -> list[str]:
    """Expands the values of config=idea.py:0.1,10 to ["idea.py:0.1", "idea.py:10"]."""
    configs: list[str] = []
    for value in values:
        previous_file, previous_argument = split_argument(configs[-1] if configs else "")
        is_another_argument = previous_argument is not None and ".py" not in value
        configs.append(f"{previous_file}:{value}" if is_another_argument else value)
    return configs


def flags_of(combination: Combination) -> list[str]:
    return [
        f"--config={value}" if key == "config" else f"--config.{key}={value}"
        for key, value in combination.items()
    ]


def folder_name(combination: Combination) -> str:
    """Names a run's workdir, safely for any file system, whatever the order of the flags."""
    keys = sorted(key for key in combination if key != "seed")
    if "seed" in combination:
        keys.append("seed")
    return ",".join(f"{key}={urllib.parse.quote(combination[key], safe='')}" for key in keys)


def short_name(config_file: str) -> str:
    """Returns "my_idea-0.1" for "ideas/my_idea.py:0.1", to name a workdir."""
    file, argument = split_argument(config_file)
    stem = Path(file).stem
    return stem if argument is None else f"{stem}-{urllib.parse.quote(argument, safe='')}"
