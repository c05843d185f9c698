"""The steps of the online lasso, on one penalty or on a window that slides along a path of them."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsestream.core.arrays import Array, Flags, Indices
from sparsestream.core.kernel import inlined, kernel
from sparsestream.core.operators import clip, set_scaled, total
from sparsestream.core.standardising import has_varied
from sparsestream.core.steps import block_kernel
from sparsestream.learners.lasso import active_set, gram
from sparsestream.learners.lasso.gram import BUFFERED_ROWS, Gram

PATH = 1.6 * 0.6 ** np.arange(20)  # times the labels' spread and sqrt(2 ln(d) / rows)
WINDOW = 5  # neighbouring penalties that are solved; penalty r has solution r % WINDOW
COUNTS = np.dtype(
    [
        ("inflation", np.float64),  # new rows gain weight in place of old ones losing it
        ("rows", np.float64),  # this count and the next fade with the rows
        ("scored", np.float64),
    ],
    align=True,
)


class State(NamedTuple):
    gram: Gram
    solutions: active_set.Solutions
    penalties: Array  # (S,) each solution's alpha
    shares: Array  # (S,) and its part in the forecast
    losses: Array  # along the path; outside the window they follow its nearer end
    first: Indices  # (1,) where the window starts
    counts: NDArray[Any]  # (1,) a record of `COUNTS`
    labels: Array  # (2,) the lowest and the highest, if forecasts are cut
    cramped: Flags  # (1,) a solution needs more room
    scratch: Array  # (d,) each feature's cost in the penalty
    keep: float  # the share of its weight that a row keeps at each new one
    standardises: bool
    positive: bool


@kernel
def limits(labels: Array) -> tuple[float, float]:
    """A fit on few rows can be far off, so forecasts stay within one range of the labels' range."""
    low, high = labels
    return (2 * low - high, 2 * high - low) if low < high else (-math.inf, math.inf)


@inlined
def forecast(state: State, x: Array, record: Array) -> float:
    sizes, features, weights = state.solutions[:3]
    mean, first, count = state.gram.moments.mean, state.first[0], sizes.size
    result = 0.0
    for r in range(first, first + count):
        s = r % count
        record[r] = mean[-1]
        for a in range(sizes[s]):
            record[r] += weights[s, a] * (x[features[s, a]] - mean[features[s, a]])
        result += state.shares[s] * record[r]
    low, high = limits(state.labels)
    for r in range(state.losses.size):
        record[r] = clip(record[min(max(r, first), first + count - 1)], low, high)
    return clip(result, low, high)


@inlined
def _score(state: State, y: float, weight: float, record: Array) -> None:
    """Weigh the penalties by their errors, of which later ones count more, and slide the window."""
    losses, counts, first = state.losses, state.counts[0], state.first
    keep = state.keep * (1.0 - 1.0 / counts.rows)
    counts.scored = keep * counts.scored + 1.0
    best = 0
    for r in range(losses.size):
        losses[r] = keep * losses[r] + weight * (y - record[r]) ** 2
        best = r if losses[r] < losses[best] else best
    if best > first[0] + WINDOW // 2 and first[0] + WINDOW < losses.size:
        active_set.copy(state.solutions, (first[0] - 1) % WINDOW, first[0] % WINDOW)
        first[0] += 1
    elif best < first[0] + WINDOW // 2 and first[0]:
        active_set.copy(state.solutions, first[0] % WINDOW, (first[0] - 1) % WINDOW)
        first[0] -= 1
    for r in range(first[0], first[0] + WINDOW):
        lag = counts.scored * (losses[r] - losses[best]) / (losses[best] + 1e-300)
        state.shares[r % WINDOW] = math.exp(-0.5 * min(lag, 1000.0))
    set_scaled(state.shares, 1.0 / total(state.shares), state.shares)


@kernel
def solve(state: State) -> None:
    moments, costs = state.gram.moments, state.scratch
    mass = moments.weight[-1]
    for j in range(costs.size):
        cost = math.sqrt(moments.squares[j] / mass) if state.standardises else 1.0
        costs[j] = cost if has_varied(moments, j) else 0.0
    if state.losses.size > 1:
        noise = 2.0 * math.log(costs.size + 1.0) / state.counts[0].rows * moments.squares[-1] / mass
        unit = math.sqrt(noise if state.standardises else noise * _mean_variance(state.gram))
        for r in range(state.first[0], state.first[0] + WINDOW):
            state.penalties[r % WINDOW] = PATH[r] * unit
    state.cramped[0] = False
    for s in range(state.penalties.size):
        penalty = state.penalties[s] * mass
        if not active_set.solve(state.solutions, s, state.gram, penalty, costs, state.positive):
            state.cramped[0] = True


@inlined
def _mean_variance(sums: Gram) -> float:
    weight, _, squares = sums.moments
    return float(total(squares[:-1]) / (weight[-1] * max(squares.size - 1, 1)))


@inlined
def learn(state: State, x: Array, y: float, weight: float, record: Array) -> bool:
    counts = state.counts[0]
    counts.rows = state.keep * counts.rows + 1.0
    counts.inflation /= state.keep
    if state.losses.size > 1:
        state.labels[0], state.labels[1] = min(state.labels[0], y), max(state.labels[1], y)
        if counts.rows > 1.0:
            _score(state, y, weight, record)
    gram.add_row(state.gram, x, y, weight * counts.inflation)
    for s in range(state.penalties.size):
        active_set.add_row(state.solutions, s, state.gram.increments[state.gram.buffered[0] - 1])
    solve(state)
    return bool(state.cramped[0] or state.gram.buffered[0] == BUFFERED_ROWS)


run = block_kernel(forecast, learn)
