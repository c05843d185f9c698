"""One model on one series: it forecasts each row, and learns each label when that falls due."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse, vstack
from sklearn.base import clone

from sparsestream.core.arrays import Array, Flags, Indices, with_columns
from sparsestream.core.steps import interleave
from sparsestream.engine.baselines import Baselines, Labels
from sparsestream.engine.caution import Caution
from sparsestream.engine.track import (
    Learner,
    Order,
    Queue,
    Snapshot,
    Track,
    calibrates_itself,
    takes_missing,
)
from sparsestream.errors import RowError, option
from sparsestream.features.columns import Columns
from sparsestream.features.dictionary import Dictionary, NewFeatures
from sparsestream.features.plan import FeaturePlan
from sparsestream.features.transform import Departures, Standardised, Transform
from sparsestream.features.window import Window
from sparsestream.timeline.cursor import Placed
from sparsestream.timeline.observations import has_a_value
from sparsestream.timeline.spec import Spec

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

_TRACED_FEATURES = 40


class Forecasts(NamedTuple):
    """Of consecutive rows."""

    actual: Array  # (n, targets)
    made: Array  # (n, targets, 1 + levels): the forecast, and its quantiles
    informed: Flags  # (n, targets) a label was known when it was made
    baselines: Baselines
    absurd: Indices  # (n, targets) a column whose cell was taken as missing, or -1
    missed: Indices  # (n, targets) a column that matters and was missing, or -1
    centres: Array  # (n, targets) what the transform added
    X: Any  # the features as the learner saw them


class Influence(NamedTuple):
    importance: Array  # the probability of inclusion, or else the size of the learner's own weight
    weights: Array  # in the table's units


@dataclass
class Forecaster:
    """Rows only ever go forward through it. To revise one, go back to a copy from before."""

    tracks: list[Track]  # by target
    transform: Transform
    window: Window
    labels: Labels
    columns: Columns = field(default_factory=Columns)
    dictionary: Dictionary = field(default_factory=Dictionary)
    waiting: Queue | None = None  # labelled rows that have not been learnt
    caution: Caution = field(default_factory=Caution)  # with experts

    @classmethod
    def start(cls, model: Learner, spec: Spec) -> Forecaster:
        n_targets = len(spec.targets)
        tracks = [
            Track.start(clone(model), target, not spec.experts) for target in range(n_targets)
        ]
        transform = Standardised() if spec.standardise and not takes_missing(model) else Transform()
        transform = Departures() if spec.experts else transform
        return cls(tracks, transform, Window.blank(n_targets), Labels.none(n_targets))

    @property
    def model(self) -> Learner:
        return self.tracks[0].model

    def advance(
        self, placed: Placed, plan: FeaturePlan, each: Map = map, first_traced: int | None = None
    ) -> Forecasts:
        """Forecast later rows. With ``first_traced``, their first's number, keep snapshots."""
        spec, rows, first = plan.spec, placed.rows, len(self.window.steps)
        values = self.columns.values(placed, plan, carried=self._needs_every_cell)
        actual = values[:, : plan.n_targets].copy()
        labels = np.where(rows.weights[:, None] > 0, actual, np.nan)
        known = self.labels.extended(placed.steps, labels)
        baselines = known.baselines(placed.steps, spec.horizon, spec.season)
        centres = self.transform.centres(values, plan.is_expert, baselines.mean)
        window = self.window.extended(placed.steps, values)
        if rows.sparse is None:
            X, new = self.dictionary.dense(window, first, plan, self.columns)
        else:
            X, new = self.dictionary.sparse(rows.sparse)
        is_expert = np.zeros(len(new.rows), bool)
        if spec.experts and len(new.rows):
            is_expert = plan.is_expert[self.dictionary.columns(plan)[-len(new.rows) :]]
        new = new._replace(zero_past=self.transform.grow(new.zero_past, is_expert))
        if own := self.transform.own_features:
            X = np.column_stack([np.ones((len(X), len(own))), X])
        queue = self._enqueue(Queue(rows.rows, placed.steps, X, labels, centres, rows.weights), new)
        marks = _marks(first_traced, placed.absent)
        block = _Block(self, plan, window, queue, new, baselines, each, marks)
        made = block.run()
        informed = ~np.isnan(baselines.mean)
        self.window, self.labels = window.tail(plan.depth), known.tail(spec.horizon, spec.season)
        X, columns = queue.X[block.first :], np.append(self.dictionary.columns(plan), -1)
        suspects = np.stack([track.suspects(block.first) for track in self.tracks], axis=1)
        absurd, missed = np.moveaxis(columns[suspects.clip(max=len(columns) - 1)], -1, 0)
        self._dequeue(queue, int(block.known[-1]))
        present = np.flatnonzero(~placed.absent)
        if spec.lags:
            factors = window.doubts[window.rows_at(placed.steps[present] - spec.horizon)]
            for k, track in enumerate(self.tracks):
                part = made[present, k]
                track.widening.widen(part, factors[:, k], baselines.lowest[present, k])
                made[present, k] = part
        if spec.experts:
            made[~informed & np.isnan(centres)] = np.nan
        elif calibrates_itself(self.model):
            made[~informed] = np.nan
        return Forecasts(actual, made, informed, baselines, absurd, missed, centres, X)

    def settle(self, next_step: int, spec: Spec) -> None:
        """Learn the labels that a forecast at ``next_step`` would know. No row may follow."""
        if self.waiting is not None:
            n_due = int(np.searchsorted(self.waiting.steps, next_step - spec.horizon, "right"))
            for track in self.tracks if n_due else ():
                track.run(self.waiting, Order.of(~np.arange(n_due)))
            self._dequeue(self.waiting, n_due)

    def name_indices(self, indices: list[int]) -> None:
        """Call an svmlight file's features by its own indices. No row may follow."""
        names = self.dictionary.names
        names[:] = [indices[j] if j < len(indices) else ("unused", j) for j in range(len(names))]
        for track in self.tracks:
            track.model._names = {name: j for j, name in enumerate(names)}

    def influence(self, target: int, n_labels: float | None = None) -> Influence | None:
        """Of each feature that the learner has, if it is linear."""
        model = self.tracks[target].model
        if (coefficients := getattr(model, "coef_", None)) is None:
            return None
        importance = getattr(model, "inclusion_", np.abs(coefficients))
        n_own = len(self.transform.own_features)
        n_labels = self.labels.counts[-1, target] if n_labels is None else n_labels
        return Influence(importance[n_own:], self.transform.weights(coefficients, n_labels))

    def snapshot(self, target: int, row: int, n_labels: float | None = None) -> Snapshot | None:
        """Of the leading features, and of every expert."""
        if (influence := self.influence(target, n_labels)) is None:
            return None
        top = np.argsort(-influence.importance, kind="stable")[:_TRACED_FEATURES]
        if isinstance(self.transform, Departures):
            top = np.union1d(
                top, np.flatnonzero(self.transform.is_expert[: len(influence.weights)])
            )
        return Snapshot(row, top, influence.importance[top], influence.weights[top])

    @property
    def _needs_every_cell(self) -> bool:
        return not (takes_missing(self.model) or isinstance(self.transform, Standardised))

    def _enqueue(self, later: Queue, new: NewFeatures) -> Queue:
        for track in self.tracks:
            track.make_room(len(later.steps))
        if (waiting := self.waiting) is None:
            return later
        X: Any = waiting.X
        if not isinstance(X, np.ndarray):
            shape = X.shape[0], later.X.shape[1]
            X = vstack([csr_array((X.data, X.indices, X.indptr), shape), later.X], format="csr")
        else:
            past = np.where(new.zero_past | (not takes_missing(self.model)), 0.0, np.nan)
            X = np.vstack([np.asarray(with_columns(X, past)), later.X])
        pairs = zip(waiting._replace(X=[]), later._replace(X=[]), strict=True)
        return Queue._make(map(np.concatenate, pairs))._replace(X=X)

    def _dequeue(self, queue: Queue, n_due: int) -> None:
        stays = has_a_value(queue.labels)
        stays[:n_due] = False
        self.waiting = Queue._make(part[stays] for part in queue) if stays.any() else None
        for track in self.tracks:
            track.keep(stays)


