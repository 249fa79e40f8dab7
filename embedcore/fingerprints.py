"""Hashes of code, by which a run can tell that a function has changed. There are two sorts.

A *fingerprint* identifies a function or an optimiser that a user passes as an option. It hashes the
bytecode, and the values and helpers that the code uses. A run stores it in a *description*, such as
"<function my_loss, 3f2a1b9c0d4e>". Begin with `describe`.

A *digest* identifies the source of one of our own equations. A fast implementation, such as a
kernel or a solver, may replace only the equations that it was tested against. So each library
records the digest of every equation in its `digests.json`, and compares those with the functions
that are loaded. Digests ignore comments, docstrings and annotations, and are the same in every
version of Python. Begin with `describe_edits`.

Both sorts are stored, so a change to what is hashed, or to its order or nesting, would make
existing runs look changed.
"""

import ast
import collections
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

# A description begins with the prefix. It ends with the suffix if it has no fingerprint.
DESCRIPTION_PREFIX = "<function "
UNCHECKED_SUFFIX = "unchecked>"

# Code is a library's, and not the user's, if it is Python's own or lies in such a folder. There may
# be several of them: an environment's, the system's, and that of `pip install --user`.
_STANDARD_LIBRARY = (sysconfig.get_path("stdlib"), "<frozen")
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}

_HASH_DIGITS = 12


def _short_hash(content: object) -> str:
    return hashlib.sha256(repr(content).encode()).hexdigest()[:_HASH_DIGITS]


# Fingerprints of a user's functions

# These attributes don't affect behaviour: Python's cache on a class, and flax's serial number.
_BOOKKEEPING = ("_abc_impl", "_id")
_PICKLE_PROTOCOL = 4


class _Unreadable(Exception):
    """A value's content can't be read, as with a lock or an open file."""


def describe(function: object) -> str:
    """Returns a text with a function's name and its fingerprint.

    The fingerprint covers the function's code, and the values and helpers that the code uses. What
    an installed library exports is identified by its name. An object that a library built, such as
    `optax.adam(0.1)`, is identified by the values in it. If a value can't be read, the text ends in
    `UNCHECKED_SUFFIX` instead of a fingerprint.
    """
    try:
        return f"{DESCRIPTION_PREFIX}{function_name(function)}, {fingerprint(function)}>"
    except _Unreadable:
        return f"{DESCRIPTION_PREFIX}{function_name(function)}, {UNCHECKED_SUFFIX}"


def is_description(value: object) -> bool:
    """Returns whether a stored setting is the text that `describe` gives for a function."""
    return isinstance(value, str) and value.startswith(DESCRIPTION_PREFIX)


def is_function(value: object) -> bool:
    """Returns whether a setting is a callable or an optax optimiser, which JSON can't store."""
    is_optimizer = hasattr(value, "init") and hasattr(value, "update")
    return callable(value) or is_optimizer


def function_name(function: object) -> str:
    """Returns the name of a function, of the function in a partial, or of an object's class."""
    unwrapped = function.func if isinstance(function, functools.partial) else function
    return getattr(unwrapped, "__name__", type(unwrapped).__name__)


def fingerprint(value: object) -> str:
    """Returns a short hash of any value's content, which is the same in every process."""
    return _short_hash(_plain_content(value, enclosing_ids=frozenset()))


def _plain_content(value: Any, enclosing_ids: frozenset[int]) -> list[object]:
    """Reduces a value to nested lists of strings and numbers, whose `repr` can be hashed.

    `enclosing_ids` holds the ids of the values that contain this one, so that a cycle ends.
    """
    if value is None or isinstance(value, str | bytes | int | float | complex | types.EllipsisType):
        return [value]
    if id(value) in enclosing_ids:
        return ["a cycle"]
    if type(value) in (set, frozenset):
        # Sorting is needed, since the order of a set differs between processes.
        return [sorted(repr(_plain_content(item, enclosing_ids)) for item in value)]
    inner_ids = enclosing_ids | {id(value)}
    if isinstance(value, tuple | list | dict | types.MappingProxyType):
        items = value.items() if isinstance(value, Mapping) else value
        return [_plain_content(item, inner_ids) for item in items]
    return _plain_content(_dependencies(value, is_outermost=not enclosing_ids), inner_ids)


