"""`SparseRegressor`: the default learner's public face."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from numbers import Integral
from typing import Any, Self

import numpy as np

from sparsestream.core import quantiles
from sparsestream.core.arrays import Array, Flags, Indices
from sparsestream.core.estimator import OnlineRegressor
from sparsestream.core.inputs import Features, is_numeric_array, plain
from sparsestream.core.lasting import Lasting
from sparsestream.core.parameters import check_number
from sparsestream.core.random import new_seed
from sparsestream.core.steps import Block
from sparsestream.errors import InputError, suggestion
from sparsestream.learners.default import lasting as linear_lasting
from sparsestream.learners.default import rows
from sparsestream.learners.default.model import LinearModel
from sparsestream.learners.sparse_model import SparseModel, choose
from sparsestream.learners.terms import lasting as terms_lasting
from sparsestream.learners.terms import reading
from sparsestream.learners.terms.grower import Grower
from sparsestream.learners.terms.model import GrownModel, GrownRule
from sparsestream.learners.terms.reading import Curve, GrownTerms

_FEW_ROWS = 32  # are forecast one by one, sooner than the mixture is folded into one rule


class SparseRegressor(OnlineRegressor[GrownModel]):
    """Sparse online regression with nothing to tune.

    It mixes, by their past errors, exponential weights over supports, ridge and primed ridge, on
    long and short memories, and corrects the mixture by its own recent errors. The intercept,
    units, missing cells (NaN) and lone extremes are handled inside. Its accuracy is measured, not
    proved: `Mixture.guarded` adds a worst-case bound.

    Where straight lines are not enough, it grows terms: hinges, steps, indicators and their
    products, such as ``max(temp - 22, 0) * hour=18``.

    `fit` is a batch fit, in which the order of the rows plays no part, unless ``half_life`` is a
    number. Every other method takes the rows as a stream.

    Parameters
    ----------
    terms : "auto" or None, default="auto"
        None keeps the model linear in the given features.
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
        The present forecast rule in the user's units, corrections included. It may be dense: select
        features by ``inclusion_``.
    terms_ : dict of name to weight
        The grown terms, the most important first. They are added to that rule.
    inclusion_ : array of shape (n_features,)
        The probability that each feature matters now, alone or through a clear term.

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
    _live_parameters = frozenset({"always_include"})

    def __init__(
        self,
        *,
        terms: str | None = "auto",
        half_life: float | str | None = "auto",
        always_include: Iterable[Hashable] | None = None,
        max_memory: float = 1e9,
        random_state: int | None = 0,
    ) -> None:
        self.terms = terms
        self.half_life = half_life
        self.always_include = always_include
        self.max_memory = max_memory
        self.random_state = random_state

    @property
    def coef_(self) -> Array:
        return reading.line(self._fitted_state)[0]

    @property
    def intercept_(self) -> float:
        return reading.line(self._fitted_state)[1]

    @property
    def terms_(self) -> dict[str, float]:
        grown = self.grown_terms()
        return dict(zip(grown.names, grown.weights.tolist(), strict=True))

    @property
    def inclusion_(self) -> Array:
        model = self._fitted_state
        inclusion = model.by_feature(model.linear.inclusion())
        inclusion[reading.clear_features(model)] = 1.0
        return inclusion

    @property
    def feature_importances_(self) -> Array:
        """``inclusion_``, under the name that scikit-learn looks for."""
        return self.inclusion_

    def get_support(self, indices: bool = False) -> Flags | Indices:
        """The features that matter, as a mask or as column numbers.

        They are those that more likely matter than not, those of the clear terms, and any other
        that is clearly needed. Of a group of near copies that matters, they hold one.
        """
        model = self._fitted_state
        mask = np.zeros(self.n_features_in_ + (model.column >= 0), bool)
        mask[choose(model.linear)[0]] = mask[model.linear.forced] = True
        mask = model.by_feature(mask)
        mask[reading.clear_features(model)] = True
        return np.flatnonzero(mask) if indices else mask

    def sparse_model(self, max_features: int | None = None) -> SparseModel:
        """A least-squares refit without terms, on the features whose lines matter most."""
        check_number("max_features", max_features, at_least=0, whole=True, also=(None,))
        support, weights, intercept = reading.least_squares(self._fitted_state, max_features)
        coef = np.zeros(self.n_features_in_)
        coef[support] = weights
        names = self.feature_names_in_[support].tolist() if self._names else None
        return SparseModel(coef, intercept, support, names)

    def grown_terms(self) -> GrownTerms:
        """The present terms, to read or to give to another learner. Later rows leave them alone."""
        model, names = self._fitted_state, list(self._names) if self._names else None
        return reading.grown_terms(model, names, self.n_features_in_)

    def feature_effects(self) -> Array:
        """The standard deviation of what each feature's coefficient adds to the forecast.

        It is in the target's units, as the ``importances`` of `grown_terms` are.
        """
        return reading.line_importances(self._fitted_state)

    def curve(self, feature: Hashable, points: int = 50) -> Curve:
        """The mean effect of one feature, given by name or column number, over its learnt range.

        It is the partial dependence: the mean forecast when the feature is set to each value, less
        the mean of that over the feature's own values. A feature with up to ``points`` values is
        set to each of them.
        """
        check_number("points", points, at_least=2, whole=True)
        model, names = self._fitted_state, self._names or {}
        column = names.get(feature, feature)
        if not (isinstance(column, Integral) and 0 <= int(column) < self.n_features_in_):
            raise InputError(f"The model has no feature {feature!r}.{suggestion(feature, names)}")
        return reading.curve(model, int(column), points)

    def predict(self, X: Any) -> Array:
        """Forecast each row as if it were the next one. Columns never learnt are ignored."""
        model = self._fitted_state
        is_plain = model.column < 0 and is_numeric_array(X) and X.ndim == 2 and len(X) > _FEW_ROWS
        # Checking the cells apart would double the time.
        if is_plain and (forecasts := model.linear.rule().predict_usual(plain(X))) is not None:
            return forecasts
        known = self._known_part(self._read(X))
        if known.shape[0] <= _FEW_ROWS:
            return self._forecast_rows(known, keep_records=False).forecasts
        return model.rule().predict(known)

    def predict_quantiles(self, X: Any, levels: Any = (0.1, 0.5, 0.9)) -> Array:
        """The (n, levels) quantiles of each row's label; NaN until three errors are known.

        They are calibrated online, so that in the long run each level's share of the labels falls
        below its quantile. They never cross.
        """
        wanted = quantiles.read_levels(levels)
        return quantiles.at_levels(self._forecast(X, keep_records=True).records, wanted)

    def predict_interval(self, X: Any, level: float = 0.9) -> Array:
        """The (n, 2) quantiles that leave out ``(1 - level) / 2`` of the labels on either side."""
        quantiles.check_level(level)
        return self.predict_quantiles(X, [(1 - level) / 2, (1 + level) / 2])

    def explain(self, x: Any) -> dict[Hashable, float]:
        """The parts of one row's forecast, which sum to ``predict_one(x)``.

        ``"(base)"`` is the forecast for mean values. Each term, and each feature with an effect,
        follows by name or column number and the largest first: its weight times its departure from
        its mean. ``"(corrections)"`` is what recent errors add, and ``"(clipping)"`` what it takes
        to keep the forecast from being negative while no label has been, and the terms near the
        labels' range.
        """
        model, row = self._fitted_state, self._known_part(self._read_one(x))
        (base, parts, corrections, clipping), term_parts = reading.explain(model, row)
        moved = np.flatnonzero(parts)
        keys: list[Any] = (self.feature_names_in_[moved] if self._names else moved).tolist()
        keys += self.grown_terms().names if len(term_parts) else []
        parts = np.append(parts[moved], term_parts)
        result: dict[Hashable, float] = {"(base)": 0.0}
        for place in np.argsort(-np.abs(parts), stable=True).tolist():
            result[keys[place]] = result.get(keys[place], 0.0) + float(parts[place])
        for name, value in (("base", base), ("corrections", corrections), ("clipping", clipping)):
            result[f"({name})"] = result.get(f"({name})", 0.0) + value
        return result

    @property
    def record_size(self) -> int:
        return rows.RECORD_SIZE

    @classmethod
    def _examples(cls) -> list[Self]:
        return [cls(), cls(half_life=30, always_include=[0]), cls(terms=None)]

    def _read(self, X: Any) -> Features:
        features = super()._read(X)
        # A frame brings all its columns at once, while a dict's key may come later.
        if features.new_names and not self.__sklearn_is_fitted__():
            for key in self._wanted():
                if not (isinstance(key, Integral) or key in features.new_names):
                    hint = suggestion(key, features.new_names)
                    raise InputError(f"always_include has {key!r}, but X does not.{hint}")
        return features

    def _init(self, n_features: int) -> GrownModel:
        model = self._start(n_features)
        model.linear.forced = self._forced(n_features)
        return model

    def _start(self, n_columns: int) -> GrownModel:
        if not (self.terms is None or (isinstance(self.terms, str) and self.terms == "auto")):
            raise InputError(f'terms must be "auto" or None, not {self.terms!r}.')
        check_number("half_life", self.half_life, at_least=2, also=("auto", None))
        check_number("max_memory", self.max_memory, at_least=1e6)
        check_number("random_state", self.random_state, at_least=0, whole=True, also=(None,))
        half_life = None if self.half_life == "auto" else float(self.half_life or math.inf)
        seed = new_seed(self.random_state)
        grower = Grower.start(half_life, self.max_memory, int(seed[0] >> 1))
        linear = LinearModel.start(n_columns, half_life, self.max_memory, seed)
        return GrownModel(linear, grower if self.terms else None)

    def _grow(self, zero_past: Flags) -> GrownModel:
        forced = self._forced(self.n_features_in_ + len(zero_past))
        self._state.add_features(zero_past)
        self._state.force(forced)
        return self._state

    def _run(self, block: Block) -> None:
        self._state.run(block)

    def _retune(self) -> None:
        self._state.force(self._forced(self.n_features_in_))

    def _fit_block(self, block: Block) -> None:
        if self.half_life in ("auto", None):
            self._state.fit(block.X, block.y, block.weights)
        else:
            self._run(block)

    def _freeze(self) -> GrownRule:
        return self._state.freeze()

    def _lasting(self) -> dict[str, Any]:
        model = self._state
        terms = terms_lasting.statistics(model.grower) if model.grower else None
        return linear_lasting.statistics(model.linear) | {"terms": terms}

    def _resume(self, lasting: Lasting) -> GrownModel:
        model = self._start(self.n_features_in_ + ("offset" in lasting))
        forced = self._forced(self.n_features_in_)
        if "offset" in lasting:
            lasting.require("terms", "terms" in lasting and bool(model.grower), "is missing")
            forced += forced >= lasting.count("offset")
        model.linear.forced = forced
        linear_lasting.resume(model.linear, lasting)
        if model.grower and "terms" in lasting:
            terms_lasting.resume(model.grower, lasting.part("terms"), self.n_features_in_)
            lasting.require(
                "offset", model.column >= 0 or not len(model.part.weights), "is missing"
            )
        return model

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
