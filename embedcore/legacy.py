"""Reads what earlier releases stored: their tokenisers, removed options and function hashes.

No result here may change, or the runs of those releases would no longer be recognised.
"""

import dataclasses
import functools
import hashlib
import inspect
import sysconfig
import types
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from embedcore.fingerprints import (
    DESCRIPTION_PREFIX,
    UNCHECKED_SUFFIX,
    function_name,
    names_in,
)
from embedcore.tokenizer import Tokenizer


def stored_tokenizer(header: Mapping[str, Any]) -> Tokenizer:
    """Returns the tokeniser of a stored model of any format, given the model's header."""
    # Format 1 stored no tokeniser, and format 2 only two of its fields.
    fields = {"name": "words_v1", "strip_markup": False}
    fields.update(header.get("tokenizer", {}))
    tokenizer = Tokenizer.from_json(fields)
    # Before format 4, "words" meant the rules that are now called "words_v2".
    if header["format_version"] < 4 and tokenizer.name == "words":
        return dataclasses.replace(tokenizer, name="words_v2")
    return tokenizer


# The hashes of functions, up to version 0.2


def warn_of_removed_options(stored: Mapping[str, Any], fixed_values: Mapping[str, float]) -> None:
    """Warns of each removed option that a warm start's model had at another value than today's."""
    for name, fixed_value in fixed_values.items():
        if name in stored and stored[name] != fixed_value:
            warnings.warn(
                f"start was trained with {name}={stored[name]}, which is no longer an option. "
                f"This fit uses {name}={fixed_value}.",
                stacklevel=4,
            )


class _Unreadable(Exception):
    """A value's content can't be read."""


def describe(function: Callable[..., Any]) -> str:
    """Returns a function's name and hash, as `fingerprints.describe` did up to version 0.2.

    That hash missed the values in a library's closures. It serves only to recognise old runs.
    """
    name = function_name(function)
    try:
        content = _plain_content(function, enclosing_ids=set())
    except _Unreadable:
        return f"{DESCRIPTION_PREFIX}{name}, {UNCHECKED_SUFFIX}"
    short_hash = hashlib.sha256(repr(content).encode()).hexdigest()[:12]
    return f"{DESCRIPTION_PREFIX}{name}, {short_hash}>"


def _plain_content(value: object, enclosing_ids: set[int]) -> list[object]:
    """Reduces a value to nested lists of strings and numbers, whose `repr` can be hashed.

    `enclosing_ids` holds the ids of the objects that contain this one, so that a cycle ends.
    """
    if value is None or isinstance(value, str | bytes | int | float | complex | types.EllipsisType):
        return [value]
    if isinstance(value, set | frozenset):
        return [sorted(map(repr, value))]
    if isinstance(value, tuple | list | dict):
        items = value.items() if isinstance(value, dict) else value
        return [_plain_content(item, enclosing_ids) for item in items]
    if hasattr(value, "__array__") and not inspect.isclass(value):
        array_hash = hashlib.sha256(np.asarray(value).tobytes()).hexdigest()
        return [(np.shape(value), array_hash)]
    if isinstance(value, types.CodeType):
        return [(value.co_code, value.co_names, _plain_content(value.co_consts, enclosing_ids))]
    if id(value) in enclosing_ids:
        return []
    dependencies = _dependencies(value, is_outermost=not enclosing_ids)
    return _plain_content(dependencies, enclosing_ids | {id(value)})


def _dependencies(value: object, is_outermost: bool) -> object:
    """Returns the values on which the behaviour of a function, class or other object depends.

    The outermost value is the one that the user passed. Its code is read even if it is installed.
    """
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if inspect.ismethod(value):
        return value.__func__, value.__self__
    if inspect.ismodule(value):
        return value.__name__
    is_user_function = inspect.isfunction(value) and _is_user_code(value)
    if hasattr(value, "__wrapped__") and not is_user_function:
        return value.__wrapped__
    if inspect.isclass(value) and _is_user_code(value):
        members = [member for member in vars(value).values() if _is_user_code(member)]
        return members, value.__bases__
    if inspect.isfunction(value) and (is_outermost or is_user_function):
        return _function_dependencies(value)
    if callable(value) and hasattr(value, "__name__"):
        return value.__name__
    if hasattr(value, "__dict__"):
        public_attributes = {name: item for name, item in vars(value).items() if name[0] != "_"}
        return type(value), public_attributes
    raise _Unreadable


def _function_dependencies(function: types.FunctionType) -> object:
    """Returns a function's code, defaults and closure, and the globals that it names."""
    names = sorted(names_in(function.__code__))
    global_values = [function.__globals__[name] for name in names if name in function.__globals__]
    module_members: list[object] = []
    for value in global_values:
        if inspect.ismodule(value) and _is_user_code(value):
            module_members.extend(vars(value).get(name) for name in names)
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    return (
        function.__code__,
        function.__defaults__,
        function.__kwdefaults__,
        closure,
        global_values + module_members,
    )


def _is_user_code(value: object) -> bool:
    """Returns whether a value is a function, class or module that is not from a library."""
    if inspect.isclass(value):
        methods = filter(inspect.isfunction, vars(value).values())
        return any(_is_user_code(method) for method in methods)
    if inspect.ismodule(value):
        file = getattr(value, "__file__", None)
    elif inspect.isfunction(value):
        file = inspect.getfile(inspect.unwrap(value))
    else:
        return False
    library_paths = ("<frozen", *map(sysconfig.get_path, ["stdlib", "purelib", "platlib"]))
    return bool(file) and not str(file).startswith(library_paths)
