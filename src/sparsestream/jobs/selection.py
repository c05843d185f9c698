"""The features and grown terms that matter to a job's first model."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import polars as pl

from sparsestream.core.arrays import Array
from sparsestream.engine.forecaster import Forecaster
from sparsestream.engine.series import Series
from sparsestream.features.plan import FeaturePlan
from sparsestream.features.transform import Departures
from sparsestream.jobs.frames import named_series
from sparsestream.jobs.job import Job
from sparsestream.learners.sparse_regressor import SparseRegressor
from sparsestream.report.content import Drivers, Influence

_MOST_LISTED = 10_000  # for one group and target
_TOP, _MOST_DRAWN, _MOST_CURVES = 10, 12, 6
_COLUMNS = {
    "feature": pl.String,
    "weight": pl.Float64,
    "inclusion": pl.Float64,
    "effect": pl.Float64,
    "is_term": pl.Boolean,
}


def feature_frame(job: Job, series: Iterable[tuple[int, Series]]) -> pl.DataFrame:
    """A line for each group, target, and feature or term."""
    parts = [pl.DataFrame(schema={**_COLUMNS, "series": pl.Int32, "target": pl.Int32})]
    parts += [
        _ranked(one.main, target).with_columns(series=number, target=target)
        for number, one in series
        for target in range(len(one.main.tracks))
    ]
    return named_series(job, pl.concat(parts))


def top_features(features: pl.DataFrame) -> pl.DataFrame:
    """The foremost features. Of several series: those with the largest shares, and their means."""
    if not (keys := features.columns[: features.columns.index("feature")]):
        return features.head(_TOP)
    share = (pl.col("effect") / pl.sum("effect").over(keys)).fill_nan(0)
    means = (
        features.with_columns(share=share)
        .group_by("feature", maintain_order=True)
        .agg(pl.mean("weight", "inclusion", "effect"), pl.first("is_term"), pl.sum("share"))
    )
    order = "share", "inclusion", pl.col("weight").abs()
    return means.sort(order, descending=True, nulls_last=True).head(_TOP).drop("share")


def used_columns(series: Series, plan: FeaturePlan) -> set[str]:
    """The columns that have given the series a feature."""
    return {plan.names[j] for j in np.unique(series.main.dictionary.columns(plan)).tolist()}


def drivers(main: Forecaster, target: int) -> Drivers | None:
    """What a report draws of the model, if that has weights."""
    if (listed := _ranked(main, target)).is_empty():
        return None
    model, names = main.tracks[target].model, main.dictionary.names
    importance = main.influence(target).importance  # type: ignore[union-attr]
    curves: dict[int, tuple[Array, Array]] = {}
    sizes = np.zeros(len(importance))
    if isinstance(model, SparseRegressor) and not _combines(main):
        sizes, grown = model.feature_effects(), model.grown_terms()
        places = {name: j for j, name in enumerate(names)}
        for own, size in zip(grown.features, grown.importances, strict=True):
            used = [places[name] for name in own]
            sizes[used] = np.hypot(sizes[used], size)
        leading = [j for j in np.argsort(-sizes)[:_MOST_DRAWN].tolist() if importance[j] >= 0.5]
        curves = {j: model.curve(names[j]) for j in leading}
    # A feature of two values is a straight line, which its weight has told.
    curved = [(str(names[j]), curve) for j, curve in curves.items() if len(curve[0]) > 2]
    influence = _influence(main, target, importance, sizes)
    experts = _expert_weights(main, target)
    return Drivers(listed.head(_MOST_DRAWN), influence, dict(curved[:_MOST_CURVES]), experts)


def _expert_weights(main: Forecaster, target: int) -> dict[str, Array]:
    """NaN before an expert joined."""
    if not isinstance(main.transform, Departures):
        return {}
    (experts,) = np.nonzero(main.transform.is_expert)
    snapshots = [*main.tracks[target].trace, *filter(None, [main.snapshot(target, 0)])]
    weights = np.full((len(main.dictionary.names), len(snapshots)), np.nan)
    for moment, snapshot in enumerate(snapshots):
        weights[snapshot.features, moment] = snapshot.weights
    return {str(main.dictionary.names[j]): weights[j] for j in experts.tolist()}


def _ranked(main: Forecaster, target: int) -> pl.DataFrame:
    """First the likely features and the clear terms, by their effects; then the others."""
    if (influence := main.influence(target)) is None:
        return pl.DataFrame(schema=_COLUMNS)
    model, (importance, weights) = main.tracks[target].model, influence
    top = np.lexsort((-np.abs(weights), -importance * (not _combines(main))))
    top = top[~np.isin(top, np.flatnonzero(main.dictionary.unused))][:_MOST_LISTED]
    nothing = np.full(len(top), np.nan)
    columns = {
        "feature": [str(main.dictionary.names[j]) for j in top.tolist()],
        "weight": weights[top],
        "inclusion": importance[top] if hasattr(type(model), "inclusion_") else nothing,
        "effect": nothing,
        "is_term": np.zeros(len(top), bool),
    }
    lines = pl.DataFrame(columns, _COLUMNS, nan_to_null=True)
    if not isinstance(model, SparseRegressor) or _combines(main):
        return lines
    lines = lines.with_columns(effect=model.feature_effects()[top])
    grown, is_likely = model.grown_terms(), importance[top] >= 0.5
    cells = grown.names, grown.weights, [None] * len(grown), grown.importances, [True] * len(grown)
    lines = pl.concat([lines, pl.DataFrame(dict(zip(_COLUMNS, cells, strict=True)), _COLUMNS)])
    return lines[np.lexsort((-lines["effect"].to_numpy(), ~np.append(is_likely, grown.is_clear)))]


def _combines(main: Forecaster) -> bool:
    """With experts the learner sees departures, so only its weights are in the table's terms."""
    return isinstance(main.transform, Departures)


def _influence(main: Forecaster, target: int, importance: Array, sizes: Array) -> Influence:
    """The features that lead at the end, and those that led for long before."""
    track = main.tracks[target]
    rows = np.array([snapshot.row for snapshot in track.trace], np.int64)
    last = np.argsort(-importance, kind="stable")[: 4 * _MOST_DRAWN]
    noted = np.unique(np.concatenate([last, *(snapshot.features for snapshot in track.trace)]))
    history = np.zeros((len(rows), len(noted)))
    for line, snapshot in zip(history, track.trace, strict=True):
        line[np.searchsorted(noted, snapshot.features)] = snapshot.importance
    lasting = np.diff(rows, prepend=0) @ history / rows.max(initial=1)
    likely = sizes[noted] * (importance[noted] >= 0.5)
    top = np.lexsort((-importance[noted] - lasting, -likely))[:_MOST_DRAWN]
    names = [str(main.dictionary.names[j]) for j in noted[top].tolist()]
    is_probability = hasattr(type(track.model), "inclusion_")
    return Influence(names, importance[noted[top]], is_probability, rows, history[:, top])
