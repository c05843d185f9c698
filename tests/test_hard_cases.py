"""Awkward streams that the default gets right. Most limits are multiples of the noise drawn."""

import numpy as np
import pytest

import sparsestream as ss

WARM_UP = 20


def draw(n_rows, n_features=8, seed=0):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((n_rows, n_features)), rng.standard_normal(n_rows)


def signal(X):
    return X[:, :3] @ [2.0, -1.5, 1.0]


def errors(X, y, labels=None):
    forecasts = ss.SparseRegressor().predict_then_learn(X, y if labels is None else labels)
    assert np.isfinite(forecasts).all()
    return forecasts - y


def ratio(error, noise, start):
    return np.mean(error[start:] ** 2) / np.mean(noise[start:] ** 2)


@pytest.mark.parametrize("level", [0.0, 7.0])
@pytest.mark.parametrize("seed", [0, 1, 101])
def test_real_rows_after_thousands_of_constant_ones(level, seed):
    X, noise = draw(3600, seed=seed)
    X[:3000], noise[:3000] = level, 0.0
    y = signal(X) + noise
    error = errors(X, y)
    assert np.abs(error[3000:]).max() < 10 * y[3000:].std()
    assert ratio(error, noise, 3300) < 1.5


@pytest.mark.parametrize("size", [1e-6, 1.0, 1e6])
def test_a_column_that_switches_on(size):
    X, noise = draw(1000)
    X[:, 3] = size * (np.arange(1000) >= 550)
    error = errors(X, signal(X) + 3.0 * X[:, 3] / size + noise)
    assert np.abs(error[550:]).max() < 10
    assert ratio(error, noise, 700) < 1.5


@pytest.mark.parametrize(
    ("units", "offset", "label_unit", "label_offset"),
    [
        (10.0 ** np.array([-12, 12, 0, 40, -40, 0, 0, 0]), 0, 1, 0),
        (1, 1e9, 1, 0),
        (1, 0, 1e-30, 0),
        (1, 0, 1e30, 1e39),
    ],
)
def test_units_and_offsets_hardly_move_the_loss(units, offset, label_unit, label_offset):
    X, noise = draw(800)
    y = signal(X) + noise
    error = errors(X * units + offset, y * label_unit + label_offset) / label_unit
    assert ratio(error, errors(X, y), WARM_UP) == pytest.approx(1, abs=0.05)


def test_a_constant_target():
    assert np.abs(errors(draw(400)[0], np.full(400, 4.2))[1:]).max() < 1e-9


@pytest.mark.parametrize("slope", [-2.0, 50.0])
def test_a_target_that_leaves_its_range_with_a_clock(slope):
    X, noise = draw(1000)
    X[:, 3] = np.arange(1000)
    assert ratio(errors(X, signal(X) + slope * X[:, 3] + noise), noise, 600) < 1.5


@pytest.mark.parametrize("copies", [1, 3])
def test_a_noise_free_target_is_learnt_closely(copies):
    X = np.tile(draw(800, 30)[0], copies)
    y = 1.0 + signal(X)
    assert np.sqrt(np.mean(errors(X, y)[500:] ** 2)) < 1e-3 * y.std()


@pytest.mark.parametrize("d", [16, 32])
def test_noise_free_rows_of_low_rank(d):
    assert np.sum(errors(*ss.theory.flooded_hadamard(d)) ** 2) < 20


def test_copies_and_sums_of_columns_cost_nothing():
    X, noise = draw(800, 6)
    wider = np.column_stack([X, X[:, 0], X[:, 0], -3.0 * X[:, 1], X[:, 1] + X[:, 2], X[:, 5]])
    assert ratio(errors(wider, signal(X) + noise), noise, 200) < 1.25


@pytest.mark.parametrize("share", [0.01, 0.2])
def test_missing_cells(share):
    X, noise = draw(1200, 20)
    missing = np.random.default_rng(1).random(X.shape) < share
    error = errors(np.where(missing, np.nan, X), signal(X) + noise)
    assert ratio(error, noise + signal(X * missing), 600) < 1.25


