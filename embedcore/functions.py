"""Text that identifies a user's function or optimiser, so that a run can tell if it has changed."""

import copyreg
import functools
import hashlib
import inspect
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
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
