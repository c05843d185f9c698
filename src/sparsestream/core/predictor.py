"""A learner's forecast rule at one moment, without its past rows."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from sparsestream.core.arrays import Array


class Predictor(Protocol):
    @property
    def nbytes(self) -> int: ...

    def predict(self, X: Array) -> Array:
        """Forecasts for dense rows, which may be wider than the rows learnt so far."""


class Trace(NamedTuple):
    """The rules before each of some rows, which differ from ``rule`` only in one vector.

    That is a linear rule's coefficients and then its intercept, or the weights of particles.
    """

    rule: Predictor
    vectors: Array  # a row for each rule


@runtime_checkable
class Traceable(Protocol):
    """A learner that notes its rules in compiled code, for `CesaroAverage`."""

    def _learn_traced(self, X: Array, y: Array, weights: Array) -> Trace | None:
        """Learn one or more of the first rows, or none if these parameters allow no trace."""


@dataclass(frozen=True)
class LinearPredictor:
    """``coef . x + intercept``, cut to ``[low, high]``."""

    coef: Array
    intercept: float = 0.0
    low: float = -math.inf
    high: float = math.inf

    @property
    def nbytes(self) -> int:
        return self.coef.nbytes

    def predict(self, X: Array) -> Array:
        # Unlike a matrix product's, vecdot's rounding does not depend on the other rows.
        margins: Array = np.vecdot(X[:, : self.coef.shape[-1]], self.coef)
        return np.clip(margins + self.intercept, self.low, self.high)
