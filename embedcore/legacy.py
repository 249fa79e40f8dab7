"""What earlier releases stored, in today's terms: their tokenisers, and their hashes of functions.

Nothing here may change, or their runs would no longer be recognised.
"""

import dataclasses
import functools
import hashlib
import inspect
import sysconfig
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from embedcore.fingerprints import PREFIX, UNCHECKED, name_of
from embedcore.tokenizer import Tokenizer

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


class _Opaque(Exception):
    """A value whose content can't be read."""


def stored_tokenizer(header: Mapping[str, Any]) -> Tokenizer:
    """That of a model of any format. Format 1 stored none, and format 2 only two of its fields."""
    fields = {"name": "words_v1", "strip_markup": False, **header.get("tokenizer", {})}
    tokenizer = Tokenizer.from_json(fields)
    if header["format_version"] < 4 and tokenizer.name == "words":
        return dataclasses.replace(tokenizer, name="words_v2")
    return tokenizer


def describe(function: Callable[..., Any]) -> str:
    """`functions.describe` up to version 0.2, which missed the values in a library's closures."""
    name = name_of(function)
    try:
        content = repr(list(_content(function, set()))).encode()
    except _Opaque:
        return f"{PREFIX}{name}, {UNCHECKED}"
    return f"{PREFIX}{name}, {hashlib.sha256(content).hexdigest()[:12]}>"


def _content(value: Any, seen: set[int]) -> Iterator[object]:
    if value is None or isinstance(value, str | bytes | int | float | complex | types.EllipsisType):
        yield value
    elif isinstance(value, set | frozenset):
        yield sorted(map(repr, value))
    elif isinstance(value, tuple | list | dict):
        for item in value.items() if isinstance(value, dict) else value:
            yield list(_content(item, seen))
    elif hasattr(value, "__array__") and not inspect.isclass(value):
        yield np.shape(value), hashlib.sha256(np.asarray(value).tobytes()).hexdigest()
    elif isinstance(value, types.CodeType):
        yield value.co_code, value.co_names, list(_content(value.co_consts, seen))
    elif id(value) not in seen:
        yield from _content(_parts(value, is_asked_about=not seen), seen | {id(value)})


def _parts(value: Any, is_asked_about: bool) -> Any:
    """What the behaviour of a function, class or object depends on."""
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if inspect.ismethod(value):
        return value.__func__, value.__self__
    if inspect.ismodule(value):
        return value.__name__
    if hasattr(value, "__wrapped__") and not (inspect.isfunction(value) and _is_own(value)):
        return value.__wrapped__
    if inspect.isclass(value) and _is_own(value):
        return [member for member in vars(value).values() if _is_own(member)], value.__bases__
    if inspect.isfunction(value) and (is_asked_about or _is_own(value)):
        names = sorted(_names(value.__code__))
        used = [value.__globals__[name] for name in names if name in value.__globals__]
        modules = [each for each in used if inspect.ismodule(each) and _is_own(each)]
        used += [vars(module).get(name) for module in modules for name in names]
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return value.__code__, value.__defaults__, value.__kwdefaults__, cells, used
    if callable(value) and hasattr(value, "__name__"):
        return value.__name__
    if hasattr(value, "__dict__"):
        return type(value), {key: each for key, each in vars(value).items() if key[0] != "_"}
    raise _Opaque


def _is_own(value: Any) -> bool:
    """Whether a function, class or module is the user's, and not from an installed library."""
    if inspect.isclass(value):
        return any(_is_own(each) for each in vars(value).values() if inspect.isfunction(each))
    if inspect.ismodule(value):
        file = getattr(value, "__file__", None)
    else:
        file = inspect.isfunction(value) and inspect.getfile(inspect.unwrap(value))
    return bool(file) and not str(file).startswith((*_INSTALLED, "<frozen"))


def _names(code: types.CodeType) -> set[str]:
    nested = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return set(code.co_names).union(*map(_names, nested))
