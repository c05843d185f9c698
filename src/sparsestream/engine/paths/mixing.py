"""The sources' forecasts of every cell, mixed for each band by the errors that they really made."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sparsestream.core.arrays import Array
from sparsestream.engine.paths.aligned import Aligned, Cells
from sparsestream.engine.paths.cases import Band, Cases
from sparsestream.engine.paths.curves import fit_curves
from sparsestream.engine.paths.direct import direct_forecasts
from sparsestream.engine.paths.history import History
from sparsestream.engine.paths.running import settled_sums
from sparsestream.engine.paths.smoothers import Smoothed

LARGEST_ERROR = 20.0  # in units; one larger counts as this
GROWTH = 0.35  # until errors say otherwise, they grow as this power of the step


class Mix(NamedTuple):
    """One band's cells."""

    names: list[str]  # of the sources; the smoothers come first
    sources: Array  # (cases, width, sources)
    weights: Array  # (cases, sources)
    centre: Array  # (cases, width)
    unit: Array  # (cases, width) the expected size of the smoothers' error


def mix_bands(
    history: History, cases: Cases, bands: list[Band], smoothed: Smoothed
) -> Iterator[Mix]:
    curves = fit_curves(history, cases)
    direct = direct_forecasts(history, cases, smoothed.paths, curves)
    aligned = Aligned(history, cases, curves)
    names = [
        "smoothers",
        *["lags"] * len(direct),
        *["curves"] * len(curves[1:]),
        "shared correction",
        "own correction",
    ]
    for band in bands:
        part, y = np.s_[:, band.columns], cases.ahead(history.pool.labels, band.columns)
        base = smoothed.paths[part]
        unit = _unit(history, cases, band, np.abs(y - base))
        cells = Cells(base, smoothed.trends[part], unit, [paths[part] for paths in direct])
        curved = [curve.paths[part] for curve in curves[1:]]
        sources = np.stack([base, *cells.direct, *curved, *aligned.forecasts(band, cells)], -1)
        sources = np.where(np.isfinite(sources), sources, base[..., None])
        errors = np.minimum(np.abs(y[..., None] - sources) / unit[..., None], LARGEST_ERROR)
        weights = _weights(history, cases, band, errors**2 if history.events else errors)
        centre = sum(sources[..., k] * weights[:, k, None] for k in range(len(names)))
        yield Mix(names, sources, weights, np.asarray(centre), unit)


def _unit(history: History, cases: Cases, band: Band, errors: Array) -> Array:
    unit: Array = cases.now(history.noise) * band.steps ** (0 if history.events else GROWTH)
    if history.events:
        return unit
    sizes = np.minimum(errors / unit, LARGEST_ERROR)[..., None]
    sums, count = settled_sums(sizes, band.own, 100 * max(history.pool.span, cases.stride))
    prior = 5.0 * band.overlap
    return unit * (sums + prior) / (count + prior)


def _weights(history: History, cases: Cases, band: Band, losses: Array) -> Array:
    """Each is a negative power of the source's loss, on the series and, for a start, on the pool.

    The power is bounded, so sources whose losses are within a few percent are averaged.
    """
    memory = 60.0 * max(history.pool.span, cases.stride)
    sums, count = settled_sums(losses, band.own, memory)
    if history.pool.crowd > 1:
        shared, shared_count = settled_sums(losses, band.pooled, memory)
        borrowed = np.minimum(1, 30.0 * band.overlap / (shared_count + 1e-9))
        sums, count = sums + borrowed * shared, count + borrowed * shared_count
    heat = np.minimum(0.5 * count / band.overlap, 20.0)
    weights: Array = ((sums + 1e-9) / (sums.min(axis=1, keepdims=True) + 1e-9)) ** -heat
    weights[:, 0] *= 2.0  # a regression has to earn any departure from the smoothers
    weights /= weights.sum(axis=1, keepdims=True)
    return weights
