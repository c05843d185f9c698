"""The linear learner with grown terms beside it.

The terms reach the linear learner as one more column, their weighted sum. It is added when the
first term is found, and is zero before. So a stream without terms is forecast exactly as by the
linear learner alone, and the learner weighs the terms by forecasts that they really made.
"""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from sparsestream.core import quantiles
from sparsestream.core.arrays import Array, Flags, Indices, Rows, leaves
from sparsestream.core.order import canonical_order
from sparsestream.core.steps import Block
from sparsestream.core.threads import one_blas_thread
from sparsestream.learners.default.model import LONG, LinearModel
from sparsestream.learners.default.rows import RECORD_SIZE
from sparsestream.learners.default.rule import Rule
from sparsestream.learners.terms.fit import TermFit
from sparsestream.learners.terms.grower import Grower
from sparsestream.learners.terms.rows import take_rows, with_column
from sparsestream.learners.terms.tuning import TUNING

Value = TypeVar("Value", bound=np.generic)

_MOST_STEPS = 2**13  # of a stretch, whose rows are copied
_MOST_CELLS = 2**21
_FEW_ROWS = 32  # a block of no more is copied whole


class GrownRule(NamedTuple):
    """The forecast at one moment."""

    linear: Rule
    part: TermFit
    column: int  # the terms' column among the linear learner's, or -1

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in leaves(self))

    @property
    def strength(self) -> float:
        """The linear learner's coefficient of the terms' part."""
        if self.column < 0:
            return 0.0
        return float(self.linear.coef[self.linear.screen.places[self.column]])

    def widen(self, X: Rows) -> Rows:
        return X if self.column < 0 else with_column(X, self.column, self.part.predict(X))

    def predict(self, X: Rows) -> Array:
        if self.column < 0:
            return self.linear.predict(X)
        n_rows, forecasts = X.shape[0], np.empty(X.shape[0])
        for first in range(0, n_rows, step := _stretch(X)):
            rows = np.arange(first, min(first + step, n_rows))
            forecasts[rows] = self.linear.predict(self.widen(take_rows(X, rows)))
        return forecasts


