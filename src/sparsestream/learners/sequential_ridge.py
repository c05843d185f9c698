"""The forecaster of Vovk, Azoury and Warmuth."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from sparsestream.core.arrays import Array, Flags, padded
from sparsestream.core.estimator import OnlineRegressor
from sparsestream.core.kernel import kernel
from sparsestream.core.lasting import Lasting
from sparsestream.core.limits import check_memory
from sparsestream.core.operators import set_scaled
from sparsestream.core.parameters import check_number
from sparsestream.core.steps import Block, row_of
from sparsestream.core.triangular import Factor, sweep


class State(NamedTuple):
    factor: Factor  # of the past rows, after d rows that stand for the penalty
    scratch: Array  # (d,) the row, as the sweep leaves it


def describe(factor: Factor) -> dict[str, Any]:
    return {"upper": factor.upper, "scales": factor.scales, "labels": factor.labels}


def restore(saved: Lasting, d: int) -> Factor:
    return Factor(saved.array("upper", d, d), saved.array("scales", d), saved.array("labels", d))


@kernel
def run(state: State, block: Block) -> None:
    """A row that is learnt straight after its forecast takes one pass over the factor, not two."""
    X, y, weights, steps, _, forecasts = block
    position = 0
    while position < steps.size:
        step = steps[position]
        i = step if step >= 0 else ~step
        both = step >= 0 and position + 1 < steps.size and steps[position + 1] == ~i
        weight = weights[i] if both or step < 0 else 0.0
        set_scaled(state.scratch, 1.0, row_of(X, i))
        ridge, leverage = sweep(state.factor, state.scratch.size, state.scratch, y[i], weight)
        if step >= 0:
            forecasts[i] = ridge / (1.0 + leverage)
        position += 1 + both


@dataclass(frozen=True)
class RidgePredictor:
    factor: Factor

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.factor)

    def predict(self, X: Array) -> Array:
        upper, scales, labels = self.factor
        cells = solve_triangular(upper, X[:, : len(upper)].T, trans="T", check_finite=False).T
        forecasts: Array = cells @ labels / (1 + cells**2 @ (1 / scales))
        return forecasts


class SequentialRidge(OnlineRegressor[State]):
    r"""Ridge regression that counts the row to be forecast, with a label of 0, among its rows.

    .. math:: \hat y_t = x_t^\top \Big(\alpha I + \sum_{s \le t} x_s x_s^\top\Big)^{-1}
                         \sum_{s < t} y_s x_s

    On every sequence its loss is at most that of any :math:`u`, plus
    :math:`\alpha \|u\|^2 + \max y^2 \ln \det(I + X^\top X / \alpha)`. That grows as
    :math:`d \ln T` even if few features matter. A row costs :math:`O(d^2)`. There is no intercept
    and no scaling.

    Parameters
    ----------
    alpha : float, default=1.0
        The penalty :math:`\alpha > 0`.
    max_memory : float, default=1e9
        Data whose d x d factor needs more bytes than this is refused.

    Attributes
    ----------
    coef_ : array of shape (d,)
        The ridge fit of the past rows. A forecast is ``coef_ @ x`` over 1 plus x's leverage.

    References
    ----------
    Vovk (2001), Competitive on-line statistics. Azoury and Warmuth (2001), Relative loss bounds
    for on-line density estimation with the exponential family of distributions.

    Examples
    --------
    >>> SequentialRidge().predict_then_learn([[1.0]] * 3, [6.0] * 3).tolist()
    [0.0, 2.0, 3.0]
    """

    _learns_from_records = False

    def __init__(self, alpha: float = 1.0, *, max_memory: float = 1e9) -> None:
        self.alpha = alpha
        self.max_memory = max_memory

    @property
    def coef_(self) -> Array:
        upper, _, labels = self._fitted_state.factor
        return solve_triangular(upper, labels, check_finite=False)

    def _init(self, n_features: int) -> State:
        check_number("alpha", self.alpha, at_least=1e-100, at_most=1e100)
        check_number("max_memory", self.max_memory, above=0)
        return self._widened(Factor(np.eye(0), np.zeros(0), np.zeros(0)), n_features)

    def _grow(self, zero_past: Flags) -> State:
        return self._widened(self._state.factor, len(zero_past))

    def _widened(self, old: Factor, extra: int) -> State:
        d = len(old.upper) + extra
        check_memory(8 * d * d, self.max_memory, f"SequentialRidge with {d} features")
        upper = np.eye(d)
        upper[: d - extra, : d - extra] = old.upper
        scales = padded(old.scales, extra, float(self.alpha))
        return State(Factor(upper, scales, padded(old.labels, extra)), np.zeros(d))

    def _run(self, block: Block) -> None:
        run(self._state, block)

    def _freeze(self) -> RidgePredictor:
        return RidgePredictor(Factor(*map(np.copy, self._state.factor)))

    def _lasting(self) -> dict[str, Any]:
        return describe(self._state.factor)

    def _resume(self, lasting: Lasting) -> State:
        return State(restore(lasting, self.n_features_in_), np.zeros(self.n_features_in_))
