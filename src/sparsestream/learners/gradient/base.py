"""The estimator that connects a rule to the shared loop."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, ClassVar

import numpy as np

from sparsestream.core import inputs
from sparsestream.core.arrays import Array, Flags
from sparsestream.core.estimator import OnlineRegressor
from sparsestream.core.lasting import Lasting
from sparsestream.core.parameters import check_choice, check_number
from sparsestream.core.predictor import LinearPredictor, Trace
from sparsestream.core.steps import Block
from sparsestream.errors import InputError, RowError
from sparsestream.learners.gradient import loop
from sparsestream.learners.gradient.loop import Descent, Rule

_NUMBERS = (float, int, np.floating, np.integer)


class GradientLearner(OnlineRegressor[Descent]):
    """A learner that follows the gradient g = (w . x - y) x of half the squared error."""

    _takes_sparse = True
    _learns_from_records = False
    _step_parameter: ClassVar[str] = "eta"
    _safer_step: ClassVar[str] = "smaller"
    fit_intercept: bool

    @abstractmethod
    def _rule(self) -> Rule:
        """Check the learner's own parameters and put them in the loop's terms."""

    @property
    def coef_(self) -> Array:
        return loop.coefficients(self._fitted_state)

    @property
    def intercept_(self) -> float:
        return float(self._fitted_state.scalars["intercept"][0])

    def predict_one(self, x: Any) -> float:
        """Forecast one row: a 1-D array, or a dict in which an absent key is 0."""
        columns, values, new_names = self._plain_row(x)
        if values is not None and not new_names:
            forecast = loop.forecast_row(*self._state, columns, values)
            if not math.isnan(forecast):
                return forecast
        return super().predict_one(x)

    def learn_one(self, x: Any, y: float, sample_weight: float | None = None) -> None:
        """Learn one row. A dict's new key is a new feature, which was 0 until now."""
        columns, values, new_names = self._plain_row(x)
        weight = 1.0 if sample_weight is None else sample_weight
        plain = isinstance(y, _NUMBERS) and isinstance(weight, _NUMBERS)
        if plain and values is not None and self._withheld is None:
            state = self._state
            if new_names:
                state = loop.widened(state, self.n_features_in_ + len(new_names))
            if loop.learn_row(*state, columns, values, float(y), float(weight)):
                if new_names:
                    self._state = state
                    self._extend(np.ones(len(new_names), dtype=bool), new_names)
                return
        super().learn_one(x, y, sample_weight)

    def _plain_row(self, x: Any) -> tuple[Any, Array | None, Sequence[Hashable]]:
        """The row's columns, values and new names; no values if it needs the general path."""
        if self._names and isinstance(x, dict):
            layout = self._locate(x)
            return layout.columns, inputs.dict_values(x, layout), layout.new_names
        if inputs.is_numeric_array(x) and x.shape == (vars(self).get("n_features_in_"),):
            return None, inputs.plain(x), ()
        return None, None, ()

    def _number(self, name: str, **limits: Any) -> float:
        value = getattr(self, name)
        check_number(name, value, also=("auto",), **limits)
        return loop.AUTO if value == "auto" else float(value)

    def _init(self, n_features: int) -> Descent:
        check_choice("fit_intercept", self.fit_intercept, (True, False))
        rule = self._rule()._replace(fit_intercept=self.fit_intercept)
        return loop.widened(loop.init(rule), n_features)

    def _grow(self, zero_past: Flags) -> Descent:
        return loop.widened(self._state, self.n_features_in_ + len(zero_past))

    def _backup(self) -> Descent | None:
        if getattr(self, self._step_parameter) == "auto":
            return None
        return Descent(*(array.copy() for array in self._state))

    def _run(self, block: Block) -> None:
        taken = loop.run(self._state, block, 0)
        if self._state.scalars[0]["diverged"]:
            raise self._divergence(int(~block.steps[taken - 1]) - self._n_withheld)

    def _divergence(self, row: int) -> InputError:
        name = self._step_parameter
        problem = (
            f"{type(self).__name__} diverged with {name}={getattr(self, name)!r}. Use a "
            f"{self._safer_step} {name}, or {name}='auto', which follows the features' scale."
        )
        return (
            RowError(row, None, problem) if row >= 0 else InputError(f"A withheld row: {problem}")
        )

    def _freeze(self) -> LinearPredictor:
        return LinearPredictor(self.coef_, self.intercept_)

    def _learn_traced(self, X: Array, y: Array, weights: Array) -> Trace:
        rules = np.empty((len(y), X.shape[1] + 1))
        if (n_learnt := loop.trace(self._state, X, y, weights, rules)) < len(y):
            raise self._divergence(n_learnt)
        return Trace(LinearPredictor(rules[0, :-1]), rules)

    def _lasting(self) -> dict[str, Any]:
        return loop.describe(self._state)

    def _resume(self, lasting: Lasting) -> Descent:
        return loop.restore(lasting, self.n_features_in_)
