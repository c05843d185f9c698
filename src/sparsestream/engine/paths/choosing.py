"""Seasons and columns, chosen from the rows seen so far."""

from __future__ import annotations

import math
from itertools import islice, pairwise

import numpy as np
from scipy import fft

from sparsestream.core.arrays import Array, Flags, Indices
from sparsestream.engine.paths.cleaning import without_outliers

SAMPLED_SERIES = 64
SAMPLED_ROWS = 16_384  # the latest of each
SEASON_COST = 12.0  # in twice the log likelihood, beside
PHASE_COST = 2.0  # for each phase


def sample_rows(labels: Array, starts: Indices, seen: Flags) -> list[Indices]:
    """The latest rows seen of some series, from their first label to their last."""
    found = (a + np.flatnonzero(seen[a:b] & np.isfinite(labels[a:b])) for a, b in pairwise(starts))
    enough = islice((rows for rows in found if len(rows) > 5), SAMPLED_SERIES)
    return [np.arange(rows[0], rows[-1] + 1)[-SAMPLED_ROWS:] for rows in enough]


def find_seasons(labels: Array, sample: list[Indices]) -> tuple[int, ...]:
    """Up to two periods whose profiles explain more than they cost.

    >>> noise = np.random.default_rng(0).normal(size=300)
    >>> find_seasons(noise + 3 * (np.arange(300) % 9 == 0), [np.arange(300)])
    (9,)
    """
    series = [_standardised(labels[rows]) for rows in sample]
    seasons: list[int] = []
    while series and len(seasons) < 2:
        gains = _season_gains([_whitened(x) for x in series])
        gains[[p for season in seasons for p in range(1, season + 1) if season % p == 0]] = 0
        best = int(gains.argmax())
        if gains[best] <= 0:
            break
        # A week's profile holds the day's, which is learnt sooner by itself.
        parts = [p for p in range(2, best) if best % p == 0]
        part = max(parts, key=gains.__getitem__, default=best)
        # And one harmonic of the week, such as 21 hours, is cheaper than all of it.
        other = math.lcm(best, *seasons) if seasons else part
        least = 0 if seasons else 0.5 * gains[best]
        seasons.append(other if other < len(gains) and gains[other] > least else best)
        for x in series:
            phases = np.arange(len(x)) % seasons[-1]
            x -= (np.bincount(phases, x) / np.bincount(phases))[phases]
    return tuple(sorted(seasons))


def _season_gains(series: list[Array]) -> Array:
    """By period. The share that a profile explains is read from the autocovariances."""
    gains = np.zeros(max(map(len, series)) // 2 + 1)
    for x in series:
        n = len(x)
        covariances = fft.irfft(np.abs(fft.rfft(x, 2 * n)) ** 2)[:n]
        if covariances[0] > 1e-12:
            periods, sums = np.arange(2, n // 2 + 1), np.zeros(n // 2 + 1)
            for multiple in range(1, n // 2 + 1):
                found = covariances[::multiple][: len(sums)]
                sums[: len(found)] += found
            shares = np.clip(periods / n * (1 + 2 * sums[2:] / covariances[0]), 0, 0.999)
            gains[periods] -= (n - periods) * np.log1p(-shares) + PHASE_COST * (periods - 1)
    gains -= SEASON_COST
    return gains


def _standardised(values: Array) -> Array:
    """With missing cells at the mean, which is 0."""
    values = without_outliers(values, np.array([0, len(values)]))
    present = values[np.isfinite(values)]
    if not len(present) or not present.std():
        return np.zeros(len(values))
    scores: Array = np.nan_to_num((values - present.mean()) / present.std())
    return scores


def _whitened(x: Array) -> Array:
    """Less what the row before explains."""
    rest: Array = x[1:] - (x[1:] @ x[:-1]) / (x[:-1] @ x[:-1] + 1e-12) * x[:-1]
    rest -= rest.mean()
    return rest


def first_changes(columns: Array, times: Array) -> Array:
    """For each column, the time by which it has shown two values; infinite if it never does."""
    changes = np.full(columns.shape[1], np.inf)
    for j, column in enumerate(columns.T):
        present = np.isfinite(column)
        values, when = column[present], times[present]
        if len(values):
            changes[j] = when[values != values[when.argmin()]].min(initial=np.inf)
    return changes


def best_columns(
    columns: Array, usable: Flags, labels: Array, sample: list[Indices], limit: int
) -> tuple[int, ...]:
    """The usable columns, or the ``limit`` of them that move most with the labels."""
    candidates = np.flatnonzero(usable)
    if len(candidates) > limit:
        scores = np.zeros(len(candidates))
        for rows in sample:
            y = _whitened(_standardised(labels[rows]))
            for i, j in enumerate(candidates):
                x = _whitened(_standardised(columns[rows, j]))
                scores[i] += len(x) * (x @ y) ** 2 / ((x @ x) * (y @ y) + 1e-12)
        candidates = np.sort(candidates[np.argsort(-scores, kind="stable")[:limit]])
    return tuple(candidates.tolist())
