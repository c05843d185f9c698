"""How much wider an interval gets when the lags of its forecast are forecasts themselves."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from sparsestream.core.arrays import Array, Indices
from sparsestream.core.kernel import kernel

_LEAST_GROWTH = 0.01  # of the variance, with each step: the level itself may have moved
_FASTEST_GROWTH = 1.5  # the power of the steps at which a drifting trend's errors grow


@dataclass
class Widening:
    """Errors pass through the model's own weights on the target's lags, as in an autoregression."""

    lags: Indices = field(default_factory=lambda: np.zeros(0, np.int64))
    weights: Array = field(default_factory=lambda: np.zeros(0))  # at the first missing label
    n_missing: int = 0  # labels, in a row
    growths: Array = field(default_factory=lambda: np.zeros(0))  # of the variance, by `n_missing`
    width: float = math.nan  # of the last interval

    def begin(self, lags: Indices, weights: Array, horizon: int) -> None:
        self.lags, self.weights, self.n_missing = np.maximum(lags - horizon + 1, 1), weights, 0
        self.growths = np.zeros(0)

    def next_factor(self, horizon: int) -> float:
        """Count one more missing label, and return the factor of a forecast from its row."""
        self.n_missing += 1
        if self.n_missing >= len(self.growths):  # doubling keeps a long gap's cost linear
            response = np.zeros(horizon + 2 * self.n_missing)
            _respond(response, self.lags, self.weights)
            with np.errstate(over="ignore", invalid="ignore"):
                variances = np.cumsum(response**2)[horizon - 1 :]
                self.growths = variances / variances[0]
        growth = self.growths[self.n_missing]
        most = (1.0 + self.n_missing) ** _FASTEST_GROWTH
        least = math.sqrt(1 + _LEAST_GROWTH * self.n_missing)
        return max(least, math.sqrt(growth)) if growth < most**2 else most

    def widen(self, made: Array, factors: Array, lowest: Array) -> None:
        """Stretch rows of a forecast, its interval's ends and other quantiles, in place."""
        for i in np.flatnonzero(factors > 1).tolist():
            prediction, lower, upper = made[i, :3]
            before = made[i - 1, 2] - made[i - 1, 1] if i else self.width
            factor = factors[i]
            if upper > lower and before * (1 + _LEAST_GROWTH / 2) > factor * (upper - lower):
                factor = before * (1 + _LEAST_GROWTH / 2) / (upper - lower)
            made[i, 1:] = prediction + factor * (made[i, 1:] - prediction)
            if lowest[i] >= 0:
                np.maximum(made[i, 1:], min(lower, 0.0), out=made[i, 1:])
        if len(made):
            self.width = float(made[-1, 2] - made[-1, 1])


@kernel
def _respond(response: Array, lags: Indices, weights: Array) -> None:
    """Fill zeros with an autoregression's response to one error."""
    response[0] = 1.0
    for t in range(1, response.size):
        for j in range(lags.size):
            if lags[j] <= t:
                response[t] += weights[j] * response[t - lags[j]]
