"""Exponential weights over a few hundred exponential smoothers, none of which is fitted.

A smoother is a view of the series (see `views`), a half-life for its level, and one of the trends.
Each is weighed by its past errors, one step ahead and further. Smoothers are linear in their
states, so the mixture's path costs little more than one smoother's.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from sparsestream.core.arrays import Array, Indices
from sparsestream.core.kernel import inlined, kernel
from sparsestream.core.operators import clip, exp, fill, log, total
from sparsestream.engine.paths.cases import Cases, Pool
from sparsestream.engine.paths.views import Views, make_views, seasonal_part

HALF_LIVES = (1e-9, 0.6, 1.2, 2.5, 6.0, 16.0, 60.0, 250.0)  # of the levels, in labels
WIDTH = len(HALF_LIVES)
DRIFT_LEVEL = 3  # the level whose change since the start is the drift
TRENDS = 4
FLAT, DRIFT, QUICK, SLOW = range(TRENDS)  # the last two are faded means of the level's changes
SLOPE_LIVES = (np.inf, np.inf, 4.0, 24.0)
DAMPINGS = (0.0, 1.0, 0.88, 0.97)
DRIFT_SHARE = 0.7  # of the mean change since the start
NEAR_WEIGHT = 0.7  # of errors one step ahead; those h steps ahead have h ** -0.3
HEAT, MOST_HEAT = 0.7, 60.0


class Smoothed(NamedTuple):
    paths: Array  # (cases, steps)
    trends: Array  # (cases, steps) the part of the paths that is trend
    expected: Array  # (rows,) the leading smoother's forecast from the row before
    profile: Array  # (rows,) the first season's slow profile, in logarithms


class _Settings(NamedTuple):
    far: int  # the second distance at which errors count
    memory: float  # their half-life
    heat: float  # a weight is a power of the loss, and each label adds this to the power
    warm_up: int  # errors within the first season soon count for nothing
    squared: bool
    slope_decays: Array  # (TRENDS,)
    dampings: Array  # (TRENDS,)


class _Origin(NamedTuple):
    first: int  # the first row of its series
    row: int
    idle: int  # the rows since the last label


class _State(NamedTuple):
    """A lane is a view with a half-life. Smoothers are laid out trend by trend."""

    decays: Array  # (lanes,)
    masses: Array  # (lanes,) the sum of the labels' faded weights
    ages: Array  # (lanes,) their mean age in rows
    means: Array  # (lanes,)
    changes: Array  # (lanes,) of the means, at the last label
    openings: Array  # (lanes,) the mean of the first three labels
    levels: Array  # (TRENDS, lanes)
    slopes: Array  # (TRENDS, lanes)
    waiting: Array  # (far + 1, smoothers) forecasts, in a ring; the last row is one step ahead
    losses: Array  # (smoothers,)
    weights: Array  # (smoothers,)
    shares: Array  # (views,) of the weight
    mixed: Array  # (2, TRENDS) for plain and for logged views: the level, and then the slopes


def smooth(pool: Pool, cases: Cases, squared: bool) -> Smoothed:
    """With ``squared``, smoothers are judged by their squared errors and not by absolute ones."""
    views, last = make_views(pool), int(cases.steps[-1])
    count, far = len(views.periods), max(1, last // 3)
    lanes = count * WIDTH
    state = _State(
        decays=np.tile(0.5 ** (1 / np.array(HALF_LIVES)), count),
        masses=np.zeros(lanes),
        ages=np.zeros(lanes),
        means=np.zeros(lanes),
        changes=np.zeros(lanes),
        openings=np.zeros(lanes),
        levels=np.zeros((TRENDS, lanes)),
        slopes=np.zeros((TRENDS, lanes)),
        waiting=np.zeros((far + 1, TRENDS * lanes)),
        losses=np.zeros(TRENDS * lanes),
        weights=np.zeros(TRENDS * lanes),
        shares=np.zeros(count),
        mixed=np.zeros((2, TRENDS)),
    )
    settings = _Settings(
        far=far,
        memory=max(100.0, 10.0 * last),
        heat=HEAT / max(1, last / 18),
        warm_up=pool.season,
        squared=squared,
        slope_decays=0.5 ** (1 / np.array(SLOPE_LIVES)),
        dampings=np.array(DAMPINGS),
    )
    shape = len(cases.rows), len(cases.steps)
    profile = views.profiles[min(count // 2 + 2, count - 1), 0].copy()
    smoothed = Smoothed(
        np.full(shape, np.nan), np.zeros(shape), np.full(len(profile), np.nan), profile
    )
    _run(pool.labels, pool.starts, views, cases.rows, cases.steps, settings, state, smoothed)
    return smoothed


@kernel
def _run(
    labels: Array,
    starts: Indices,
    views: Views,
    origins: Indices,
    steps: Indices,
    settings: _Settings,
    state: _State,
    smoothed: Smoothed,
) -> None:
    case, far, lanes = 0, settings.far, state.means.size
    decay = 0.5 ** (1.0 / settings.memory)
    for series in range(starts.size - 1):
        first = born = latest = starts[series]
        count, leader, scored, opened, low, high = 0, 0, 0.0, 0.0, math.inf, -math.inf
        fill(state.losses, 0.0)
        for row in range(first, starts[series + 1]):
            label, age = labels[row], row - first
            if count:
                value = state.waiting[far, leader]
                value = exp(value) if 2 * (leader % lanes) >= lanes else value
                smoothed.expected[row] = clip(value, 2.0 * low - high, 2.0 * high - low)
            if not math.isnan(label):
                if count > 1:
                    early = age <= settings.warm_up
                    for long in range(1 + (far > 1 and row - far >= born)):
                        slot, weight = (age % far, far**-0.3) if long else (far, NEAR_WEIGHT)
                        keep = 1.0 if long else 0.5 if early else decay
                        _score(state.waiting[slot], label, keep, weight, settings, state.losses)
                    scored = min(scored + 1.0, 2.0 if early else settings.memory)
                    _copy_twins(views, state, age)
                count += 1
                born = row if count == 1 else born
                opened += (age - opened) / count if count <= 3 else 0.0
                low, high = min(low, label), max(high, label)
                _learn(views, settings, state, row, count, row - latest, age - opened)
                latest, leader = row, _leader(views, state, age, low > 0.0)
            asked = case < origins.size and origins[case] == row
            case += asked
            if not count:
                continue
            origin = _Origin(first, row, row - latest)
            for long in range(1 + (far > 1)):
                slot, step = (age % far, far) if long else (far, 1)
                _look_ahead(views, settings, state, origin, step, slot)
            if asked:
                heat = min(settings.heat * scored, MOST_HEAT)
                _weigh(views, state, latest - first, low > 0.0, state.losses[leader], heat)
                bounds = 3.0 * low - 2.0 * high, 3.0 * high - 2.0 * low
                path, trend = smoothed.paths[case - 1], smoothed.trends[case - 1]
                _draw(views, settings, state, origin, steps, bounds, path, trend)


@inlined
def _is_usable(views: Views, view: int, age: int, positive: bool) -> bool:
    period = max(views.periods[view, 0], views.periods[view, 1])
    return (period == 1 or age > period + 1) and (positive or 2 * view < len(views.periods))


@inlined
def _leader(views: Views, state: _State, age: int, positive: bool) -> int:
    best, least = 0, state.losses[0]
    for view in range(len(views.periods)):
        if _is_usable(views, view, age, positive):
            for start in range(view * WIDTH, state.losses.size, state.means.size):
                for k in range(start, start + WIDTH):
                    if state.losses[k] < least:
                        best, least = k, state.losses[k]
    return best


@inlined
def _copy_twins(views: Views, state: _State, age: int) -> None:
    """Until a view's first cycle is over, it has the losses of a view without that profile."""
    half = len(views.periods) // 2
    for view in range(2 * half):
        if age <= max(views.periods[view, 0], views.periods[view, 1]):
            twin = view - view % half + (views.periods[view, 1] > 1)
            for start in range(0, state.losses.size, state.means.size):
                for k in range(start, start + WIDTH):
                    state.losses[k + view * WIDTH] = state.losses[k + twin * WIDTH]


