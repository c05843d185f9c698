"""Each series' values by time, and how later rows revise earlier ones."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sparsestream.core.arrays import Array, Flags, Indices, padded

Text = NDArray[np.object_]  # None is an empty cell

NOT_IN_TABLE = -1
_SAME_NUMBER = 1e-12  # what printing and reading a number again may change


@dataclass(frozen=True)
class Observations:
    """Rows as arrays. A row's key is its series, its time and its ids."""

    series: Indices
    times: Array  # as `Clock` counts them; without a time column, the order of arrival
    offsets: Array  # local time minus time
    ids: Text  # (n, id columns)
    rows: Indices  # positions in the table that is being read, or NOT_IN_TABLE
    weights: Array
    values: Array  # the targets come first; a text column holds NaN
    text: dict[int, Text]  # by column
    sparse: Any = None  # the features as a SciPy array, if they come from an svmlight file

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: Indices | Flags | slice) -> Observations:
        if not isinstance(rows, slice):
            rows = np.flatnonzero(rows) if rows.dtype == bool else rows
            if len(rows) and (np.diff(rows) == 1).all():
                rows = slice(rows[0], rows[-1] + 1)  # needs no copy
        return Observations(
            **{name: getattr(self, name)[rows] for name in _BY_ROW},
            text={column: cells[rows] for column, cells in self.text.items()},
            sparse=None if self.sparse is None else self.sparse[rows],
        )

    def in_order(self) -> Observations:
        """By series, and then by time. Rows of one time keep their order."""
        return self[np.lexsort((self.times, self.series))]

    def starts(self) -> Indices:
        """Of rows that are `in_order`: each series' first, and then the number of rows."""
        return np.append(np.flatnonzero(np.diff(self.series, prepend=-1)), len(self))

    def by_series(self) -> Iterator[tuple[int, Observations]]:
        """Each series' rows, in time order."""
        order = np.lexsort((self.times, self.series))
        for rows in np.split(order, np.flatnonzero(np.diff(self.series[order])) + 1):
            if len(rows):
                yield int(self.series[rows[0]]), self[rows]

    def keys(self) -> pl.DataFrame:
        ids = [pl.Series(f"id{j}", ids.tolist(), pl.String) for j, ids in enumerate(self.ids.T)]
        return pl.DataFrame([pl.Series("series", self.series), pl.Series("time", self.times), *ids])

    def widened(self, width: int) -> Observations:
        """With missing cells for the columns that came later."""
        extra = width - self.values.shape[1]
        return replace(self, values=padded(self.values, extra, np.nan)) if extra else self

    def text_of(self, column: int) -> Text:
        return self.text[column] if column in self.text else np.full(len(self), None)


_BY_ROW = [field.name for field in fields(Observations) if field.name not in ("text", "sparse")]


def has_a_value(cells: Array) -> Flags:
    """Which rows have a cell that is not missing."""
    return np.asarray(~np.isnan(cells).all(axis=1))


def no_observations(n_ids: int, width: int) -> Observations:
    whole, real = np.zeros(0, np.int64), np.zeros(0)
    ids = np.full((0, n_ids), None)
    return Observations(whole, real, real, ids, whole, real, np.zeros((0, width)), {})


def joined(parts: Sequence[Observations]) -> Observations:
    width = max(part.values.shape[1] for part in parts)
    parts = [part.widened(width) for part in [p for p in parts if len(p)] or parts[:1]]
    if len(parts) == 1:
        return parts[0]
    columns = sorted({column for part in parts for column in part.text})
    return Observations(
        **{name: np.concatenate([getattr(part, name) for part in parts]) for name in _BY_ROW},
        text={j: np.concatenate([part.text_of(j) for part in parts]) for j in columns},
    )


def last_versions(versions: Observations) -> Observations:
    """Each key's last row, in the place of its first."""
    keys = versions.keys()
    last = keys.with_row_index().group_by(keys.columns, maintain_order=True).agg(pl.last("index"))
    return versions[last["index"].to_numpy().astype(np.int64)]


def positions(keys: pl.DataFrame, among: pl.DataFrame) -> Indices:
    """Each key's position among distinct ones, or -1."""
    found = keys.join(among.with_row_index(), keys.columns, "left", maintain_order="left")
    return found["index"].cast(pl.Int64).fill_null(-1).to_numpy()


class Revision(NamedTuple):
    """Incoming rows beside those that a job has had."""

    rows: Observations  # as they now stand: an empty cell keeps its earlier value
    new: Flags
    changed: Flags  # new, or with a cell that was filled or replaced
    labels_replaced: Flags
    features_replaced: Flags


def revise(had: Observations, incoming: Observations, n_targets: int) -> Revision:
    found = positions(incoming.keys(), had.keys())
    new, (again,) = found < 0, (found >= 0).nonzero()
    changed, labels, features = new.copy(), np.zeros_like(new), np.zeros_like(new)
    if not len(again):
        return Revision(incoming, new, changed, labels, features)
    before = had[found[again]].widened(incoming.values.shape[1])
    old = np.column_stack([before.values, before.weights])
    cells = np.column_stack([incoming.values, incoming.weights])
    differs = ~(np.isnan(cells[again]) | np.isclose(cells[again], old, _SAME_NUMBER, 0))
    cells[again] = np.where(differs, cells[again], old)
    replaced = differs & ~np.isnan(old)
    text = {j: incoming.text_of(j).copy() for j in {*incoming.text, *before.text}}
    for j, words in text.items():
        earlier = before.text_of(j)
        differs[:, j] = ~is_empty(words[again]) & (words[again] != earlier)
        for i in np.flatnonzero(differs[:, j] & ~is_empty(earlier)):
            replaced[i, j] = folded(words[again[i]]) != folded(earlier[i])
        words[again] = np.where(differs[:, j], words[again], earlier)
    changed[again] = differs.any(axis=1)
    labels[again] = replaced[:, :n_targets].any(axis=1)
    features[again] = replaced[:, n_targets:].any(axis=1)
    rows = replace(incoming, values=cells[:, :-1], weights=cells[:, -1], text=text)
    return Revision(rows, new, changed, labels, features)


def folded(word: str) -> str:
    """What spellings have in common that differ only in letter case, width or a final point."""
    return normalize("NFKC", word).casefold().removesuffix(".")


def is_empty(words: Text) -> Flags:
    empty: Flags = np.equal(words, np.array(None))
    return empty
