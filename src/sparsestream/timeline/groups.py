"""The series of a table: their numbers, and the cells that name them."""

from __future__ import annotations

from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation

import numpy as np
import polars as pl

from sparsestream.core.arrays import Indices
from sparsestream.errors import InputError, suggestion

Key = tuple[str, ...]


@dataclass
class Groups:
    """Numbered as they appear. A table without groups is one series, whose key is empty."""

    keys: list[Key] = field(default_factory=list)  # as each was first spelled

    def __post_init__(self) -> None:
        self._by_spelling = {key: number for number, key in enumerate(self.keys)}
        self._by_value = {_values(key): n for key, n in reversed(self._by_spelling.items())}

    def __len__(self) -> int:
        return len(self.keys)

    def name(self, number: int) -> str:
        return " / ".join(self.keys[number])

    def respellings(self) -> dict[str, str]:
        """The other spellings that have been met, each with the name of its group."""
        known = self._by_spelling.items()
        return {" / ".join(key): self.name(n) for key, n in known if key != self.keys[n]}

    def find(self, name: object) -> int:
        """The number of the group that a user names."""
        parts = name if isinstance(name, list | tuple) else str(name).split(" / ")
        for key in ((_spelled(name),), tuple(map(_spelled, parts))):
            if (number := self._by_spelling.get(key, self._by_value.get(_values(key)))) is not None:
                return number
        hint = suggestion(name, map(self.name, range(len(self))))
        raise InputError(f"There is no group {str(name)!r}.{hint}")

    def numbers(self, cells: list[pl.Series], times: pl.Series) -> Indices:
        """Each row's series. 7, 7.0 and 007 are one, unless they stand side by side at a time."""
        frame = pl.DataFrame(
            [c.cast(pl.String).fill_null("").alias(str(j)) for j, c in enumerate(cells)]
        )
        if not cells:
            return np.full(len(times), self._number((), apart=False))
        distinct = frame.unique(maintain_order=True)
        keys: list[Key] = distinct.rows()
        found = frame.join(distinct.with_row_index(), frame.columns, maintain_order="left")["index"]
        apart: set[int] = set()
        by_value: dict[tuple[object, ...], int] = {}
        values = [by_value.setdefault(_values(key), k) for k, key in enumerate(keys)]
        if len(by_value) < len(keys):
            rows = pl.DataFrame(
                {"key": found, "value": pl.Series(values).gather(found), "t": times}
            )
            apart = set(rows.filter(pl.col("key").n_unique().over("value", "t") > 1)["value"])
        numbers = [
            self._number(key, value in apart) for key, value in zip(keys, values, strict=True)
        ]
        return np.take(numbers, found.to_numpy())

    def columns(self, names: list[str], series: pl.Series) -> list[pl.Series]:
        """The group columns of some rows."""
        return [
            pl.Series(name, [key[j] or None for key in self.keys], pl.String).gather(series)
            for j, name in enumerate(names)
        ]

    def _number(self, key: Key, apart: bool) -> int:
        # Release 0.1.0 kept the cells joined, so one that holds the joint came back split.
        split = tuple(" / ".join(key).split(" / "))
        if len(split) > len(key) > 1 and (number := self._by_spelling.pop(split, None)) is not None:
            self._by_spelling[key], self.keys[number] = number, key
        if key not in self._by_spelling:
            number = self._by_value.setdefault(_values(key), len(self))
            self._by_spelling[key] = len(self) if apart else number
            if self._by_spelling[key] == len(self):
                self.keys.append(key)
        return self._by_spelling[key]


def _spelled(cell: object) -> str:
    """As a table's cell is, when it is read as text."""
    return str(cell).lower() if isinstance(cell, bool | np.bool_) else str(cell)


def _values(key: Key) -> tuple[object, ...]:
    return tuple(map(_value, key))


def _value(cell: str) -> object:
    if not cell.lstrip("+-").replace(".", "", 1).isdecimal():  # a code such as 1e5 is no number
        return cell
    try:
        return Decimal(cell)
    except InvalidOperation:
        return cell
