"""One learner following one target, with what its forecasts left for their labels."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sparsestream.core import quantiles
from sparsestream.core.arrays import Array, Flags, Indices
from sparsestream.core.estimator import OnlineRegressor
from sparsestream.engine.widening import Widening
from sparsestream.errors import RowError
from sparsestream.learners.default import suspect_cells

Learner = OnlineRegressor[Any]


class Queue(NamedTuple):
    """Rows that are being forecast, after those whose labels are not yet due."""

    rows: Indices  # in the table, for messages
    steps: Indices
    X: Any  # dense or sparse
    labels: Array  # (n, targets), NaN where there is nothing to learn
    centres: Array  # (n, targets) what is added to the learner's forecast
    weights: Array


class Snapshot(NamedTuple):
    """The features that mattered most at a row of the series."""

    row: int
    features: Indices
    importance: Array
    weights: Array


def calibrates_itself(model: Learner) -> bool:
    """Whether its records begin with those of `core.quantiles`."""
    return hasattr(model, "predict_interval")


def takes_missing(model: Learner) -> bool:
    return model._takes_missing


@dataclass
class Track:
    model: Learner
    target: int
    records: Array  # the learner's, for each row of the queue
    announced: Array  # the calibration's, for a learner that has none of its own
    calibration: Any
    widening: Widening = field(default_factory=Widening)
    trace: list[Snapshot] = field(default_factory=list)

    @classmethod
    def start(cls, model: Learner, target: int, is_final: bool = True) -> Track:
        """Unless the learner's forecast ``is_final``, its own quantiles are of no use."""
        own = is_final and calibrates_itself(model)
        announced = np.zeros((0, 0 if own else quantiles.RECORD_SIZE))
        records = np.zeros((0, model.record_size))
        return cls(model, target, records, announced, None if own else quantiles.init())

    def add_features(self, zero_past: Mapping[Hashable, bool], always: list[Hashable]) -> None:
        if always and "always_include" in (parameters := self.model.get_params(deep=False)):
            self.model.set_params(always_include=[*(parameters["always_include"] or ()), *always])
        self.model.add_features(zero_past)

    def make_room(self, n_rows: int) -> None:
        self.records, self.announced = (
            np.vstack([part, np.zeros((n_rows, part.shape[1]))])
            for part in (self.records, self.announced)
        )

    def keep(self, rows: Flags) -> None:
        self.records, self.announced = self.records[rows], self.announced[rows]

    def run(self, queue: Queue, order: Order) -> Array:
        """Take some steps, and return the learner's own forecasts where they ask for one."""
        rows, k = order.rows, self.target
        centres, records = queue.centres[rows, k], self.records[rows]
        X = queue.X[rows, : self.model.n_features_in_]
        weights = np.nan_to_num(queue.weights[rows])
        try:
            made = self.model.run_steps(
                X, queue.labels[rows, k] - centres, order.steps, records, weights
            )
        except RowError as error:
            raise RowError(int(queue.rows[rows][error.row]), error.column, error.problem) from None
        self.records[rows] = records
        forecasts: Array = made[order.steps[order.steps >= 0]]
        return forecasts

    def quantiles(self, queue: Queue, steps: Indices, forecasts: Array, levels: Array) -> Array:
        """Of the queue's last rows, whose forecasts these are, once all ``steps`` are taken."""
        first, labels = len(queue.steps) - len(forecasts), queue.labels[:, self.target].copy()
        if self.calibration is None:
            return quantiles.at_levels(self.records[first:], levels)
        steps = steps[(steps >= 0) | ~np.isnan(labels[np.where(steps >= 0, steps, ~steps)])]
        made = np.append(np.zeros(first), forecasts)
        quantiles.calibrate(self.calibration, made, labels, steps, self.announced)
        return quantiles.at_levels(self.announced[first:], levels)

    def suspects(self, first: int) -> Indices:
        """For the rows from ``first`` on: a feature that was absurd, and one that was missed."""
        if calibrates_itself(self.model):
            return np.column_stack(suspect_cells(self.records[first:]))
        return np.full((len(self.records) - first, 2), -1)


class Order(NamedTuple):
    """Steps, as `run_steps` takes them, over just the rows of a queue that they touch."""

    rows: slice | Indices
    steps: Indices

    @classmethod
    def of(cls, steps: Indices) -> Order:
        touched = np.where(steps >= 0, steps, ~steps)
        low, high = int(touched.min()), int(touched.max()) + 1
        if high - low <= 2 * len(steps):
            return cls(slice(low, high), np.where(steps >= 0, steps - low, steps + low))
        rows, places = np.unique(touched, return_inverse=True)
        return cls(rows, np.where(steps >= 0, places, ~places))