def _dependencies(value: Any, is_outermost: bool) -> object:
    """Returns the values on which the behaviour of a function, class or other object depends.

    The outermost value is the one that the user passed. Its code is read even if it is installed.
    """
    if inspect.ismodule(value):
        return value.__name__
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_names, value.co_consts
    if inspect.isclass(value):
        return _class_dependencies(value)
    if hasattr(value, "__array__"):
        return _array_summary(value)
    if inspect.ismethod(value):
        return value.__func__, value.__self__
    if isinstance(value, property):
        return value.fget
    if not is_outermost and _is_library_export(value):
        return value.__name__
    if inspect.isfunction(value):
        return _function_dependencies(value, reads_code=is_outermost or _is_user_code(value))
    if hasattr(value, "__wrapped__"):
        # This is a wrapper such as jit's. A custom_vjp also holds its rules as attributes.
        attributes = getattr(value, "__dict__", {}).values()
        rules = [attribute for attribute in attributes if inspect.isfunction(attribute)]
        return value.__wrapped__, rules
    return _pickled_state(value)


def _class_dependencies(cls: type) -> object:
    """Returns the members, properties and bases of a user's class, or a library class's name."""
    if not any(_is_user_method(member) for member in vars(cls).values()):
        return cls.__name__
    members = {}
    for name, member in vars(cls).items():
        is_plain_attribute = not name.startswith("__") and not inspect.isdatadescriptor(member)
        if _is_user_method(member) or is_plain_attribute:
            members[name] = member
    properties = [member for member in vars(cls).values() if isinstance(member, property)]
    return _without_bookkeeping(members), properties, cls.__bases__


def _array_summary(value: object) -> object:
    """Returns an array's shape, dtype and hash, or its items if they are Python objects."""
    is_random_key = str(getattr(value, "dtype", "")).startswith("key<")
    if is_random_key:  # Then JAX is loaded already. This module doesn't import it.
        value = sys.modules["jax"].random.key_data(value)
    array = np.asarray(value)
    if array.dtype == object:
        return array.tolist()
    return array.shape, str(array.dtype), hashlib.sha256(array.tobytes()).hexdigest()


def _function_dependencies(function: types.FunctionType, reads_code: bool) -> object:
    """Returns a function's defaults and closure, with its code and globals or only its name."""
    try:
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
    except ValueError as error:  # A variable of the closure has no value yet.
        raise _Unreadable from error
    bound_values = (function.__defaults__, function.__kwdefaults__, closure)
    if reads_code:
        return function.__code__, bound_values, _globals_used(function)
    # Leaving a library's code out keeps the fingerprint the same when the library is upgraded.
    return function.__code__.co_qualname, bound_values


def _globals_used(function: types.FunctionType) -> list[object]:
    """Returns the global values that a function names, and the members of the user's modules."""
    names = sorted(names_in(function.__code__))
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    # The list grows during the loop, so that `package.module.helper` is reached too.
    for value in values:
        if inspect.ismodule(value) and _is_user_code(value):
            ids_so_far = set(map(id, values))
            members = [getattr(value, name, None) for name in names]
            values.extend(member for member in members if id(member) not in ids_so_far)
    return values


def names_in(code: types.CodeType) -> set[str]:
    """Returns the global and attribute names that `code` uses, including in nested functions."""
    names = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            names |= names_in(constant)
    return names


def _pickled_state(value: object) -> object:
    """Returns what pickle would store of an object, which includes its private attributes."""
    registered_reducer = copyreg.dispatch_table.get(type(value))
    try:
        if registered_reducer is None:
            reduced = value.__reduce_ex__(_PICKLE_PROTOCOL)
        else:
            reduced = registered_reducer(value)
    except Exception as error:  # Each class that can't be pickled raises its own type of error.
        raise _Unreadable from error
    if isinstance(reduced, str):  # The object is a global, which pickle stores by name.
        return reduced
    return [
        list(element) if isinstance(element, Iterator) else _without_bookkeeping(element)
        for element in reduced
    ]


def _without_bookkeeping(state: object) -> object:
    """Removes the `_BOOKKEEPING` keys if `state` is a dict of attributes."""
    if not isinstance(state, dict):
        return state
    return {name: value for name, value in state.items() if name not in _BOOKKEEPING}