def test_a_missing_cell_is_guessed_from_a_column_like_it():
    X, noise = draw(1200)
    y = 3 * signal(X) + noise
    X[:, 4] = X[:, 0] + 0.05 * X[:, 4]
    X[::10, 0] = np.nan
    assert ratio(errors(X, y), noise, 600) < 1.25


def test_missing_labels_teach_nothing_false():
    X, noise = draw(1200)
    y = 3.0 + signal(X) + noise
    unlabelled = np.random.default_rng(1).random(1200) < 0.3
    unlabelled[800:900] = True
    assert ratio(errors(X, y, np.where(unlabelled, np.nan, y)), noise, 700) < 1.25


@pytest.mark.parametrize("row", [0, 5, 15, 600])
@pytest.mark.parametrize(("column", "value"), [(0, 1e12), (1, -9999.0), (6, 1e90)])
def test_one_wild_cell(row, column, value):
    X, noise = draw(1000)
    y = signal(X) + noise
    X[row, column] = value
    error = errors(X, y)
    assert abs(error[row]) < 10 * y.std()
    assert ratio(error, noise, max(row + 1, 200)) < 1.25


@pytest.mark.parametrize("row", [0, 2, 15, 500])
@pytest.mark.parametrize("value", [1e6, -1e90])
def test_one_wild_label(row, value):
    X, noise = draw(1100)
    y = signal(X) + noise
    y[row] = value
    assert ratio(errors(X, y), noise, max(row + 1, 200)) < 1.25


@pytest.mark.parametrize("shift", [30.0, 1e3])
def test_a_lasting_jump_is_not_taken_for_wild_labels(shift):
    X, noise = draw(1000)
    y = signal(X) + noise + shift * (np.arange(1000) >= 500)
    assert ratio(errors(X, y), noise, 700) < 1.5


def test_pure_noise_costs_little_more_than_the_running_mean():
    X, y = draw(400, 200)
    running_mean = np.r_[0.0, np.cumsum(y)[:-1] / np.arange(1, 400)]
    assert ratio(errors(X, y), running_mean - y, WARM_UP) < 1.1


@pytest.mark.parametrize("row", [3, 7, 23, 70, 151])
def test_no_look_ahead_even_when_later_rows_are_wild(row):
    X, noise = draw(200)
    y = signal(X) + noise
    other_X, other_y = X.copy(), y.copy()
    other_X[row + 1], other_y[row] = 1e9, -1e9
    before, after = (errors(*rows) + rows[1] for rows in ((X, y), (other_X, other_y)))
    np.testing.assert_allclose(after[: row + 1], before[: row + 1], atol=1e-6)


@pytest.mark.parametrize("seed", range(60))
def test_any_mix_of_faults_gives_finite_results(seed):
    rng = np.random.default_rng(seed)
    n_rows, d = rng.choice([15, 150]), rng.choice([1, 5, 40])
    X = [rng.standard_cauchy, rng.standard_normal, lambda size: rng.poisson(0.1, size)][seed % 3]
    X = X((n_rows, d))[:, rng.integers(d, size=d)]
    y = X[:, 0] + rng.choice([0, 1e-7, 1]) * rng.standard_normal(n_rows) + rng.choice([0, 1e6])
    X = X * 10.0 ** rng.integers(-60, 60, d)
    X[rng.random(X.shape) < rng.choice([0, 0.5])] = np.nan
    model = ss.SparseRegressor(half_life=["auto", None, 2, "auto"][seed % 4])
    weights = 10.0 ** (rng.choice([0, 6]) * rng.uniform(-1, 1, n_rows))
    forecasts = model.predict_then_learn(X, y, delay=seed % 2 * 5, sample_weight=weights)
    assert np.isfinite([*forecasts, *model.coef_, *model.inclusion_]).all()


@pytest.mark.parametrize("share", [0.02, 0.1, 0.3])
def test_intermittent_demand_is_forecast_at_its_mean(share):
    X, _ = draw(6000)
    y = 10.0 * (np.random.default_rng(1).random(6000) < share)
    assert abs(errors(X, y)[1000:].mean()) < 0.15 * y.mean()
