"""One model following one target of one series, with the rows that wait for their labels."""

from __future__ import annotations

import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from sparsestream.core import quantiles
from sparsestream.core.arrays import Array, Flags, Indices
from sparsestream.core.estimator import OnlineRegressor
from sparsestream.core.steps import interleave
from sparsestream.errors import InputError
from sparsestream.jobs.models import takes_missing
from sparsestream.jobs.pending import Pending
from sparsestream.jobs.scaling import CONSTANT, Scaling
from sparsestream.tables.batch import Batch, Births, Coded, RowError
from sparsestream.tables.history import find

_TRACED_FEATURES = 40


class Rules(NamedTuple):
    horizon: int  # a label is learnt before the forecast this many steps later, and no sooner
    patience: int  # how many steps a row waits for its label
    level: float
    refresh: bool = False  # forecast the last unlabelled rows anew when they come again


class Snapshot(NamedTuple):
    row: int
    features: Indices
    importance: Array


@dataclass
class Totals:
    """Sums over the rows learnt."""

    rows: int = 0
    squared_error: float = 0.0
    absolute_error: float = 0.0
    intervals: int = 0
    covered: int = 0
    expired: int = 0

    def add(self, report: Array) -> None:
        actual, forecast, lower, upper = report.T
        self.rows += len(report)
        self.squared_error += float(np.square(actual - forecast).sum())
        self.absolute_error += float(np.abs(actual - forecast).sum())
        self.intervals += int(np.isfinite(lower).sum())
        self.covered += int(((lower <= actual) & (actual <= upper)).sum())


