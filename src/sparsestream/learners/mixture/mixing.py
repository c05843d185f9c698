"""The two rules that combine the members' forecasts. ``docs/theory.md`` proves their bounds."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from sparsestream.core.arrays import Array, Indices
from sparsestream.core.kernel import inlined
from sparsestream.core.lasting import Lasting
from sparsestream.core.operators import clip, dot, exp, set_scaled, total
from sparsestream.core.steps import block_kernel

REACH = 3.0  # the mean's forecasts stay within this many times the largest past label
_CAUTION = 4.0  # its scale grows by this many times the gap; any number from 1 up keeps the proof
_HISTORY_LENGTH = 1024


class Mixing(NamedTuple):
    """The rows that it runs on are the members' forecasts."""

    log_prior: Array  # (K,)
    losses: Array  # (K,) of the clipped forecasts
    weights: Array  # (K,) in proportion to prior * exp(-loss / (2 * scale)), and summing to 1
    bound: Array  # (1,) where forecasts are clipped
    scale: Array  # (1,) of a squared error
    history: Array  # row i holds the weights after i * stride rows
    n_rows: Indices  # (1,)
    stride: Indices  # (1,)
    is_mean: bool  # or else it is the aggregating algorithm
    reach: float  # the mean's bound, in largest labels; 0 if a bound was stated


def init(prior: Array, bound: float, is_mean: bool) -> Mixing:
    return Mixing(
        log_prior=np.log(prior),
        losses=np.zeros(len(prior)),
        weights=prior.copy(),
        bound=np.array([bound]),
        scale=np.array([0.0 if is_mean else bound**2]),
        history=np.tile(prior, (_HISTORY_LENGTH, 1)),
        n_rows=np.array([0]),
        stride=np.array([1]),
        is_mean=is_mean,
        reach=0.0 if bound else REACH,
    )


def kept_history(state: Mixing) -> Array:
    return state.history[: state.n_rows[0] // state.stride[0] + 1]


def describe(state: Mixing) -> dict[str, Any]:
    return {
        "rule": "mean" if state.is_mean else "aggregating",
        "log_prior": state.log_prior,
        "losses": state.losses,
        "weights": state.weights,
        "bound": state.bound.item(),
        "scale": state.scale.item(),
        "reach": state.reach,
        "history": kept_history(state),
        "n_rows": state.n_rows.item(),
        "stride": state.stride.item(),
    }


def restore(saved: Lasting, n_members: int) -> Mixing:
    n_rows, stride = saved.count("n_rows"), saved.count("stride")
    saved.require("stride", n_rows < stride * _HISTORY_LENGTH < 2**62, "does not fit the rows")
    kept, history = saved.array("history", None, n_members), np.zeros((_HISTORY_LENGTH, n_members))
    history[: len(kept)] = kept
    return Mixing(
        log_prior=saved.array("log_prior", n_members),
        losses=saved.array("losses", n_members),
        weights=saved.array("weights", n_members),
        bound=np.array([saved.number("bound")]),
        scale=np.array([saved.number("scale")]),
        history=history,
        n_rows=np.array([n_rows]),
        stride=np.array([stride]),
        is_mean=saved.value("rule", str) == "mean",
        reach=saved.number("reach"),
    )


@inlined
def forecast(state: Mixing, forecasts: Array, record: Array) -> float:
    """The record is the bound, and then the clipped forecasts."""
    bound = record[0] = state.bound[0]
    clipped = record[1 : 1 + forecasts.size]
    for k in range(forecasts.size):
        clipped[k] = 0.0 if math.isnan(forecasts[k]) else clip(forecasts[k], -bound, bound)
    if state.is_mean or not bound > 0.0:
        return dot(state.weights, clipped)
    high = low = 0.0
    for k in range(clipped.size):
        unit = clipped[k] / bound
        high += state.weights[k] * exp(-0.5 * (1.0 - unit) ** 2)
        low += state.weights[k] * exp(-0.5 * (1.0 + unit) ** 2)
    return float(bound * clip(0.5 * math.log(high / low), -1.0, 1.0))


@inlined
def learn(state: Mixing, forecasts: Array, y: float, weight: float, record: Array) -> bool:
    clipped = record[1 : 1 + forecasts.size]
    if state.is_mean:
        _learn_mean(state, clipped, y, weight)
    else:
        if y * y > state.scale[0]:  # never with a stated bound, whose labels were checked
            state.bound[0] = max(abs(y), 2.0 ** (0.5 * np.ceil(math.log2(y * y))))
            state.scale[0] = state.bound[0] ** 2
        _add_losses(state, clipped, clip(y, -record[0], record[0]), weight)
    _reweigh(state)
    _remember(state)
    return False


@inlined
def _learn_mean(state: Mixing, clipped: Array, y: float, weight: float) -> None:
    """The scale grows only in a round whose loss passes the mix loss, and never past an error."""
    loss = weight * (y - dot(state.weights, clipped)) ** 2
    before = _reweigh(state)
    largest = _add_losses(state, clipped, y, weight)
    gap, scale = loss - (_reweigh(state) - before), state.scale[0]
    state.scale[0] = clip(scale + _CAUTION * gap, scale, max(scale, largest))
    state.bound[0] = max(state.bound[0], state.reach * abs(y))
    least = _least(state.losses)
    for k in range(state.losses.size):  # or one vast early loss would round the later ones away
        state.losses[k] -= least


@inlined
def _add_losses(state: Mixing, clipped: Array, y: float, weight: float) -> float:
    """Returns the largest."""
    largest = 0.0
    for k in range(clipped.size):
        loss = weight * (y - clipped[k]) ** 2
        state.losses[k] += loss
        largest = max(largest, loss)
    return largest


@inlined
def _least(losses: Array) -> float:
    least = math.inf
    for loss in losses:
        least = min(least, loss)
    return least


@inlined
def _reweigh(state: Mixing) -> float:
    """Set the weights, and return the losses' soft minimum, whose rise is the mix loss."""
    losses, weights, temperature = state.losses, state.weights, 2.0 * state.scale[0]
    least = _least(losses)
    for k in range(losses.size):
        lag = (losses[k] - least) / temperature if losses[k] > least else 0.0
        weights[k] = exp(state.log_prior[k] - lag)
    mass = total(weights)
    set_scaled(weights, 1.0 / mass, weights)
    return float(least - temperature * math.log(mass))


@inlined
def _remember(state: Mixing) -> None:
    history, n_rows, stride = state.history, state.n_rows, state.stride
    n_rows[0] += 1
    if n_rows[0] == len(history) * stride[0]:
        for i in range(len(history) // 2):
            set_scaled(history[i], 1.0, history[2 * i])
        stride[0] *= 2
    if n_rows[0] % stride[0] == 0:
        set_scaled(history[n_rows[0] // stride[0]], 1.0, state.weights)


run = block_kernel(forecast, learn)
