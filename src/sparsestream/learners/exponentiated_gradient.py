"""Exponentiated gradient with positive and negative weights, EG+-."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sparsestream.core import arrays
from sparsestream.core.arrays import Array, Flags, padded
from sparsestream.core.estimator import OnlineRegressor
from sparsestream.core.kernel import inlined, kernel, vectorised
from sparsestream.core.lasting import Lasting
from sparsestream.core.operators import add_scaled, clip, dot, exp, largest_size, set_scaled, total
from sparsestream.core.parameters import check_number
from sparsestream.core.predictor import LinearPredictor, Trace
from sparsestream.core.steps import Block, block_kernel
from sparsestream.errors import RowError

_LASTING = (
    "radius",
    "temperature",
    "largest_label",
    "largest_cell",
    "stretch",  # the logarithm of an adaptive radius, over the least one that could fit
    "slopes",  # the root of the summed squares of the loss's slopes in the radius
)
_SCALARS = np.dtype([(name, np.float64) for name in (*_LASTING, "normaliser")], align=True)

_STRETCH_RATE = 1 / 3
_MOST_STRETCH = 15.0


class State(NamedTuple):
    """The 2d weights are exp(+-descent / temperature), over the normaliser."""

    descent: Array  # (d,) minus the sum of the gradients
    difference: Array  # (d,) each feature's positive weight minus its negative one
    mass: Array  # (d,) and their sum
    scalars: NDArray[Any]  # (1,) a record
    adapts_rate: bool
    adapts_radius: bool


@vectorised
def _weighted_squares(weights: Array, x: Array) -> float:
    result = 0.0
    for j in range(x.size):
        result += weights[j] * x[j] * x[j]
    return result


@kernel
def _reweigh(state: State) -> None:
    descent, difference, mass, now = state.descent, state.difference, state.mass, state.scalars[0]
    rate = 1.0 / max(now.temperature, 1e-300)
    top = largest_size(descent)
    product = exp(-2.0 * rate * top)  # of any feature's two weights, which saves an exp each
    for j in range(descent.size):
        larger = exp(rate * (abs(descent[j]) - top))
        smaller = product / (larger + 1e-300)
        difference[j] = (larger - smaller) * np.sign(descent[j])
        mass[j] = larger + smaller
    now.normaliser = max(total(mass), 1.0)


@inlined
def _gap(state: State, x: Array, mean: float, largest: float, slope: float) -> float:
    """A bound on how far this round's linear loss passes its mix loss, per unit of radius."""
    now, reach = state.scalars[0], abs(slope) * largest
    if not reach < 4.0 * now.temperature:
        return 2.0 * reach
    step = reach / now.temperature
    hoeffding: float = 0.5 * reach * step
    if step > 2.0 or largest**2 == 0.0:
        return hoeffding
    # Bernstein's bound, with 2 (e^2s - 1 - 2s) / (2s)^2 <= e^s for s <= 2.
    variance: float = _weighted_squares(state.mass, x) / now.normaliser - mean * mean
    return hoeffding * clip(variance / largest**2 * exp(step), 0.0, 1.0)


@inlined
def _adapt_radius(now: Any, slope: float) -> None:
    """One AdaGrad step on the radius's logarithm, above the least radius that could fit."""
    if slope:
        now.slopes = math.hypot(now.slopes, slope)
        stretch = now.stretch - _STRETCH_RATE * slope / now.slopes
        now.stretch = clip(stretch, 0.0, _MOST_STRETCH)
    least = now.largest_label / max(now.largest_cell, 1e-100)
    now.radius = least * exp(now.stretch)


@inlined
def forecast(state: State, x: Array, record: Array) -> float:
    now = state.scalars[0]
    return float(now.radius * (dot(state.difference, x) / now.normaliser))


@inlined
def learn(state: State, x: Array, y: float, weight: float, record: Array) -> bool:
    now = state.scalars[0]
    mean = dot(state.difference, x) / now.normaliser
    largest = largest_size(x) if state.adapts_rate else 0.0
    if state.adapts_radius and (abs(y) > now.largest_label or largest > now.largest_cell):
        now.largest_label = max(now.largest_label, abs(y))
        now.largest_cell = max(now.largest_cell, largest)
        _adapt_radius(now, 0.0)
    slope = 2.0 * weight * (now.radius * mean - y)
    if state.adapts_radius:
        _adapt_radius(now, slope * mean)
    if state.adapts_rate:
        now.temperature += _gap(state, x, mean, largest, slope) / math.log(2 * max(x.size, 1))
    add_scaled(state.descent, -slope, x)
    _reweigh(state)
    return False


run = block_kernel(forecast, learn)


