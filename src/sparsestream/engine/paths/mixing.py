"""The sources' forecasts of every cell, mixed for each band by the errors that they really made."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sparsestream.core.arrays import Array
from sparsestream.engine.paths.aligned import Aligned, Cells
from sparsestream.engine.paths.borrowing import borrowed_season
from sparsestream.engine.paths.cases import Band, Cases, Schedule
from sparsestream.engine.paths.curves import fit_curves
from sparsestream.engine.paths.dates import date_effects
from sparsestream.engine.paths.direct import direct_forecasts
from sparsestream.engine.paths.grown import grown_curves
from sparsestream.engine.paths.history import History, zero_filled
from sparsestream.engine.paths.running import settled_sums
from sparsestream.engine.paths.smoothers import Smoothed

LARGEST_ERROR = 20.0  # in units; one larger counts as this
GROWTH = 0.35  # until errors say otherwise, they grow as this power of the step
MEMORY = 60  # the half-life of losses, in seasons
HEAT = 0.5  # a weight is a power of the loss, and each independent error adds this to the power
MOST_HEAT = 14.0
FROM_BAND = 4.0  # independent errors that a band takes over from the one before
FROM_POOL = 60.0  # and that a series takes from its pool
CORRECTIONS = ("shared correction", "own correction")
PRIORS = {"smoothers": 2.0, "curves": 0.3}  # a regression has to earn its weight


class Mix(NamedTuple):
    """One band's cells."""

    names: list[str]  # of the sources; the smoothers come first
    sources: Array  # (cases, width, sources)
    weights: Array  # (cases, sources)
    centre: Array  # (cases, width)
    unit: Array  # (cases, width) the expected size of the smoothers' error


class _Record(NamedTuple):
    """Each case's settled losses in one band, which also start the next band off."""

    sums: Array  # (cases, k) in independent errors
    worth: Array  # (cases, 1) their number

    def followed_by(self, other: _Record, most: float) -> _Record:
        """The other record, with at most ``most`` errors of this one."""
        share = np.minimum(1, most / (self.worth + 1e-9))
        return _Record(other.sums + share * self.sums, other.worth + share * self.worth)


def mix_bands(
    history: History, cases: Cases, bands: list[Band], smoothed: Smoothed
) -> Iterator[Mix]:
    pool, span = history.pool, max(history.pool.span, cases.stride)
    fixed, grown = fit_curves(history, cases), grown_curves(history, cases)
    # A dense series has so many lags that curves with long memories add only noise to them.
    curves, read = fixed + grown, (fixed[:1] if pool.is_dense else fixed) + grown
    direct = direct_forecasts(history, cases, smoothed.paths, read)
    dates = date_effects(history, int(cases.steps[-1]))
    aligned = Aligned(history, cases, curves, dates)
    feasts = zero_filled(cases.ahead(dates.sure) * cases.now(dates.unit))
    bases = smoothed.paths + feasts
    if pool.crowd > 1 and pool.seasons and not history.events:
        bases += borrowed_season(history, cases, smoothed)
    if pool.is_dense and history.known:  # with so many cells, the regressions know better
        feasts[:] = 0
    names = ["smoothers", *["lags"] * len(direct), *["curves"] * len(curves), *CORRECTIONS]
    priors = np.array([PRIORS.get(name, 1) for name in names])
    sizes, losses = (_Record(*np.full((2, 1, 1), worth)) for worth in (FROM_BAND, 0.0))
    for band in bands:
        part, y = np.s_[:, band.columns], cases.ahead(pool.labels, band.columns)
        base = bases[part]
        unit = cases.now(history.noise) * band.steps ** (0 if history.events else GROWTH)
        if not history.events:
            errors = np.minimum(np.abs(y - base) / unit, LARGEST_ERROR)[..., None]
            sizes = sizes.followed_by(_record(errors, band, band.own, MEMORY * span), FROM_BAND)
            unit *= sizes.sums / sizes.worth
        others = [*direct, *(curve.paths for curve in curves)]
        others = [_with_feasts(paths[part], base, feasts[part]) for paths in others]
        cells = Cells(base, smoothed.trends[part], unit, others[: len(direct)])
        sources = np.stack([base, *others, *aligned.forecasts(band, cells)], axis=-1)
        sources = np.where(np.isfinite(sources), sources, base[..., None])

        errors = np.minimum(np.abs(y[..., None] - sources) / unit[..., None], LARGEST_ERROR)
        errors = errors**2 if history.events else errors
        own = _record(errors, band, band.own, MEMORY * span)
        record = losses = losses.followed_by(own, FROM_BAND)
        if pool.crowd > 1:
            shared = _record(errors, band, band.pooled, MEMORY * span)
            record = shared.followed_by(losses, FROM_POOL)
        weights = _weights(record, priors)
        centre = sum(sources[..., k] * weights[:, k, None] for k in range(len(names)))
        yield Mix(names, sources, weights, np.asarray(centre), unit)


def _with_feasts(paths: Array, base: Array, feasts: Array) -> Array:
    """Add as much of each feast as the paths have not already learnt from a column."""
    lacking: Array = np.clip(base - paths, np.minimum(feasts, 0), np.maximum(feasts, 0))
    return paths + lacking


def _record(losses: Array, band: Band, schedule: Schedule, half_life: float) -> _Record:
    return _Record(*(x / band.overlap for x in settled_sums(losses, schedule, half_life)))


def _weights(record: _Record, priors: Array) -> Array:
    """Each is a negative power of the source's loss.

    The power is bounded, so sources whose losses are within a few percent are averaged.
    """
    sums, heat = record.sums + 1e-9, np.minimum(HEAT * record.worth, MOST_HEAT)
    weights: Array = priors * (sums / sums.min(axis=1, keepdims=True)) ** -heat
    weights /= weights.sum(axis=1, keepdims=True)
    return weights