@dataclass
class Track:
    """With a ``scaler``, the model sees standardised features, a constant and a centred target."""

    model: OnlineRegressor[Any]
    target: int
    scaler: Scaling | None
    calibration: quantiles.Calibration = field(default_factory=quantiles.init)
    pending: Pending | None = None
    totals: Totals = field(default_factory=Totals)
    trace: list[Snapshot] | None = None  # if a list, it gets a snapshot now and then
    n_rows: int = 0

    @property
    def n_pending(self) -> int:
        return len(self.pending.keys) if self.pending else 0

    @property
    def takes_sparse(self) -> bool:
        return self.model._takes_sparse

    @property
    def gives_inclusion(self) -> bool:
        return hasattr(type(self.model), "inclusion_")

    def receive(self, again: Batch, differenced: bool, level: float) -> tuple[Flags, Array]:
        """Take the labels of rows that come again. Returns which were pending, and their report."""
        if (pending := self.pending) is None:
            return np.zeros(again.n_rows, bool), np.zeros((0, 4))
        positions = find(again.keys, pending.keys)
        found = positions >= 0
        unlabelled = np.flatnonzero(found)[np.isnan(pending.levels[positions[found]])]
        rows, weights = positions[unlabelled], again.weights[unlabelled]
        pending.places[rows] = again.places[unlabelled]
        pending.levels[rows] = again.values[unlabelled, self.target]
        pending.weights[rows] = np.where(np.isnan(weights), pending.weights[rows], weights)
        if differenced:
            successors = find(pending.steps[rows] + 1, pending.steps)
            pending.bases[successors[successors >= 0]] = pending.levels[rows[successors >= 0]]
        return found, pending.report(positions[found], level)

    def withdraw(self, keys: Indices) -> None:
        """Forget the forecasts of rows that are about to be forecast anew."""
        if self.pending is not None:
            self.pending = self.pending.take(~np.isin(self.pending.keys, keys))
        if self.scaler:
            self.scaler.withdraw(len(keys))
        self.n_rows -= len(keys)

    def advance(self, coded: Coded, rules: Rules) -> Array:
        """Forecast new rows, learning each label as it falls due, and report on them."""
        births = coded.births
        if not self.model.__sklearn_is_fitted__():
            first, births = births.split(1)
            self._add_features(first)
        rows = self._enlist(coded)
        report = self._run(rows, len(coded.steps), int(coded.steps[-1]), births, rules)
        self.n_rows += len(report)
        return report

    def settle(self, next_step: int, rules: Rules) -> None:
        """Learn the labels that a forecast at ``next_step`` may know."""
        if self.pending is not None:
            no_births = Births(np.zeros(0, np.int64), [], np.zeros(0, bool), [])
            self._run(self.pending, 0, next_step, no_births, rules)

    def influence(self) -> tuple[Array, Array] | None:
        """Each feature's importance, and its weight in the table's units, if the model is linear.

        Importance is the probability of inclusion, or else the size of the model's own weight.
        """
        if (weights := getattr(self.model, "coef_", None)) is None:
            return None
        importance = getattr(self.model, "inclusion_", np.abs(weights))
        if self.scaler is None:
            return importance, weights
        return importance[1:], weights[1:] / self.scaler.moments.deviations[: len(weights) - 1]

    def _enlist(self, coded: Coded) -> Pending:
        """The pending rows, widened, and then the new ones."""
        X, zero_past, n_new = coded.X, coded.births.zero_past, len(coded.steps)
        missing_ok = takes_missing(self.model)
        if self.scaler:
            X = self.scaler.features(coded)
        elif not (missing_ok or issparse(X)):
            X = self._complete(coded)
        new = Pending(
            coded.places,
            coded.keys,
            coded.steps,
            coded.weights,
            coded.levels[:, self.target],
            coded.bases[:, self.target],
            centres=np.zeros(n_new),
            X=X,
            records=np.zeros((n_new, self.model.record_size)),
            announced=np.zeros((n_new, quantiles.RECORD_SIZE)),
        )
        if self.pending is None:
            return new
        past = np.where(zero_past | (not missing_ok), 0.0, np.nan)
        return self.pending.widened(past).joined(new)

    def _complete(self, coded: Coded) -> Array:
        """The features with a past of zero. A missing cell of one that exists is refused."""
        X, births = coded.X, coded.births
        missing = np.isnan(X)
        if not missing.any():
            return np.asarray(X)
        starts = np.append(np.zeros(X.shape[1] - len(births.rows)), births.rows)
        for row, j in np.argwhere(missing & (np.arange(len(X))[:, None] >= starts))[:1]:
            raise RowError(
                coded.places[row],
                None,
                f"{coded.names[j]!r} is missing, and {type(self.model).__name__} takes no missing "
                "cells. Use SparseRegressor, or give --standardise to fill them with the mean.",
            )
        return np.where(missing, 0.0, X)

    def _run(self, rows: Pending, n_new: int, now: int, births: Births, rules: Rules) -> Array:
        first = len(rows.steps) - n_new
        labels = rows.levels - rows.bases
        labelled = ~np.isnan(labels + rows.weights)
        weights = np.where(labelled, rows.weights, 0.0)
        origins = np.append(rows.steps[first:], now) - rules.horizon
        known = np.searchsorted(rows.steps, origins, side="right")
        steps = interleave(known, weights > 0, first)
        learnt = ~steps[steps < 0]
        if self.scaler:
            rows.centres[first:] = self.scaler.centres(labels[learnt], weights[learnt], steps)
            weights[np.isnan(rows.centres)] = 0.0  # an uncentred label would upset the model
        centres = np.nan_to_num(rows.centres)
        forecasts = self._drive(rows, labels - centres, weights, steps, births)
        quantiles.calibrate(self.calibration, forecasts + centres, labels, steps, rows.announced)
        self.totals.add(rows.report(learnt, rules.level))
        undue = np.arange(len(labels)) >= known[-1]
        stays = np.where(labelled, undue, now - rows.steps <= rules.patience)
        self.totals.expired += int((~stays & np.isnan(rows.levels)).sum())
        self.pending = rows.take(stays) if stays.any() else None
        return rows.report(slice(first, None), rules.level)

    def _drive(
        self, rows: Pending, y: Array, weights: Array, steps: Indices, births: Births
    ) -> Array:
        """Take the steps, pausing before each new row that brings a feature or is traced."""
        forecasts = np.full(len(y), np.nan)
        forecasting = np.flatnonzero(steps >= 0)

        def run(some: Indices) -> None:
            if not len(some):
                return
            touched = np.where(some >= 0, some, ~some)
            low, width = touched.min(), self.model.n_features_in_
            span = slice(low, touched.max() + 1)
            shifted = np.where(some >= 0, some - low, some + low)
            X, records = rows.X[span, :width], rows.records[span]
            try:
                made = self.model.run_steps(X, y[span], shifted, records, weights[span])
            except InputError as error:
                if match := re.fullmatch(r"Row (\d+)[:,] (.*)", str(error)):
                    raise RowError(rows.places[span][int(match[1])], None, match[2]) from None
                raise
            forecasts[some[some >= 0]] = made[shifted[some >= 0]]

        marks = _marks(self.n_rows, 0 if self.trace is None else len(forecasting))
        start = 0
        for row in np.union1d(births.rows, marks).tolist():
            run(steps[start : forecasting[row]])
            start = forecasting[row]
            born, births = births.split(row + 1)
            if born.names:
                self._add_features(born)
            if (
                self.trace is not None
                and row in marks
                and (now := self.snapshot(self.n_rows + row))
            ):
                self.trace.append(now)
        run(steps[start:])
        return forecasts

    def _add_features(self, born: Births) -> None:
        kept = [name for name in born.always if name in born.names]
        if kept and "always_include" in (parameters := self.model.get_params(deep=False)):
            self.model.set_params(always_include=[*(parameters["always_include"] or ()), *kept])
        zero_past: dict[Hashable, bool] = {}
        if self.scaler and not self.model.__sklearn_is_fitted__():
            zero_past[CONSTANT] = False
        self.model.add_features(
            zero_past | dict(zip(born.names, born.zero_past.tolist(), strict=True))
        )

    def snapshot(self, row: int) -> Snapshot | None:
        """The features that matter most now."""
        if (influence := self.influence()) is None:
            return None
        top = np.argsort(-influence[0], kind="stable")[:_TRACED_FEATURES]
        return Snapshot(row, top, influence[0][top])


def _marks(start: int, n_rows: int) -> Indices:
    """Which of the next rows are traced: every 8th at first, then 8 for each doubling."""
    numbers = np.arange(start, start + n_rows)
    spacing = 1 << np.maximum(3, np.frexp(numbers)[1].astype(np.int64) - 4)
    return np.flatnonzero((numbers % spacing == 0) & (numbers > 0))
