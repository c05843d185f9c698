"""Regret against the best few features in hindsight."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from sparsestream.core.arrays import Array, Flags, padded
from sparsestream.engine.log import BASELINES, ForecastLog
from sparsestream.theory import best_sparse


class Regret(NamedTuple):
    by_model: dict[int, float]  # numbered as in `scores.tally`
    n_left_out: int  # scored rows on which the comparator lacks a feature
    exact: bool


def stacked(blocks: list[Any]) -> Array:
    """Blocks of features as one array, with missing cells before a feature's first block."""
    width = blocks[-1].shape[1]
    is_dense = isinstance(blocks[-1], np.ndarray)
    dense = (block if is_dense else block.toarray() for block in blocks)
    X = np.vstack(
        [padded(part, width - part.shape[1], np.nan if is_dense else 0) for part in dense]
    )
    return X if width else np.zeros((len(X), 1))


def regret(scored: ForecastLog, X: Array, k: int) -> Regret:
    """For one series and target, on the rows in which the comparator has all its features.

    The mean fills gaps only while the features are chosen: it would be an easy rival to beat.
    """
    first = scored.filter(pl.col("model") == 0)
    X, y = X[first["number"].to_numpy()], first["actual"].to_numpy()
    missing = np.isnan(X)
    means = np.nansum(X, axis=0) / np.maximum(len(X) - missing.sum(axis=0), 1)
    best = best_sparse(np.where(missing, means, X), y, k, intercept=True)
    chosen = np.flatnonzero(best.coef)
    whole: Flags = ~missing[:, chosen].any(axis=1)
    loss = best.loss
    if not whole.all():
        design = np.column_stack([np.ones(whole.sum()), X[whole][:, chosen]])
        loss = float(np.sum((design @ np.linalg.lstsq(design, y[whole])[0] - y[whole]) ** 2))
    forecasts = {m: part["prediction"] for (m,), part in scored.group_by("model")}
    forecasts |= {-j: first[name] for j, name in enumerate(BASELINES, 1) if name in first.columns}
    losses = {m: np.nansum((made.to_numpy() - y)[whole] ** 2) for m, made in forecasts.items()}
    regrets = {m: float(total - loss) for m, total in losses.items()}
    return Regret(regrets, int((~whole).sum()), best.exact and not missing.any())
