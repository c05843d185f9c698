"""The loop of all five learners: step along the gradient, shrink, and map to weights."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsestream.core.arrays import Array, SparseRow, padded
from sparsestream.core.inputs import LARGEST_VALUE, count_unusable
from sparsestream.core.kernel import inlined, kernel
from sparsestream.core.lasting import Lasting
from sparsestream.core.operators import dot, soft_threshold
from sparsestream.core.steps import block_kernel
from sparsestream.learners.gradient import passes
from sparsestream.learners.gradient.passes import Row

AUTO = -1.0  # in a rule, a value that follows the data
DIVERGED = 1e6  # an error this many times the largest label, on a step that overshoots
_AUTO_STEP = 0.5  # the share of its own error that an early, typical row removes
_AUTO_LINK_STEP = 2.0  # a link's curvature is a bound, several times what a usual row meets
_AUTO_L1 = 0.5
_LARGEST_JUMP = 10.0  # one outlying row counts in the mean curvature as this many usual ones
_NEGLIGIBLE = 1e-200  # a curvature whose inverse would overflow the weights
_SETTLE_AFTER = 2.0**18  # an offset this many times one row's shrinkage starts to round it off


class Rule(NamedTuple):
    """What tells the five learners apart."""

    eta: float
    l1: float = 0.0
    decays: bool = False  # a given step is eta / sqrt(t)
    averages: bool = False  # gradients are summed, then shrunk and scaled as a whole
    rho: float = 0.0  # more shrinkage, in the weights' units, when averaging
    period: int = 1  # shrink at every this many rows
    limit: float = math.inf  # larger weights are not shrunk
    p: float = 2.0  # the norm of the link
    fit_intercept: bool = False


_RUNNING = (
    "width",
    "log_width",
    "rows",
    "mass",  # the sum of the rows' weights
    "intercept",
    "offset",  # the shrinkage that `stored` still has to undergo
    "scale",  # the factor from the entries, or their powers, to the weights
    "curvature",  # the mean, over the rows that are not all zero
    "curved_rows",
    "gradient_size",  # the recent root mean square of a gradient's entries
    "largest_label",
    "diverged",
)
_SCALARS = np.dtype([(name, np.float64) for name in Rule._fields + _RUNNING], align=True)
_LASTING = [
    name for name in Rule._fields + _RUNNING if name not in ("width", "log_width", "diverged")
]


class Descent(NamedTuple):
    stored: Array  # (width or more,) see `passes`
    spared: Array  # the same size with a limit, else empty
    powers: Array  # the same size with a link, else empty
    scalars: NDArray[Any]  # (1,) in one record, since each field here slows a one-row call


def init(rule: Rule) -> Descent:
    """A state with no features."""
    scalars = np.array([rule + (0.0,) * len(_RUNNING)], _SCALARS)
    scalars["scale"] = not rule.averages
    return Descent(np.zeros(0), np.zeros(0), np.zeros(0), scalars)


def widened(state: Descent, width: int) -> Descent:
    """Room grows by a share of itself, so that a new feature costs O(1) on average."""
    stored, spared, powers, scalars = state
    scalars = scalars.copy()
    now = scalars[0]
    now["width"], now["log_width"] = width, math.log(max(width, math.e))
    if width > len(stored):
        extra = max(width - len(stored), len(stored) // 4)
        stored = padded(stored, extra)
        spared = padded(spared, extra * math.isfinite(now["limit"]))
        powers = padded(powers, extra * int(now["p"] != 2))
    return Descent(stored, spared, powers, scalars)


def describe(state: Descent) -> dict[str, Any]:
    width = int(state.scalars["width"].item())
    return {name: state.scalars[name].item() for name in _LASTING} | {
        "stored": state.stored[:width],
        "spared": state.spared[:width],
        "powers": state.powers[:width],
    }


def restore(saved: Lasting, width: int) -> Descent:
    state = init(Rule(AUTO))
    for name in _LASTING:
        state.scalars[name] = saved.number(name)
    state = widened(state, width)
    for name in ("stored", "spared", "powers"):
        entries = getattr(state, name)
        entries[:] = saved.array(name, len(entries))
    return state


def coefficients(state: Descent) -> Array:
    stored, spared, powers, (now,) = state
    entries = powers if powers.size else stored - np.clip(stored, -now["offset"], now["offset"])
    weights: Array = now["scale"] * entries + (spared if spared.size else 0.0)
    return weights[: int(now["width"])]


@inlined
def _predict(state: Descent, x: Row) -> float:
    now = state.scalars[0]
    entries = state.powers if state.powers.size else state.stored
    prediction: float = now.intercept + now.scale * passes.shrunk_dot(entries, now.offset, x)
    if state.spared.size:
        prediction += passes.shrunk_dot(state.spared, 0.0, x)
    return prediction


@inlined
def _step_size(now: Any, curvature: float, rows: float) -> float:
    if now.eta != AUTO:
        return float(now.eta / math.sqrt(rows) if now.decays else now.eta)
    if curvature > _NEGLIGIBLE:
        now.curved_rows += 1.0
        usual = min(curvature, _LARGEST_JUMP * now.curvature) if now.curvature else curvature
        now.curvature += (usual - now.curvature) / now.curved_rows
    if not now.curvature:
        return 0.0
    share = _AUTO_STEP if now.p == 2.0 else _AUTO_LINK_STEP
    eta: float = share / (now.curvature * math.sqrt(1.0 + rows / now.width))
    # A larger factor on the summed gradients would inflate weights that no row has checked.
    return min(eta, now.scale) if now.averages and now.scale else eta


@inlined
def _penalty(now: Any, squared_norm: float, pull: float) -> float:
    if now.l1 != AUTO:
        return float(now.l1)
    size = abs(pull) * math.sqrt(squared_norm / now.width)
    now.gradient_size += (size - now.gradient_size) * (2.0 / (now.rows + 1.0))
    return float(_AUTO_L1 * now.gradient_size * math.sqrt(2.0 * now.log_width / now.rows))


@inlined
def _update(state: Descent, x: Row, prediction: float, y: float, weight: float) -> bool:
    """Learn a row, or else change nothing and return False if a given step size diverges."""
    stored, spared, powers, now = state.stored, state.spared, state.powers, state.scalars[0]
    share = 2.0 * weight / (now.mass + 2.0 * weight) if now.fit_intercept else 0.0
    error = (y - prediction) * (1.0 - share)  # what the intercept leaves

    p = np.ceil(2.0 * now.log_width) if now.p == AUTO else now.p
    values = passes.cells(x)
    squared_norm = dot(values, values)
    curvature = passes.link_curvature(values, squared_norm, p) if powers.size else squared_norm
    eta = _step_size(now, weight * curvature, now.rows + 1.0)
    gain = eta * weight * curvature  # the share of the row's error that the step removes
    largest_label = max(now.largest_label, abs(y))
    overshoots = gain > 2.0 and not abs(error) * (gain - 1.0) <= DIVERGED * largest_label
    if overshoots and now.eta != AUTO:
        return False
    now.rows += 1.0
    now.mass += weight
    now.largest_label = largest_label
    now.intercept += share * (y - prediction)
    if gain > 1.0 and now.eta == AUTO:
        weight /= gain

    pull = weight * error
    l1 = _penalty(now, squared_norm, pull)
    step, offset = (pull, 0.0) if now.averages else (eta * pull, now.offset)
    if spared.size:
        passes.move_sparing(stored, spared, now.limit, offset, step, x)
    else:
        passes.move(stored, offset, step, x)

    if now.averages:
        now.scale, now.offset = eta, now.rows * l1 + (now.rho / eta if eta else 0.0)
    elif now.period == 1.0 or np.uint64(now.rows) % np.uint64(now.period) == 0:
        shrinkage = now.period * eta * l1
        now.offset += shrinkage
        if powers.size or now.offset > _SETTLE_AFTER * shrinkage:
            passes.settle(stored, now.offset)
            now.offset = 0.0
    if powers.size:
        now.scale = passes.link(powers, stored[: int(now.width)], p)
    return True


@inlined
def _forecast(state: Descent, x: Row, record: Array) -> float:
    record[0] = _predict(state, x)
    return float(record[0])


@inlined
def _learn(state: Descent, x: Row, y: float, weight: float, record: Array) -> bool:
    if _update(state, x, record[0], y, weight):
        return False
    state.scalars[0].diverged = True
    return True


# The gradient is at today's weights even if the label is late, since a stale one is unstable.
run = block_kernel(_forecast, _learn, afresh=True)


@kernel
def trace(state: Descent, X: Array, y: Array, weights: Array, rules: Array) -> int:
    """Write the coefficients and the intercept before each row. Returns how many were learnt."""
    now = state.scalars[0]
    entries = state.powers if state.powers.size else state.stored
    for t in range(len(y)):
        x, rule = X[t], rules[t]
        for j in range(x.size):
            rule[j] = now.scale * soft_threshold(entries[j], now.offset)
        for j in range(min(x.size, state.spared.size)):
            rule[j] += state.spared[j]
        rule[-1] = now.intercept
        if not _update(state, x, _predict(state, x), y[t], weights[t]):
            return t
    return len(y)


# A call that passes a `Descent` and a `Block` costs ten times what one row does. So one row has
# kernels of its own, which take plain arrays and leave whatever is wrong with it to `run`'s path.


@kernel
def forecast_row(
    stored: Array, spared: Array, powers: Array, scalars: Any, columns: Any, values: Array
) -> float:
    """NaN if a value is unusable. ``columns`` is None for a dense row."""
    state = Descent(stored, spared, powers, scalars)
    if count_unusable(values, False):
        return math.nan
    if columns is None:
        return _predict(state, values)
    return _predict(state, SparseRow(columns, values))


@kernel
def learn_row(
    stored: Array,
    spared: Array,
    powers: Array,
    scalars: Any,
    columns: Any,
    values: Array,
    y: float,
    weight: float,
) -> bool:
    """Whether the row was learnt."""
    state = Descent(stored, spared, powers, scalars)
    if count_unusable(values, False) or not (abs(y) <= LARGEST_VALUE >= weight > 0.0):
        return False
    if columns is None:
        return _update(state, values, _predict(state, values), y, weight)
    x = SparseRow(columns, values)
    return _update(state, x, _predict(state, x), y, weight)
