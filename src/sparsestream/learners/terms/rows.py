"""Columns out of rows, and into them, whether the rows are dense or sparse."""

from __future__ import annotations

import numpy as np

from sparsestream.core.arrays import Array, Indices, Rows, SparseRows
from sparsestream.core.kernel import kernel


def cells_of(X: Rows, features: Indices) -> Array:
    """The (features, n) cells of the given features, which are in order."""
    if isinstance(X, np.ndarray):
        return np.ascontiguousarray(X.take(features, axis=1).T)
    cells = np.zeros((len(features), X.shape[0]))
    _scatter(X.starts, X.columns, X.values, features, cells)
    return cells


@kernel
def _scatter(
    starts: Indices, columns: Indices, values: Array, features: Indices, cells: Array
) -> None:
    for i in range(starts.size - 1):
        cell, place = starts[i], 0
        while cell < starts[i + 1] and place < features.size:
            column, feature = columns[cell], features[place]
            if column == feature:
                cells[place, i] = values[cell]
            cell += column <= feature
            place += feature <= column


def take_rows(X: Rows, rows: Indices) -> Rows:
    if isinstance(X, np.ndarray):
        return X[rows]
    lengths = X.starts[rows + 1] - X.starts[rows]
    starts = np.concatenate([[0], lengths.cumsum()])
    cells = np.arange(starts[-1]) + (X.starts[rows] - starts[:-1]).repeat(lengths)
    return SparseRows(starts, X.columns[cells], X.values[cells], X.width)


def with_column(X: Rows, place: int, values: Array) -> Rows:
    """``X`` with one more column, which has the given number."""
    if isinstance(X, np.ndarray):
        return np.concatenate([X[:, :place], values[:, None], X[:, place:]], axis=1)
    is_later = X.columns >= place
    later = np.concatenate([[0], is_later.cumsum()])[X.starts]
    cells = X.starts[1:] - (later[1:] - later[:-1])
    return SparseRows(
        X.starts + np.arange(len(X.starts)),
        np.insert(X.columns + is_later, cells, place),
        np.insert(X.values, cells, values),
        X.width + 1,
    )
