"""Text columns as numbers, and the moment when a value earns an indicator feature."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from sparsestream.core.arrays import Array, Flags, Indices, padded
from sparsestream.errors import InputError, option
from sparsestream.timeline.observations import folded

IDENTIFIER_VALUES = 1_000  # this many values with no repeat make a column an identifier
MOST_VALUES = 10_000


@dataclass
class Vocabulary:
    """One text column's values, numbered as they appear.

    Spellings that differ only in letter case, width or a final point are one value, unless the user
    ``declared`` the column to hold categories: such codes may differ in nothing else.
    """

    name: str
    declared: bool
    codes: dict[str, int] = field(default_factory=dict)
    spellings: list[str] = field(default_factory=list)  # each value's first, by code
    repeats: bool = False
    is_identifier: bool = False

    def encode(self, cells: NDArray[np.object_]) -> Array:
        """Each cell's code, or NaN."""
        if not (self.declared or self.repeats or self.is_identifier):
            self._watch_for_repeats([cell for cell in cells if cell is not None])
        if self.is_identifier:
            return np.full(len(cells), np.nan)
        found = {}
        for cell in dict.fromkeys(cells):
            if cell is not None:
                found[cell] = self.codes.setdefault(self._key(cell), len(self.codes))
                if found[cell] == len(self.spellings):
                    self.spellings.append(cell)
        if len(self.codes) > MOST_VALUES:
            raise InputError(
                f"Column {self.name!r} has more than {MOST_VALUES:,} distinct text values, which "
                f"is the limit. Leave it out with {option('ignore')}, or give each a model with "
                f"{option('group')}."
            )
        return np.fromiter(map(found.get, cells), np.float64, len(cells))

    def _key(self, cell: str) -> str:
        return cell if self.declared else folded(cell)

    def _watch_for_repeats(self, values: list[str]) -> None:
        first = [*self.codes, *map(self._key, values[:IDENTIFIER_VALUES])][:IDENTIFIER_VALUES]
        self.repeats = len(set(first)) < len(first)
        if len(first) == IDENTIFIER_VALUES and not self.repeats:
            self.is_identifier, self.codes, self.spellings = True, {}, []


def second_appearances(
    first_rows: Array, codes: Array, start: int
) -> tuple[Array, Indices, Indices]:
    """Find the codes that appear for the second time in rows numbered from ``start``.

    Waiting for a repeat keeps identifiers out without a look at later rows. ``first_rows`` has each
    code's first row: NaN before it, and infinity after the second. Returns it updated, the
    positions of the second appearances, and their codes.
    """
    positions = np.flatnonzero(~np.isnan(codes))
    present = codes[positions].astype(np.int64)
    first_rows = padded(first_rows, max(0, present.max(initial=-1) + 1 - len(first_rows)), np.nan)
    distinct, first = np.unique(present, return_index=True)
    unseen: Flags = np.isnan(first_rows[distinct])
    first_rows[distinct[unseen]] = start + positions[first[unseen]]
    again = start + positions > first_rows[present]
    born, second = np.unique(present[again], return_index=True)
    first_rows[born] = np.inf
    return first_rows, positions[again][second], born