@inlined
def _score(
    forecasts: Array, label: float, keep: float, weight: float, settings: _Settings, losses: Array
) -> None:
    half, squared = losses.size // (2 * TRENDS), settings.squared
    for part in range(2 * TRENDS):
        made, own, logged = forecasts[part * half :], losses[part * half :], part % 2 == 1
        for k in range(half):
            error = abs((exp(min(made[k], 240.0)) if logged else made[k]) - label)
            own[k] = keep * own[k] + weight * error * (error if squared else 1.0)


@inlined
def _learn(
    views: Views, settings: _Settings, state: _State, row: int, count: int, gap: int, span: float
) -> None:
    decays, masses, ages, means, changes, openings, levels, slopes = state[:8]
    for view in range(len(views.periods)):
        fill(changes[view * WIDTH : (view + 1) * WIDTH], views.adjusted[view, row])
    if count == 1:
        for k in range(means.size):
            masses[k], means[k], openings[k] = 0.0, changes[k], changes[k]
            ages[k] = slopes[QUICK, k] = slopes[SLOW, k] = 0.0
    opening_gain = 1.0 / count if count <= 3 else 0.0
    for k in range(means.size):
        masses[k] = decays[k] * masses[k] + 1.0
        gain = 1.0 / masses[k]
        openings[k] += opening_gain * (changes[k] - openings[k])
        changes[k] = gain * (changes[k] - means[k])
        means[k] += changes[k]
        ages[k] = (1.0 - gain) * (ages[k] + gap)
    for lane in range(0, means.size, WIDTH):
        drift = (means[lane + DRIFT_LEVEL] - openings[lane]) / max(span - 1.0, 8.0)
        fill(slopes[DRIFT, lane : lane + WIDTH], DRIFT_SHARE * drift)
    for trend in range(TRENDS):
        level, slope, decay = levels[trend], slopes[trend], settings.slope_decays[trend]
        gain = (1.0 - decay) / (1.0 - decay ** float(count)) if trend >= QUICK else 0.0
        per_row, catch_up = 1.0 / max(gap, 1), 1.0 if trend == DRIFT else 0.0
        for k in range(means.size):
            slope[k] += gain * (changes[k] * per_row - slope[k])
            level[k] = means[k] + catch_up * slope[k] * ages[k]  # a mean lags a drift by its age


