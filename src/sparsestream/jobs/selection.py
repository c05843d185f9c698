"""The features that matter to a job's first model, as tables."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import polars as pl

from sparsestream.engine.series import Series
from sparsestream.features.plan import FeaturePlan
from sparsestream.jobs.frames import named_series
from sparsestream.jobs.job import Job

_MOST_LISTED = 10_000  # for one group and target
_TOP = 10
_COLUMNS = {
    "series": pl.Int64,
    "target": pl.Int64,
    "feature": pl.String,
    "weight": pl.Float64,
    "inclusion": pl.Float64,
}


def feature_frame(job: Job, series: Iterable[tuple[int, Series]]) -> pl.DataFrame:
    """A line for each group, target and feature. Only some models give an inclusion probability."""
    parts = [pl.DataFrame(schema=_COLUMNS)]
    for number, one in series:
        main = one.main
        gives_inclusion = hasattr(type(main.model), "inclusion_")
        for target in range(len(main.tracks)):
            if (influence := main.influence(target)) is None:
                continue
            importance, weights = influence
            top = np.lexsort((-np.abs(weights), -importance))
            top = top[~np.isin(top, np.flatnonzero(main.dictionary.unused))][:_MOST_LISTED]
            columns = {
                "series": [number] * len(top),
                "target": [target] * len(top),
                "feature": [str(main.dictionary.names[j]) for j in top.tolist()],
                "weight": weights[top],
                "inclusion": importance[top] if gives_inclusion else [None] * len(top),
            }
            parts.append(pl.DataFrame(columns, _COLUMNS))
    return named_series(job, pl.concat(parts))


def top_features(features: pl.DataFrame) -> pl.DataFrame:
    """The foremost features, by their means over groups and targets if there are several."""
    if features.columns[0] == "feature":
        return features.head(_TOP)
    means = features.group_by("feature", maintain_order=True).agg(pl.mean("weight", "inclusion"))
    return means.sort("inclusion", pl.col("weight").abs(), descending=True).head(_TOP)


def used_columns(series: Series, plan: FeaturePlan) -> set[str]:
    """The columns that have given the series a feature."""
    return {plan.names[j] for j in np.unique(series.main.dictionary.columns(plan)).tolist()}
