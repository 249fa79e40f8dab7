"""The command line that the training commands share: flags, help, dry runs and sweeps.

Begin with `main`. A *setting* is a key of the config, such as `train.epochs`, and the flag
`--config.train.epochs` overrides it.
"""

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
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from absl import flags
from etils import epy
from ml_collections import ConfigDict, config_flags

import facets
import mixtures
from configs import common
from configs.common.loading import load_config
from configs.common.tracking import flatten
from embedcore.archive import PathLike, is_workdir
from embedcore.cells import split_comma_list
from embedcore.errors import InputError, require
from embedcore.io.files import existing_path
from experiments import legacy
from experiments.runs import devices, run_settings, sweeps
from experiments.runs.console import require_temporary_room, short_errors, waiting

with epy.lazy_imports():  # Only a dry run reads data here.
    from experiments.data import corpora, entities, facet_inputs

__all__ = ["load_config", "main", "short_errors"]

_OBJECTS_BETWEEN_COLLECTIONS = 50_000

_FLAGS_HELP = {
    "config": "A config file, or FILE:ARG; configs/NAME.py is also found among the installed ones",
    "sweep": "As in --sweep seed=0,1,2 --sweep config=a.py,b.py: a run for each, and one table",
    "workdir": (
        "The folder for the model, scores, report and checkpoints (default: runs/CONFIG-DATA)"
    ),
    "dry_run": "Show what is read from the data, and stop",
    "coordinator": "For many hosts: process 0's HOST:PORT, or auto on a TPU pod",
    "processes": "With a coordinator's address: how many processes there are",
    "process_id": "With a coordinator's address: which one this is, from 0",
    "help": "Lists the main settings",
    "helpfull": "Lists every setting",
}
_DATA_SETTINGS_HELP = {
    "data.path": "Your own file or folder; overrides data.name",
    "data.name": "A named data set, such as sample or wikispeedia",
    "data.encoding": "The encoding of your files",
    "data.min_count": "Words rarer than this are left out",
    "data.tokenizer": "words, or whitespace for text that is already tokenised",
    "data.phrases": "Join pairs such as new york into one word",
    "data.name_column": "The column that names each entity; '' numbers the rows",
    "data.text_columns": "The columns of text, as in title,body",
    "data.label_columns": "The columns to evaluate on",
    "data.labels": "A separate table of labels, or a Wikidata dump",
}
_RUN_SETTINGS_HELP = {
    "seed": "The random seed",
    "evaluate": "Whether to score the model",
    "overwrite": "Replace the run in the workdir",
    "tensorboard": "Write training curves to the workdir's tensorboard/",
    "report_text": "Whether report.html may quote your texts",
}


def main(
    run: Callable[[ConfigDict, PathLike], object],
    default_config: str,
    settings: Mapping[str, str] | None = None,
    run_in_sweep: Callable[[ConfigDict, PathLike], object] | None = None,
    check: Callable[[ConfigDict], object] = lambda config: None,
) -> None:
    """Parses the command line, starts JAX, and calls `run(config, workdir)`.

    Args:
        run: Does one run. Its module's docstring opens the text of --help.
        default_config: The config file that applies without --config.
        settings: A description of each of the command's own settings that --help is to list.
        run_in_sweep: Does one run of a sweep, with no report.
        check: Refuses the bad settings of a sweep's run, before the first of them trains.
    """
    with short_errors():
        sweep_values, arguments = _split_off_sweeps(sys.argv[1:])
        # Without --sweep, there is one empty combination.
        combinations = sweeps.combinations_of(sweep_values, arguments)
        parsed = {
            sweeps.folder_name(combination): parse(
                [sys.argv[0], *arguments, *sweeps.flags_of(combination)], default_config
            )
            for combination in combinations
        }
        configs = {name: run_config for name, (run_config, _) in parsed.items()}
        config, flag_values = parsed[sweeps.folder_name(combinations[0])]
        if flag_values.help or flag_values.helpfull:
            print(inspect.getdoc(inspect.getmodule(run)) or "", end="\n\n")
            print(_help_text(config, flag_values, settings or {}))
            return

        workdir = flag_values.workdir or _default_workdir(
            flag_values.config_file, config, combinations[0]
        )
        if flag_values.dry_run:
            _show_data(config, workdir)
            if sweep_values:
                print(f"The sweep has {len(configs)} runs, in {workdir}:")
                for name in configs:
                    print(f"  {urllib.parse.unquote(name)}")
            return

        _require_data_files(configs.values())
        require_temporary_room()
        with _jax_started(flag_values):
            if sweep_values:
                for run_config in configs.values():
                    check(run_config)
                sweeps.run_sweep(run_in_sweep or run, configs, Path(workdir).expanduser())
            else:
                run(config, workdir)


