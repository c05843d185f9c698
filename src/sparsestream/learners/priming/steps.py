"""The past rows as a factor with one row per dimension that they span, and the steps on it.

If priming loses none of those dimensions, every rule gives a row in their span the forecast of
plain least squares. The kernel makes such forecasts itself, and pauses for the others.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsestream.core.arrays import Array, Indices
from sparsestream.core.kernel import inlined, kernel
from sparsestream.core.operators import add_scaled, clip, dot, fill, set_scaled
from sparsestream.core.steps import Block, row_of
from sparsestream.core.triangular import Factor, back_substitute, sweep

RULES = ("univariate", "pearson", "multivariate", "none")
UNIVARIATE, PEARSON, MULTIVARIATE, NONE, FUNCTION = range(5)

# The last three are flags, cleared by each row learnt.
COUNTS = np.dtype(
    [(name, np.int64) for name in ("rows", "rank", "refreshed", "has_plain", "has_coef")],
    align=True,
)

_EPS = float(np.finfo(np.float64).eps)
_UNDERFLOW = 1e-290
_MARGIN = 1000.0  # the factor's diagonal only estimates its singular values


class Sums(NamedTuple):
    """Each has d + 1 entries, the label's last. Only Pearson's rule keeps the last three."""

    squares: Array
    products: Array  # with the label
    means: Array
    spreads: Array  # the squares about the means
    covariances: Array  # and the products


class State(NamedTuple):
    factor: Factor  # its column j is feature order[j]
    order: Indices  # (d,)
    basis: Array  # orthonormal rows with the factor's span, for the rules that need pinv(X) y
    sums: Sums
    total_weight: Array  # (1,)
    past: Array  # (rows, d + 1) every row and its label, if the rule is a function
    primes: Array  # (d,) univariate or Pearson, before the power; otherwise 1
    plain: Array  # (d,) a least-squares fit, of least norm if there is a basis
    coef: Array  # (d,)
    scratch: Array  # (d + 1,) a row and its label
    counts: NDArray[Any]  # (1,) a record of `COUNTS`
    rule: int
    power: float
    penalised: bool
    clip: float


@kernel
def cutoff(n_rows: int, n_features: int) -> float:
    """The share of the largest singular value below which the pseudoinverse takes one as 0."""
    return max(n_rows, n_features, 32) * _EPS


@kernel
def residue(n_rows: int, n_features: int) -> float:
    """The share of its scale below which a sum is taken for a rounded 0."""
    return 32 * math.sqrt(max(n_rows, n_features)) * _EPS


@kernel
def run(state: State, block: Block, start: int) -> int:
    """Stop before a forecast that needs `State.coef`, or before a row that needs more room."""
    X, y, weights, steps, _, forecasts = block
    counts, d = state.counts[0], state.order.size
    for position in range(start, steps.size):
        step = steps[position]
        i = step if step >= 0 else ~step
        x, w = row_of(X, i), state.coef
        if step < 0:
            if counts.rank == len(state.factor.upper) < d or counts.rows == len(state.past) > 0:
                return position
            _learn(state, x, y[i], weights[i])
            continue
        refresh(state)
        if _plain_serves(state, x):
            w = state.plain
        elif not counts.has_coef:
            return position
        forecasts[i] = clip(dot(w, x), -state.clip, state.clip)
    return steps.size


@inlined
def _plain_serves(state: State, x: Array) -> bool:
    n_rows, rank = state.counts[0].rows, state.counts[0].rank
    if state.penalised or state.rule == NONE or not state.counts[0].has_plain:
        return False
    if rank == n_rows or rank == x.size:  # no row has been in the span yet, or all are
        return False
    return _reduce(state, x, 0.0, 0.0)[0] < 0


@kernel
def _reduce(state: State, x: Array, y: float, weight: float) -> tuple[int, float, float]:
    """Sweep a row through the factor.

    Returns the column with the most left, or -1 if the row lies in the past rows' span, and the
    label and weight that are left.
    """
    row, order, n_rows, rank = (
        state.scratch,
        state.order,
        state.counts[0].rows,
        state.counts[0].rank,
    )
    for j in range(order.size):
        row[j] = x[order[j]]
    forecast, leverage = sweep(state.factor, rank, row[:-1], y, weight)
    left = 1.0 / (leverage + (1.0 / weight if weight else n_rows / state.total_weight[0]))
    pivot, largest, least = -1, 0.0, residue(n_rows, order.size) ** 2
    for j in range(rank, order.size):
        size = left * row[j] * row[j]
        if size > largest and size > least * state.sums.squares[order[j]] + _UNDERFLOW:
            pivot, largest = j, size
    return pivot, y - forecast, left


@inlined
def _learn(state: State, x: Array, y: float, weight: float) -> None:
    counts = state.counts[0]
    set_scaled(state.scratch[:-1], 1.0, x)
    state.scratch[-1] = y
    if len(state.past):
        set_scaled(state.past[counts.rows], 1.0, state.scratch)
    _add_to_sums(state, state.scratch, weight)
    counts.rows += 1
    counts.refreshed = counts.has_plain = counts.has_coef = 0
    pivot, label, left = _reduce(state, x, y, weight)
    if pivot >= 0:
        _append(state, pivot, label, left)
        if len(state.basis):
            _orthogonalise(state.basis, counts.rank, x)
        counts.rank += 1


@inlined
def _add_to_sums(state: State, row: Array, weight: float) -> None:
    sums, before = state.sums, state.total_weight[0]
    state.total_weight[0] += weight
    y, share = row[-1], weight / state.total_weight[0]
    for j in range(row.size):
        sums.squares[j] += weight * row[j] * row[j]
        sums.products[j] += weight * row[j] * y
    if state.rule == PEARSON:
        surprise = y - sums.means[-1]
        for j in range(row.size):
            step = row[j] - sums.means[j]
            sums.means[j] += share * step
            sums.spreads[j] += before * share * step * step
            sums.covariances[j] += before * share * step * surprise


@inlined
def _append(state: State, pivot: int, label: float, weight: float) -> None:
    """Make what `_reduce` left the factor's next row, with ``pivot`` as its next column."""
    (upper, scales, labels), row, order = state.factor, state.scratch, state.order
    rank, cell = state.counts[0].rank, state.scratch[pivot]
    for i in range(rank):
        upper[i, rank], upper[i, pivot] = upper[i, pivot], upper[i, rank]
    order[rank], order[pivot] = order[pivot], order[rank]
    row[pivot] = row[rank]
    set_scaled(upper[rank, rank:], 1.0 / cell, row[rank:])
    upper[rank, rank], scales[rank], labels[rank] = 1.0, weight * cell * cell, label / cell


