"""A running Gram matrix whose rows are brought up to date only when a solver reads them."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.blas import dgemm

from sparsestream.core import standardising
from sparsestream.core.arrays import Array, Indices, padded
from sparsestream.core.kernel import inlined
from sparsestream.core.lasting import Lasting
from sparsestream.core.operators import add_scaled
from sparsestream.core.standardising import Moments, increment

BUFFERED_ROWS = 128


class Gram(NamedTuple):
    moments: Moments  # of the features, and last of the target
    cross: Array  # (d,) products with the target
    matrix: Array  # (d, d) row j lacks the buffered increments from taken[j] on
    taken: Indices  # (d,)
    increments: Array  # (BUFFERED_ROWS, d)
    buffered: Indices  # (1,)
    centred: bool


def init(centred: bool) -> Gram:
    moments = standardising.init(1)
    taken, buffered = np.zeros(0, np.int64), np.zeros(1, np.int64)
    increments = np.zeros((BUFFERED_ROWS, 0))
    return Gram(moments, np.zeros(0), np.zeros((0, 0)), taken, increments, buffered, centred)


def widened(gram: Gram, extra: int) -> Gram:
    """With more features, which were 0 until now."""
    weight, mean, squares = gram.moments
    d = len(gram.cross)
    matrix = np.zeros((d + extra, d + extra))
    matrix[:d, :d] = gram.matrix
    moments = Moments(
        np.full(d + extra + 1, weight[-1]),
        np.insert(mean, [d] * extra, 0.0),
        np.insert(squares, [d] * extra, 0.0),
    )
    return Gram(
        moments,
        padded(gram.cross, extra),
        matrix,
        np.pad(gram.taken, (0, extra)),
        padded(gram.increments, extra),
        gram.buffered.copy(),
        gram.centred,
    )


def describe(gram: Gram, fade: float) -> dict[str, Any]:
    """The sums with the buffer taken in, and every row's weight times ``fade``."""
    matrix = np.tril(gram.matrix + _lacking(gram).T @ gram.increments[: gram.buffered[0]])
    weight, mean, squares = gram.moments
    return {
        "gram": fade * matrix,
        "cross": fade * gram.cross,
        "weight": fade * weight,
        "mean": mean,
        "squares": fade * squares,
    }


def restore(empty: Gram, saved: Lasting) -> None:
    d = len(empty.cross)
    lower = saved.array("gram", d, d)
    empty.matrix[:], empty.cross[:] = lower + np.tril(lower, -1).T, saved.array("cross", d)
    for name, moment in zip(("weight", "mean", "squares"), empty.moments, strict=True):
        moment[:] = saved.array(name, d + 1)


def _lacking(gram: Gram) -> Array:
    """The buffered increments, with 0 where the column's row of the matrix has taken them."""
    count = gram.buffered[0]
    lacking: Array = gram.increments[:count] * (np.arange(count)[:, None] >= gram.taken)
    return lacking


@inlined
def _increment(gram: Gram, j: int, value: float, weight: float) -> float:
    if gram.centred:
        return increment(gram.moments, j, value, weight)
    gram.moments.weight[j] += weight
    gram.moments.squares[j] += weight * value * value
    return math.sqrt(weight) * value


@inlined
def add_row(gram: Gram, x: Array, y: float, weight: float) -> None:
    u = gram.increments[gram.buffered[0]]
    gram.buffered[0] += 1
    for j in range(x.size):
        u[j] = _increment(gram, j, x[j], weight)
    add_scaled(gram.cross, _increment(gram, x.size, y, weight), u)


@inlined
def complete(gram: Gram, j: int) -> None:
    """Bring the matrix's row j up to date."""
    for t in range(gram.taken[j], gram.buffered[0]):
        add_scaled(gram.matrix[j], gram.increments[t, j], gram.increments[t])
    gram.taken[j] = gram.buffered[0]


def flush(gram: Gram, fade: float) -> None:
    """Empty the full buffer into the matrix, and multiply every row's weight by ``fade``."""
    if gram.matrix.size:
        lacking = _lacking(gram)
        dgemm(
            fade, gram.increments.T, lacking.T, beta=fade, c=gram.matrix.T, trans_b=1, overwrite_c=1
        )
    gram.taken[:] = gram.buffered[:] = 0
    for sums in (gram.cross, gram.moments.weight, gram.moments.squares):
        sums *= fade
