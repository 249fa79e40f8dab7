"""Text that identifies a user's function or optimiser, so that a run can tell if it has changed."""

import ast
import copyreg
import functools
import hashlib
import inspect
import json
import pkgutil
import sys
import sysconfig
import textwrap
import types
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

PREFIX = "<function "
UNCHECKED = "unchecked>"

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_BOOKKEEPING = ("_abc_impl", "_id")  # Python's on a class, and flax's serial number on a module.


class Unreadable(Exception):
    """A value whose content can't be read, such as a lock or an open file."""


def is_function(value: Any) -> bool:
    """Or one of optax's optimisers, which is a pair of them."""
    return callable(value) or (hasattr(value, "init") and hasattr(value, "update"))


def is_description(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(PREFIX)


def describe(function: Any) -> str:
    """The function's name, and a hash of its code and of the values and helpers that it uses.

    What an installed library offers under a name counts by that name. What the library made, as
    `optax.adam(0.1)` is made, counts by the values in it. If a value can't be read, the text ends
    in `UNCHECKED` instead of a hash.
    """
    try:
        return f"{PREFIX}{name_of(function)}, {fingerprint(function)}>"
    except Unreadable:
        return f"{PREFIX}{name_of(function)}, {UNCHECKED}"


def name_of(function: Any) -> str:
    named = function.func if isinstance(function, functools.partial) else function
    return getattr(named, "__name__", type(named).__name__)


def fingerprint(value: Any) -> str:
    """A short hash of any value's content, the same in every process."""
    return hashlib.sha256(repr(list(_content(value, frozenset()))).encode()).hexdigest()[:12]


def _content(value: Any, within: frozenset[int]) -> Iterator[object]:
    """`within` holds the ids of the values around this one, so that a cycle ends."""
    if value is None or isinstance(value, str | bytes | int | float | complex | types.EllipsisType):
        yield value
    elif id(value) in within:
        yield "a cycle"
    elif type(value) in (set, frozenset):
        yield sorted(repr(list(_content(item, within))) for item in value)
    elif isinstance(value, tuple | list | dict | types.MappingProxyType):
        for item in value.items() if isinstance(value, Mapping) else value:
            yield list(_content(item, within | {id(value)}))
    else:
        yield from _content(_parts(value, is_outermost=not within), within | {id(value)})


def _parts(value: Any, is_outermost: bool) -> Any:
    """What the behaviour of a function, class or object depends on.

    The outermost value is the one that the user gave, whose code is read even if it is installed.
    """
    if inspect.ismodule(value):
        return value.__name__
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_names, value.co_consts
    if inspect.isclass(value):
        return _class_parts(value)
    if hasattr(value, "__array__"):
        return _array_parts(value)
    if inspect.ismethod(value):
        return value.__func__, value.__self__
    if isinstance(value, property):
        return value.fget
    if not is_outermost and is_in_a_library(value):
        return value.__name__
    if inspect.isfunction(value):
        return _function_parts(value, reads_code=is_outermost or _is_own(value))
    if hasattr(value, "__wrapped__"):  # As from jit, or custom_vjp, which adds rules of its own.
        attributes = getattr(value, "__dict__", {}).values()
        return value.__wrapped__, [each for each in attributes if inspect.isfunction(each)]
    return _object_parts(value)


def _class_parts(cls: type) -> Any:
    if not any(map(_is_own_method, vars(cls).values())):
        return cls.__name__
    members = {
        name: member
        for name, member in vars(cls).items()
        if _is_own_method(member) or not (name.startswith("__") or inspect.isdatadescriptor(member))
    }
    properties = [member for member in vars(cls).values() if isinstance(member, property)]
    return _without_bookkeeping(members), properties, cls.__bases__


def _array_parts(array: Any) -> Any:
    if str(getattr(array, "dtype", "")).startswith("key<"):
        array = sys.modules["jax"].random.key_data(array)
    array = np.asarray(array)
    if array.dtype == object:
        return array.tolist()
    return array.shape, str(array.dtype), hashlib.sha256(array.tobytes()).hexdigest()


def _function_parts(function: types.FunctionType, reads_code: bool) -> Any:
    try:
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
    except ValueError as error:  # A variable that has no value yet.
        raise Unreadable from error
    bound = function.__defaults__, function.__kwdefaults__, closure
    if not reads_code:  # So that a newer version of the library changes nothing.
        return function.__code__.co_qualname, bound
    names = sorted(names_in(function.__code__))
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    for module in used:  # The list grows, so that package.module.helper is reached too.
        if inspect.ismodule(module) and _is_own(module):
            members = (getattr(module, name, None) for name in names)
            used += [each for each in members if not any(each is known for known in used)]
    return function.__code__, bound, used


def _object_parts(value: Any) -> Any:
    """What pickle would store of it, which includes its private attributes."""
    reduce = copyreg.dispatch_table.get(type(value))
    try:
        reduced = reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception as error:  # Each class refuses in its own way.
        raise Unreadable from error
    if isinstance(reduced, str):
        return reduced
    return [
        list(part) if isinstance(part, Iterator) else _without_bookkeeping(part) for part in reduced
    ]


def _without_bookkeeping(state: Any) -> Any:
    if not isinstance(state, dict):
        return state
    return {name: value for name, value in state.items() if name not in _BOOKKEEPING}


def is_in_a_library(value: Any) -> bool:
    """Whether an installed library offers this very object under its name."""
    name, module = getattr(value, "__name__", None), getattr(value, "__module__", None)
    if not isinstance(name, str) or module not in sys.modules:
        return False
    return not _is_own(sys.modules[module]) and getattr(sys.modules[module], name, None) is value


def _is_own(value: Any) -> bool:
    """Whether a function or module is the user's, and not from an installed library."""
    if inspect.ismodule(value):
        if value.__name__ == "__main__":  # In a notebook it has no file.
            return True
        file = getattr(value, "__file__", None)
    else:
        file = value.__code__.co_filename
    return file is not None and not file.startswith((*_INSTALLED, "<frozen"))


def _is_own_method(member: Any) -> bool:
    """Even if a library has wrapped it, as flax does."""
    method = inspect.unwrap(member) if inspect.isfunction(member) else None
    return inspect.isfunction(method) and _is_own(method)


def names_in(code: types.CodeType) -> set[str]:
    nested = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return set(code.co_names).union(*map(names_in, nested))


# MERGED from embedcore/equations.py
# Which equations a researcher has edited.
#
# A fast form, such as a kernel or a solver, may stand in only for the equations that it was tested
# against. So each library keeps a digest of every equation's source in its `digests.json`, and
# compares it with the functions that are loaded. Comments, docstrings and annotations don't count.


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
            content = [
                _equation_content(function, package, called) for function in _functions_in(value)
            ]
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
    return Path(str(sys.modules[package].__file__)).with_name("digests.json")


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


def _equation_content(function: Any, package: str, called: list[tuple[str, Any]]) -> Any:
    """The function's syntax, and what its global names stand for.

    Each function that it calls is appended to `called`, to get a digest of its own.
    """
    home = function.__globals__["__name__"] if inspect.isfunction(function) else ""
    syntax = _syntax(function.__code__) if _package_of(home) == package else None
    if syntax is None:  # It was put in an equation's place from outside.
        return describe(function)
    # The code also names the types in its annotations, which the syntax has left out.
    names = sorted(name for name in names_in(function.__code__) if repr(name) in syntax)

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
        return getattr(value, "__name__", None) or fingerprint(value)

    used = {name: function.__globals__[name] for name in names if name in function.__globals__}
    return syntax, {name: meaning(value, name, home) for name, value in used.items()}


def _is_followed(function: Any, package: str) -> bool:
    """The package's own functions are, and the user's. A library's count by their names."""
    home = _package_of(getattr(function, "__module__", None) or "")
    return home == package or not (home == "embedcore" or is_in_a_library(function))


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
