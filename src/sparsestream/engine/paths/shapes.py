"""The distribution of past errors over their predicted scales, for each band of steps."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from sparsestream.core.arrays import Array, Indices
from sparsestream.engine.paths.cases import Band

GRID = np.linspace(-4, 4, 161)  # shapes are kept at the levels that have these normal scores
DOUBT = 1.2  # while errors are few, their scale is in doubt too
PRIOR_SHAPE = DOUBT * stdtrit(4, ndtr(GRID))  # Student's t with 4 degrees has a mean size of 1
PRIOR_ERRORS = 10  # what the prior shape is worth, in independent errors
KEPT_SHARE = 0.25  # the latest errors make the shape: the early ones had worse scales
FEWEST_ERRORS = 20
LARGEST = 60.0  # an error of more scales than this counts as this
KEPT_CELLS = 20_000


class Shapes(NamedTuple):
    """Distributions of errors over their scales, and which of them each origin has."""

    quantiles: Array  # (shapes, GRID)
    means: Array  # (shapes,)
    chosen: Indices  # (origins,)

    def at(self, levels: Array) -> Array:
        """The quantiles at (origins, steps, levels) levels."""
        place = (np.clip(ndtri(levels), GRID[0], GRID[-1]) - GRID[0]) / (GRID[1] - GRID[0])
        below, rows = np.minimum(place.astype(int), len(GRID) - 2), self.chosen[:, None, None]
        low, high = self.quantiles[rows, below], self.quantiles[rows, below + 1]
        values: Array = low + (place - below) * (high - low)
        return values


def error_shapes(errors: Array, band: Band, wanted: Indices) -> Shapes:
    """The shapes of (cases, width) scaled errors, as they stood at the wanted cases."""
    schedule = band.pooled
    settled = errors.ravel()[schedule.cells]
    ready = np.empty(len(errors), int)
    ready[schedule.cases] = np.append(0, np.cumsum(np.isfinite(settled)))[schedule.ready]
    settled = settled[np.isfinite(settled)]
    # Shapes are made afresh when the errors have grown by about 1%.
    grain = 2 ** np.maximum(np.log2(np.clip(ready[wanted], 1, KEPT_CELLS)).astype(int) - 6, 0)
    counts, chosen = np.unique(ready[wanted] // grain * grain, return_inverse=True)
    quantiles, means = np.tile(PRIOR_SHAPE, (len(counts), 1)), np.zeros(len(counts))
    for i, count in enumerate(counts):
        if count:
            kept = min(
                count, KEPT_CELLS, int(max(KEPT_SHARE * count, FEWEST_ERRORS * band.overlap))
            )
            sample = np.sort(settled[count - kept : count])
            worth = len(sample) / (len(band.steps) ** 0.25 * band.overlap)
            # One shock spoils many overlapping cells, and must not pass for a fat tail.
            largest = min(3 + worth / 6, LARGEST)
            sample = sample.clip(-largest, largest)
            places = ndtr(GRID) * (len(sample) + 1) - 1
            found = np.interp(places, np.arange(len(sample)), sample)
            # Beyond the errors seen, the tails go on as the prior's do.
            edge = DOUBT * stdtrit(4, 1 - 1 / (len(sample) + 1))
            found += PRIOR_SHAPE - np.clip(PRIOR_SHAPE, -edge, edge)
            middle = found[len(GRID) // 2]
            # The median moves only as far as skew explains: other biases seldom last.
            skew, trust = sample.mean() - middle, worth / (worth + PRIOR_ERRORS)
            shift = np.clip(middle, min(-skew, 0), max(-skew, 0))
            quantiles[i] += trust * (found - middle + shift - PRIOR_SHAPE)
            means[i] = trust * (shift + skew)
    return Shapes(quantiles, means, chosen)
