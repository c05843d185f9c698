"""Exponential weights over a few hundred exponential smoothers, none of which is fitted.

A smoother is a *view* of the series (itself or its logarithm, less a choice of seasonal profiles),
a half-life for its level, and a trend: none, the long-run drift, or the damped recent slope. Each is
weighed by its past errors, one step ahead and further. Smoothers are linear in their states, so the
mixture's path costs no more than one smoother's.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from sparsestream.core.arrays import Array, Indices
from sparsestream.core.kernel import inlined, kernel
from sparsestream.core.operators import clip, exp, fill, log, total
from sparsestream.engine.paths.cases import Cases, Pool

HALF_LIVES = np.array([1e-9, 0.6, 1.2, 2.5, 6, 16, 60, 250])  # of the levels, in labels
DAMPING = 0.9
DRIFT_SHARE = 0.6  # of the mean change so far
SLOPE_DECAY = 0.5 ** (1 / 8)
TRENDS = 3


class Smoothed(NamedTuple):
    paths: Array  # (cases, steps)
    trends: Array  # (cases, steps) the part of the paths that is trend
    expected: Array  # (rows,) the leading smoother's forecast from the row before


class _Views(NamedTuple):
    """Views of the series itself come first, and then as many of its logarithm."""

    adjusted: Array  # (views, rows) less the profiles
    profiles: Array  # (views, 2, rows) at each row, the latest estimate for its phase
    periods: Indices  # (views, 2); 1 for no profile


class _Settings(NamedTuple):
    far: int  # the second distance at which errors count
    memory: float  # their half-life
    heat: float  # the power of the loss that one more error adds to a weight
    most_heat: float
    warm_up: int
    squared: bool
    drift_share: float
    near_weight: float


class _State(NamedTuple):
    """A lane is a view with a half-life."""

    decays: Array  # (lanes,)
    masses: Array  # (lanes,) the sum of the labels' faded weights
    ages: Array  # (lanes,) their mean age in rows
    means: Array  # (lanes,)
    slopes: Array  # (lanes,)
    drifts: Array  # (lanes,)
    inputs: Array  # (lanes,)
    openings: Array  # (lanes,) the mean of the first three labels
    waiting: Array  # (far + 1, smoothers) forecasts, in a ring; the last row is one step ahead
    losses: Array  # (smoothers,) trend by trend
    weights: Array  # (smoothers,)
    shares: Array  # (views, 4) the weight, level, drift and slope that each view brings


def smooth(pool: Pool, cases: Cases, squared: bool) -> Smoothed:
    """With ``squared``, smoothers are judged by their squared errors and not by absolute ones."""
    views, last = _make_views(pool), int(cases.steps[-1])
    lanes, far = len(views.periods) * len(HALF_LIVES), max(1, int(last * 0.34))
    state = _State(
        np.tile(0.5 ** (1 / HALF_LIVES), len(views.periods)),
        *np.zeros((7, lanes)),
        np.zeros((far + 1, TRENDS * lanes)),
        *np.zeros((2, TRENDS * lanes)),
        np.zeros((len(views.periods), 4)),
    )
    warm_up = pool.seasons[0] if pool.seasons else 1
    settings = _Settings(
        far, max(100.0, 10.0 * last), 0.5 / max(1, last / 18), 60.0, warm_up, squared, 0.6, 1.0
    )
    shape = len(cases.rows), len(cases.steps)
    smoothed = Smoothed(np.full(shape, np.nan), np.zeros(shape), np.full(len(pool.labels), np.nan))
    _run(pool.labels, pool.starts, views, cases.rows, cases.steps, settings, state, smoothed)
    return smoothed


def _make_views(pool: Pool) -> _Views:
    seasons = pool.seasons[:2]
    choices = [[], *([(period, life)] for period in seasons for life in (1.5, 30.0))]
    choices += [[(period, 4.0) for period in seasons]] * (len(seasons) > 1)
    count, rows = 2 * len(choices), len(pool.labels)
    views = _Views(np.empty((count, rows)), np.zeros((count, 2, rows)), np.ones((count, 2), int))
    views.adjusted[: len(choices)] = pool.labels
    views.adjusted[len(choices) :] = np.log(np.maximum(pool.labels, 1e-200))
    scratch = np.empty((3, rows))
    for view, choice in enumerate(2 * choices):
        for k, (period, life) in enumerate(choice):
            views.periods[view, k] = period
            x, profile = views.adjusted[view], views.profiles[view, k]
            _take_profile(x, pool.starts, period, 0.5 ** (1 / life), 0.25, profile, scratch)
    return views


@kernel
def _take_profile(
    x: Array,
    starts: Indices,
    period: int,
    decay: float,
    shrink: float,
    profile: Array,
    scratch: Array,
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
            seen = not math.isnan(x[row])
            filled[row], masses[row] = x[row] if seen else level, 1.0 if seen else 0.0
            departures[row] = filled[row] - level
            profile[row] = departures[row] / (1.0 + shrink)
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
                change = departures[row] - bias - profile[before] * (1.0 + shrink * (1.0 - decay))
                profile[row] += change / (masses[row] + shrink)
            x[row] -= profile[before]


@kernel
def _run(
    labels: Array,
    starts: Indices,
    views: _Views,
    origins: Indices,
    steps: Indices,
    settings: _Settings,
    state: _State,
    smoothed: Smoothed,
) -> None:
    case, far, lanes = 0, settings.far, state.means.size
    decay = 0.5 ** (1.0 / settings.memory)
    for series in range(starts.size - 1):
        first = starts[series]
        count, scored, opened, latest = 0, 0.0, 0.0, first
        low, high, born = math.inf, -math.inf, first
        fill(state.losses, 0.0)
        for row in range(first, starts[series + 1]):
            label, age = labels[row], row - first
            if count:
                leader = _leader(views, state, age - 1, low > 0.0)
                value = state.waiting[far, leader]
                value = exp(value) if leader % lanes >= lanes // 2 else value
                smoothed.expected[row] = clip(value, low, high)
            if not math.isnan(label):
                if count > 1:
                    early = age <= settings.warm_up
                    keep = 0.5 * decay if early else decay  # a profile's twin stands in till then
                    _score(state, far, label, keep, settings.near_weight, settings.squared)
                    if far > 1 and row - far >= born:
                        _score(state, age % far, label, 1.0, far**-0.3, settings.squared)
                    scored = min(scored + 1.0, 2.0 if early else settings.memory)
                    _copy_twins(views, state, age)
                count += 1
                born = row if count == 1 else born
                opened += (row - opened) / count if count <= 3 else 0.0
                low, high = min(low, label), max(high, label)
                _learn(views, state, row, count, row - latest, row - opened, settings.drift_share)
                latest = row
            if count:
                _look_ahead(views, state, first, row, row - latest, 1, state.waiting[far])
                if far > 1:
                    ring = state.waiting[age % far]
                    _look_ahead(views, state, first, row, row - latest, far, ring)
            if case < origins.size and origins[case] == row:
                if count:
                    heat = min(settings.heat * scored, settings.most_heat)
                    _weigh(views, state, age, low > 0.0, heat)
                    path, trend = smoothed.paths[case], smoothed.trends[case]
                    _draw(views, state, first, row, row - latest, steps, low, high, path, trend)
                case += 1


@inlined
def _is_usable(views: _Views, view: int, age: int, positive: bool) -> bool:
    period = max(views.periods[view, 0], views.periods[view, 1])
    return (period == 1 or age > period + 1) and (positive or 2 * view < len(views.periods))


@inlined
def _leader(views: _Views, state: _State, age: int, positive: bool) -> int:
    best, lanes, width = 0, state.means.size, HALF_LIVES.size
    least = state.losses[0]
    for view in range(len(views.periods)):
        if _is_usable(views, view, age, positive):
            for trend in range(TRENDS):
                for k in range(trend * lanes + view * width, trend * lanes + (view + 1) * width):
                    if state.losses[k] < least:
                        best, least = k, state.losses[k]
    return best


@inlined
def _copy_twins(views: _Views, state: _State, age: int) -> None:
    """Until a view's first cycle is over, it has the losses of the view without that profile."""
    half, lanes, width = len(views.periods) // 2, state.means.size, HALF_LIVES.size
    for view in range(2 * half):
        if age <= max(views.periods[view, 0], views.periods[view, 1]):
            twin = view - view % half + (views.periods[view, 1] > 1)
            for trend in range(TRENDS):
                for k in range(trend * lanes, trend * lanes + width):
                    state.losses[k + view * width] = state.losses[k + twin * width]


