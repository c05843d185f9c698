"""Quantiles: those of any forecaster, and what the default adds to them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import sparsestream as ss
from sparsestream.core import quantiles
from sparsestream.core.steps import interleave
from sparsestream.learners.default import suspect_cells

LEVELS = np.array([0.02, 0.1, 0.3, 0.5, 0.9, 0.97])


def steps_of(n_rows, delay=0):
    return interleave(np.arange(-delay, n_rows + 1 - delay), np.ones(n_rows, bool))


def calibrated(y, forecasts=0.0, delay=0):
    records, made = np.zeros((len(y), quantiles.RECORD_SIZE)), np.zeros(len(y)) + forecasts
    quantiles.calibrate(quantiles.init(), made, y, steps_of(len(y), delay), records)
    return records


def records_of(X, y):
    model = ss.SparseRegressor()
    records = np.zeros((len(y), model.record_size))
    model.run_steps(X, y, steps_of(len(y)), records)
    return records


def covered(y, records, level):
    lower, upper = quantiles.bounds(records, level).T
    return (lower <= y) & (y <= upper)


def widths(model, X):
    return np.ptp(model.predict_interval(X), axis=1)


@pytest.mark.parametrize("law", [stats.norm(), stats.expon(-1), stats.t(3), stats.uniform(-3, 2)])
@pytest.mark.parametrize("delay", [0, 200])
def test_quantiles_approach_those_of_the_errors(law, delay):
    y = law.rvs(20_000, random_state=0)
    found = quantiles.at_levels(calibrated(y, delay=delay), LEVELS)[2000:]
    assert_allclose((y[2000:, None] <= found).mean(axis=0), LEVELS, atol=0.025)
    assert_allclose(np.median(found, axis=0), law.ppf(LEVELS), atol=0.15, rtol=0.08)


@pytest.mark.parametrize("law", [stats.norm(), stats.t(4), stats.lognorm(1, -2)])
def test_a_level_of_999_in_a_thousand_holds(law):
    y = law.rvs(60_000, random_state=1)
    assert 0.0003 < 1 - covered(y, calibrated(y), 0.999)[100:].mean() < 0.002


@pytest.mark.parametrize("run", [slice(0, 3000), slice(500, 3000), slice(0, None, 2)])
def test_errors_of_exactly_zero_do_not_stop_the_calibration(run):
    y = np.random.default_rng(0).standard_t(5, 5000)
    y[run] = 0.0
    assert covered(y, calibrated(y), 0.9)[3000:][y[3000:] != 0].mean() == pytest.approx(
        0.9, abs=0.02
    )


def test_one_wild_error_is_soon_forgotten():
    y = np.random.default_rng(0).standard_normal(600)
    y[[1, 400]] = 1e6
    width = np.ptp(quantiles.bounds(calibrated(y), 0.9), axis=1)
    assert width[300:400].max() < 6
    assert width[430:].max() < 6


def test_forecasts_made_before_any_label_do_not_count():
    y, is_blind = np.random.default_rng(0).normal(1000, 1, 300), np.arange(300) <= 40
    good, bad = (calibrated(y, np.where(is_blind, first, 1000), delay=40) for first in (1000, 0))
    assert_array_equal(good[41:], bad[41:])


def test_quantiles_never_cross_and_do_not_depend_on_other_rows_or_levels():
    y = np.random.default_rng(0).standard_cauchy(400).round()
    records, levels = calibrated(y)[20:], np.linspace(1e-6, 1 - 1e-6, 201)
    found = quantiles.at_levels(records, levels)
    assert (np.diff(found, axis=1) >= 0).all()
    assert_array_equal(quantiles.at_levels(records[7:8], levels[30:31]), found[7:8, 30:31])


@pytest.mark.parametrize("levels", [[0, 0.5], 1, [10, 90], "low", [[0.5]], [np.nan]])
def test_bad_levels_are_refused(levels):
    with pytest.raises(ss.InputError, match="between 0 and 1"):
        ss.SparseRegressor().fit([[0.0], [1.0]], [0, 1]).predict_quantiles([[0.5]], levels)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("far", [120.0, 75.0])
def test_intervals_widen_away_from_the_data(method, far):
    rng = np.random.default_rng(3)
    x = rng.normal(100, 1, (30, 1))
    model = getattr(ss.SparseRegressor(), method)(x, 2 * x[:, 0] + rng.standard_normal(30))
    near, wide = widths(model, [[100.0], [far]])
    assert wide > 2 * near


@pytest.mark.parametrize("idle", [4, 100])
@pytest.mark.parametrize("cause", ["flag", "size", "time"])
def test_intervals_follow_the_noise(cause, idle):
    rng = np.random.default_rng(8)
    X = np.column_stack([rng.random(4000), rng.standard_normal((4000, idle))])
    is_noisy = np.arange(4000) // 250 % 2 == 1 if cause == "time" else X[:, 0] > 0.8
    X[:, 0] = is_noisy if cause == "flag" else X[:, 0]
    size = 1 + 4 * (X[:, 0] if cause == "size" else is_noisy)
    y = X[:, 1] + size * rng.standard_normal(4000)
    inside = covered(y, records_of(X, y), 0.9)[2000:]
    for kind in (False, True):
        assert inside[is_noisy[2000:] == kind].mean() == pytest.approx(0.9, abs=0.05)


def test_suspect_cells_widen_their_rows_and_are_named():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500, 5))
    y = 3 * X[:, 1] + rng.standard_normal(500)
    X[[300, 350, 400, 450], [1, 4, 1, 4]] = np.nan, np.nan, 1e9, -9999
    absurd, missing = suspect_cells(records_of(X, y))
    assert {row: absurd[row] for row in np.flatnonzero(absurd >= 0)} == {400: 1, 450: 4}
    assert {row: missing[row] for row in np.flatnonzero(missing >= 0)} == {300: 1}
    width = widths(ss.SparseRegressor().partial_fit(X[:290], y[:290]), X[[299, 300, 350, 400, 450]])
    assert (width[1:] / width[0] > [2, 0.8, 2, 1.25]).all()
    assert width[2] < 1.2 * width[0]


@pytest.mark.parametrize("n_rows", [28, 300])
def test_missing_cells_after_an_exact_fit_widen_the_interval_to_the_labels_spread(n_rows):
    X = np.arange(1, n_rows + 1)[:, None] % [5, 3]
    model = ss.SparseRegressor().partial_fit(X, X.sum(axis=1))
    ((lower, upper),) = model.predict_interval([[np.nan, np.nan]])
    assert 2 < upper - lower < 15
