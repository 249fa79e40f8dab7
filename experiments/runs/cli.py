"""The command line that the training commands share."""

import argparse
import ast
import atexit
import contextlib
import difflib
import gc
import inspect
import os
import re
import sys
import urllib.parse
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from absl import flags
from ml_collections import ConfigDict, config_flags

from configs import common
from configs.common.loading import load_config
from configs.common.tracking import flatten
from embedcore.archive import PathLike, is_workdir
from embedcore.cells import split_comma_list
from embedcore.errors import InputError, require
from embedcore.io.files import existing_path
from embedcore.io.vectors import is_stored_model
from experiments.runs import sweeps
from experiments.runs.console import require_temporary_room, short_errors, waiting

__all__ = ["load_config", "main", "short_errors"]

_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_FLAGS = {
    "config": "A config file, or FILE:ARG; configs/NAME.py is also found among the installed ones",
    "sweep": "As in --sweep seed=0,1,2 --sweep config=a.py,b.py: a run for each, and one table",
    "workdir": "Gets the model, scores, report and checkpoints (default: runs/CONFIG-DATA)",
    "dry_run": "Show what is read from the data, and stop",
    "coordinator": "For many hosts: process 0's HOST:PORT, or auto on a TPU pod",
    "processes": "With a coordinator's address: how many processes there are",
    "process_id": "With a coordinator's address: which one this is, from 0",
}
_DATA_SETTINGS = {
    "data.path": "Your own file or folder; wins over the name",
    "data.name": "A named data set, such as sample or wikispeedia",
    "data.encoding": "The encoding of your files",
    "data.min_count": "Rarer words are left out",
    "data.tokenizer": "words, or whitespace for text that is already tokenised",
    "data.phrases": "Join pairs such as new york into one word",
    "data.name_column": "The column that names each entity; '' numbers the rows",
    "data.text_columns": "The columns of text, as in title,body",
    "data.label_columns": "The columns to evaluate on",
    "data.labels": "A separate table of labels, or a Wikidata dump",
}
_RUN_SETTINGS = {
    "seed": "Of every random choice",
    "evaluate": "Whether to score the model",
    "overwrite": "Replace the run in the workdir",
    "tensorboard": "Write training curves to the workdir's tensorboard/",
    "report_text": "Whether report.html may quote your texts",
}


def main(
    run: Callable[[ConfigDict, PathLike], object],
    default_config: str,
    settings: Mapping[str, str] | None = None,
    run_cell: Callable[[ConfigDict, PathLike], object] | None = None,
    check: Callable[[ConfigDict], object] = lambda config: None,
) -> None:
    """Calls `run(config, workdir)`.

    Args:
        settings: Describes the command's own keys, for --help.
        run_cell: `run`, with no report, for each cell of a sweep.
        check: Refuses a cell's bad settings, before the first cell trains.
    """
    with short_errors():
        swept, flags = _without_sweeps(sys.argv[1:])
        cells = sweeps.cells_of(swept, flags)
        parsed = [parse([sys.argv[0], *flags, *sweeps.flags_of(c)], default_config) for c in cells]
        config, values = parsed[0]
        if values.help or values.helpfull:
            summary = inspect.getdoc(inspect.getmodule(run)) or ""
            described = {**_DATA_SETTINGS, **(settings or {}), **_RUN_SETTINGS}
            print(f"{summary}\n\n{_help(config, values, described)}")
            return
        workdir = values.workdir or _default_workdir(values.config_file, config, cells[0])
        configs = {sweeps.folder_name(c): each for c, (each, _) in zip(cells, parsed, strict=True)}
        if values.dry_run:
            _read_data(config, workdir)
            if swept:
                print(
                    f"The sweep has {len(configs)} runs, in {workdir}:",
                    *map(urllib.parse.unquote, configs),
                    sep="\n  ",
                )
            return
        for each in configs.values():
            for path in filter(None, [each.data.path, each.data.get("labels")]):
                existing_path(path)
        require_temporary_room()
        # The libraries make millions of lasting objects, which the collector would scan in vain.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
        # Only now, so that help and refusals don't wait for them.
        with waiting("Loading JAX"):
            import jax

            from experiments.runs import devices

        devices.start_jax(values.coordinator, values.processes, values.process_id)
        with contextlib.ExitStack() as stack:
            if jax.process_index() > 0:
                nowhere = stack.enter_context(open(os.devnull, "w", encoding="utf-8"))
                stack.enter_context(contextlib.redirect_stdout(nowhere))
                stack.enter_context(contextlib.redirect_stderr(nowhere))
            if not swept:
                run(config, workdir)
                return
            for each in configs.values():
                check(each)
            sweeps.run_sweep(run_cell or run, configs, Path(workdir).expanduser())


