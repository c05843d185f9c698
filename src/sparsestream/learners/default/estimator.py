"""`SparseRegressor`: the default learner's public face."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from copy import deepcopy
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np

from sparsestream.core import quantiles
from sparsestream.core.arrays import Array, Flags, Indices, leaves
from sparsestream.core.estimator import OnlineRegressor
from sparsestream.core.inputs import Features
from sparsestream.core.parameters import check_number
from sparsestream.core.random import new_seed
from sparsestream.core.steps import Block
from sparsestream.errors import InputError, suggestion
from sparsestream.learners.default import rows
from sparsestream.learners.default.model import Model
from sparsestream.learners.default.sparse_model import SparseModel, refit

_DOUBTFUL = 50  # how many improbable features the sparse model may try


class SparseRegressor(OnlineRegressor[Model]):
    """Sparse online regression with nothing to tune.

    It mixes, by their past errors, exponential weights over supports, ridge and primed ridge, on
    long and short memories, and corrects the mixture by its own recent errors. The intercept,
    units, missing cells (NaN) and wild values are handled inside. Its accuracy is measured, not
    proved: `Mixture.guarded` adds a worst-case bound.

    Parameters
    ----------
    half_life : "auto", float or None, default="auto"
        The number of rows after which a row counts half. "auto" keeps long and short memories and
        lets the stream choose; None keeps the long one alone.
    always_include : list of names or column numbers, optional
        Features that stay in the model whatever the evidence.
    max_memory : float, default=1e9
        Bytes. Where all features do not fit, or are more than 2,048, a working set of them is kept
        and the others are watched for admission.
    random_state : int or None, default=0

    Attributes
    ----------
    coef_, intercept_
        The mixture's linear part in the user's units, before clipping and error correction. It may
        be dense: select features by ``inclusion_``.
    inclusion_ : array of shape (n_features,)
        The probability that each feature matters now.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((300, 100))
    >>> y = 5 + 2 * X[:, 7] - X[:, 40] + 0.1 * rng.standard_normal(300)
    >>> model = SparseRegressor().fit(X, y)
    >>> model.get_support(indices=True).tolist()
    [7, 40]
    >>> model.coef_[[7, 40]].round(1).tolist()
    [2.0, -1.0]
    """

    _takes_missing = True
    _takes_sparse = True

    def __init__(
        self,
        *,
        half_life: float | str | None = "auto",
        always_include: Iterable[Hashable] | None = None,
        max_memory: float = 1e9,
        random_state: int | None = 0,
    ) -> None:
        self.half_life = half_life
        self.always_include = always_include
        self.max_memory = max_memory
        self.random_state = random_state

    @property
    def coef_(self) -> Array:
        candidates = self._fitted_state.state.candidates
        return self._by_feature(candidates.mix.weights @ candidates.coefs)

    @property
    def intercept_(self) -> float:
        state = self._fitted_state.state
        coefs, intercepts, _, mix = state.candidates
        return float(mix.weights @ (intercepts - coefs @ state.cells.origin))

    @property
    def inclusion_(self) -> Array:
        inclusion = self._by_feature(np.clip(self._fitted_state.inclusion(), 0.0, 1.0))
        inclusion[self._state.forced] = 1.0
        return inclusion

    @property
    def feature_importances_(self) -> Array:
        """``inclusion_``, under the name that scikit-learn looks for."""
        return self.inclusion_

    def get_support(self, indices: bool = False) -> Flags | Indices:
        """The features that more likely matter than not, as a mask or as column numbers."""
        mask = self.inclusion_ > 0.5
        return np.flatnonzero(mask) if indices else mask

    def sparse_model(self, max_features: int | None = None) -> SparseModel:
        """A least-squares refit on the features that matter, from the memory that now leads.

        It takes those of `get_support`, the most probable first. It adds any other that is clearly
        needed, such as one of a group of near copies of which none is probable alone.
        """
        check_number("max_features", max_features, at_least=0, whole=True, also=(None,))
        model = self._fitted_state
        columns, forced = model.state.screen.columns, model.state.screen.places[model.forced]
        priority = self.inclusion_[columns]
        priority[forced[forced >= 0]] = 2.0
        ranked = np.lexsort((-np.abs(self.coef_[columns]), -priority))
        sure, doubtful = np.split(ranked, [np.count_nonzero(priority > 0.5)])
        most = len(ranked) if max_features is None else max_features
        places, weights, intercept = refit(model.leading_memory(), sure, doubtful[:_DOUBTFUL], most)
        coef, support = np.zeros(self.n_features_in_), columns[places]
        coef[support] = weights
        names = self.feature_names_in_[support].tolist() if self._names else None
        return SparseModel(coef, intercept, support, names)

    def predict_interval(self, X: Any, level: float = 0.9) -> Array:
        """The (n, 2) ends of an interval around each row's forecast; NaN before the third label.

        They are calibrated online, so that in the long run ``level`` of the labels fall inside.
        """
        quantiles.check_level(level)
        return quantiles.bounds(self._forecast(X, keep_records=True).records, level)

    @property
    def record_size(self) -> int:
        return rows.RECORD_SIZE

    @classmethod
    def _examples(cls) -> list[Self]:
        return [cls(), cls(half_life=30, always_include=[0])]

    def _read(self, X: Any) -> Features:
        features = super()._read(X)
        # A frame brings all its columns at once, while a dict's key may come later.
        if features.new_names and not self.__sklearn_is_fitted__():
            for key in self._wanted():
                if not (isinstance(key, Integral) or key in features.new_names):
                    hint = suggestion(key, features.new_names)
                    raise InputError(f"always_include has {key!r}, but X does not.{hint}")
        return features

    def _init(self, n_features: int) -> Model:
        check_number("half_life", self.half_life, at_least=2, also=("auto", None))
        check_number("max_memory", self.max_memory, at_least=1e6)
        check_number("random_state", self.random_state, at_least=0, whole=True, also=(None,))
        half_life = None if self.half_life == "auto" else float(self.half_life or math.inf)
        model = Model.start(n_features, half_life, self.max_memory, new_seed(self.random_state))
        model.forced = self._forced(n_features)
        return model

    def _grow(self, zero_past: Flags) -> Model:
        self._state.add_features(zero_past)
        self._state.forced = self._forced(self.n_features_in_ + len(zero_past))
        return self._state

    def _run(self, block: Block) -> None:
        self._state.run(block)

    def _freeze(self) -> Frozen:
        state = self._state.state
        unused = np.zeros((0, 0))
        watching = state.screen.sums[:, :1].copy()
        return Frozen(
            deepcopy(
                state._replace(
                    recent=unused, notes=unused.copy(), screen=state.screen._replace(sums=watching)
                )
            )
        )

    def _wanted(self) -> Iterable[Hashable]:
        given: Any = () if self.always_include is None else self.always_include
        return given if isinstance(given, Iterable) and not isinstance(given, str) else [given]

    def _forced(self, n_features: int) -> Indices:
        """The columns of ``always_include``. A name may belong to a feature that comes later."""
        names, columns = self._names or {}, set()
        for key in self._wanted():
            if key in names:
                columns.add(names[key])
            elif (
                isinstance(key, Integral)
                and not isinstance(key, bool)
                and 0 <= int(key) < n_features
            ):
                columns.add(int(key))
            elif self._names is None:
                raise InputError(
                    f"always_include has {key!r}, but X has no names and its columns are numbered "
                    f"0 to {n_features - 1}."
                )
        return np.array(sorted(columns), dtype=np.int64)

    def _by_feature(self, values: Array) -> Array:
        result = np.zeros(self.n_features_in_)
        result[self._state.state.screen.columns] = values
        return result


@dataclass(frozen=True)
class Frozen:
    state: rows.RowState

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in leaves(self.state))

    def predict(self, X: Array) -> Array:
        n_rows = len(X)
        known = np.array(X[:, : len(self.state.screen.places)], order="C")
        unused, records = np.ones(n_rows), np.empty((1, rows.RECORD_SIZE))
        block = Block(known, unused, unused, np.arange(n_rows), records, np.empty(n_rows))
        rows.run(self.state, block, 0)
        return block.forecasts