def _is_library_export(value: object) -> bool:
    """Returns whether an installed library exports this very object under the object's name."""
    name = getattr(value, "__name__", None)
    module_name = getattr(value, "__module__", None)
    if not isinstance(name, str) or module_name not in sys.modules:
        return False
    module = sys.modules[module_name]
    return not _is_user_code(module) and getattr(module, name, None) is value


def _is_user_code(value: types.FunctionType | types.ModuleType) -> bool:
    """Returns whether a function or module is the user's, and not from an installed library."""
    if inspect.ismodule(value):
        if value.__name__ == "__main__":  # In a notebook this module has no file.
            return True
        file = getattr(value, "__file__", None)
    else:
        file = value.__code__.co_filename
    if file is None or file.startswith(_STANDARD_LIBRARY):
        return False
    return _INSTALL_FOLDERS.isdisjoint(Path(file).parts)


def _is_user_method(member: object) -> bool:
    """Returns whether a class's member is the user's function, even one that flax has wrapped."""
    if not inspect.isfunction(member):
        return False
    method = inspect.unwrap(member)
    return inspect.isfunction(method) and _is_user_code(method)


# Digests of our own equations

_SHOWN_DIGITS = 6  # Messages show this much of a digest.
# These fields of the syntax tree don't affect behaviour. "kind" is the u of u"text".
_IGNORED_SYNTAX = ("annotation", "returns", "type_comment", "kind")

# The digest that each equation had when this process last looked at it.
_last_seen_digests: dict[str, str] = {}


def describe_edits(names: Sequence[str]) -> str:
    """Returns a text that lists the edited equations, or "" if none is edited.

    `names` are the dotted names of functions in one library. The functions that they call are
    checked too. Each entry has a digest, as in "gaussian_kl (3f2a1b)", so that two different edits
    give two different texts.
    """
    return ", ".join(edited_functions(names))


def edited_functions(names: Sequence[str]) -> list[str]:
    """Lists the functions, among `names` and all that they call, that differ from `digests.json`.

    If a function has changed since this process last checked it, JAX's caches are cleared too.
    """
    current = digests(names)
    recorded = _recorded_digests(_package_of(names[0]))
    _clear_stale_compilations(current)
    edited = []
    for name, digest in sorted(current.items()):
        if digest != recorded.get(name):
            short_name = name.split(".")[-1]
            edited.append(f"{short_name} ({digest[:_SHOWN_DIGITS]})")
    return edited


def record_digests(names: Sequence[str]) -> None:
    """Writes `digests.json`, which declares that the fast code matches the loaded equations.

    `make equations` calls this.
    """
    text = json.dumps(digests(names), indent=1, sort_keys=True)
    _digests_file(_package_of(names[0])).write_text(text + "\n")


def digests(names: Sequence[str]) -> dict[str, str]:
    """Returns the digest of each function in `names`, and of each function that those call.

    The names are dotted, and all in one package. Calls into other libraries are not followed.
    """
    package = _package_of(names[0])
    digest_by_name = {}
    pending = collections.deque((name, pkgutil.resolve_name(name)) for name in names)
    while pending:
        name, equation = pending.popleft()
        if name in digest_by_name:
            continue
        contents = []
        for function in _functions_in(equation):
            content, callees = _equation_content(function, package)
            contents.append(content)
            pending.extend(callees)
        digest_by_name[name] = _short_hash(contents)
    return digest_by_name


def _package_of(dotted_name: str) -> str:
    return dotted_name.split(".")[0]


def _digests_file(package: str) -> Path:
    return Path(inspect.getfile(sys.modules[package])).with_name("digests.json")


@functools.cache
def _recorded_digests(package: str) -> dict[str, str]:
    return json.loads(_digests_file(package).read_text())


def _clear_stale_compilations(current_digests: dict[str, str]) -> None:
    """Clears JAX's caches if an equation has changed since this process last looked at it.

    After an edit in a notebook, `jit` would otherwise keep running the code that it had compiled.
    """
    has_changed = any(
        name in _last_seen_digests and _last_seen_digests[name] != digest
        for name, digest in current_digests.items()
    )
    if has_changed:
        sys.modules["jax"].clear_caches()  # The equations' module has imported JAX.
    _last_seen_digests.update(current_digests)