@kernel
def _trace(state: State, X: Array, y: Array, weights: Array, rules: Array) -> None:
    now = state.scalars[0]
    for t in range(len(y)):
        set_scaled(rules[t, :-1], now.radius / now.normaliser, state.difference)
        learn(state, X[t], y[t], weights[t], rules[t])


class ExponentiatedGradient(OnlineRegressor[State]):
    r"""Multiplicative updates on an l1 ball, whose regret grows only as the logarithm of d.

    With :math:`\theta` minus the sum of the past gradients, radius W and temperature :math:`\tau`,

    .. math:: w_j = W \frac{\sinh(\theta_j / \tau)}{\sum_i \cosh(\theta_i / \tau)}.

    A row costs :math:`O(d)`, zeros included, and no weight is exactly 0. There is no intercept and
    no scaling, so a feature with small values is learnt slowly.

    Parameters
    ----------
    radius : float, optional
        W. By default it follows the gradient, from the largest label over the largest cell, and
        then no bound is proved.
    feature_bound : float, optional
        X; a cell outside it is an error. With ``radius`` it fixes :math:`\tau = 2 W X^2`, which
        loses at most :math:`2 W^2 X^2 \ln 2d` on a noise-free target in the ball. Otherwise
        :math:`\tau` grows with the errors, which also copes with noise.

    Attributes
    ----------
    coef_ : array of shape (d,)

    References
    ----------
    Kivinen and Warmuth (1997), Exponentiated gradient versus gradient descent for linear
    predictors. The adaptive temperature is AdaHedge's: de Rooij, van Erven, Grunwald and Koolen
    (2014), Follow the leader if you can, hedge if you must.

    Examples
    --------
    >>> model = ExponentiatedGradient(radius=1, feature_bound=1)
    >>> model.fit([[1, 1], [1, -1]] * 20, [1, 1] * 20).coef_.round(1).tolist()
    [1.0, 0.0]
    """

    _learns_from_records = False

    def __init__(self, *, radius: float | None = None, feature_bound: float | None = None) -> None:
        self.radius = radius
        self.feature_bound = feature_bound

    @property
    def coef_(self) -> Array:
        (now,) = self._fitted_state.scalars
        coef: Array = now["radius"] / now["normaliser"] * self._state.difference
        return coef

    def _init(self, n_features: int) -> State:
        check_number("radius", self.radius, above=0, at_most=1e50, also=(None,))
        check_number("feature_bound", self.feature_bound, above=0, at_most=1e100, also=(None,))
        scalars = np.zeros(1, _SCALARS)
        scalars["radius"] = self.radius or 0.0
        scalars["temperature"] = 2.0 * scalars["radius"] * float(self.feature_bound or 0.0) ** 2
        adapts = self.radius is None or self.feature_bound is None
        descent, difference, mass = (np.zeros(n_features) for _ in range(3))
        state = State(descent, difference, mass, scalars, adapts, self.radius is None)
        _reweigh(state)
        return state

    def _grow(self, zero_past: Flags) -> State:
        old = self._state
        descent, difference, mass = (padded(array, len(zero_past)) for array in old[:3])
        state = State(descent, difference, mass, old.scalars.copy(), *old[4:])
        _reweigh(state)
        return state

    def _check(self, block: Block) -> None:
        X, bound = arrays.dense(block.X), self.feature_bound
        if bound is None or largest_size(X.ravel()) <= bound:
            return
        learnt = (block.weights > 0) & ~np.isnan(block.y)
        for row, column in np.argwhere((np.abs(X) > bound) & learnt[:, None]):
            raise RowError(
                int(row) - self._n_withheld,
                list(self._names or ())[column] if column < len(self._names or ()) else int(column),
                f"the value {X[row, column]:g} is outside feature_bound={bound:g}, which voids the "
                "guarantee. Raise feature_bound, or leave it as None to adapt.",
            )

    def _run(self, block: Block) -> None:
        run(self._state, block, 0)

    def _freeze(self) -> LinearPredictor:
        return LinearPredictor(self.coef_)

    def _learn_traced(self, X: Array, y: Array, weights: Array) -> Trace:
        rules = np.zeros((len(y), X.shape[1] + 1))
        _trace(self._state, X, y, weights, rules)
        return Trace(LinearPredictor(rules[0, :-1]), rules)

    def _lasting(self) -> dict[str, Any]:
        scalars = {name: self._state.scalars[name].item() for name in _LASTING}
        return {"descent": self._state.descent} | scalars

    def _resume(self, lasting: Lasting) -> State:
        state = self._init(self.n_features_in_)
        state.descent[:] = lasting.array("descent", self.n_features_in_)
        for name in _LASTING:
            state.scalars[name] = lasting.number(name)
        _reweigh(state)
        return state

    @classmethod
    def _examples(cls) -> list[Self]:
        return [cls(), cls(radius=4), cls(radius=4, feature_bound=1)]
