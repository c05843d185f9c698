"""The model with terms in the user's units: its weights, one forecast's parts, and curves."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sparsestream.core import inputs
from sparsestream.core.arrays import Array, Indices, Rows
from sparsestream.errors import InputError
from sparsestream.learners.default.rule import Explanation
from sparsestream.learners.sparse_model import choose
from sparsestream.learners.terms import atoms
from sparsestream.learners.terms.fit import TermFit
from sparsestream.learners.terms.model import GrownModel
from sparsestream.learners.terms.tuning import TUNING


@dataclass(frozen=True, eq=False)
class GrownTerms:
    """The terms of a `SparseRegressor` at one moment, the most important first.

    Attributes
    ----------
    names : list of str
    weights : array of shape (n_terms,)
    importances : array of shape (n_terms,)
        The standard deviation of each term's contribution, in the target's units.
    features : list of tuple
        The features that each term uses, by name or else by column number.
    is_clear : array of bool
        Whether the term passed a test of its own. The others are faint, and count only together.
    """

    names: list[str]
    weights: Array
    importances: Array
    features: list[tuple[Hashable, ...]]
    is_clear: np.ndarray[Any, np.dtype[np.bool_]]
    _fit: TermFit = field(repr=False)
    _feature_names: list[Hashable] | None = field(repr=False)
    _n_features: int = field(repr=False)

    def __len__(self) -> int:
        return len(self.names)

    def transform(self, X: Any) -> Array:
        """The (n, n_terms) values of the terms, as features for any learner. None is missing."""
        known = self._feature_names and {name: j for j, name in enumerate(self._feature_names)}
        features = inputs.read_rows(X, known or None)
        if (width := features.X.shape[1] - len(features.new_names)) != self._n_features:
            raise InputError(f"X has {width} features, not {self._n_features}.")
        inputs.check_cells(features, known or None, missing_ok=True)
        return np.ascontiguousarray(self._fit.values(features.X))


class Curve(NamedTuple):
    """How the forecast moves with one feature, on average over the rows."""

    values: Array
    effects: Array  # at each value, less the mean over the feature's own values


def grown_terms(model: GrownModel, names: list[Hashable] | None, n_features: int) -> GrownTerms:
    fit = model.part.only(np.flatnonzero(model.part.is_grown))
    weights = model.rule().strength * fit.weights
    features = [tuple(names[j] if names else j for j in own) for own in fit.features_by_term()]
    importances = np.abs(weights) * fit.spreads
    return GrownTerms(
        fit.names(names), weights, importances, features, fit.is_clear, fit, names, n_features
    )


def line(model: GrownModel) -> tuple[Array, float]:
    """The coefficients and the intercept to which the weighted terms are added."""
    rule, part = model.rule(), model.part
    lines = part.only(np.flatnonzero(~part.is_grown))
    coef = model.by_feature(rule.linear.by_feature(rule.linear.coef))
    coef[part.features[lines.terms.columns[:, 0]]] += rule.strength * lines.weights
    level = part.intercept - lines.weights @ lines.terms.knots[:, 0]
    return coef, float(rule.linear.intercept + rule.strength * level)


def line_importances(model: GrownModel) -> Array:
    """The standard deviation of what each feature's coefficient adds, over the long memory."""
    linear = model.linear
    moments, columns = linear.fits["long"].memory.moments, linear.state.screen.columns
    variances = np.zeros(len(linear.state.screen.places))
    variances[columns] = (moments.squares / np.maximum(moments.weight, 1e-300))[: len(columns)]
    return np.abs(line(model)[0]) * np.sqrt(model.by_feature(variances))


def clear_features(model: GrownModel) -> Indices:
    """The features of the clear terms, if the linear learner makes use of the terms."""
    part = model.part
    if not part.is_clear.any() or model.rule().strength <= TUNING.least_strength:
        return np.arange(0)
    return part.features[atoms.uses(atoms.take(part.terms, part.is_clear), len(part.features)) > 0]


def least_squares(model: GrownModel, most: int | None) -> tuple[Indices, Array, float]:
    """The features, coefficients and intercept of a sparse linear fit.

    The terms' part is all but uncorrelated with the features, so it adds only its mean.
    """
    linear, column = model.linear, model.column
    support, coef, intercept = choose(linear, most)
    if column < 0:
        return support, coef, intercept
    if most is not None and column in support:
        support, coef, intercept = choose(linear, most + 1)
    mean = linear.memory().moments.mean[linear.state.screen.places[column]]
    intercept += float(mean * (1 + coef[support == column].sum()))
    support, coef = support[support != column], coef[support != column]
    return support - (support > column), coef, intercept


def explain(model: GrownModel, X: Rows) -> tuple[Explanation, Array]:
    """The parts of one row's forecast, and each grown term's: all are departures from means."""
    rule, part = model.rule(), model.part
    base, features, corrections, clipping = rule.linear.explain(rule.widen(X))
    if rule.column < 0:
        return Explanation(base, features, corrections, clipping), np.zeros(0)
    place, is_grown = rule.linear.screen.places[rule.column], part.is_grown
    origin = rule.linear.cells.origin[place]
    parts = rule.strength * part.weights * (part.values(X)[0] - part.means)
    moved = rule.strength * (part.intercept + part.weights @ part.means - origin)
    base += moved
    clipping += features[rule.column] - moved - parts.sum()
    features = model.by_feature(features)
    features[part.features[part.terms.columns[~is_grown, 0]]] += parts[~is_grown]
    return Explanation(base, features, corrections, clipping), parts[is_grown]


def curve(model: GrownModel, feature: int, points: int) -> Curve:
    """The partial dependence on the feature, over the sample of rows that the search keeps."""
    rule, part = model.rule(), model.part
    features, own = np.union1d(part.features, [feature]), np.zeros(0)
    if model.grower:
        sample = model.grower.sample
        if sample.watched is None or feature in sample.watched:
            cells = sample.cells(sample.kept(), features)
            own = cells[features.searchsorted(feature)]
            own = own[~np.isnan(own)]
    place, ranges = rule.linear.screen.places[model.to_linear(np.array(feature))], rule.linear.cells
    if place >= 0 and ranges.low[place] <= ranges.high[place]:
        ends = ranges.low[place], ranges.high[place]
        own = np.clip(own, *ends) if len(own) else np.linspace(*ends, points)
    if not len(own):
        return Curve(np.zeros(0), np.zeros(0))
    values = np.unique(own)
    if len(values) > points:
        values = np.linspace(values[0], values[-1], points)
    effects = (rule.linear.coef[place] if place >= 0 else 0.0) * (values - values[0])
    if feature in part.features:
        cells = cells[features.searchsorted(part.features)]
        effects += rule.strength * _dependence(part, feature, cells, values)
    return Curve(values, effects - np.interp(own, values, effects).mean())


def _dependence(part: TermFit, feature: int, cells: Array, values: Array) -> Array:
    """A term is its atoms of the feature times its others, so only the others need a mean."""
    place = part.features.searchsorted(feature)
    part = part.only(np.flatnonzero((part.terms.columns == place).any(axis=1)))
    terms, is_own = part.terms, part.terms.columns == place
    others = terms._replace(kinds=np.where(is_own, atoms.NONE, terms.kinds))
    own = terms._replace(kinds=np.where(is_own, terms.kinds, atoms.NONE))
    totals = sum(block.sum(axis=1) for _, block in atoms.in_blocks(others, part.ranges, cells))
    weights = part.weights * totals / cells.shape[1]
    return atoms.weighted_sum(own, part.ranges, np.tile(values, (len(cells), 1)), weights)