@inlined
def _score(
    state: _State, slot: int, label: float, keep: float, weight: float, squared: bool
) -> None:
    half = state.means.size // 2
    for part in range(2 * TRENDS):
        forecasts = state.waiting[slot, part * half : (part + 1) * half]
        losses = state.losses[part * half : (part + 1) * half]
        if part % 2:
            for k in range(half):
                error = abs(exp(min(forecasts[k], 240.0)) - label)
                losses[k] = keep * losses[k] + weight * error * (error if squared else 1.0)
        else:
            for k in range(half):
                error = abs(forecasts[k] - label)
                losses[k] = keep * losses[k] + weight * error * (error if squared else 1.0)


@inlined
def _learn(
    views: _Views, state: _State, row: int, count: int, gap: int, span: float, share: float
) -> None:
    decays, masses, ages, means, slopes, drifts, inputs, openings = state[:8]
    width = HALF_LIVES.size
    for view in range(len(views.periods)):
        fill(inputs[view * width : (view + 1) * width], views.adjusted[view, row])
    if count == 1:
        for k in range(means.size):
            masses[k], ages[k], means[k], slopes[k], drifts[k] = 1.0, 0.0, inputs[k], 0.0, 0.0
            openings[k] = inputs[k]
        return
    slope_gain = (1.0 - SLOPE_DECAY) / (1.0 - SLOPE_DECAY ** float(count))
    opening_gain, per_row = 1.0 / count if count <= 3 else 0.0, 1.0 / gap
    for k in range(means.size):
        masses[k] = decays[k] * masses[k] + 1.0
        gain = 1.0 / masses[k]
        change = gain * (inputs[k] - means[k])
        means[k] += change
        ages[k] = (1.0 - gain) * (ages[k] + gap)
        slopes[k] += slope_gain * (change * per_row - slopes[k])
        openings[k] += opening_gain * (inputs[k] - openings[k])
    for lane in range(0, means.size, width):
        drift = share * (means[lane + 3] - openings[lane]) / max(span - 1.0, 8.0)
        fill(drifts[lane : lane + width], drift)