def _default_workdir(config_file: str, config: ConfigDict, combination: sweeps.Combination) -> Path:
    """Names a workdir for the config and the data, except where a sweep's runs differ in them."""
    parts = []
    if "config" not in combination:
        parts.append(sweeps.short_name(config_file))
    if "data.name" not in combination and "data.path" not in combination:
        file_name = Path(config.data.path).resolve().name if config.data.path else ""
        parts.append(file_name.split(".")[0] or config.data.name)
    if combination:
        parts.append("sweep")
    return Path("runs", "-".join(part for part in parts if part))


def _show_data(config: ConfigDict, workdir: PathLike) -> None:
    """Reads the data as the run would, with the settings from its workdir and from `start`."""
    if is_workdir(Path(workdir).expanduser()):
        config = run_settings.with_recorded_settings(config, workdir)
    start = config.get("start")
    if "name_column" in config.data:
        facets_start = run_settings.open_start(config, workdir, facets.Model) if start else None
        config = facet_inputs.resolve_seeds_and_columns(config)
        all_entities, _ = entities.load_entities(config.data, config.data.default, facets_start)
        facet_inputs.preview_given_columns(all_entities, config, facets_start)
    else:
        senses_start = None
        if start and run_settings.names_a_model(start):
            senses_start = run_settings.open_start(config, workdir, mixtures.Model)
        corpora.load_corpus(config.data, config.data.default, senses_start)


def _require_data_files(configs: Iterable[ConfigDict]) -> None:
    for config in configs:
        for path in (config.data.path, config.data.get("labels")):
            if path:
                existing_path(path)


@contextlib.contextmanager
def _jax_started(flag_values: flags.FlagValues) -> Iterator[None]:
    """Loads and starts JAX. During the block, only process 0 prints."""
    # The libraries make millions of lasting objects, which the collector would scan in vain.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    with waiting("Loading JAX"):
        import jax  # Only now, so that help and refusals don't wait for it.

    devices.start_jax(flag_values.coordinator, flag_values.processes, flag_values.process_id)
    if jax.process_index() == 0:
        yield
        return
    with (
        open(os.devnull, "w", encoding="utf-8") as nowhere,
        contextlib.redirect_stdout(nowhere),
        contextlib.redirect_stderr(nowhere),
    ):
        yield


def _help_text(
    config: ConfigDict, flag_values: flags.FlagValues, command_settings: Mapping[str, str]
) -> str:
    """Lists the flags and their values: the described settings, or with --helpfull all of them."""
    descriptions = {**_DATA_SETTINGS_HELP, **command_settings, **_RUN_SETTINGS_HELP}
    settings = flatten(config.to_dict())
    if flag_values.helpfull:
        keys = list(settings)
        last_flags = ["coordinator", "processes", "process_id"]
    else:
        keys = [key for key in descriptions if key in settings]
        last_flags = ["helpfull"]

    lines = {
        f"--config={flag_values.config_file}": _FLAGS_HELP["config"],
        "--workdir": _FLAGS_HELP["workdir"],
        "--dry_run": _FLAGS_HELP["dry_run"],
        "--sweep KEY=A,B": _FLAGS_HELP["sweep"],
    }
    for key in keys:
        value = settings[key]
        as_typed = ",".join(map(str, value)) if isinstance(value, tuple) else value
        lines[f"--config.{key}={as_typed}"] = descriptions.get(key, "")
    for name in last_flags:
        lines[f"--{name}"] = _FLAGS_HELP[name]
    width = max(len(flag) for flag in lines)
    return "\n".join(f"  {flag:{width}}  {text}".rstrip() for flag, text in lines.items())


# Parsing


def parse(argv: Sequence[str], default_config: str) -> tuple[ConfigDict, flags.FlagValues]:
    """Returns the config with its overrides applied, and the values of the other flags.

    Unlike with ml_collections alone, an override may come before --config. Any --sweep is ignored.
    """
    _, arguments = _split_off_sweeps(argv[1:])
    config_parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    config_parser.add_argument("--config", default=default_config)
    first_pass, other_arguments = config_parser.parse_known_args(arguments)
    config = load_config(first_pass.config)
    _require_sections(config, first_pass.config, default_config)
    legacy.refuse_removed_options(config, flags=[_flag_name(text) for text in other_arguments])
    checked_argv = [argv[0], *_checked_arguments(other_arguments, flatten(config.to_dict()))]

    flag_values = _define_flags(first_pass.config)
    try:
        config_flags.DEFINE_config_dict(
            "config", config, flag_values=flag_values, sys_argv=checked_argv
        )
        stray = flag_values(checked_argv)[1:]
    except (flags.Error, config_flags.config_flags.UnsupportedOperationError) as error:
        raise InputError(f"{str(error).rstrip('.')}. See --help.") from error
    require(
        not stray,
        f"Unexpected argument {' '.join(stray)!r}. Write each setting as --flag=VALUE, "
        "a list as A,B with no spaces, and your data as --config.data.path=PATH.",
    )
    return flag_values.config, flag_values