@inlined
def _orthogonalise(basis: Array, rank: int, x: Array) -> None:
    new = basis[rank]
    set_scaled(new, 1.0, x)
    for _ in range(2):  # the second pass removes the rounding errors of the first
        for i in range(rank):
            add_scaled(new, -dot(new, basis[i]), basis[i])
        set_scaled(new, 1.0 / math.sqrt(max(dot(new, new), _UNDERFLOW)), new)


@kernel
def refresh(state: State) -> None:
    """Bring up to date all that costs no more than learning a row does."""
    counts, rank = state.counts[0], state.counts[0].rank
    if counts.refreshed or state.rule == FUNCTION:
        return
    counts.refreshed = 1
    if state.rule <= PEARSON:
        _prime(state)
    if not _keeps_rank(state):
        return
    _fit_plain(state)
    counts.has_plain = 1
    if not state.penalised and (rank == state.order.size or state.rule == NONE):
        set_scaled(state.coef, 1.0, state.plain)
        counts.has_coef = 1


@inlined
def _prime(state: State) -> None:
    sums, primes = state.sums, state.primes
    least = residue(state.counts[0].rows, primes.size)
    if state.rule == UNIVARIATE:
        zero = least * math.sqrt(sums.squares[-1])
        for j in range(primes.size):
            square, product = sums.squares[j], sums.products[j]
            is_defined = abs(product) > zero * math.sqrt(square) and square > 0.0
            primes[j] = product / square if is_defined else 0.0
        return
    varies = sums.spreads[-1] > least**2 * sums.squares[-1]
    size = math.sqrt(sums.spreads[-1])
    for j in range(primes.size):
        correlation = sums.covariances[j] / (size * math.sqrt(sums.spreads[j]))
        defined = varies and sums.spreads[j] > least**2 * sums.squares[j]
        primes[j] = 1.0 if not defined else correlation if abs(correlation) > least else 0.0


@inlined
def _keeps_rank(state: State) -> bool:
    """Whether the pseudoinverse is sure to cut nothing from the primed factor."""
    top = largest = 0.0
    for prime in state.primes:
        top = max(top, abs(prime))
    smallest = math.inf
    for place, j in enumerate(state.order):
        size = (state.primes[j] / top) ** 2 if top else 0.0
        size = size if state.power == 1.0 else size**state.power
        largest = max(largest, size * state.sums.squares[j])
        if place < state.counts[0].rank:
            smallest = min(smallest, size * state.factor.scales[place])
    return smallest > largest * (_MARGIN * cutoff(state.counts[0].rows, state.order.size)) ** 2


@inlined
def _fit_plain(state: State) -> None:
    plain, row, rank = state.plain, state.scratch[:-1], state.counts[0].rank
    back_substitute(state.factor, rank, row)
    for place, j in enumerate(state.order):
        plain[j] = row[place] if place < rank else 0.0
    if len(state.basis) and rank < plain.size:
        set_scaled(row, 1.0, plain)
        fill(plain, 0.0)
        for i in range(rank):
            add_scaled(plain, dot(row, state.basis[i]), state.basis[i])
