"""Numbers and text as a page carries them, and what they cost. `unpack.js` reads the numbers."""

import json
import re
import string
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

MAX_BYTES = 9_700_000  # Of a page's data, which keeps the file under 10 MB.
JSON_STYLE: dict[str, Any] = {"ensure_ascii": False, "separators": (",", ":")}
_ENCODER = json.JSONEncoder(**JSON_STYLE)
SCALE_DIGITS = 3

Packed = dict[str, Any]

_ALPHABET = np.frombuffer(f"{string.ascii_letters}{string.digits}+/".encode(), np.uint8)
_PARAGRAPH = re.compile(r"\S.*?(?=\n\s*\n|\Z)", re.DOTALL)
_SEARCHED, _LEAST_PROSE = 6000, 25  # Characters, and words.


def packed(array: ArrayLike, digits: int) -> Packed:
    """Each number as so many base-64 digits. Floats are rounded to even steps, and may be NaN."""
    values = np.ravel(array)
    if values.dtype.kind in "iub":
        codes, low, step, missing = values, 0.0, 1.0, -1
    else:
        is_known, missing = np.isfinite(values), 64**digits - 1
        known = values[is_known]
        low, high = (float(known.min()), float(known.max())) if known.size else (0, 0)
        step = (high - low) / (missing - 1) or 1
        codes = np.where(is_known, np.rint((values - low) / step), missing)
    places = (codes.astype(np.int32)[:, None] >> 6 * np.arange(digits, dtype=np.int32)) & 63
    text = _ALPHABET[places].tobytes().decode()
    return {"text": text, "digits": digits, "low": low, "step": step, "missing": missing}


def packed_rows(matrix: ArrayLike, digits: int) -> Packed:
    """Each row has a scale of its own, so that a short one is as exact as a long one."""
    rows = np.asarray(matrix)
    scales = np.abs(rows).max(axis=1, initial=0)
    scaled = rows / np.where(scales > 0, scales, 1)[:, None]
    return packed(scaled, digits) | {"scales": packed(scales, SCALE_DIGITS)}


def packed_bits(flags: np.ndarray) -> Packed:
    """Rows of flags, six to a digit."""
    padded = np.pad(flags, ((0, 0), (0, -flags.shape[1] % 6)))
    return packed(np.packbits(padded.reshape(-1, 6), axis=1, bitorder="little"), 1)


def cost(value: Any) -> int:
    """The bytes that `value` takes in the page, with a comma after it."""
    text = _ENCODER.encode(value)
    escapes = 5 * sum(map(text.count, "<>&'"))  # Each of these is written as six characters.
    return len(text.encode(errors="replace")) + escapes + 1


def those_that_fit(costs: Iterable[int], room: float) -> list[int]:
    """The first of `costs`, up to a sum of `room`. It reads no further."""
    fitting = []
    for each in costs:
        if (room := room - each) < 0:
            break
        fitting.append(each)
    return fitting


def excerpt(text: str, room: int) -> str:
    """`text` or else the start of its prose, in at most `room` bytes of the page."""
    start = shown = " ".join(text[: 4 * room].split())
    if len(text) > 4 * room or cost(shown) > room:
        # An article may open with captions and a box of facts.
        prose = next(filter(_is_prose, _PARAGRAPH.finditer(text, 0, _SEARCHED)), None)
        skipped = prose.start() if prose else 0
        start = "… " * bool(text[:skipped].strip()) + " ".join(text[skipped:][: 4 * room].split())
        shown = f"{start} …"
    while start and cost(shown) > room:
        start = start[: max(0, len(start) * room // cost(shown) - 2)]
        start = start.rpartition(" ")[0] or start
        shown = f"{start} …"
    return shown if start else ""


def _is_prose(paragraph: re.Match[str]) -> bool:
    words, lines = paragraph[0].split(), paragraph[0].count("\n") + 1
    return len(words) >= max(_LEAST_PROSE, 8 * lines) and words[-1].endswith(".")
