"""The estimator, which gives the compiled steps room and empties their buffer."""

from __future__ import annotations

import math
from typing import Any, Literal, Self

import numpy as np

from sparsestream.core.arrays import Array, Flags
from sparsestream.core.estimator import OnlineRegressor
from sparsestream.core.lasting import Lasting
from sparsestream.core.limits import check_memory
from sparsestream.core.parameters import check_choice, check_number
from sparsestream.core.predictor import LinearPredictor
from sparsestream.core.steps import Block
from sparsestream.learners.lasso import active_set, gram, path
from sparsestream.learners.lasso.path import State


class OnlineLasso(OnlineRegressor[State]):
    r"""The exact lasso of all past rows, at every round.

    .. math:: \min_{w, b} \; \frac{1}{2n} \sum_s (y_s - b - w \cdot x_s)^2
              + \alpha \sum_j c_j |w_j|

    :math:`c_j` is feature j's standard deviation if features are standardised, and otherwise 1.
    A row costs :math:`O(d^2)`. The penalty shrinks large weights too, which `SparseRegressor`
    avoids, and one outlier spoils the fit until it is forgotten.

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        A number means what it does in scikit-learn's ``Lasso``. "auto" follows a path of
        penalties that fall as :math:`1 / \sqrt n`, and averages the five around the best by their
        past errors. Its forecasts stay within one range of the labels' range.
    standardise : bool or "auto", default="auto"
        "auto" standardises the features if ``alpha`` is "auto".
    half_life : float, optional
        The number of rows after which a row counts half. By default none is forgotten.
    positive : bool, default=False
        Allow no negative weight, as for index tracking or for combining forecasts.
    fit_intercept : bool, default=True
    max_memory : float, default=1e9
        Data whose d x d Gram matrix needs more bytes than this is refused.

    Attributes
    ----------
    coef_, intercept_
        In the user's units.
    alpha_ : float
        The penalty that has most weight now.

    Examples
    --------
    >>> model = OnlineLasso(alpha=0.5).fit([[1, 0.1], [-1, -0.1]], [3, -1])
    >>> model.coef_.round(6).tolist(), model.intercept_
    ([1.5, 0.0], 1.0)
    """

    def __init__(
        self,
        alpha: float | Literal["auto"] = "auto",
        *,
        standardise: bool | Literal["auto"] = "auto",
        half_life: float | None = None,
        positive: bool = False,
        fit_intercept: bool = True,
        max_memory: float = 1e9,
    ) -> None:
        self.alpha = alpha
        self.standardise = standardise
        self.half_life = half_life
        self.positive = positive
        self.fit_intercept = fit_intercept
        self.max_memory = max_memory

    @property
    def coef_(self) -> Array:
        state = self._fitted_state
        coef = np.zeros(self.n_features_in_)
        for share, size, features, weights in zip(state.shares, *state.solutions[:3], strict=True):
            coef[features[:size]] += share * weights[:size]
        return coef

    @property
    def intercept_(self) -> float:
        mean = self._fitted_state.gram.moments.mean
        return float(mean[-1] - self.coef_ @ mean[:-1])

    @property
    def alpha_(self) -> float:
        state = self._fitted_state
        return float(state.penalties[state.shares.argmax()])

    @property
    def record_size(self) -> int:
        return len(path.PATH)

    def _init(self, n_features: int) -> State:
        check_number("alpha", self.alpha, at_least=0, at_most=1e100, also=("auto",))
        check_number("half_life", self.half_life, at_least=2, also=(None,))
        check_number("max_memory", self.max_memory, above=0)
        check_choice("standardise", self.standardise, (True, False, "auto"))
        check_choice("positive", self.positive, (True, False))
        check_choice("fit_intercept", self.fit_intercept, (True, False))
        follows_path = self.alpha == "auto"
        count = path.WINDOW if follows_path else 1
        state = State(
            gram=gram.init(self.fit_intercept),
            solutions=active_set.init(count),
            penalties=np.full(count, 0.0 if follows_path else float(self.alpha)),
            shares=np.full(count, 1 / count),
            losses=np.zeros(len(path.PATH) if follows_path else 1),
            first=np.zeros(1, np.int64),
            counts=np.array([(1.0, 0.0, 0.0)], path.COUNTS),
            labels=np.array([math.inf, -math.inf]),
            cramped=np.zeros(1, bool),
            scratch=np.zeros(0),
            keep=0.5 ** (1 / (self.half_life or math.inf)),
            standardises=follows_path if self.standardise == "auto" else self.standardise,
            positive=self.positive,
        )
        return self._widened(state, n_features)

    def _grow(self, zero_past: Flags) -> State:
        return self._widened(self._state, len(zero_past))

    def _widened(self, state: State, extra: int) -> State:
        d = len(state.scratch) + extra
        check_memory(8 * d * d, self.max_memory, f"OnlineLasso with {d} features")
        room = max(state.solutions.features.shape[1], min(d, 16))
        solutions = active_set.with_room(state.solutions, room, d)
        wider = gram.widened(state.gram, extra)
        return state._replace(gram=wider, solutions=solutions, scratch=np.zeros(d))

    def _run(self, block: Block) -> None:
        position = 0
        while position < len(block.steps):
            position = path.run(self._state, block, position)
            state = self._state = _uncramped(self._state)
            if state.gram.buffered[0] == gram.BUFFERED_ROWS:
                fade, state.counts["inflation"] = 1 / state.counts["inflation"].item(), 1.0
                gram.flush(state.gram, fade)
                state.solutions.upper[:] *= math.sqrt(fade)

    def _freeze(self) -> LinearPredictor:
        return LinearPredictor(self.coef_, self.intercept_, *path.limits(self._state.labels))

    def _lasting(self) -> dict[str, Any]:
        state = self._state
        sums = gram.describe(state.gram, 1 / state.counts["inflation"].item())
        window = {
            "losses": state.losses,
            "first": state.first.item(),
            "shares": state.shares,
            "scored": state.counts["scored"].item(),
            "label_range": state.labels,
        }
        is_path = len(state.losses) > 1
        return sums | {"rows": state.counts["rows"].item(), "path": window if is_path else None}

    def _resume(self, lasting: Lasting) -> State:
        state = self._init(self.n_features_in_)
        gram.restore(state.gram, lasting)
        state.counts["rows"] = lasting.number("rows")
        if "path" in lasting and self.alpha == "auto":
            window = lasting.part("path")
            state.losses[:] = window.array("losses", len(path.PATH))
            state.shares[:] = window.array("shares", path.WINDOW)
            state.labels[:] = window.array("label_range", 2)
            state.first[0], state.counts["scored"] = window.count("first"), window.number("scored")
            window.require("first", state.first[0] + path.WINDOW <= len(path.PATH), "is too large")
        if state.counts["rows"]:
            path.solve(state)
        return _uncramped(state)

    @classmethod
    def _examples(cls) -> list[Self]:
        return [cls(), cls(0.02, half_life=50, fit_intercept=False)]


def _uncramped(state: State) -> State:
    """The state once every solution has had the room to be solved."""
    while state.cramped[0]:
        d = len(state.scratch)
        room = min(d, 2 * state.solutions.features.shape[1])
        state = state._replace(solutions=active_set.with_room(state.solutions, room, d))
        path.solve(state)
    return state
