"""The parts of forecasts of several steps, each against its formula written plainly."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from panels import DAYS, MONTHS, PLAIN, last_windows, make_panel
from sklearn.linear_model import Lasso

from sparsestream.engine.paths import lasso, smoothers
from sparsestream.engine.paths.cases import Cases, make_bands
from sparsestream.engine.paths.choosing import best_columns, find_seasons
from sparsestream.engine.paths.cleaning import without_outliers
from sparsestream.engine.paths.planning import plan
from sparsestream.engine.paths.running import Ridge, faded_mean, running_ridge, settled_sums
from sparsestream.engine.paths.views import make_views


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def replayed(series, calendar, steps, stride=1):
    """A pool, and a case at each of its labelled rows in one phase."""
    panel = make_panel([np.append(y, np.zeros(steps)) for y in series], calendar)
    _, task = next(plan(panel, last_windows(panel, calendar, steps), 0))
    pool = task.pool
    rows = np.flatnonzero(np.isfinite(pool.labels) & (pool.ticks % stride == 0))
    return pool, Cases(rows, pool.firsts[rows], np.ones(len(rows), bool), task.steps, stride)


@pytest.fixture(params=[1, 3])
def gappy(rng, request):
    series = [np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n)) for n in (40, 25, 33)]
    pool, cases = replayed(series, DAYS, 7, request.param)
    return pool, cases, make_bands(pool, cases)[-1]


def settled(pool, cases, band, case, own):
    """(cases, width) the cells whose labels had come by a case."""
    rows = cases.rows[:, None] + band.steps
    come = np.isfinite(pool.labels[rows]) & (pool.times[rows] <= pool.times[cases.rows[case]])
    return come & (cases.firsts == cases.firsts[case])[:, None] if own else come


@pytest.mark.parametrize("own", [False, True])
def test_sums_are_over_exactly_the_cells_whose_labels_have_come(rng, gappy, own):
    pool, cases, band = gappy
    values = rng.normal(size=(len(cases.rows), len(band.steps), 2))
    sums, counts = settled_sums(values, band.own if own else band.pooled, np.inf)
    for case in range(len(cases.rows)):
        come = settled(pool, cases, band, case, own)
        assert counts[case] == come.sum()
        assert_allclose(sums[case], values[come].sum(axis=0), atol=1e-12)


@pytest.mark.parametrize("own", [False, True])
def test_the_running_ridge_is_the_ridge_on_those_cells(rng, gappy, own):
    pool, cases, band = gappy
    X = rng.normal(size=(len(cases.rows), len(band.steps), 11)).astype(np.float32)
    y = X[..., 0] + rng.normal(size=X.shape[:2])
    found = running_ridge(X, y, band.own if own else band.pooled, Ridge(2, np.inf, np.inf, 0))
    for case in range(len(cases.rows)):
        come = settled(pool, cases, band, case, own)
        rows = X[come].astype(float)
        weights = np.linalg.solve(rows.T @ rows + 2 * np.eye(11), rows.T @ y[come])
        assert_allclose(found[case], X[case] @ weights, atol=1e-10)


def test_a_small_bend_leads_to_the_median(rng):
    pool, cases = replayed([np.ones(4000)], PLAIN, 1)
    y, X = rng.exponential(size=(4000, 1)), np.ones((4000, 1, 1), np.float32)
    found = running_ridge(X, y, make_bands(pool, cases)[0].own, Ridge(0.1, 500, 0.1, 0.01))
    assert found[-1, 0] == pytest.approx(np.log(2), abs=0.06)


def test_a_faded_mean_keeps_to_its_series_and_phase_and_passes_over_gaps(rng):
    values = np.where(rng.random(60) < 0.3, np.nan, rng.normal(size=60))
    found = faded_mean(values, np.array([0, 25, 60]), 2, 3)
    for row in range(60):
        own = values[25 * (row >= 25) : row + 1][::-3]
        own = own[np.isfinite(own)]
        mean = np.average(own, weights=0.5 ** (np.arange(len(own)) / 2)) if len(own) else np.nan
        assert_allclose(found[row], mean)


def test_repeated_refits_reach_scikit_learns_lasso(rng, monkeypatch):
    monkeypatch.setattr(lasso, "SMALL_WEIGHT", 1e-7)
    X = np.column_stack([np.ones(200), rng.normal(size=(200, 20))])
    Y = 3 + X[:, 1:4] @ rng.normal(size=(3, 2)) + rng.normal(size=(200, 2))
    weights = np.ones((21, 2))
    for _ in range(400):
        weights = lasso._refit(X.T @ X, X.T @ Y, (Y**2).sum(axis=0), weights, 9.0)
    for y, found in zip(Y.T, weights.T, strict=True):
        strength = lasso.STRENGTH * 3 * np.linalg.norm(y - X @ found) * (1 + 0.5 * 21 / 200)
        reference = Lasso(strength / 200, tol=1e-10).fit(X[:, 1:], y)
        assert (reference.coef_ == 0).any()
        assert_allclose(found, [reference.intercept_, *reference.coef_], atol=2e-3)


def plain_smoother(x, half_life, trend):
    """A function of an origin and a step, for a series with no gaps or seasons."""

    def faded(values, life):
        fading = [0.5 ** (np.arange(t + 1)[::-1] / life) for t in range(len(values))]
        return np.array([np.average(values[: len(w)], weights=w) for w in fading])

    t, level = np.arange(len(x)), faded(x, half_life)
    if trend == smoothers.DRIFT:
        opening, opened = (np.cumsum(v[:3])[t.clip(max=2)] / (t + 1).clip(max=3) for v in (x, t))
        drift = 0.7 * (faded(x, 2.5) - opening) / np.maximum(t - opened - 1, 8)
        ages = t - faded(t, half_life)
        return lambda origin, h: level[origin] + drift[origin] * (ages[origin] + h)
    slope = faded(np.diff(level, prepend=level[0]), smoothers.SLOPE_LIVES[trend])
    damping = smoothers.DAMPINGS[trend]
    return lambda origin, h: level[origin] + slope[origin] * sum(damping ** np.arange(1, h + 1))


def test_the_path_is_the_weighted_mean_of_the_smoothers_written_out(rng):
    y = rng.normal(0.3, 1, 30).cumsum() - 4
    paths, losses, fading = [], [], 0.5 ** (np.arange(30)[::-1] / 100)
    for half_life in smoothers.HALF_LIVES:
        for trend in range(smoothers.TRENDS):
            ahead = plain_smoother(y, half_life, trend)
            errors = [
                0.7 * abs(y[t] - ahead(t - 1, 1)) + 2**-0.3 * abs(y[t] - ahead(t - 2, 2))
                for t in range(2, 30)
            ]
            losses.append(fading[2:] @ errors)
            paths.append([ahead(29, h) for h in range(1, 7)])
    weights = (np.array(losses) / min(losses)) ** -(0.7 * 28)
    found = smoothers.smooth(*replayed([y], PLAIN, 6), squared=False).paths[-1]
    assert_allclose(found, np.average(paths, axis=0, weights=weights), rtol=1e-9)


def test_a_profile_is_found_under_a_trend(rng):
    shape = rng.normal(size=12)
    pool, _ = replayed([np.tile(shape, 30) + 0.1 * np.arange(360)], MONTHS, 1)
    assert_allclose(make_views(pool).profiles[1, 0, 348:360], (shape - shape.mean()), atol=0.2)


@pytest.mark.parametrize(
    ("tail", "kept"),
    [
        ([500, 1], [False, True]),
        ([500, 1, 700], [False, True, True]),  # a second spike is believed
        ([-9999, -9999, -9999], [False] * 3),  # a code never is
        ([9999, 9999], [False] * 2),
        ([15, np.inf], [True, False]),
    ],
)
def test_which_extremes_are_set_aside(tail, kept):
    values = np.array([1, 2, 3] * 4 + tail, float)
    assert_array_equal(np.isfinite(without_outliers(values, np.array([0, len(values)])))[12:], kept)


@pytest.mark.parametrize("values", [[999.0] * 20, [900.0, 1100.0] * 9 + [999.0]])
def test_nines_among_their_like_are_data(values):
    assert_array_equal(without_outliers(values, np.array([0, len(values)])), values)


def test_a_day_within_a_week_is_found_and_noise_and_walks_have_no_season(rng):
    t, rows = np.arange(2000), [np.arange(2000)]
    y = 3 * np.sin(2 * np.pi * t / 24) * (t % 168 < 120) + rng.normal(size=2000)
    assert find_seasons(y, rows) == (24, 168)
    noises = rng.normal(size=(10, 2000))
    assert sum(bool(find_seasons(x, rows)) for x in [*noises, *noises.cumsum(axis=1)]) <= 1


def test_of_too_many_columns_those_that_move_with_the_labels_are_kept(rng):
    X = rng.normal(size=(300, 40))
    y = X[:, 7] - X[:, 31] + rng.normal(size=300)
    assert best_columns(X, np.ones(40, bool), y, [np.arange(300)], 2) == (7, 31)
