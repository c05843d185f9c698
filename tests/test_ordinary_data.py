"""Ordinary data that is surprising, on which the default must do as well as a plain method."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from scipy.sparse import csr_array

import sparsestream as ss


def forecasts(X, y, delay=0):
    return ss.SparseRegressor().predict_then_learn(X, y, delay=delay)


def least_squares(X, y, delay=0):
    """Refitted at every row, on the labels known by then."""
    Z = np.column_stack([np.ones(len(y)), X])
    grams = np.cumsum(Z[:, :, None] * Z[:, None], axis=0) + 1e-9 * np.eye(Z.shape[1])
    fits = np.linalg.solve(grams, np.cumsum(Z * y[:, None], axis=0)[..., None])[..., 0]
    return np.r_[np.zeros(delay + 1), np.vecdot(Z[delay + 1 :], fits[: -delay - 1])]


def loss(made, y, rows):
    return np.mean((made - y)[rows] ** 2)


@pytest.mark.parametrize("first_day", [0, 3, 6])
@pytest.mark.parametrize(("usual", "special"), [(1000, 0), (1000, 20_000), (-50, 900)])
def test_one_day_of_the_week_that_is_far_from_the_others(first_day, usual, special):
    weekday = (np.arange(182) + first_day) % 7
    for seed in range(4):
        y = np.where(weekday < 6, np.random.default_rng(seed).normal(usual, 10, 182), special)
        made = forecasts(np.eye(7)[weekday], y)[weekday == 6]
        assert np.abs(made[3:] - special).max() < 0.1 * abs(special - usual)


@pytest.mark.parametrize("effect", [4000, -900, 1e6])
@pytest.mark.parametrize(("flag", "idle"), [(1, 4), (250, 40)])
def test_a_flagged_yearly_event_is_forecast_from_the_third_year(effect, flag, idle):
    rng, event = np.random.default_rng(1), np.arange(6 * 365) % 365 == 328
    y = rng.normal(1000, 50, len(event)) + effect * event
    X = np.column_stack([flag * event, rng.standard_normal((len(y), idle))])
    assert np.abs(forecasts(X, y)[event][2:] - 1000 - effect).max() < 0.125 * abs(effect)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(("n_rows", "copies"), [(2000, 1), (100, 1), (500, 4)])
def test_a_line_is_extended(method, n_rows, copies):
    rng = np.random.default_rng(2)
    x = rng.uniform(0, 10, (n_rows, 1))
    y = 2 * x[:, 0] - 1 + rng.normal(0, 0.1, n_rows)
    model = getattr(ss.SparseRegressor(), method)(np.tile(x, copies), y)
    far = np.array([[-60.0], [20.0], [50.0], [80.0]])
    assert_allclose(model.predict(np.tile(far, copies)), 2 * far[:, 0] - 1, rtol=0.02)


@pytest.mark.parametrize("seed", [0, 1, 9, 1004])
def test_skewed_noise_keeps_its_mean(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((6000, 5))
    spikes = rng.normal(40, 5, 6000) + (rng.random(6000) < 0.02) * rng.exponential(500, 6000)
    for y in (5 * X[:, 0] + spikes, 5 * X[:, 0] - spikes, X[:, 0] + rng.lognormal(0, 1.5, 6000)):
        plain = least_squares(X[:, :1], y)
        assert forecasts(X, y)[3000:].mean() == pytest.approx(plain[3000:].mean(), rel=0.04)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("seed", range(4))
def test_weights_are_repeated_rows(method, seed):
    rng = np.random.default_rng(seed)
    heavy, X = rng.random(4000) < 0.02, rng.standard_normal((4000, 3))
    y, weights = 10 * heavy + rng.standard_normal(4000), np.where(heavy, 49, 1)
    model = getattr(ss.SparseRegressor(), method)(X, y, sample_weight=weights)
    assert model.predict(X).mean() == pytest.approx(np.average(y, weights=weights), abs=0.5)


@pytest.mark.parametrize("row", [0, 1, 5, 7, 8, 15, 500])
@pytest.mark.parametrize("value", [999_999, -9999])
def test_one_wild_label_among_counts(row, value):
    rng = np.random.default_rng(row)
    X, y = rng.standard_normal((1200, 5)), (rng.random(1200) < 0.15) * rng.poisson(4.0, 1200)
    spoilt, later = np.where(np.arange(1200) == row, value, y), slice(row + 300, row + 600)
    assert loss(forecasts(X, spoilt), y, later) < 1.2 * loss(forecasts(X, y), y, later)


@pytest.mark.parametrize("seed", [*range(30), 2001])
def test_heavy_tailed_features_are_believed(seed):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(0, 2, (1500, 6)) if seed % 2 else rng.standard_t(2, (1500, 6))
    y, later = X[:, :2] @ [2.0, -1.0] + rng.standard_normal(1500), slice(300, None)
    assert loss(forecasts(X, y), y, later) < 2 * loss(least_squares(X, y), y, later)


def test_a_slope_from_one_small_cell_is_not_extended_to_large_ones():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((4000, 4)), rng.standard_normal(4000)
    X[:, 0] = 0.0
    X[3085, 0], y[3085], X[3300:3317, 0], X[3650:3660, 0] = 1, 6, 101, 125
    assert np.abs(forecasts(X, y)[3100:]).max() < 3


@pytest.mark.parametrize("jump", [1e6, -1e9, 1e3, 15])
@pytest.mark.parametrize("row", [3, 20, 60, 500, 3000])
def test_a_lasting_jump_is_absorbed_within_a_hundred_rows(jump, row):
    rng = np.random.default_rng(5)
    X = rng.standard_normal((row + 400, 5))
    y = 2 * X[:, 0] + rng.standard_normal(len(X)) + jump * (np.arange(len(X)) >= row)
    assert loss(forecasts(X, y), y, slice(row + 100, None)) < 2


@pytest.mark.parametrize("factor", [100, 0.01])
def test_a_lasting_change_in_the_noise_upsets_nothing(factor):
    rng = np.random.default_rng(0)
    X, size = rng.standard_normal((3000, 20)), np.where(np.arange(3000) < 2000, 1, factor)
    y = 2 * X[:, 0] + size * rng.standard_normal(3000)
    assert loss(forecasts(X, y), y, slice(2100, None)) < 1.15 * factor**2 + 0.005


@pytest.mark.parametrize(("seed", "delay"), [(0, 39), (3, 39), (6, 39), (1, 11), (2, 71)])
def test_late_labels_in_a_heat_wave(seed, delay):
    rng, day = np.random.default_rng(seed), np.sin(np.pi * np.arange(12_000) / 12)
    heat = lfilter([1], [1, -0.99], rng.normal(0, 0.7, 12_000)) + 5 * day
    y = 4000 + 600 * day + 7 * heat**2 + lfilter([1], [1, -0.95], rng.normal(0, 40, 12_000))
    lags = *range(delay + 1, delay + 11), 96, 168
    X = np.column_stack([heat, *(np.roll(v, lag) for v in (y, heat) for lag in lags)])[168:]
    y, later = y[168:], slice(3000, None)
    for terms in ("auto", None):
        made = ss.SparseRegressor(terms=terms).predict_then_learn(X, y, delay=delay)
        assert loss(made, y, later) < 1.05 * loss(least_squares(X, y, delay), y, later)


@pytest.mark.parametrize("labels", ["distinct", "tied"])
@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_fit_does_not_depend_on_the_order_of_the_rows(labels, form):
    rng = np.random.default_rng(6)
    X = rng.standard_normal((3000, 20))
    y = X[:, :3] @ [3.0, -2.0, 1.0] + rng.normal(0, 2, 3000)
    y = y.round() if labels == "tied" else y
    orders = np.arange(1000), np.argsort(y[:1000]), np.argsort(X[:1000, 0])
    models = [ss.SparseRegressor().fit(form(X[order]), y[order]) for order in orders]
    assert models[0].score(X[1000:], y[1000:]) > 0.75
    for model in models[1:]:
        assert_array_equal(model.predict(X), models[0].predict(X))


def test_a_half_life_makes_fit_follow_the_order_and_learning_goes_on_after_any_fit():
    X = np.random.default_rng(0).standard_normal((900, 3))
    y = np.where(np.arange(900) < 600, 1, -1) * X[:, 0] + 0.1 * X[::-1, 1]
    assert ss.SparseRegressor(half_life=20).fit(X, y).coef_[0] == pytest.approx(-1, abs=0.1)
    model = ss.SparseRegressor().fit(X[:600], y[:600]).partial_fit(X[600:], y[600:])
    assert model.coef_[0] == pytest.approx(-1, abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_nothing_is_negative_until_a_label_is(seed):
    weekday, rates = np.arange(140) % 7, np.array([0, 0.3, 0.3, 1, 2, 9, 14])
    y, model = np.random.default_rng(seed).poisson(rates[weekday]), ss.SparseRegressor()
    beyond = np.tile(np.r_[np.eye(7), -np.eye(7)], (3, 1))
    assert model.predict_then_learn(np.eye(7)[weekday], y).min() >= 0
    assert model.predict(beyond).min() == model.predict_quantiles(beyond, [1e-5, 0.5]).min() == 0
    model.learn_one(np.eye(7)[0], -0.1)
    assert model.predict(beyond).min() < 0


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(("copies", "gap"), [(5, 1e-3), (2, 0.0), (30, 1e-2)])
def test_the_support_holds_one_of_each_group_of_near_copies(method, copies, gap):
    rng = np.random.default_rng(9)
    causes = rng.standard_normal((400, 2))
    near = np.repeat(causes, copies, axis=1) + gap * rng.standard_normal((400, 2 * copies))
    X, y = np.c_[near, rng.standard_normal((400, 40))], causes.sum(axis=1) + rng.normal(size=400)
    support = getattr(ss.SparseRegressor(), method)(X, y).get_support(indices=True)
    assert (support // copies).tolist() == [0, 1]
