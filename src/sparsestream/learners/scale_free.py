"""Exponentiated gradient with no radius, whose bound holds against every vector."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sparsestream.core.arrays import Array, Flags, padded
from sparsestream.core.estimator import OnlineRegressor
from sparsestream.core.kernel import inlined
from sparsestream.core.lasting import Lasting
from sparsestream.core.operators import clip, exp, total
from sparsestream.core.steps import Block, block_kernel

SMALLEST_TEMPERATURE = 1e-300


class State(NamedTuple):
    descent: Array  # (d,) minus the sum of the gradients
    temperatures: Array  # (d,)
    shares: Array  # (d,) of the first label's square
    first_label: Array  # (1,) the size of the first that was not 0
    largest_label: Array  # (1,)
    scratch: Array  # (d,) each feature's part of the forecast


def _state(descent: Array, temperatures: Array, shares: Array, first: float, top: float) -> State:
    scratch = np.zeros(len(descent))
    return State(descent, temperatures, shares, np.array([first]), np.array([top]), scratch)


@inlined
def _temperature(state: State, j: int, cell: float) -> float:
    """At least twice the largest gradient that this cell can have."""
    return float(max(state.temperatures[j], 4.0 * state.largest_label[0] * abs(cell)))


@inlined
def forecast(state: State, x: Array, record: Array) -> float:
    first, largest = state.first_label[0], state.largest_label[0]
    for j in range(x.size):
        rate = 1.0 / _temperature(state, j, x[j])
        rising = exp(rate * state.descent[j])
        sinh = 0.5 * (rising - 1.0 / (rising + 1e-300))
        state.scratch[j] = (state.shares[j] * sinh) * (first * x[j] * rate)
    record[0] = clip(first * total(state.scratch), -largest, largest)
    return float(record[0])


@inlined
def learn(state: State, x: Array, y: float, weight: float, record: Array) -> bool:
    largest = state.largest_label[0]
    pull = weight * (clip(y, -largest, largest) - record[0])
    for j in range(x.size):
        step = pull * x[j]
        temperature = max(_temperature(state, j, x[j]), 2.0 * abs(step))  # for a weight above 1
        growth = 1.0 + (step / temperature) ** 2
        state.descent[j] += step
        state.temperatures[j] = temperature * math.sqrt(growth)
        state.shares[j] /= growth
    state.first_label[0] = state.first_label[0] if largest else abs(y)
    state.largest_label[0] = max(largest, abs(y))
    return False


# The gradient is at today's weights even if the label is late, since a stale one is unstable.
run = block_kernel(forecast, learn, afresh=True)


@dataclass(frozen=True)
class ScaleFreePredictor:
    state: State

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.state)

    def predict(self, X: Array) -> Array:
        rows, forecasts = np.array(X[:, : len(self.state.descent)], order="C"), np.empty(len(X))
        block = Block(rows, forecasts, forecasts, np.arange(len(X)), np.empty((1, 1)), forecasts)
        run(self.state, block, 0)
        return forecasts


def describe(state: State) -> dict[str, Any]:
    return {
        "descent": state.descent,
        "temperatures": state.temperatures,
        "shares": state.shares,
        "first_label": state.first_label.item(),
        "largest_label": state.largest_label.item(),
    }


def restore(saved: Lasting, d: int) -> State:
    return _state(
        saved.array("descent", d),
        saved.array("temperatures", d),
        saved.array("shares", d),
        saved.number("first_label"),
        saved.number("largest_label"),
    )


class ScaleFreeGradient(OnlineRegressor[State]):
    r"""Exponentiated gradient that is told nothing, and still has a regret logarithmic in d.

    With :math:`\theta` minus the sum of the past gradients, each feature has its own temperature
    :math:`\tau_j`, which grows with its gradients, and its own stake :math:`\beta_j`:

    .. math:: w_j = \frac{\beta_j}{\tau_j} \sinh \frac{\theta_j}{\tau_j}.

    Forecasts are clipped at the largest past label, and depend on no feature's units. The bound
    holds against every vector, with no radius: see ``docs/theory.md``. A row costs :math:`O(d)`.
    There is no intercept. It is cautious, and is meant to be the guard of `Mixture.guarded`.

    Examples
    --------
    >>> model = ScaleFreeGradient().fit([[1000, 1], [-1000, 1]] * 50, [2, -2] * 50)
    >>> model.predict([[500, 1]]).round().tolist()
    [1.0]
    """

    _learns_from_records = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # its caution takes hundreds of rows to wear off
        return tags

    def _init(self, n_features: int) -> State:
        return _widened(_state(np.zeros(0), np.zeros(0), np.zeros(0), 0.0, 0.0), n_features)

    def _grow(self, zero_past: Flags) -> State:
        return _widened(self._state, len(zero_past))

    def _run(self, block: Block) -> None:
        run(self._state, block, 0)

    def _freeze(self) -> ScaleFreePredictor:
        return ScaleFreePredictor(State(*map(np.copy, self._state)))

    def _lasting(self) -> dict[str, Any]:
        return describe(self._state)

    def _resume(self, lasting: Lasting) -> State:
        return restore(lasting, self.n_features_in_)


def _widened(old: State, extra: int) -> State:
    return _state(
        padded(old.descent, extra),
        padded(old.temperatures, extra, SMALLEST_TEMPERATURE),
        padded(old.shares, extra, 1 / max(len(old.shares) + extra, 1)),
        old.first_label.item(),
        old.largest_label.item(),
    )