def _functions_in(equation: object) -> Iterator[object]:
    """Yields a class's methods, the functions in a wrapper such as jit's, or else `equation`."""
    if inspect.isclass(equation):
        for member in vars(equation).values():
            wrapped: Any = member.fget if isinstance(member, property) else member
            method = inspect.unwrap(wrapped)  # flax and classmethod wrap methods.
            if not inspect.isfunction(method):
                continue
            # A method that Python generated is in no file, and differs between Python's versions.
            if method.__code__.co_filename == inspect.getfile(equation):
                yield method
    elif not inspect.isfunction(equation) and hasattr(equation, "__wrapped__"):
        yield equation.__wrapped__
        # A function with a custom derivative holds the rules as attributes.
        yield from filter(inspect.isfunction, vars(equation).values())
    else:
        yield equation


def _equation_content(function: object, package: str) -> tuple[object, list[tuple[str, object]]]:
    """Returns what a function's digest hashes, and the callees that need digests of their own.

    The content is the function's syntax, and the identity of each global that the function names.
    Each callee is a pair of a dotted name and a function.
    """
    # Code that replaces an equation from outside the package is identified by its fingerprint.
    if not inspect.isfunction(function):
        return describe(function), []
    home_module = function.__globals__["__name__"]
    syntax = _syntax_text(function.__code__) if _package_of(home_module) == package else None
    if syntax is None:
        return describe(function), []

    # The bytecode also names the types in annotations, which the syntax leaves out.
    names = sorted(name for name in names_in(function.__code__) if repr(name) in syntax)
    callees: list[tuple[str, object]] = []

    def identify(value: Any, name: str, module_name: str) -> object:
        """Returns what stands for the global `module_name.name` in the digest."""
        if isinstance(value, dict):  # This may be a table of functions, such as ENERGIES.
            return {
                key: identify(item, f"{name}[{key}]", module_name) for key, item in value.items()
            }
        if inspect.ismodule(value) and _package_of(value.__name__) == package:
            # In `gm_kl.softmax_loss`, the module stands for the members that the function names.
            members = vars(value)
            return {
                key: identify(members[key], key, value.__name__)
                for key in names
                if key in members and not inspect.ismodule(members[key])
            }
        if inspect.isclass(value) and value.__module__ != home_module:
            return value.__name__  # Another file's class, such as Mixture, only holds data.
        if callable(value) and _needs_own_digest(value, package):
            if _package_of(getattr(value, "__module__", "")) == package:
                dotted_name = f"{value.__module__}.{value.__qualname__}"
            else:  # A replacement from outside takes the name of the function that it replaced.
                dotted_name = f"{module_name}.{name}"
            callees.append((dotted_name, value))
            return dotted_name
        # A library's function or module is identified by its name, and a constant by its value.
        return getattr(value, "__name__", None) or fingerprint(value)

    identities = {
        name: identify(function.__globals__[name], name, home_module)
        for name in names
        if name in function.__globals__
    }
    return (syntax, identities), callees


def _needs_own_digest(function: object, package: str) -> bool:
    """Returns whether a callee is from `package` or the user, and not embedcore or a library."""
    home_package = _package_of(getattr(function, "__module__", None) or "")
    if home_package == package:
        return True
    return home_package != "embedcore" and not _is_library_export(function)


@functools.cache
def _syntax_text(code: types.CodeType) -> str | None:
    """Returns a function's syntax tree as text, or None if its source can't be read.

    Unlike bytecode or `ast.dump`, the text is the same in every version of Python.
    """
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(code)))
    except (OSError, SyntaxError):
        return None
    return repr(_plain_tree(tree))


def _plain_tree(node: object) -> object:
    """Converts a syntax tree to tuples, lists and dicts, without docstrings and annotations."""
    if isinstance(node, list):
        return [_plain_tree(child) for child in node if not _is_docstring(child)]
    if not isinstance(node, ast.AST):
        return node
    fields = {}
    for name, value in ast.iter_fields(node):
        # Newer versions of Python add fields, which are empty in code that older versions accept.
        is_empty = value is None or value == []
        if not is_empty and name not in _IGNORED_SYNTAX:
            fields[name] = _plain_tree(value)
    return type(node).__name__, fields


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