@inlined
def _reach(damping: float, distance: int) -> float:
    """How many slopes a trend adds over a distance."""
    if damping == 1.0:
        return float(distance)
    return damping * (1.0 - exp(distance * log(damping))) / (1.0 - damping)


@inlined
def _look_ahead(
    views: Views,
    settings: _Settings,
    state: _State,
    origin: _Origin,
    step: int,
    slot: int,
) -> None:
    lanes, seasonal = state.means.size, state.weights  # the weights are made afresh when needed
    for view in range(len(views.periods)):
        part = seasonal_part(views, view, origin.first, origin.row, step)
        fill(seasonal[view * WIDTH : (view + 1) * WIDTH], part)
    for trend in range(TRENDS):
        level, slope = state.levels[trend], state.slopes[trend]
        forecasts = state.waiting[slot, trend * lanes :]
        reach = _reach(settings.dampings[trend], origin.idle + step)
        for k in range(lanes):
            forecasts[k] = level[k] + reach * slope[k] + seasonal[k]


@inlined
def _weigh(
    views: Views, state: _State, age: int, positive: bool, least: float, heat: float
) -> None:
    lanes, weights, losses = state.means.size, state.weights, state.losses
    for k in range(weights.size):
        weights[k] = exp(-heat * log(clip((losses[k] + 1e-200) / (least + 1e-200), 1.0, 1e100)))
    for logged in range(2):
        fill(state.mixed[logged], 0.0)
    for view in range(len(views.periods)):
        mixed, share = state.mixed[2 * view // len(views.periods)], 0.0
        for trend in range(TRENDS if _is_usable(views, view, age, positive) else 0):
            level = slope = 0.0
            for k in range(view * WIDTH, (view + 1) * WIDTH):
                weight = weights[trend * lanes + k]
                share += weight
                level += weight * state.levels[trend, k]
                slope += weight * state.slopes[trend, k]
            mixed[FLAT] += level
            mixed[trend] += slope
        state.shares[view] = share


@inlined
def _draw(
    views: Views,
    settings: _Settings,
    state: _State,
    origin: _Origin,
    steps: Indices,
    bounds: tuple[float, float],
    path: Array,
    trends: Array,
) -> None:
    half, whole = len(views.periods) // 2, total(state.shares)
    fill(path, 0.0)
    for logged in range(2):
        mixed, weight = state.mixed[logged], total(state.shares[logged * half :][:half])
        for column in range(steps.size if weight > 1e-12 else 0):
            flat, rise, step = mixed[FLAT], 0.0, steps[column]
            for view in range(logged * half, (logged + 1) * half):
                if state.shares[view] > 0.0:
                    flat += state.shares[view] * seasonal_part(
                        views, view, origin.first, origin.row, step
                    )
            for trend in range(DRIFT, TRENDS):
                rise += mixed[trend] * _reach(settings.dampings[trend], origin.idle + step)
            value, flat = (flat + rise) / weight, flat / weight
            value, flat = (exp(value), exp(flat)) if logged else (value, flat)
            value, flat = clip(value, *bounds), clip(flat, *bounds)
            path[column] += weight / whole * value
            trends[column] += weight / whole * (value - flat)
