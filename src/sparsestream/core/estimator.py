"""The estimator base: it checks a call, turns it into a block of steps, and runs the block."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from copy import deepcopy
from itertools import count
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError

from sparsestream.core import arrays, inputs
from sparsestream.core.arrays import Array, Flags, Indices, Rows
from sparsestream.core.inputs import Features, Layout, Names
from sparsestream.core.lasting import Lasting
from sparsestream.core.parameters import check_number
from sparsestream.core.predictor import Predictor
from sparsestream.core.steps import Block, interleave
from sparsestream.errors import InputError

State = TypeVar("State")

_ONE = np.ones(1)
_FORECAST_ONE, _LEARN_ONE, _FORECAST_AND_LEARN_ONE = (
    np.array([0]),
    np.array([~0]),
    np.array([0, ~0]),
)


class Withheld(NamedTuple):
    """Rows that were forecast and whose labels a delay still holds back, oldest first."""

    X: Rows
    y: Array
    weights: Array
    records: Array


class OnlineRegressor(RegressorMixin, BaseEstimator, ABC, Generic[State]):  # type: ignore[misc]
    """The methods that every learner has. ``docs/architecture.md`` tells how to add one.

    All of them give the same forecasts however the rows are split between calls, and a call that
    raises `InputError` leaves the model as it was.
    """

    _takes_missing: ClassVar[bool] = False  # NaN cells reach `_run`
    _takes_sparse: ClassVar[bool] = False  # `SparseRows` reach `_run`
    _learns_from_records: ClassVar[bool] = True  # if not, learning alone makes no forecasts
    # Parameters that may change in mid-stream. A change to any other is refused until `fit`.
    _live_parameters: ClassVar[frozenset[str]] = frozenset({"max_memory"})

    _state: State
    _names: Names | None = None
    _withheld: Withheld | None = None
    _layout: Layout | None = None  # of the last dict: the next one often has the same keys
    _changed: dict[str, Any] | None = None  # the former values of parameters set since learning
    n_features_in_: int

    # What a learner supplies.

    @abstractmethod
    def _init(self, n_features: int) -> State:
        """Check the parameters and return the state before any row."""

    @abstractmethod
    def _grow(self, zero_past: Flags) -> State:
        """Return the state with one more feature per flag, whose past is zero or else missing."""

    @abstractmethod
    def _run(self, block: Block) -> None:
        """Take every step of the block."""

    @abstractmethod
    def _freeze(self) -> Predictor:
        """The present forecast rule, sharing no array with the state."""

    def _lasting(self) -> dict[str, Any]:
        """What every later release must be able to go on from, under names that never change."""
        raise InputError(f"{type(self).__name__} names no lasting statistics.")

    def _resume(self, lasting: Lasting) -> State:
        """Rebuild the state from `_lasting`. Parameters, names and `n_features_in_` are set."""
        raise InputError(f"{type(self).__name__} names no lasting statistics.")

    def _check(self, block: Block) -> None:
        """Raise `InputError` if the block cannot be learnt. It may be wider than the state."""

    def _retune(self) -> None:
        """Take in a change to `_live_parameters`, or raise `InputError` and change nothing."""

    def _fit_block(self, block: Block) -> None:
        """Learn the only block of `fit`, whose steps go through the rows in order."""
        self._run(block)

    def _backup(self) -> State | None:
        """A copy of the state to go back to, if `_run` can raise `InputError` half way."""
        return None

    @property
    def record_size(self) -> int:
        """How many numbers a forecast leaves for the moment when its label is learnt."""
        return 1

    @classmethod
    def _examples(cls) -> list[Self]:
        """Small instances that between them take every path, for the generic tests."""
        return [cls()]

    # What users call.

    def predict_then_learn(
        self, X: Any, y: Any, *, delay: int = 0, sample_weight: Any = None
    ) -> Array:
        """Forecast each row, then learn it, and return the forecasts.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n, d)
        y : array of shape (n,)
            A row whose label is NaN is forecast but not learnt.
        delay : int, default=0
            Each label is withheld until this many more rows have been forecast. The last ones wait
            in the model for the next call that learns.
        sample_weight : array of shape (n,), optional
            Multiplies each row's loss. A row of weight 0 is not learnt.
        """
        check_number("delay", delay, at_least=0, whole=True)
        return self._feed(self._read(X), y, sample_weight, delay=int(delay))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Forget everything, then learn the rows."""
        fresh = type(self)(**self.get_params(deep=False))
        features = fresh._read(X)
        n_rows, n_features = shape = features.X.shape
        if not (n_rows and n_features):
            what = "feature(s)" if n_rows else "row(s)"
            raise InputError(f"X has 0 {what} (shape={shape}) while a minimum of 1 is required.")
        if not inputs.read_weights(sample_weight, n_rows).any():
            raise InputError("Every sample_weight is zero, so there is nothing to learn.")
        fresh._feed(features, y, sample_weight, is_fit=True)
        self.__dict__.update(vars(fresh))
        self.__dict__.pop("_changed", None)
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the rows in order, after those learnt before."""
        self._feed(self._read(X), y, sample_weight)
        return self

    def predict(self, X: Any) -> Array:
        """Forecast each row as if it were the next one. Columns never learnt are ignored."""
        return self._forecast(X, keep_records=False).forecasts

    def predict_one(self, x: Any) -> float:
        """Forecast one row: a 1-D array, or a dict in which an absent key is 0."""
        features = self._read_one(x)
        if not self.__sklearn_is_fitted__():
            return 0.0
        records, forecasts = np.empty((1, self.record_size)), np.empty(1)
        self._run(Block(self._known_part(features), _ONE, _ONE, _FORECAST_ONE, records, forecasts))
        return forecasts.item()

    def learn_one(self, x: Any, y: float, sample_weight: float | None = None) -> None:
        """Learn one row. A dict's new key is a new feature, which was 0 until now."""
        features = self._read_one(x)
        zero_past = isinstance(x, dict | Mapping)
        plain = isinstance(y, float | int) and abs(y) <= inputs.LARGEST_VALUE
        if not (plain and sample_weight is None and self._withheld is None):
            self._feed(features, [y], sample_weight, zero_past=zero_past)
            return
        steps = _FORECAST_AND_LEARN_ONE if self._learns_from_records else _LEARN_ONE
        records = np.empty((1, self.record_size))
        block = Block(features.X, np.array([float(y)]), _ONE, steps, records, np.empty(1))
        self._learn(block, features.new_names, zero_past)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The features' names, if they came from a data frame or from dicts."""
        if not self._names:
            raise AttributeError("This model has not learnt any row with names.")
        return np.fromiter(self._names, dtype=object)

    # What jobs call, since they keep their own waiting rows.

    def add_features(self, zero_past: Mapping[Hashable, bool]) -> None:
        """Append named features. Each one's past is zero (True) or missing (False)."""
        if self._known_names() is None:
            raise InputError("This model learnt rows without names, so it cannot add named ones.")
        for name in zero_past.keys() & (self._names or {}).keys():
            raise InputError(f"The model already has a feature {name!r}.")
        if self.__sklearn_is_fitted__():
            self._take_changes()
            self._extend(np.array(list(zero_past.values()), dtype=bool), list(zero_past))
        else:
            self._begin(len(zero_past), list(zero_past))

    def run_steps(
        self, X: Any, y: Any, steps: Indices, records: Array, sample_weight: Any = None
    ) -> Array:
        """Forecast (step ``i``) and learn (step ``~i``) rows in any order.

        Forecasting row i writes ``records[i % len(records)]``, which has `record_size` numbers,
        and learning it reads them. Steps that learn a NaN label or a zero weight are skipped.
        Returns the forecasts by row, NaN where none was asked for.
        """
        features = self._read(X)
        n_rows = features.X.shape[0]
        labels = inputs.read_labels(y, n_rows, missing_ok=True)
        weights = inputs.read_weights(sample_weight, n_rows)
        if records.shape[1:] != (self.record_size,) or (n_rows and not len(records)):
            raise InputError(f"records must have {self.record_size} columns and at least one row.")
        learnable = _learnable(labels, weights)[np.where(steps >= 0, steps, ~steps)]
        steps = steps[(steps >= 0) | learnable]
        block = Block(features.X, labels, weights, steps, records, np.full(n_rows, np.nan))
        self._learn(block, features.new_names, zero_past=False)
        return block.forecasts

    # What scikit-learn calls.

    def set_params(self, **params: Any) -> Self:
        """Set parameters. The next call that learns takes each change in, or refuses it."""
        former = self.get_params() if self.__sklearn_is_fitted__() else {}
        super().set_params(**params)
        if changed := {name: former[name] for name in params if name in former}:
            self._changed = changed | (self._changed or {})
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._takes_missing
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_layout"}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        # joblib and Dask may hand over read-only arrays, which kernels cannot update.
        is_locked = any(not array.flags.writeable for array in arrays.leaves(attributes))
        super().__setstate__(deepcopy(attributes) if is_locked else attributes)

    # The path from a call to a block.

    @property
    def _fitted_state(self) -> State:
        """The state, for the attributes that exist only after learning."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} has not learnt any row yet.")
        return self._state

    @property
    def _n_withheld(self) -> int:
        """How many of a block's first rows came in earlier calls."""
        return len(self._withheld.y) if self._withheld else 0

    def _known_names(self) -> Names | None:
        return self._names if self.__sklearn_is_fitted__() else {}

    def _read(self, X: Any) -> Features:
        return self._accept(inputs.read_rows(X, self._known_names()))

    def _read_one(self, x: Any) -> Features:
        if not isinstance(x, dict | Mapping):
            return self._accept(inputs.read_row(x, self._known_names()))
        n_known = len(self._names or ())
        return self._accept(inputs.read_dict(x, self._locate(x), n_known, self._takes_sparse))

    def _locate(self, x: Mapping[Hashable, Any]) -> Layout:
        keys, layout = list(x), self._layout
        if layout is None or keys != layout.keys:
            layout = self._layout = inputs.locate(keys, self._known_names())
        return layout

    def _accept(self, features: Features) -> Features:
        width = features.X.shape[1] - len(features.new_names)
        if self.__sklearn_is_fitted__() and width != self.n_features_in_:
            raise InputError(
                f"X has {width} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        inputs.check_cells(features, self._names, self._takes_missing)
        if self._takes_sparse or isinstance(features.X, np.ndarray):
            return features
        return features._replace(X=arrays.dense(features.X))

    def _known_part(self, features: Features) -> Rows:
        if not features.new_names:
            return features.X
        return inputs.first_columns(features.X, self.n_features_in_)

    def _take_changes(self) -> None:
        if not self._changed:
            return
        present = self.get_params()
        for name, former in self._changed.items():
            if name not in self._live_parameters and not np.array_equal(present.get(name), former):
                raise InputError(
                    f"{name} cannot change from {former!r} to {present.get(name)!r} while "
                    f"{type(self).__name__} is learning. Set it back, or call fit to start anew."
                )
        self._retune()
        del self._changed

    def _forecast(self, X: Any, keep_records: bool) -> Block:
        _ = self._fitted_state
        return self._forecast_rows(self._known_part(self._read(X)), keep_records)

    def _forecast_rows(self, rows: Rows, keep_records: bool) -> Block:
        n_rows = rows.shape[0]
        records = np.empty((n_rows if keep_records else 1, self.record_size))
        unused = np.ones(n_rows)
        block = Block(rows, unused, unused, np.arange(n_rows), records, np.empty(n_rows))
        self._run(block)
        return block

    def _feed(
        self,
        features: Features,
        y: Any,
        sample_weight: Any,
        *,
        delay: int | None = None,
        zero_past: bool = False,
        is_fit: bool = False,
    ) -> Array:
        """Learn the rows after any withheld ones. With no delay given, no forecast is wanted."""
        X, n_new = features.X, features.X.shape[0]
        labels = inputs.read_labels(y, n_new, missing_ok=delay is not None)
        weights = inputs.read_weights(sample_weight, n_new)
        held, n_held = self._withheld, self._n_withheld
        n_rows = n_held + n_new
        lag = min(delay or 0, n_rows)
        records = np.zeros((max(n_held, lag) + 1, self.record_size))
        if held:
            past = self._past_values(np.full(len(features.new_names), zero_past))
            X = arrays.stack(arrays.with_columns(held.X, past), X)
            labels = np.concatenate([held.y, labels])
            weights = np.concatenate([held.weights, weights])
            records[:n_held] = held.records
        known = np.arange(n_held - lag, n_rows - lag + 1)
        steps = interleave(known, _learnable(labels, weights), n_held)
        if delay is None and not self._learns_from_records:
            steps = steps[steps < 0]
        block = Block(X, labels, weights, steps, records, np.empty(n_rows))
        self._learn(block, features.new_names, zero_past, is_fit)
        late = np.arange(n_rows - lag, n_rows)
        self._withheld = (
            Withheld(
                arrays.rows_from(X, late[0]),
                labels[late],
                weights[late],
                records[late % len(records)],
            )
            if lag
            else None
        )
        return block.forecasts[n_held:]

    def _learn(
        self, block: Block, new_names: Sequence[Hashable], zero_past: bool, is_fit: bool = False
    ) -> None:
        if self._changed:
            self._take_changes()
        before = self.__dict__.copy()
        try:
            if "_state" not in before:
                self._begin(block.X.shape[1], new_names)
                new_names = ()
            elif (backup := self._backup()) is not None:
                before["_state"] = backup
            self._check(block)
            if new_names:
                self._extend(np.full(len(new_names), zero_past), new_names)
            (self._fit_block if is_fit else self._run)(block)
        except InputError:
            self.__dict__ = before
            self._drop_names(new_names)
            raise

    def _begin(self, n_features: int, names: Sequence[Hashable]) -> None:
        named = len(names) == n_features
        self._names = {name: j for j, name in enumerate(names)} if named else None
        self._state = self._init(n_features)
        self.n_features_in_, self._layout = n_features, None

    def _extend(self, zero_past: Flags, names: Sequence[Hashable]) -> None:
        # Names grow in place, or a stream of new keys would cost the square of their number.
        if self._names is not None:
            self._names.update(zip(names, count(len(self._names))))
        try:
            self._state = self._grow(zero_past)
        except InputError:
            self._drop_names(names)
            raise
        self.n_features_in_ += len(zero_past)
        self._layout = None
        if held := self._withheld:
            wider = arrays.with_columns(held.X, self._past_values(zero_past))
            self._withheld = held._replace(X=wider)

    def _drop_names(self, names: Sequence[Hashable]) -> None:
        if self._names:
            for name in names:
                self._names.pop(name, None)

    def _past_values(self, zero_past: Flags) -> Array:
        return np.where(zero_past | (not self._takes_missing), 0.0, np.nan)


def check_learner(learner: object) -> None:
    if not isinstance(learner, OnlineRegressor):
        raise InputError(f"learner must be an online learner, not {learner!r}.")


def _learnable(labels: Array, weights: Array) -> Flags:
    learnable: Flags = (weights > 0) & ~np.isnan(labels)
    return learnable