def _split_off_sweeps(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Returns the value of each --sweep, and the other arguments."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--sweep", action="append", nargs="?", const="", default=[])
    parsed, other_arguments = parser.parse_known_args(arguments)
    return parsed.sweep, other_arguments


def _require_sections(config: ConfigDict, config_file: str, default_config: str) -> None:
    """Refuses a config that lacks a section of the command's default, or a setting of every run."""
    missing = [
        key
        for key, value in load_config(default_config).items()
        if isinstance(value, ConfigDict) and key not in config
    ]
    settings = flatten(config.to_dict())
    missing += [key for key in common.SHARED_KEYS if key not in settings]
    require(
        not missing,
        f"{config_file} lacks {', '.join(missing[:3])}. Is it for another command? "
        f"A config for this one starts from {default_config}.",
    )


def _define_flags(config_file: str) -> flags.FlagValues:
    values = flags.FlagValues()
    flags.DEFINE_string("config_file", config_file, _FLAGS_HELP["config"], values)
    flags.DEFINE_string("workdir", "", _FLAGS_HELP["workdir"], values)
    flags.DEFINE_bool("dry_run", False, _FLAGS_HELP["dry_run"], values)
    flags.DEFINE_string("coordinator", "", _FLAGS_HELP["coordinator"], values)
    flags.DEFINE_integer("processes", 0, _FLAGS_HELP["processes"], flag_values=values)
    flags.DEFINE_integer("process_id", -1, _FLAGS_HELP["process_id"], flag_values=values)
    flags.DEFINE_bool("help", False, _FLAGS_HELP["help"], values, short_name="h")
    flags.DEFINE_bool("helpfull", False, _FLAGS_HELP["helpfull"], values)
    return values


def _flag_name(argument: str) -> str:
    """Returns "config.seed" for "--config.seed=1", and "" for an argument that is not a flag."""
    is_flag = re.match(r"--?[a-zA-Z]", argument)
    return argument.lstrip("-").partition("=")[0] if is_flag else ""


def _checked_arguments(arguments: Sequence[str], settings: Mapping[str, Any]) -> Iterator[str]:
    """Yields the arguments with each list as a Python tuple, and refuses an unknown flag."""
    known_flags = [*_FLAGS_HELP, "h", *(f"config.{key}" for key in settings)]
    remaining = iter(arguments)
    for argument in remaining:
        flag = _flag_name(argument)
        if flag and flag.removeprefix("no") not in known_flags:  # absl reads --noX as --X=False.
            raise InputError(f"Unknown flag --{flag}. {_suggestion(flag, known_flags)}")
        default = settings.get(flag.removeprefix("config."))
        if isinstance(default, tuple):
            if "=" in argument:
                text = argument.partition("=")[2]
            else:
                text = next(remaining, "--")
                require(
                    not text.startswith("--"), f"--{flag} needs a value. For none, end it in =."
                )
            yield f"--{flag}={_parse_list(flag, text, default)!r}"
        else:
            yield argument


def _parse_list(flag: str, text: str, default: tuple[Any, ...]) -> tuple[Any, ...]:
    """Reads a list that is typed as a,b or as a Python literal."""
    # The default of paper_experts may be empty, and then it does not show its items' type.
    takes_numbers = _are_numbers(default[:1]) if default else flag.endswith("paper_experts")
    items = None
    if takes_numbers or text.startswith(("(", "[", "'", '"')):
        items = _parse_literal(text)
    if items is None and flag.endswith(("seeds", "exclude")):
        # `parse_seeds` reads the quotes within these, so every comma separates two items.
        parts = [part.strip(" '\"") for part in text.strip("()[]").split(",")]
        items = tuple(part for part in parts if part)
    if items is None:
        items = tuple(split_comma_list(text))
    if takes_numbers:
        require(_are_numbers(items), f"--{flag} takes numbers, as in 4,5,10.")
    return items


def _parse_literal(text: str) -> tuple[Any, ...] | None:
    """Returns the items of a Python list or tuple, or one other literal. None if it is neither."""
    try:
        literal = ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return None
    return tuple(literal) if isinstance(literal, list | tuple) else (literal,)


def _are_numbers(items: Iterable[object]) -> bool:
    return all(isinstance(item, int | float) for item in items)


def _suggestion(flag: str, known_flags: Sequence[str]) -> str:
    # The last part is compared alone at first, so that a key in the wrong section is found too.
    endings = {name: name.split(".")[-1] for name in known_flags}
    closest = difflib.get_close_matches(flag.split(".")[-1], set(endings.values()), n=1, cutoff=0.7)
    matches = [name for name in known_flags if endings[name] in closest]
    if not matches:
        matches = difflib.get_close_matches(flag, known_flags, n=1, cutoff=0.8)
    advice = "--helpfull lists all that this config has."
    if not matches:
        return advice
    return f"Did you mean {' or '.join(f'--{name}' for name in matches)}? {advice}"
