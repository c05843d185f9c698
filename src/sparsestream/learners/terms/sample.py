"""A bounded sample of the rows learnt so far, from which a new term gets its past.

Only cells that are not zero are stored, so a column of categories costs one cell a row. Row number
t is kept while the fractional part of t times the golden ratio is under the sampling rate, which
spreads the sample evenly over the stream and over any cycle in it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsestream.core.arrays import Array, Flags, Indices, Rows, SparseRows
from sparsestream.learners.terms.rows import cells_of, take_rows

NARROW = 128  # the most cells of a row that are kept
MOST_ROWS = 2**15
MOST_CELLS = 2**20
_GOLDEN = 0x9E3779B9  # the golden ratio's fractional part, times 2^32
_MOST_PIECES = 32


class Kept(NamedTuple):
    """Rows, oldest first. Their cells follow one another in ``features`` and ``values``."""

    numbers: Indices  # among the rows learnt
    y: Array
    weights: Array
    issued: Array  # the forecast that was made
    given: Array  # the terms' part that the linear learner was given
    lengths: Indices
    features: NDArray[np.int32]
    values: Array

    @classmethod
    def empty(cls) -> Kept:
        y, weights, issued, given, values = (np.zeros(0) for _ in range(5))
        numbers, lengths = np.arange(0), np.arange(0)
        return cls(numbers, y, weights, issued, given, lengths, np.zeros(0, np.int32), values)

    def only(self, rows: Flags) -> Kept:
        cells = rows.repeat(self.lengths)
        return Kept._make([*(part[rows] for part in self[:-2]), *(a[cells] for a in self[-2:])])

    def latest(self, most_cells: int) -> Kept:
        """A view of the last rows that have no more cells between them."""
        if len(self.values) <= most_cells:
            return self
        starts = self.lengths.cumsum() - self.lengths
        row = starts.searchsorted(len(self.values) - most_cells)
        return Kept._make([*(a[row:] for a in self[:-2]), *(a[starts[row] :] for a in self[-2:])])

    def cells(self, features: Indices) -> Array:
        """The (features, n) cells of the given features, which are in order."""
        starts = np.append(0, self.lengths.cumsum())
        return cells_of(SparseRows(starts, self.features, self.values, 0), features)  # type: ignore[arg-type]


@dataclass
class Sample:
    most_cells: int
    pieces: list[Kept] = field(default_factory=lambda: [Kept.empty()])
    rate: float = 1.0
    n_cells: int = 0  # those kept at the last round, and those offered since
    n_too_wide: int = 0  # rows refused since the last round
    watched: Indices | None = None  # of wide rows, the only features that are kept
    since: dict[int, int] = field(default_factory=dict)  # a feature's first row, if not row 0

    def wants(self, numbers: Indices | int) -> Flags:
        return numbers * _GOLDEN & 0xFFFFFFFF < math.ceil(self.rate * 2**32)  # type: ignore[return-value]

    def add(self, X: Rows, rows: Indices, *notes: Array | Indices) -> None:
        """Keep these rows of X. ``notes`` are the first five fields of `Kept`."""
        piece = Kept._make([*notes, *_stored_cells(X, rows, self.watched)])
        if len(piece.values) > NARROW and piece.lengths.max() > NARROW and self.watched is None:
            self.n_too_wide += int(np.count_nonzero(piece.lengths > NARROW))
            piece = piece.only(piece.lengths <= NARROW)
        room, self.n_cells = self.most_cells - self.n_cells, self.n_cells + len(piece.values)
        if self.n_cells > self.most_cells:
            piece = piece.only(piece.lengths.cumsum() <= room)
        if len(piece.y):
            self.pieces.append(piece)
        if len(self.pieces) > _MOST_PIECES:  # the first, from the last round, is much the largest
            self.pieces[1:] = [_joined(self.pieces[1:])]

    def kept(self) -> Kept:
        return _joined(self.pieces)

    def keep(self, kept: Kept) -> None:
        """Replace the rows."""
        self.pieces, self.n_cells, self.n_too_wide = [kept], len(kept.values), 0

    def thin(self, kept: Kept, oldest: float, span: float) -> None:
        """Drop rows before ``oldest``, and lower the rate so that ``span`` rows would fit."""
        per_row = max(len(kept.values) / max(len(kept.y), 1), 1.0)
        self.rate = min(self.rate, min(MOST_ROWS, 0.95 * self.most_cells / per_row) / span)
        stays = self.wants(kept.numbers) & (kept.numbers >= oldest)
        self.keep(kept if stays.all() else kept.only(stays))

    def cells(self, kept: Kept, features: Indices) -> Array:
        """The kept rows' cells. Before a feature's first row, it has its median."""
        cells = kept.cells(features)
        for place, feature in enumerate(features.tolist() if self.since else ()):
            if first := kept.numbers.searchsorted(self.since.get(feature, 0)):
                known = cells[place, first:][~np.isnan(cells[place, first:])]
                cells[place, :first] = np.median(known) if known.size else np.nan
        return cells


def _joined(pieces: list[Kept]) -> Kept:
    if len(pieces) == 1:
        return pieces[0]
    return Kept._make(map(np.concatenate, zip(*pieces, strict=True)))


def _stored_cells(
    X: Rows, rows: Indices, watched: Indices | None
) -> tuple[Indices, NDArray[np.int32], Array]:
    if isinstance(X, np.ndarray):
        part = X.take(rows, axis=0) if watched is None else X[rows[:, None], watched]
    else:
        chosen = take_rows(X, rows)
        assert isinstance(chosen, SparseRows)
        if watched is None:
            is_stored = chosen.values != 0
            lengths = np.diff(np.append(0, is_stored.cumsum())[chosen.starts])
            return lengths, chosen.columns[is_stored].astype(np.int32), chosen.values[is_stored]
        part = cells_of(chosen, watched).T
    is_stored = part != 0
    places = np.flatnonzero(is_stored)
    features = places % max(part.shape[1], 1)
    features = features if watched is None else watched[features]
    return is_stored.sum(axis=1), features.astype(np.int32), part.take(places)