@dataclass
class _Block:
    """One pass over new rows. It pauses for a new feature, a snapshot or a missing label."""

    owner: Forecaster
    plan: FeaturePlan
    window: Window
    queue: Queue
    new: NewFeatures
    baselines: Baselines
    each: Map
    marks: dict[int, int]  # the rows to take a snapshot before, with their numbers in the series

    def __post_init__(self) -> None:
        self.n_rows, steps = len(self.baselines.mean), self.queue.steps
        self.first = len(steps) - self.n_rows
        self.known = np.searchsorted(steps, steps[self.first :] - self.plan.spec.horizon, "right")
        self.n_old = len(self.owner.dictionary.names) - len(self.new.rows)
        lagged_labels = self.owner.dictionary.columns(self.plan) < self.plan.n_targets
        (self.label_lags,) = lagged_labels.nonzero()
        self.start = len(self.window.steps) - self.n_rows
        self.missing = np.isnan(self.window.values[self.start :, : self.plan.n_targets])
        self.missing &= bool(self.plan.spec.lags)

    def run(self) -> Array:
        """Each row's forecast and quantiles."""
        queue, tracks = self.queue, self.owner.tracks
        labelled = has_a_value(queue.labels)
        steps = interleave(np.append(self.known, self.known[-1]), labelled, self.first)
        (forecasting,) = (steps >= 0).nonzero()
        gaps = np.flatnonzero(self.missing.any(axis=1))
        events = {*self.new.rows.tolist(), *self.marks}
        pauses = sorted({0, self.n_rows, *events, *(gaps + 1).tolist()})
        forecasts, taken = np.empty((self.n_rows, len(tracks))), 0
        for start, stop in pairwise(pauses):
            if start in events or not self.owner.model.__sklearn_is_fitted__():
                self._take(steps[taken : forecasting[start]])
                taken = forecasting[start]
                self._add_features(start)
                self._trace(start)
            self._prepare(start, stop, refill=len(gaps) > 0 and start > gaps[0])
            forecasts[start:stop].T[:] = self._take(steps[taken : forecasting[stop - 1] + 1])
            forecasts[start:stop] = self._way_back(forecasts[start:stop], slice(start, stop))
            taken = forecasting[stop - 1] + 1
            for target in np.flatnonzero(self.missing[stop - 1]).tolist():
                self._stand_in(stop - 1, target, forecasts[stop - 1, target])
        levels = self.plan.spec.level_array
        spread = [
            track.quantiles(queue, steps, forecasts[:, k], levels) for k, track in enumerate(tracks)
        ]
        return np.concatenate([forecasts[..., None], np.stack(spread, axis=1)], axis=2)

    def _take(self, steps: Indices) -> list[Array]:
        if not len(steps):
            return []
        order, each = Order.of(steps), self.each if len(steps) > 16 else map
        return list(each(lambda track: track.run(self.queue, order), self.owner.tracks))

    def _way_back(self, forecasts: Array, rows: slice) -> Array:
        """From the learners' forecasts to the job's."""
        if type(transform := self.owner.transform) is Transform:
            return forecasts
        known, centres = self.baselines, self.queue.centres[self.first :][rows]
        if isinstance(transform, Departures):
            wanted = self.queue.labels[self.first :][rows] - centres
            steps, horizon = self.queue.steps[self.first :][rows], self.plan.spec.horizon
            bounded = self.owner.caution.bounded(forecasts[:, 0], wanted[:, 0], steps, horizon)
            forecasts = bounded[:, None]
        made = centres + transform.trust(known.n_labels[rows]) * forecasts
        if isinstance(transform, Departures):
            made = np.where(known.lowest[rows] >= 0, np.maximum(made, np.minimum(centres, 0)), made)
        return np.where(np.isnan(centres), np.nan_to_num(known.last[rows]), made)

    def _add_features(self, row: int) -> None:
        owner, plan = self.owner, self.plan
        low, high = np.searchsorted(self.new.rows, [row, row + 1])
        features = slice(self.n_old + low, self.n_old + high)
        names = owner.dictionary.names[features]
        zero_past: dict[Hashable, bool] = {}
        if not owner.model.__sklearn_is_fitted__():
            zero_past = dict.fromkeys(owner.transform.own_features, False)
        elif not names:
            return
        zero_past |= zip(names, self.new.zero_past[low:high].tolist(), strict=True)
        always = [
            names[k] for k in np.flatnonzero(plan.always[owner.dictionary.columns(plan)[features]])
        ]
        for track in owner.tracks:
            track.add_features(zero_past, always)

    def _trace(self, row: int) -> None:
        for track in self.owner.tracks if row in self.marks else ():
            n_labels = self.baselines.n_labels[row, track.target]
            if snapshot := self.owner.snapshot(track.target, self.marks[row], n_labels):
                track.trace.append(snapshot)

    def _prepare(self, start: int, stop: int, refill: bool) -> None:
        """Finish some rows' features, which may have waited for the forecast of a missing label."""
        if issparse(self.queue.X):
            return
        owner, X = self.owner, self.queue.X[self.first + start : self.first + stop]
        if refill:
            inputs = owner.dictionary.inputs[self.label_lags]
            steps = self.queue.steps[self.first + start : self.first + stop]
            rows = self.window.rows_at(steps[:, None] - self.plan.lags[inputs])
            places = self.label_lags + len(owner.transform.own_features)
            X[:, places] = self.window.values[rows, self.plan.columns[inputs]]
        owner.transform.features(X)
        if owner._needs_every_cell and (missing := np.isnan(X)).any():
            for i, j in np.argwhere(missing[:, : owner.model.n_features_in_])[:1]:
                raise RowError(
                    int(self.queue.rows[self.first + start + i]),
                    None,
                    f"{owner.dictionary.names[j]!r} is missing, and {type(owner.model).__name__} "
                    "takes no missing cells. Use SparseRegressor, or give "
                    f"{option('standardise', True)} to fill them with the mean.",
                )
            X[missing] = 0.0  # the past of features that come later

    def _stand_in(self, row: int, target: int, forecast: float) -> None:
        """Let a forecast stand for its missing label in later lags, and note the doubt of that."""
        window, place, horizon = self.window, self.start + row, self.plan.spec.horizon
        if np.isnan(self.baselines.mean[row, target]):  # the model knows nothing yet
            window.values[place, target] = window.values[place - 1, target]
            return
        window.values[place, target] = forecast
        widening = self.owner.tracks[target].widening
        if window.doubts[place - 1, target] == 1:
            widening.begin(*self._own_lags(row, target), horizon)
        window.doubts[place, target] = widening.next_factor(horizon)

    def _own_lags(self, row: int, target: int) -> tuple[Indices, Array]:
        """The target's lags and their weights. Without any, it counts as a random walk."""
        owner, plan = self.owner, self.plan
        if (coefficients := getattr(owner.tracks[target].model, "coef_", None)) is None:
            return np.array([plan.spec.horizon]), np.ones(1)
        weights = owner.transform.weights(coefficients, self.baselines.n_labels[row, target])
        inputs = owner.dictionary.inputs[: len(weights)]
        own = plan.columns[inputs] == target
        return plan.lags[inputs[own]], weights[own]


def _marks(first: int | None, absent: Flags) -> dict[int, int]:
    """Which rows are traced: every 8th at first, then 8 for each doubling."""
    if first is None:
        return {}
    (present,) = (~absent).nonzero()
    numbers = first + np.arange(len(present))
    spacing = 1 << np.maximum(3, np.frexp(numbers)[1].astype(np.int64) - 4)
    marked = (numbers % spacing == 0) & (numbers > 0)
    return dict(zip(present[marked].tolist(), numbers[marked].tolist(), strict=True))
