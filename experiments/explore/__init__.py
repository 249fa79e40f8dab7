"""Asks a trained model questions, and exports its vectors.

python -m experiments.explore runs/wiki neighbours Paris
python -m experiments.explore runs/text8 sense rock "the band played rock"
python -m experiments.explore runs/wiki export places.txt --facet=2
"""

import argparse
import contextlib
import inspect
import json
from collections.abc import Callable, Sequence
from typing import Any

from embedcore.archive import read_header
from embedcore.errors import require, require_at_least
from embedcore.lock import locking_folder_of
from experiments.explore import exports, facet_commands, sense_commands
from experiments.runs.console import short_errors
from experiments.runs.contents import keep_to_the_cpu, load_model, model_file

__all__ = ["load_model", "main"]

_KINDS = {"facets": "a model of entities' facets", "mixtures": "a model of words' senses"}

_BY_KIND = {"facets": facet_commands.COMMANDS, "mixtures": sense_commands.COMMANDS}
_HEADINGS = {"facets": "Facets", "mixtures": "Senses"}
_COMMANDS = {
    name: {kind: commands[name] for kind, commands in _BY_KIND.items() if name in commands}
    for name in facet_commands.COMMANDS | sense_commands.COMMANDS
}
_ARGUMENTS: dict[str, dict[str, Any]] = {
    "name": {"help": "An entity or a word"},
    "text": {"nargs": "+"},
    "path": {"help": ".txt or .bin (word2vec), .csv, .xlsx, .parquet, or .tsv (the projector)"},
    "overwrite": {"default": False, "action": "store_true", "help": "Replace the file"},
    "topn": {"default": 10, "type": int, "help": "How many to list (10)"},
    **facet_commands.ARGUMENTS,
    **sense_commands.ARGUMENTS,
}
_OPTIONS = {name: keywords for name, keywords in _ARGUMENTS.items() if "default" in keywords}


def _parameters(function: Callable[..., Any]) -> list[str]:
    """The command's arguments. One that edits the model is also given its `model_file`."""
    return [name for name in inspect.signature(function).parameters if name != "model_file"][1:]


def _flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m experiments.explore",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("workdir", help="A run's folder, or a model.npz")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    parsers = [parser]
    for command, kinds in _COMMANDS.items():
        summary = " ".join(f"{_HEADINGS[kind]}: {each.summary}." for kind, each in kinds.items())
        aliases = ["neighbors"] if command == "neighbours" else []
        own = commands.add_parser(command, aliases=aliases, help=summary, description=summary)
        own.set_defaults(command=command)
        parsers.append(own)
        for name in dict.fromkeys(
            name for each in kinds.values() for name in _parameters(each.function)
        ):
            if name in _OPTIONS:
                # Left out unless given, so that one for the other model can be refused.
                own.add_argument(_flag(name), **_OPTIONS[name]).default = argparse.SUPPRESS
            else:
                own.add_argument(name, **_ARGUMENTS.get(name, {}))
    for each in parsers:
        each.add_argument(
            "--json", action="store_true", default=argparse.SUPPRESS, help="Answer in JSON"
        )
    return parser


def _answer(command: str, workdir: str, given: dict[str, Any]) -> exports.Answer | str:
    file = model_file(workdir)
    kind = read_header(file)["kind"]
    require(kind in _KINDS, f"{file} is not a facetmix model.")
    fitting = _BY_KIND[kind]
    listed = ", ".join(fitting)
    require(command in fitting, f"{workdir} is {_KINDS[kind]}, whose commands are: {listed}.")
    names = _parameters(fitting[command].function)
    for name in given:
        require(name in names, f"{_flag(name)} does not apply: {workdir} is {_KINDS[kind]}.")
    require_at_least(1, **{"--topn": given.get("topn", 1)})
    defaults = {name: _OPTIONS[name]["default"] for name in names if name in _OPTIONS}
    edits = "model_file" in inspect.signature(fitting[command].function).parameters
    given = defaults | given | ({"model_file": file} if edits else {})
    # The claim covers the reading too, or an edit that another made meanwhile would be lost.
    with locking_folder_of(file) if edits and not given["output"] else contextlib.nullcontext():
        return fitting[command].function(load_model(file), **given)


def _as_json(answer: exports.Answer | str) -> str:
    if isinstance(answer, str):
        return json.dumps({"message": answer})
    records = {
        key: [
            {
                column.replace(" ", "_"): cell
                for column, cell in zip(table.columns, row, strict=True)
            }
            for row in table.rows
        ]
        for key, table in answer.items()
    }
    return json.dumps(records, indent=1)


def main(argv: Sequence[str] | None = None) -> None:
    if argv is None:  # Called with arguments, it is part of a program whose devices are its own.
        keep_to_the_cpu()
    with short_errors():
        given = vars(_parser().parse_args(argv))
    command, workdir = given.pop("command") or "words", given.pop("workdir")
    wants_json = given.pop("json", False)
    with short_errors():
        answer = _answer(command, workdir, given)
        if wants_json:
            print(_as_json(answer))
        else:
            print(answer if isinstance(answer, str) else "\n\n".join(map(str, answer.values())))


if __name__ == "__main__":
    main()
