"""Views of a series: itself or its logarithm, less a choice of seasonal profiles."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from sparsestream.core.arrays import Array, Indices
from sparsestream.core.kernel import inlined, kernel
from sparsestream.core.operators import fill
from sparsestream.engine.paths.cases import Pool

PROFILE_LIVES = (2.5, 30.0)  # half-lives in cycles, for a profile by itself
JOINT_LIFE = 4.0  # for two profiles together
DOUBT = 0.25  # a profile is shrunk as if it had been flat for so many cycles


class Views(NamedTuple):
    """Views of the series itself come first, and then as many of its logarithm."""

    adjusted: Array  # (views, rows) less the profiles
    profiles: Array  # (views, 2, rows) at each row, the latest estimate for its phase
    periods: Indices  # (views, 2); 1 for no profile


def make_views(pool: Pool) -> Views:
    """No profile, each season's quick and slow ones, and the first and last seasons' together."""
    seasons = pool.seasons
    choices = [[], *([(period, life)] for period in seasons for life in PROFILE_LIVES)]
    if len(seasons) > 1:
        choices.append([(seasons[0], JOINT_LIFE), (seasons[-1], JOINT_LIFE)])
    count, rows = 2 * len(choices), len(pool.labels)
    views = Views(np.empty((count, rows)), np.zeros((count, 2, rows)), np.ones((count, 2), int))
    views.adjusted[: len(choices)] = pool.labels
    views.adjusted[len(choices) :] = np.log(np.maximum(pool.labels, 1e-200))
    scratch = np.empty((3, rows))
    for view, choice in enumerate(2 * choices):
        for k, (period, life) in enumerate(choice):
            views.periods[view, k] = period
            x, profile = views.adjusted[view], views.profiles[view, k]
            _take_profile(x, pool.starts, period, 0.5 ** (1 / life), profile, scratch)
    return views


@inlined
def seasonal_part(views: Views, view: int, first: int, row: int, step: int) -> float:
    """What a view's profiles, as they stood at ``row``, add ``step`` rows later."""
    value = 0.0
    for k in range(2):
        period = views.periods[view, k]
        if period > 1:
            source = row + step - period if step <= period else row - (-step) % period
            value += views.profiles[view, k, source] if source >= first else 0.0
    return value


@kernel
def _take_profile(
    x: Array, starts: Indices, period: int, decay: float, profile: Array, scratch: Array
) -> None:
    """Estimate each phase's departure from the moving mean, and take it out of ``x``.

    The first cycle is read as a whole, so a profile may be used only after it.
    """
    filled, departures, masses = scratch[0], scratch[1], scratch[2]
    for series in range(starts.size - 1):
        first, stop = starts[series], starts[series + 1]
        second = min(first + period, stop)
        level, count, bias = 0.0, 0, 0.0
        for row in range(first, second):
            if not math.isnan(x[row]):
                count += 1
                level += (x[row] - level) / count
        for row in range(first, second):
            filled[row], masses[row] = (level, 0.0) if math.isnan(x[row]) else (x[row], 1.0)
            departures[row] = filled[row] - level
            profile[row] = departures[row] / (1.0 + DOUBT)
            x[row] -= profile[row]
        for row in range(second, stop):
            before, seen = row - period, not math.isnan(x[row])
            if seen and not count:
                level, count = x[row], 1
                fill(filled[before:row], level)
            filled[row] = x[row] if seen else level + profile[before]
            level += (filled[row] - filled[before]) / period
            departures[row] = filled[row] - level
            bias += (departures[row] - departures[before]) / period  # a moving mean lags a trend
            profile[row], masses[row] = profile[before], masses[before]
            if seen:
                masses[row] = decay * masses[before] + 1.0
                change = departures[row] - bias - profile[before] * (1.0 + DOUBT * (1.0 - decay))
                profile[row] += change / (masses[row] + DOUBT)
            x[row] -= profile[before]
