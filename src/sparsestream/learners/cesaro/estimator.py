"""The estimator, which hands each rule of its learner to the average."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from sparsestream.core import arrays
from sparsestream.core.arrays import Array, Flags, Indices
from sparsestream.core.estimator import OnlineRegressor, check_learner
from sparsestream.core.lasting import Lasting
from sparsestream.core.limits import check_memory
from sparsestream.core.parameters import check_number
from sparsestream.core.predictor import Trace, Traceable
from sparsestream.core.steps import Block
from sparsestream.errors import RowError
from sparsestream.learners.cesaro import rules
from sparsestream.learners.cesaro.average import AveragePredictor, Forecasts, Term, vector_of
from sparsestream.learners.exponentiated_gradient import ExponentiatedGradient
from sparsestream.learners.seqsew import SeqSEW

Learner = OnlineRegressor[Any]

_STEPS_AT_ONCE = 1024
_CELLS_AT_ONCE = 2**17
_LEARN, _FORECAST_AND_LEARN = np.array([~0]), np.array([0, ~0])


@dataclass
class State:
    learner: Learner
    average: AveragePredictor
    n_rows: int = 0


class CesaroAverage(OnlineRegressor[State]):
    r"""A batch estimator from any online learner, whose risk is at most its regret over T.

    .. math:: \hat f_T(x) = \frac{1}{T} \sum_{t=1}^T f_t(x),

    where :math:`f_t` is the learner's forecast rule before row t, clipping included. The guarantee
    is for independent rows of one distribution. The poor early rules count as much as the late
    ones, so the learner's own last rule is often better, and a forecast evaluates every rule kept.

    Parameters
    ----------
    learner : learner
        It is cloned, and sees each row when its label is known.
    max_memory : float, default=1e9
        In bytes, for the rules. Past it, only every second round's is kept, then every fourth's,
        and so on. Unclipped linear rules merge into one, and SeqSEW's merge between its moves.

    Attributes
    ----------
    learner_ : the learner, as it has learnt
    stride_ : int
        The rounds between the rules that are kept: 1 while the average is exact.

    Examples
    --------
    >>> X = np.random.default_rng(0).choice([-1.0, 1.0], (1000, 5))
    >>> model = CesaroAverage.of_seqsew(*X.shape).fit(X, X[:, 0])
    >>> model.predict([[1, 1, 1, 1, 1], [-1, 1, 1, 1, 1]]).round().tolist()
    [1.0, -1.0]
    """

    _learns_from_records = False

    def __init__(self, learner: Learner, *, max_memory: float = 1e9) -> None:
        self.learner = learner
        self.max_memory = max_memory

    @classmethod
    def of_seqsew(cls, n_rows: int, n_features: int, **options: Any) -> Self:
        """Gerchinovitz's batch estimator: the average of SeqSEW* with tau = 1 / sqrt(dT).

        It has `theory.oracle_inequality`, whatever the noise level. ``options`` go to `SeqSEW`.
        """
        check_number("n_rows", n_rows, at_least=1, whole=True)
        check_number("n_features", n_features, at_least=1, whole=True)
        return cls(SeqSEW.from_bounds(feature_squares=n_rows * n_features, **options))

    @property
    def learner_(self) -> Learner:
        return self._fitted_state.learner

    @property
    def stride_(self) -> int:
        return self._fitted_state.average.stride

    @property
    def _takes_missing(self) -> bool:  # type: ignore[override]
        return isinstance(self.learner, OnlineRegressor) and self.learner._takes_missing

    def _init(self, n_features: int) -> State:
        check_number("max_memory", self.max_memory, above=0)
        check_learner(self.learner)
        learner = clone(self.learner)
        learner._begin(n_features, list(self._names or ()))
        check_memory(Term(learner._freeze(), 1, 1).nbytes, self.max_memory, "One forecast rule")
        return State(learner, AveragePredictor())

    def _grow(self, zero_past: Flags) -> State:
        learner = deepcopy(self._state.learner)  # in a Mixture, a later member may refuse the width
        learner._extend(zero_past, list(self._names or ())[self.n_features_in_ :])
        return State(learner, self._freeze(), self._state.n_rows)

    def _check(self, block: Block) -> None:
        self._state.learner._check(block)

    def _backup(self) -> State | None:
        if self._state.learner._backup() is None:
            return None
        return State(deepcopy(self._state.learner), self._freeze(), self._state.n_rows)

    def _run(self, block: Block) -> None:
        state, rows = self._state, arrays.dense(block.X)
        size = min(_STEPS_AT_ONCE, _CELLS_AT_ONCE // (self.n_features_in_ + 1) + 8)
        for first in range(0, len(block.steps), size):
            steps = block.steps[first : first + size]
            learns = steps < 0
            wanted, known = steps[~learns], state.n_rows + learns.cumsum()[~learns]
            waiting = Forecasts(state.average, rows[wanted], known)
            self._learn_rows(block._replace(X=rows), ~steps[learns], waiting)
            waiting.make()
            block.forecasts[wanted] = waiting.values

    def _learn_rows(self, block: Block, rows: Indices, waiting: Forecasts) -> None:
        if not len(rows):
            return
        state, done = self._state, 0
        X, y, weights = arrays.dense(block.X)[rows], block.y[rows], block.weights[rows]
        while done < len(rows):
            try:
                trace = self._trace(X[done:], y[done:], weights[done:])
            except RowError as error:
                row = int(rows[done + error.row]) - self._n_withheld
                raise RowError(row, error.column, error.problem) from None
            if trace is not None:
                state.average.add(trace, state.n_rows + 1, waiting, self.max_memory)
            n_learnt = 1 if trace is None else len(trace.vectors)
            state.n_rows, done = state.n_rows + n_learnt, done + n_learnt

    def _trace(self, X: Array, y: Array, weights: Array) -> Trace | None:
        """Learn one or more rows. None stands for one row whose rule the average would not keep."""
        state, learner = self._state, self._state.learner
        if issubclass(type(learner), Traceable) and (trace := learner._learn_traced(X, y, weights)):
            return trace  # type: ignore[no-any-return]
        rule = None if (state.n_rows + 1) % state.average.stride else learner._freeze()
        steps = _FORECAST_AND_LEARN if learner._learns_from_records else _LEARN
        records = np.empty((1, learner.record_size))
        learner._run(Block(X[:1], y[:1], weights[:1], steps, records, np.empty(1)))
        return None if rule is None else Trace(rule, vector_of(rule)[None])

    def _lasting(self) -> dict[str, Any]:
        state = self._state
        own = {"learner": state.learner, "n_rows": state.n_rows}
        return own | rules.describe_average(state.average)

    def _resume(self, lasting: Lasting) -> State:
        learner, width = lasting.value("learner", OnlineRegressor), self.n_features_in_
        is_alike = getattr(learner, "n_features_in_", None) == width
        lasting.require("learner", is_alike, "has other features")
        average = rules.restore_average(lasting, width, learner._freeze())
        return State(learner, average, lasting.count("n_rows"))

    def _freeze(self) -> AveragePredictor:
        return replace(self._state.average, terms=self._state.average.terms.copy())

    @classmethod
    def _examples(cls) -> list[Self]:
        particles = SeqSEW(eta="adaptive", n_particles=8)
        return [cls(ExponentiatedGradient()), cls(particles, max_memory=1e4)]
