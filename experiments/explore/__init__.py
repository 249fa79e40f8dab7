"""Queries, edits and exports a trained model from the shell.

    python -m experiments.explore runs/wiki neighbours Paris
    python -m experiments.explore runs/text8 sense rock "the band played rock"
    python -m experiments.explore runs/wiki export places.txt --facet=2

A command is a function in `facet_commands.py` or `sense_commands.py`. Its docstring is its help,
and it returns a message, or tables by their JSON keys. Its first parameter is the model. Of the
other parameters, those with defaults become options, and those without become positional arguments.
A command that edits the model also has `save_to`, which `--output` and `--overwrite` decide.
"""

import argparse
import inspect
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from embedcore.archive import read_header
from embedcore.errors import require, require_at_least
from embedcore.lock import locking_folder_of
from experiments.explore import exports, facet_commands, sense_commands
from experiments.runs.console import short_errors
from experiments.runs.run_files import keep_to_the_cpu, load_model, model_file
from experiments.runs.tables import Table

__all__ = ["load_model", "main"]

_Answer = str | dict[str, Table]
_Command = Callable[..., _Answer]


class _ModelKind(NamedTuple):
    """The commands for one kind of model, and the names by which messages refer to that kind."""

    heading: str
    description: str
    commands: Mapping[str, _Command]
    arguments: Mapping[str, Mapping[str, Any]]  # argparse's keywords for the commands' parameters.


# The keys are those that a stored model's header has under "kind".
_MODEL_KINDS = {
    "facets": _ModelKind(
        heading="Facets",
        description="a model of entities' facets",
        commands=facet_commands.COMMANDS,
        arguments=facet_commands.ARGUMENTS,
    ),
    "mixtures": _ModelKind(
        heading="Senses",
        description="a model of words' senses",
        commands=sense_commands.COMMANDS,
        arguments=sense_commands.ARGUMENTS,
    ),
}
_COMMAND_NAMES = list(facet_commands.COMMANDS | sense_commands.COMMANDS)
_DEFAULT_COMMAND = "words"

# argparse's keywords for the parameters that commands of both kinds have.
_COMMON_ARGUMENTS: dict[str, dict[str, Any]] = {
    "name": {"help": "An entity's name, or a word."},
    "text": {"nargs": "+", "help": "A text, in quotes or as separate words."},
    "path": {"help": "The file to write. Its ending chooses the format."},
    "overwrite": {"action": "store_true", "help": "Replace the file to write, if it exists."},
    "topn": {"type": int, "help": "The length of each list."},
}

_INTRODUCTION = """\
Queries, edits and exports a trained model. `COMMAND --help` explains a command.

  %(prog)s runs/wiki neighbours Paris
  %(prog)s runs/text8 sense rock "the band played rock"
  %(prog)s runs/wiki export places.txt --facet=2

An unknown name gets close matches. Put -- before a name that starts with a hyphen."""
_JSON_HELP = """Print JSON: an object with a list of records for each table, as in
{"matches": [{"entity": ..., "score": ...}]}, or else {"message": ...}."""
_OUTPUT_HELP = """Write the edited model to this file, and leave the original as it is. Without this
option the model changes in place, and the run's report and scores are removed. The run's command
writes them again, with the edits. Only --config.overwrite discards edits."""


def main(argv: Sequence[str] | None = None) -> None:
    """Runs the command in `argv`, by default the shell's arguments, and prints its answer."""
    if argv is None:
        # A program that passes `argv` chooses its own devices.
        keep_to_the_cpu()
        argv = sys.argv[1:]
    if len(argv) == 2 and argv[0] in _COMMAND_NAMES and argv[1] in ("-h", "--help"):
        argv = ["WORKDIR", *argv]  # A command's help needs no model, but the parser expects one.

    with short_errors():
        arguments = vars(_build_parser().parse_args(argv))
        workdir = arguments.pop("workdir")
        command_name = arguments.pop("command") or _DEFAULT_COMMAND
        prints_json = arguments.pop("json")
        answer = _run_command(command_name, workdir, arguments)
        print(_format_json(answer) if prints_json else _format_text(answer))