@inlined
def _season(views: _Views, view: int, first: int, row: int, step: int) -> float:
    value = 0.0
    for k in range(2):
        period = views.periods[view, k]
        if period > 1:
            source = row + step - period if step <= period else row - (-step) % period
            value += views.profiles[view, k, source] if source >= first else 0.0
    return value


@inlined
def _damped(distance: int) -> float:
    return DAMPING * (1.0 - exp(distance * math.log(DAMPING))) / (1.0 - DAMPING)


@inlined
def _look_ahead(
    views: _Views, state: _State, first: int, row: int, idle: int, step: int, forecasts: Array
) -> None:
    lanes, width, distance = state.means.size, HALF_LIVES.size, idle + step
    flat, drifting, sloping = forecasts[:lanes], forecasts[lanes:], forecasts[2 * lanes :]
    for view in range(len(views.periods)):
        fill(flat[view * width : (view + 1) * width], _season(views, view, first, row, step))
    damped = _damped(distance)
    for k in range(lanes):
        flat[k] += state.means[k]
        drifting[k] = flat[k] + state.drifts[k] * (state.ages[k] + distance)
        sloping[k] = flat[k] + state.slopes[k] * damped


@inlined
def _weigh(views: _Views, state: _State, age: int, positive: bool, heat: float) -> None:
    lanes, width, weights = state.means.size, HALF_LIVES.size, state.weights
    least = state.losses[_leader(views, state, age, positive)] + 1e-200
    for k in range(weights.size):
        weights[k] = exp(-heat * log(clip((state.losses[k] + 1e-200) / least, 1.0, 1e100)))
    for view in range(len(views.periods)):
        weight = level = drift = slope = 0.0
        if _is_usable(views, view, age, positive):
            for k in range(view * width, (view + 1) * width):
                drifting, sloping = weights[lanes + k], weights[2 * lanes + k]
                weight += weights[k] + drifting + sloping
                level += (weights[k] + drifting + sloping) * state.means[k]
                level += drifting * state.drifts[k] * state.ages[k]
                drift += drifting * state.drifts[k]
                slope += sloping * state.slopes[k]
        shares = state.shares[view]
        shares[0], shares[1], shares[2], shares[3] = weight, level, drift, slope


@inlined
def _draw(
    views: _Views,
    state: _State,
    first: int,
    row: int,
    idle: int,
    steps: Indices,
    low: float,
    high: float,
    path: Array,
    trends: Array,
) -> None:
    half, whole = len(views.periods) // 2, total(state.shares[:, 0])
    low, high = low - 2.0 * (high - low), high + 2.0 * (high - low)
    fill(path, 0.0)
    for logged in range(2):
        shares = state.shares[logged * half : (logged + 1) * half]
        weight, level = total(shares[:, 0]), total(shares[:, 1])
        drift, slope = total(shares[:, 2]), total(shares[:, 3])
        for column in range(steps.size if weight > 1e-12 else 0):
            flat, distance = level, idle + steps[column]
            for view in range(half):
                if shares[view, 0] > 0.0:
                    season = _season(views, logged * half + view, first, row, steps[column])
                    flat += shares[view, 0] * season
            value, flat = (
                (flat + drift * distance + slope * _damped(distance)) / weight,
                flat / weight,
            )
            if logged:
                value, flat = exp(value), exp(flat)
            value = clip(value, low, high)
            path[column] += weight / whole * value
            trends[column] += weight / whole * (value - clip(flat, low, high))
