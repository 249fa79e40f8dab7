"""Which equations a researcher has edited.

A fast form, such as a kernel or a solver, may stand in only for the equations that it was tested
against. So each library keeps a digest of every equation's source in its `equations.json`, and
compares it with the functions that are loaded. Comments, docstrings and annotations don't count.
"""

import ast
import functools
import hashlib
import inspect
import json
import pkgutil
import sys
import textwrap
import types
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from embedcore import functions

_NOT_BEHAVIOUR = ("annotation", "returns", "type_comment", "kind")  # Fields of the syntax tree.
_last_seen: dict[str, str] = {}


def edits(names: Sequence[str]) -> str:
    """The edited functions among `names` and all that they call, or "" if there is none.

    Each is given with its digest, as in "gaussian_kl (3f2a1b)", so two edits have two texts.
    """
    return ", ".join(edited_functions(names))


def edited_functions(names: Sequence[str]) -> list[str]:
    """`edits`, as a list. If one has changed within this process, JAX's caches are cleared too."""
    loaded, released = digests(names), _released(_package_of(names[0]))
    _forget_stale_programs(loaded)
    return [
        f"{name.rpartition('.')[2]} ({digest[:6]})"
        for name, digest in sorted(loaded.items())
        if digest != released.get(name)
    ]


def digests(names: Sequence[str]) -> dict[str, str]:
    """Of the functions with those dotted names, and of those in their package that they call."""
    package, result = _package_of(names[0]), {}
    pending = [(name, pkgutil.resolve_name(name)) for name in names]
    for name, value in pending:  # The list grows, as each function adds those that it calls.
        if name not in result:
            called: list[tuple[str, Any]] = []
            content = [_content(function, package, called) for function in _functions_in(value)]
            result[name] = hashlib.sha256(repr(content).encode()).hexdigest()[:12]
            pending += called
    return result


def record(names: Sequence[str]) -> None:
    """Declares the loaded equations to be those that the fast forms stand for."""
    text = json.dumps(digests(names), indent=1, sort_keys=True)
    _record_of(_package_of(names[0])).write_text(text + "\n")


def _package_of(name: str) -> str:
    return name.partition(".")[0]


def _record_of(package: str) -> Path:
    return Path(str(sys.modules[package].__file__)).with_name("equations.json")


@functools.cache
def _released(package: str) -> dict[str, str]:
    return json.loads(_record_of(package).read_text())


def _forget_stale_programs(loaded: dict[str, str]) -> None:
    """After an edit in a notebook, `jit` would otherwise go on running what it had compiled."""
    if any(_last_seen.get(name, digest) != digest for name, digest in loaded.items()):
        sys.modules["jax"].clear_caches()
    _last_seen.update(loaded)


def _functions_in(value: Any) -> Iterator[Any]:
    """A class stands for its methods, and a wrapper such as `jit`'s for what it wraps."""
    if inspect.isclass(value):
        for member in vars(value).values():
            method: Any = member.fget if isinstance(member, property) else member
            method = inspect.unwrap(method)  # As flax and classmethod wrap it.
            # A method that Python generated is in no file, and differs between its versions.
            if inspect.isfunction(method) and method.__code__.co_filename == inspect.getfile(value):
                yield method
    elif not inspect.isfunction(value) and hasattr(value, "__wrapped__"):
        yield value.__wrapped__
        yield from filter(inspect.isfunction, vars(value).values())  # A custom derivative.
    else:
        yield value


def _content(function: Any, package: str, called: list[tuple[str, Any]]) -> Any:
    """The function's syntax, and what its global names stand for.

    Each function that it calls is appended to `called`, to get a digest of its own.
    """
    home = function.__globals__["__name__"] if inspect.isfunction(function) else ""
    syntax = _syntax(function.__code__) if _package_of(home) == package else None
    if syntax is None:  # It was put in an equation's place from outside.
        return functions.describe(function)
    # The code also names the types in its annotations, which the syntax has left out.
    names = sorted(name for name in functions.names_in(function.__code__) if repr(name) in syntax)

    def meaning(value: Any, name: str, owner: str) -> Any:
        if isinstance(value, dict):  # A table of functions, such as ENERGIES.
            return {key: meaning(item, f"{name}[{key}]", owner) for key, item in value.items()}
        if inspect.ismodule(value) and _package_of(value.__name__) == package:
            # As in `energies.softmax_loss`: the members that the function names.
            members = {key: vars(value)[key] for key in names if key in vars(value)}
            return {
                key: meaning(member, key, value.__name__)
                for key, member in members.items()
                if not inspect.ismodule(member)
            }
        if inspect.isclass(value) and value.__module__ != home:  # Only a container, as Mixture is.
            return value.__name__
        if callable(value) and _is_followed(value, package):
            # A replacement from outside is known by the name of the function that it replaced.
            is_ours = _package_of(getattr(value, "__module__", "")) == package
            label = f"{value.__module__}.{value.__qualname__}" if is_ours else f"{owner}.{name}"
            called.append((label, value))
            return label
        # A library's function or module counts by its name, and a constant by its value.
        return getattr(value, "__name__", None) or functions.fingerprint(value)

    used = {name: function.__globals__[name] for name in names if name in function.__globals__}
    return syntax, {name: meaning(value, name, home) for name, value in used.items()}


def _is_followed(function: Any, package: str) -> bool:
    """The package's own functions are, and the user's. A library's count by their names."""
    home = _package_of(getattr(function, "__module__", None) or "")
    return home == package or not (home == "embedcore" or functions.is_in_a_library(function))


@functools.cache
def _syntax(code: types.CodeType) -> str | None:
    """The same text in every version of Python. None if the source can't be read."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(code)))
    except (OSError, SyntaxError):
        return None
    return repr(_plain_tree(tree))


def _plain_tree(node: Any) -> Any:
    if isinstance(node, list):
        return [_plain_tree(child) for child in node if not _is_docstring(child)]
    if not isinstance(node, ast.AST):
        return node
    fields = {name: value for name, value in ast.iter_fields(node) if name not in _NOT_BEHAVIOUR}
    present = {name: value for name, value in fields.items() if value is not None and value != []}
    return type(node).__name__, {name: _plain_tree(value) for name, value in present.items()}


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
