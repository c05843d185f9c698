"""Centred running moments of weighted rows.

Each row enters as its Welford increment u, its scaled departure from the means so far. U'U is then
exactly the centred Gram matrix, and an unknown cell or the past of a new column is a zero in U.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg.blas import dsyrk

from sparsestream.core.arrays import Array, Flags, Indices, padded
from sparsestream.core.fields import Fields
from sparsestream.core.kernel import inlined, kernel, vectorised
from sparsestream.core.operators import add_scaled, dot, fill
from sparsestream.core.standardising import Moments, has_varied, increment

TARGET, ERROR_SIZE = range(2)  # what a memory regresses on its columns
TARGETS = 2
_NONE = np.zeros(0)


@dataclass
class Note:
    """What is kept beside a recent row's cells."""

    label: float = 0.0
    target: float = 0.0  # the label less any offset
    weight: float = 0.0
    error: float = 0.0  # of its forecast
    error_size: float = math.nan  # over that of the errors before it


class Batch(NamedTuple):
    """Rows ``first`` to ``stop`` of the stream. Row t is kept at ``t % len(cells)``."""

    cells: Array
    notes: Fields
    first: int
    stop: int


class Correlations(NamedTuple):
    """A memory's regression problem, with every column and the target scaled to length 1."""

    matrix: Array  # the increments U, or the lower triangle of U'U
    is_gram: bool
    scale: Array  # (m,) one over each column's length, 0 if it has not varied
    target: Array  # (m,) each column's correlation with the target
    length: float  # of the target, 0 if it has not varied
    rows: float

    def among(self, places: Indices) -> Array:
        """The correlation matrix of those columns."""
        if self.is_gram:
            gram = self.matrix[np.maximum.outer(places, places), np.minimum.outer(places, places)]
        else:
            gram = self.matrix[:, places].T @ self.matrix[:, places]
        result: Array = gram * self.scale[places] * self.scale[places, None]
        return result


@inlined
def column(problem: Correlations, j: int, out: Array) -> None:
    """Every feature's correlation with feature j."""
    matrix, scale = problem.matrix, problem.scale
    if problem.is_gram:
        for i in range(out.size):
            out[i] = matrix[max(i, j), min(i, j)]
    else:
        fill(out, 0.0)
        for t in range(len(matrix)):
            add_scaled(out, matrix[t, j], matrix[t])
    for i in range(out.size):
        out[i] = out[i] * scale[i] * scale[j]


@vectorised
def multiply(problem: Correlations, v: Array, out: Array) -> None:
    """``out = U'U v``, reading the matrix once."""
    fill(out, 0.0)
    for i in range(len(problem.matrix)):
        row = problem.matrix[i]
        if problem.is_gram:
            factor = v[i]
            total = row[i] * factor
            for j in range(i):
                total += row[j] * v[j]
                out[j] += row[j] * factor
            out[i] = total
        else:
            add_scaled(out, dot(row, v), row)


@dataclass
class Memory:
    """Holds the increments while they are few, and their Gram matrix once that is smaller."""

    matrix: Array
    is_gram: bool
    moments: Moments  # of the m columns, and then of the targets
    cross: Array  # (TARGETS, m) centred products of the columns with each target
    rows: float = 0.0  # fades with the rest

    @classmethod
    def empty(cls, m: int) -> Self:
        moments = Moments(*(np.zeros(m + TARGETS) for _ in Moments._fields))
        return cls(np.zeros((0, m)), False, moments, np.zeros((TARGETS, m)))

    def absorb(
        self, batch: Batch, half_life: float = math.inf, most_weight: float = math.inf
    ) -> tuple[Array, Array]:
        """Add rows, and return the increments of their cells and of their targets.

        If the means may rest on ``most_weight`` at most, they are a moving level, and the memory
        holds the rows' departures from it.
        """
        count, m = batch.stop - batch.first, self.cross.shape[1]
        decay = 0.5 ** (1 / half_life)
        fade = decay**count
        cells, targets = np.empty((count, m)), np.empty(count)
        added = _welford(batch, self.moments, self.cross, decay, most_weight, cells, targets)
        self.rows = self.rows * fade + added
        if self.is_gram:
            dsyrk(1.0, cells.T, beta=fade, c=self.matrix.T, overwrite_c=True)
        elif m:
            old = self.matrix if fade == 1.0 else self.matrix * math.sqrt(fade)
            self.matrix = np.concatenate([old, cells])
            if 2 * len(self.matrix) > m:
                self.matrix, self.is_gram = dsyrk(1.0, self.matrix.T).T, True
        return cells, targets

    def correlations(self, target: int = TARGET, least: Array = _NONE) -> Correlations:
        """A column is scaled as if its sum of squares were at least that in ``least``."""
        m = self.cross.shape[1]
        scale, products = np.empty(m), np.empty(m)
        length = _standardise(self.moments, self.cross, target, least, scale, products)
        return Correlations(self.matrix, self.is_gram, scale, products, length, self.rows)

    def select(self, kept: Indices, zero_past: Flags) -> Memory:
        """The memory of the columns ``kept``, in increasing order, and of new ones after them."""
        extra = len(zero_past)
        matrix = padded(self.matrix[:, kept], extra)
        if self.is_gram:
            matrix = np.pad(matrix[kept], ((0, extra), (0, 0)))
        new = zero_past * self.moments.weight[-TARGETS], np.zeros(extra), np.zeros(extra)
        moments = Moments._make(
            np.concatenate([old[kept], more, old[-TARGETS:]])
            for old, more in zip(self.moments, new, strict=True)
        )
        return Memory(matrix, self.is_gram, moments, padded(self.cross[:, kept], extra), self.rows)


@kernel
def _welford(
    batch: Batch, moments: Moments, cross: Array, decay: float, most_weight: float,
    cells: Array, targets: Array,
) -> float:  # fmt: skip
    """Write the increments, and return the faded count of the rows."""
    (count, m), added = cells.shape, 0.0
    weight, fade = moments.weight, decay ** float(count)
    for j in range(weight.size):
        weight[j] *= fade
        moments.squares[j] *= fade
    for j in range(m):
        cross[TARGET, j] *= fade
        cross[ERROR_SIZE, j] *= fade
    for t in range(count):
        place = (batch.first + t) % len(batch.cells)
        x, note, u = batch.cells[place], batch.notes[place], cells[t]
        age = decay ** float(count - 1 - t) if decay < 1.0 else 1.0
        w, added = note.weight * age, added + age
        for j in range(weight.size if most_weight < math.inf else 0):
            weight[j] = min(weight[j], most_weight * age)
        for j in range(m):
            u[j] = increment(moments, j, x[j], w)
        targets[t] = increment(moments, m + TARGET, note.target, w)
        add_scaled(cross[TARGET], targets[t], u)
        add_scaled(cross[ERROR_SIZE], increment(moments, m + ERROR_SIZE, note.error_size, w), u)
    return added


@kernel
def _standardise(
    moments: Moments, cross: Array, target: int, least: Array, scale: Array, out: Array
) -> float:
    m = scale.size
    length = math.sqrt(moments.squares[m + target]) if has_varied(moments, m + target) else 0.0
    for j in range(m):
        squares = max(moments.squares[j], least[j] if least.size else 0.0)
        scale[j] = 1.0 / math.sqrt(squares) if has_varied(moments, j) else 0.0
        out[j] = cross[target, j] * scale[j] / length if length else 0.0
    return length