def _without_sweeps(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """The value of each --sweep, and the other arguments."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--sweep", action="append", nargs="?", const="", default=[])
    known, others = parser.parse_known_args(arguments)
    return known.sweep, others


def _read_data(config: ConfigDict, workdir: PathLike) -> None:
    """As the run would, with what it takes from its workdir and from `start`."""
    from experiments.data.corpora import load_corpus
    from experiments.data.entities import load_entities

    start = None
    if is_workdir(Path(workdir).expanduser()):
        from experiments.runs.recorded import with_recorded_settings

        config = with_recorded_settings(config, workdir)
    if config.get("start") and is_stored_model(Path(config.start).expanduser()):
        from experiments.runs.recorded import open_start

        start = open_start(config, workdir)
    if "name_column" not in config.data:
        load_corpus(config.data, config.data.default, start)
        return
    from experiments.data import facet_inputs

    config = facet_inputs.resolved(config)
    entities, _ = load_entities(config.data, config.data.default, start)
    facet_inputs.show_given(entities, config, start)


def parse(argv: Sequence[str], default_config: str) -> tuple[ConfigDict, flags.FlagValues]:
    """The config with its overrides, which may come in any order, and the other flags."""
    first_pass = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    first_pass.add_argument("--config", default=default_config)
    known, arguments = first_pass.parse_known_args(_without_sweeps(argv[1:])[1])
    config = load_config(known.config)
    settings = flatten(config.to_dict())
    usual = load_config(default_config)
    sections = [key for key, own in usual.items() if isinstance(own, ConfigDict)]
    missing = [key for key in sections if key not in config]
    missing += [key for key in common.SHARED_KEYS if key not in settings]
    require(
        not missing,
        f"{known.config} lacks {', '.join(missing[:3])}. Is it for another command? "
        f"A config for this one starts from {default_config}.",
    )
    arguments = [argv[0], *_checked(arguments, settings)]

    values = flags.FlagValues()
    flags.DEFINE_string("config_file", known.config, _FLAGS["config"], values)
    flags.DEFINE_string("workdir", "", _FLAGS["workdir"], values)
    flags.DEFINE_bool("dry_run", False, _FLAGS["dry_run"], values)
    flags.DEFINE_string("coordinator", "", _FLAGS["coordinator"], values)
    flags.DEFINE_integer("processes", 0, _FLAGS["processes"], flag_values=values)
    flags.DEFINE_integer("process_id", -1, _FLAGS["process_id"], flag_values=values)
    flags.DEFINE_bool("help", False, "Lists the settings that matter", values, short_name="h")
    flags.DEFINE_bool("helpfull", False, "Lists every setting", values)
    try:
        config_flags.DEFINE_config_dict("config", config, flag_values=values, sys_argv=arguments)
        stray = values(arguments)[1:]
    except (flags.Error, config_flags.config_flags.UnsupportedOperationError) as error:
        raise InputError(f"{str(error).rstrip('.')}. See --help.") from error
    require(
        not stray,
        f"Unexpected argument {' '.join(stray)!r}. Write each setting as --flag=VALUE, "
        "a list as A,B with no spaces, and your data as --config.data.path=PATH.",
    )
    return values.config, values


def _checked(arguments: Sequence[str], settings: Mapping[str, Any]) -> Iterator[str]:
    """Refuses unknown flags, and lets a tuple be typed as a,b without Python's quotes."""
    known = [*_FLAGS, "h", "help", "helpfull", *(f"config.{key}" for key in settings)]
    remaining = iter(arguments)
    for argument in remaining:
        flag, has_value, value = argument.lstrip("-").partition("=")
        if re.match(r"--?[a-zA-Z]", argument) and flag.removeprefix("no") not in known:
            raise InputError(f"Unknown flag --{flag}. {_suggestion(flag, known)}")
        default = settings.get(flag.removeprefix("config."))
        if isinstance(default, tuple) and argument.startswith("-"):
            value = value if has_value else next(remaining, "")
            argument = f"--{flag}={_as_tuple(flag, value, default)!r}"
        yield argument


def _as_tuple(flag: str, value: str, default: tuple[Any, ...]) -> tuple[Any, ...]:
    items: tuple[Any, ...] = tuple(split_comma_list(value))
    if flag.endswith(("seeds", "exclude")):  # `parse_seeds` reads their commas and quotes.
        items = tuple(filter(None, (part.strip(" '\"") for part in value.strip("()[]").split(","))))
    is_literal = value.startswith(("(", "[", "'", '"'))
    is_of_numbers = flag.endswith("paper_experts") or (
        default and isinstance(default[0], int | float)
    )
    if is_literal or is_of_numbers:
        with contextlib.suppress(ValueError, SyntaxError):
            literal = ast.literal_eval(value)
            items = tuple(literal) if isinstance(literal, list | tuple) else (literal,)
    if is_of_numbers:
        require(
            all(isinstance(item, int | float) for item in items),
            f"--{flag} takes numbers, as in 4,5,10.",
        )
    return items


def _suggestion(flag: str, known: Sequence[str]) -> str:
    # The last part is compared alone, so that a key in the wrong section is found too.
    endings = {name: name.split(".")[-1] for name in known}
    close = difflib.get_close_matches(flag.split(".")[-1], set(endings.values()), n=1, cutoff=0.7)
    matches = [name for name in known if endings[name] in close]
    matches = matches or difflib.get_close_matches(flag, known, n=1, cutoff=0.8)
    offer = f"Did you mean {' or '.join(f'--{name}' for name in matches)}? " if matches else ""
    return f"{offer}--helpfull lists all that this config has."


def _default_workdir(config_file: str, config: ConfigDict, cell: sweeps.Cell) -> Path:
    """A sweep's has no part that its cells differ in."""
    data = Path(config.data.path).resolve().name.split(".")[0] if config.data.path else ""
    parts = []
    if "config" not in cell:
        parts.append(sweeps.short_name(config_file))
    if not cell.keys() & {"data.name", "data.path"}:
        parts.append(data or config.data.name)
    if cell:
        parts.append("sweep")
    return Path("runs", "-".join(filter(None, parts)))


def _help(config: ConfigDict, values: flags.FlagValues, described: Mapping[str, str]) -> str:
    settings = flatten(config.to_dict())
    keys = settings if values.helpfull else [key for key in described if key in settings]
    entries = {f"--config={values.config_file}": _FLAGS["config"], "--workdir": _FLAGS["workdir"]}
    entries["--dry_run"] = _FLAGS["dry_run"]
    entries["--sweep KEY=A,B"] = _FLAGS["sweep"]
    for key in keys:
        value = settings[key]
        shown = ",".join(map(str, value)) if isinstance(value, tuple) else value
        entries[f"--config.{key}={shown}"] = described.get(key, "")
    if values.helpfull:
        entries |= {
            f"--{name}": _FLAGS[name] for name in ["coordinator", "processes", "process_id"]
        }
    else:
        entries["--helpfull"] = "Lists every setting"
    width = max(map(len, entries))
    return "\n".join(f"  {flag:{width}}  {text}".rstrip() for flag, text in entries.items())