@dataclass
class GrownModel:
    linear: LinearModel
    grower: Grower | None  # None keeps the model linear

    @property
    def column(self) -> int:
        return self.linear.offset

    @property
    def part(self) -> TermFit:
        return self.grower.part if self.grower else TermFit.empty()

    def rule(self) -> GrownRule:
        """It shares arrays with the model."""
        return GrownRule(self.linear.rule(), self.part, self.column)

    def freeze(self) -> GrownRule:
        return deepcopy(self.rule())

    def to_linear(self, features: Indices) -> Indices:
        """The linear learner's numbers for these features."""
        return features + (features >= self.column) if self.column >= 0 else features

    def by_feature(self, values: NDArray[Value]) -> NDArray[Value]:
        """Values for the linear learner's columns, without that of the terms."""
        return np.delete(values, self.column) if self.column >= 0 else values

    def add_features(self, zero_past: Flags) -> None:
        if self.grower and self.grower.n_rows:
            first = len(self.linear.state.screen.places) - (self.column >= 0)
            unknown = (first + np.flatnonzero(~zero_past)).tolist()
            self.grower.sample.since |= dict.fromkeys(unknown, self.grower.n_rows)
        self.linear.add_features(zero_past)

    def force(self, features: Indices) -> None:
        self.linear.force(self.to_linear(features))

    def fit(self, X: Rows, y: Array, weights: Array) -> None:
        """Learn a first batch, whose order means nothing."""
        order = canonical_order(X, y, weights)
        steps = np.column_stack([order, ~order]).ravel()
        block = Block(X, y, weights, steps, np.zeros((1, RECORD_SIZE)), np.empty(len(y)))
        with self.linear.batch():
            self.run(block, is_batch=True)
            if self.grower and self.grower.n_rows >= TUNING.first_round:
                self._advance(self.grower, is_batch=True)

    def run(self, block: Block, is_batch: bool = False) -> None:
        """Take the steps in stretches, within each of which the terms stay as they are."""
        grower, steps, position = self.grower, block.steps, 0
        if grower is None:
            self.linear.run(block)
            return
        if len(steps) <= 2 and len(block.y) == 1 and (steps[:1] == 0).all():
            self._run_one(grower, block)
            position = len(steps)
        is_forecast = np.zeros(len(block.y) * (position < len(steps)), bool)
        while True:
            if grower.n_rows >= grower.due:
                self._advance(grower, is_batch)
            if position == len(steps):
                return
            copied = max(grower.sample.rate, 1 / 16) if self.column < 0 else 1  # of the rows
            ahead = steps[position : position + int(_stretch(block.X) / copied)]
            learning = np.flatnonzero(ahead < 0)[: grower.due - grower.n_rows]
            if len(learning) == grower.due - grower.n_rows:
                ahead = ahead[: learning[-1] + 1]
            self._run_stretch(grower, block._replace(steps=ahead), ~ahead[learning], is_forecast)
            position += len(ahead)

    def _run_one(self, grower: Grower, block: Block) -> None:
        """Forecast one row and perhaps learn it, at less cost than `_run_stretch`."""
        given = self._run_linear(block)
        if len(block.steps) == 2 and block.steps[1] < 0:
            if grower.sample.wants(grower.n_rows):
                notes = block.y.copy(), block.weights.copy(), block.forecasts.copy(), given
                grower.sample.add(block.X, np.arange(1), np.array([grower.n_rows]), *notes)
            grower.n_rows += 1

    def _run_stretch(
        self, grower: Grower, block: Block, learnt: Indices, is_forecast: Flags
    ) -> None:
        X, y, weights, steps, records, forecasts = block
        numbers = grower.n_rows + np.arange(len(learnt))
        grower.n_rows += len(learnt)
        wanted = grower.sample.wants(numbers)
        rows, forecast = learnt[wanted], steps[steps >= 0]
        earlier = records[rows % len(records), quantiles.FORECAST] if len(rows) else np.zeros(0)
        if self.column < 0:
            self.linear.run(block)
            given = np.zeros(len(rows))
        elif len(y) <= _FEW_ROWS:
            given = self._run_linear(block)[rows]
        else:
            touched, places = np.unique(np.where(steps >= 0, steps, ~steps), return_inverse=True)
            own = Block(
                take_rows(X, touched),
                y[touched],
                weights[touched],
                np.where(steps >= 0, places, ~places),
                records[touched % len(records)],
                np.empty(len(touched)),
            )
            given, places = self._run_linear(own)[touched.searchsorted(rows)], places[steps >= 0]
            forecasts[forecast] = own.forecasts[places]
            # Of the rows that share a record, the last one forecast has it.
            slots, last = np.unique(forecast[::-1] % len(records), return_index=True)
            records[slots] = own.records[places[::-1][last]]
        is_forecast[forecast] = True
        if len(rows):
            issued = np.where(is_forecast[rows], forecasts[rows], earlier)
            grower.sample.add(X, rows, numbers[wanted], y[rows], weights[rows], issued, given)

    def _run_linear(self, block: Block) -> Array:
        """Run the block with the terms' column, which is returned."""
        if self.column < 0:
            self.linear.run(block)
            return np.zeros(len(block.y))
        given = self.part.predict(block.X)
        self.linear.run(block._replace(X=with_column(block.X, self.column, given)))
        return given

    def _advance(self, grower: Grower, is_batch: bool) -> None:
        pays = not len(grower.part.weights) or self.rule().strength > TUNING.least_strength
        with one_blas_thread():
            grower.advance(
                lambda: self.by_feature(self.linear.inclusion()),
                pays,
                1 - self.linear.weight(LONG),
                is_batch,
            )
        if self.column < 0 and len(grower.part.weights):
            column = len(self.linear.state.screen.places)
            self.linear.add_features(np.ones(1, bool))
            self.linear.set_offset(column)


def _stretch(X: Rows) -> int:
    """How many rows may be copied at a time."""
    cells = X.shape[1] if isinstance(X, np.ndarray) else len(X.values) // max(X.shape[0], 1)
    return min(_MOST_STEPS, _MOST_CELLS // (cells + 1) + 1)
