"""Any learner as a River regressor. It needs ``pip install 'sparsestream[river]'``."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from river.base import Regressor
from sklearn.base import clone

from sparsestream.core.estimator import OnlineRegressor
from sparsestream.learners.sparse_regressor import SparseRegressor


class RiverRegressor(Regressor):  # type: ignore[misc]
    """A learner for River's pipelines, metrics and evaluation.

    Parameters
    ----------
    learner : learner, optional
        `SparseRegressor` by default. Its clone, ``learner_``, does the learning.

    Examples
    --------
    >>> model = RiverRegressor()
    >>> for x in range(50):
    ...     model.learn_one({"x": x % 7}, 2 * (x % 7))
    >>> round(model.predict_one({"x": 3}), 1)
    6.0
    """

    def __init__(self, learner: OnlineRegressor[Any] | None = None) -> None:
        self.learner = learner
        self.learner_: OnlineRegressor[Any] = clone(learner or SparseRegressor())

    def learn_one(self, x: dict[Hashable, Any], y: float, w: float | None = None) -> None:
        """Learn one row, of weight ``w``."""
        if not x.keys() <= (self.learner_._names or {}).keys():
            # River promises that the order of keys never matters, but that of new columns can.
            x = {key: x[key] for key in sorted(x, key=repr)}
        self.learner_.learn_one(x, y, w)

    def predict_one(self, x: dict[Hashable, Any]) -> float:
        return self.learner_.predict_one(x)
