"""From a word or an entity's name to its row."""

import difflib
import functools
from collections.abc import Sequence

from embedcore.cells import name_key
from embedcore.errors import UnknownNameError


class NameIndex(dict[str, int]):
    """A dict from name to row. Indexing and `find` take any way to write a name.

    Its KeyError offers close matches and a hint.
    """

    def __init__(self, names: Sequence[str], kind: str, hint: str = "") -> None:
        super().__init__((name, row) for row, name in enumerate(names))
        self._kind, self._hint = kind, hint

    def find(self, name: object) -> int | None:
        if isinstance(name, str) and name in self:
            return self[name]
        key = name_key(name)
        return self.get(key, self._rows_by_key.get(key))

    @functools.cached_property
    def _rows_by_key(self) -> dict[str, int]:
        return {name_key(name): row for name, row in self.items()}

    def __missing__(self, name: object) -> int:
        if (row := self.find(name)) is not None:
            return row
        by_folded = {known.casefold(): known for known in self}
        close = difflib.get_close_matches(str(name).casefold(), by_folded, n=4)
        matches = ", ".join(repr(by_folded[match]) for match in close)
        offer = f" Close matches: {matches}." if close else ""
        raise UnknownNameError(f"Unknown {self._kind} {name!r}.{offer} {self._hint}".strip())
