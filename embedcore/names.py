"""From a word or an entity's name to its row."""

import difflib
import numbers
from collections.abc import Sequence

from embedcore.errors import UnknownNameError


class NameIndex(dict[str, int]):
    """A dict from name to row, whose KeyError offers close matches and a hint."""

    def __init__(self, names: Sequence[str], kind: str, hint: str = "") -> None:
        super().__init__((name, row) for row, name in enumerate(names))
        self._kind, self._hint = kind, hint

    def __missing__(self, name: object) -> int:
        # Names are stored as text, but a table's ids are often whole numbers.
        if isinstance(name, numbers.Integral) and str(name) in self:
            return self[str(name)]
        by_folded = {known.casefold(): known for known in self}
        close = difflib.get_close_matches(str(name).casefold(), by_folded, n=4)
        matches = ", ".join(repr(by_folded[match]) for match in close)
        offer = f" Close matches: {matches}." if close else ""
        raise UnknownNameError(f"Unknown {self._kind} {name!r}.{offer} {self._hint}".strip())
