"""The central forecast of every cell, and the scale of its error."""

from __future__ import annotations

import numpy as np

from sparsestream.core.arrays import Array
from sparsestream.engine.paths.cases import Band, Cases, Pool
from sparsestream.engine.paths.running import faded_mean, settled_sums
from sparsestream.engine.paths.smoothers import smooth


def find_centres(pool: Pool, cases: Cases, bands: list[Band], squared: bool) -> tuple[Array, Array]:
    smoothed = smooth(pool, cases, squared)
    noise = faded_mean(np.abs(pool.labels - smoothed.expected), pool.starts, 24)[cases.rows]
    size = faded_mean(np.abs(pool.labels), pool.starts, 24)[cases.rows]
    noise = np.where(np.isnan(noise), 0.3 * size, noise) + 1e-9 * size + 1e-100
    scales = noise[:, None] * cases.steps**0.35
    errors = np.abs(cases.ahead(pool.labels) - smoothed.paths) / scales
    for band in bands:
        sums, count = settled_sums(np.minimum(errors[:, band.columns, None], 20), band.own, 500.0)
        prior = 10 * band.overlap
        scales[:, band.columns] *= ((sums[:, 0] + prior) / (count + prior))[:, None]
    return smoothed.paths, scales