def _run_command(command_name: str, workdir: str, arguments: dict[str, Any]) -> _Answer:
    """Checks that the command and its `arguments` suit the model in `workdir`, and runs it."""
    file = model_file(workdir)
    kind_name = read_header(file)["kind"]
    require(kind_name in _MODEL_KINDS, f"{file} is not a facetmix model.")
    kind = _MODEL_KINDS[kind_name]
    require(
        command_name in kind.commands,
        f"{workdir} is {kind.description}, whose commands are: {', '.join(kind.commands)}.",
    )
    command = kind.commands[command_name]
    parameters = inspect.signature(command).parameters

    edits_model = "save_to" in parameters
    if edits_model:
        output = arguments.pop("output", "")
        overwrite = arguments.pop("overwrite", False)
        arguments["save_to"] = exports.writable_path(output, overwrite) if output else file
    for name in arguments:
        require(
            name in parameters, f"{_flag(name)} does not apply: {workdir} is {kind.description}."
        )
    if "topn" in arguments:
        require_at_least(1, **{"--topn": arguments["topn"]})

    if edits_model and not output:
        # The lock covers the loading too, or an edit that another process saved meanwhile is lost.
        with locking_folder_of(file):
            return command(load_model(file), **arguments)
    return command(load_model(file), **arguments)


def _format_text(answer: _Answer) -> str:
    if isinstance(answer, str):
        return answer
    return "\n\n".join(str(table) for table in answer.values())


def _format_json(answer: _Answer) -> str:
    if isinstance(answer, str):
        return json.dumps({"message": answer})
    records = {}
    for key, table in answer.items():
        fields = [column.replace(" ", "_") for column in table.columns]
        records[key] = [dict(zip(fields, row, strict=True)) for row in table.rows]
    return json.dumps(records, indent=1)


# The parser and its help


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m experiments.explore",
        description=_INTRODUCTION,
        epilog="\n\n".join(_list_commands(kind) for kind in _MODEL_KINDS.values()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("workdir", help="A run's folder, or a model.npz.")
    parser.add_argument("--json", action="store_true", help=_JSON_HELP)
    subparsers = parser.add_subparsers(
        dest="command", metavar="COMMAND", help=f"See below. The default is {_DEFAULT_COMMAND}."
    )
    for command_name in _COMMAND_NAMES:
        subparser = subparsers.add_parser(
            command_name,
            aliases=["neighbors"] if command_name == "neighbours" else [],
            epilog=exports.FORMATS_HELP if command_name == "export" else None,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            # An option that was not typed is left out, so the command's own default applies.
            argument_default=argparse.SUPPRESS,
        )
        subparser.set_defaults(command=command_name)  # An alias stands for the command's name.
        _declare_command(subparser, command_name)
    return parser


def _declare_command(parser: argparse.ArgumentParser, command_name: str) -> None:
    """Gives `parser` the help and the arguments of every function that has this command's name.

    The kind of model is unknown until the arguments are parsed. So if both kinds have the command,
    the parser accepts the options of both, and `_run_command` refuses those that don't apply.
    """
    kinds = [kind for kind in _MODEL_KINDS.values() if command_name in kind.commands]
    descriptions = []
    declared = {"model"}
    for kind in kinds:
        command = kind.commands[command_name]
        descriptions.append(f"For {kind.description}:\n{inspect.getdoc(command)}")
        for name, parameter in inspect.signature(command).parameters.items():
            if name in declared:
                continue
            declared.add(name)
            if name == "save_to":
                parser.add_argument("--output", help=_OUTPUT_HELP)
                parser.add_argument("--overwrite", **_COMMON_ARGUMENTS["overwrite"])
            elif name in _COMMON_ARGUMENTS:
                _declare_argument(parser, parameter, _COMMON_ARGUMENTS[name])
            else:
                help_prefix = f"{kind.heading}: " if len(kinds) > 1 else ""
                _declare_argument(parser, parameter, kind.arguments[name], help_prefix)
    parser.description = "\n\n".join(descriptions)
    parser.add_argument("--json", action="store_true", help=_JSON_HELP)


def _declare_argument(
    parser: argparse.ArgumentParser,
    parameter: inspect.Parameter,
    keywords: Mapping[str, Any],
    help_prefix: str = "",
) -> None:
    """Adds a command's parameter to `parser`. It is an option if it has a default."""
    is_option = parameter.default is not parameter.empty
    action = parser.add_argument(_flag(parameter.name) if is_option else parameter.name, **keywords)
    action.help = help_prefix + keywords["help"]
    if is_option and parameter.default:
        action.help += f" The default is {parameter.default}."


def _list_commands(kind: _ModelKind) -> str:
    """Returns the part of the help that lists one kind's commands, each with its first sentence."""
    lines = [f"commands for {kind.description}:"]
    for command_name, command in kind.commands.items():
        summary = (command.__doc__ or "").partition("\n")[0]
        lines.append(f"  {command_name:16}{summary}")
    return "\n".join(lines)


def _flag(parameter_name: str) -> str:
    return "--" + parameter_name.replace("_", "-")
