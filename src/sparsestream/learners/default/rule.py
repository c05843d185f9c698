"""The default learner's forecast at one moment, as one rule that is linear but for its bounds."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import numpy as np

from sparsestream.core.arrays import Array, Indices, Rows, leaves
from sparsestream.core.inputs import LARGEST_VALUE
from sparsestream.core.kernel import kernel, vectorised
from sparsestream.core.operators import clip
from sparsestream.core.steps import row_of
from sparsestream.learners.default import cells, screen
from sparsestream.learners.default.correction import LAGS, LARGEST_TERM, TRACKED
from sparsestream.learners.default.rows import RowState


class Explanation(NamedTuple):
    """The parts of one forecast, which sum to it."""

    base: float  # the forecast for a row of mean cells, before corrections
    features: Array  # (d,) each one's coefficient times its cell's departure from the mean
    corrections: float  # what recent errors add
    clipping: float  # what it takes to keep the forecast from being negative


class Rule(NamedTuple):
    """``max(base + corrections + coef . (x - origin), floor)``, with stand-ins in x."""

    screen: screen.Screen
    cells: cells.Cells
    last: Array  # (m,) the last row learnt
    reach: float
    coef: Array  # (m,)
    tracked: Indices  # places whose coefficients have a part that stops at a bound
    tracked_coef: Array  # that part
    bounds: Array  # on either side of the origin
    base: float
    corrections: float
    floor: float

    @classmethod
    def of(cls, state: RowState) -> Self:
        """It shares arrays with the state."""
        status = state.status[0]
        size = np.sqrt(status["noise"] / status["mean_weight"]) if status["noise"] else 0.0
        own = state.corrections[0]
        _, stacked, both = own["weights"] * bool(size)
        stack, tracker = (stacked + both) * own["stack"], both * size * own["tracker"]
        # The stack's terms are the candidates' distances from their mix, so it only reweighs them.
        pull = stack[LAGS:] * size / np.maximum(own["distances"], size or 1) * (status["prior"] > 0)
        weights = status["weights"] * (1 - pull.sum()) + pull
        in_use = own["tracked_scale"] > 0
        tracked, scale = own["tracked"][in_use], own["tracked_scale"][in_use]
        coef, base = weights @ state.coefs, float(weights @ status["intercepts"])
        coef[tracked] += (tracked_coef := tracker[:TRACKED][in_use] * scale)
        if (place := status["offset"]) >= 0:
            coef[place] += 1.0
            base += state.cells.origin[place]
        return cls(
            state.screen._replace(sums=state.screen.sums[:, :1].copy()),
            state.cells,
            state.recent[(status["n_rows"] - 1) % len(state.recent)],
            float(state.tuning[0]["cell_reach"]),
            *(coef, tracked, tracked_coef, LARGEST_TERM / scale, float(base)),
            float(stack[:LAGS] @ own["errors"] + tracker[TRACKED]),
            float(state.calibration[0]["floor"]),
        )

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in leaves(self))

    @property
    def intercept(self) -> float:
        return float(self.base + self.corrections - self.coef @ self.cells.origin)

    def by_feature(self, values: Array) -> Array:
        result = np.zeros(len(self.screen.places))
        result[self.screen.columns] = values
        return result

    def predict(self, X: Rows) -> Array:
        """Dense rows may be wider than the rows learnt."""
        if isinstance(X, np.ndarray):
            X = np.ascontiguousarray(X[:, : len(self.screen.places)])
        return self._apply(X)[0]

    def predict_usual(self, X: Array) -> Array | None:
        """`predict` in one pass over unchecked rows, or None unless all cells are within reach."""
        if X.shape[1:] != self.coef.shape or self.screen.sums.size:
            return None
        origin, low, high, _ = self.cells
        size = np.minimum(self.reach * (high - low), LARGEST_VALUE - np.abs(origin))
        forecasts = np.empty(len(X))
        return forecasts if _apply_usual(self, X, size, forecasts) else None

    def explain(self, X: Rows) -> Explanation:
        """Of the one row in X."""
        forecasts, centred = self._apply(X)
        parts, moved = self.coef * centred, centred[self.tracked]
        parts[self.tracked] += self.tracked_coef * (moved.clip(-self.bounds, self.bounds) - moved)
        unclipped = self.base + self.corrections + parts.sum()
        clipping = float(forecasts[0] - unclipped) if forecasts[0] == self.floor else 0.0
        return Explanation(self.base, self.by_feature(parts), self.corrections, clipping)

    def _apply(self, X: Rows) -> tuple[Array, Array]:
        forecasts, scratch = np.empty(X.shape[0]), np.zeros((3, len(self.coef)))
        _apply(self, X, scratch, forecasts)
        return forecasts, scratch[1]


@vectorised
def _value(rule: Rule, x: Array, origin: Array, size: Array) -> tuple[float, bool]:
    """The forecast, and whether every cell is within ``size`` of the origin."""
    value, unusual, coef = 0.0, 0.0, rule.coef
    for j in range(x.size):
        moved = x[j] - origin[j]
        value += moved * coef[j]
        unusual += 0.0 if abs(moved) <= size[j] else 1.0
    for a in range(rule.tracked.size):
        moved, bound = x[rule.tracked[a]] - origin[rule.tracked[a]], rule.bounds[a]
        value += rule.tracked_coef[a] * (clip(moved, -bound, bound) - moved)
    return max(value + (rule.base + rule.corrections), rule.floor), unusual == 0.0


@kernel
def _apply(rule: Rule, X: Any, scratch: Array, out: Array) -> None:
    for i in range(out.size):
        x = screen.gather(rule.screen, row_of(X, i), scratch[0])
        cells.centre(rule.cells, x, rule.last, rule.reach, scratch[1])
        out[i] = _value(rule, scratch[1], scratch[2], scratch[2])[0]


@kernel
def _apply_usual(rule: Rule, X: Array, size: Array, out: Array) -> bool:
    for i in range(out.size):
        out[i], is_usual = _value(rule, X[i], rule.cells.origin, size)
        if not is_usual:
            return False
    return True
