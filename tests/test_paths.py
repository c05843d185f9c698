"""What forecasts of several steps promise: purity, accuracy, calibration, and finite answers."""

import pickle
from itertools import starmap

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from panels import DAYS, HOURS, MONTHS, PLAIN, as_of, backtest, last_windows, make_panel
from scipy.stats import poisson

from sparsestream.engine.paths import explain_path, forecast_paths, planning


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def wave(n, period):
    return np.sin(2 * np.pi * np.arange(n) / period)


def rmse(a, b):
    return np.sqrt(np.nanmean((a - b) ** 2))


def coverage(labels, quantiles):
    return np.mean((quantiles[..., 0] <= labels) & (labels <= quantiles[..., -1]))


def untidy(rng, calendar, lengths, begins=None, period=7):
    """Two targets with gaps, zeros, a code and late negatives, and columns of every kind."""
    series, known, past = [], [], []
    for n in lengths:
        x = np.column_stack([rng.normal(size=n), np.arange(n) > 0.8 * max(lengths)])
        y = 8 + 3 * wave(n, period) + x[:, 0] + rng.normal(size=(2, n))
        y[0, rng.random(n) < 0.1] = 0
        y[0, n // 2], y[1, -n // 10] = -9999, -1
        y[rng.random(y.shape) < 0.1] = x[rng.random(x.shape) < 0.05] = np.nan
        series.append(y.T), known.append(x), past.append(rng.normal(size=n))
    return make_panel(series, calendar, known, past, rng.random(sum(lengths)) < 0.05, begins)


def assert_pure(panel, request, positions):
    paths = forecast_paths(panel, request)
    for i in positions:
        alone = forecast_paths(*as_of(panel, request, request.origins[i]))
        for many, one in zip(paths, alone, strict=True):
            assert_array_equal(many[i], one[0])


@pytest.mark.parametrize(
    ("calendar", "lengths", "begins", "steps", "windows", "every"),
    [
        (HOURS, [1500], None, range(16, 40), 12, 24),
        (HOURS, [800, 700], None, range(1, 7), 5, 1),
        (DAYS, [800], None, range(1, 41), 5, 9),
        (DAYS, [90, 120, 60, 75, 110], [0, 5, 40, 70, 3], range(1, 8), 6, 7),
        (MONTHS, [40], None, range(1, 4), 37, 1),
        (MONTHS, [60] * 6, None, range(3, 4), 10, 5),
        (PLAIN, [200], None, range(1, 6), 19, 10),
    ],
)
def test_an_origin_among_many_is_forecast_exactly_as_it_would_have_been_at_the_time(
    rng, calendar, lengths, begins, steps, windows, every
):
    panel = untidy(rng, calendar, lengths, begins)
    request = last_windows(panel, calendar, steps, windows, every)
    assert_pure(panel, request, np.linspace(0, len(request.origins) - 1, 6).astype(int))


def test_that_holds_while_pools_split_and_old_rows_are_dropped(rng, monkeypatch):
    for name, value in {"POOL_ROWS": 200, "KEPT_ROWS": 30, "MOST_KNOWN": 1}.items():
        monkeypatch.setattr(planning, name, value)
    panel = untidy(rng, MONTHS, [100, 90, 100, 70, 100, 80])
    request = last_windows(panel, MONTHS, 4, 4, 17)
    tasks = [task for _, task in planning.plan(panel, request, 0)]
    assert min(len(task.pool.starts) - 1 for task in tasks) < 3
    assert max(task.pool.ticks.min() for task in tasks) > 30
    assert_pure(panel, request, range(0, 24, 3))


def test_tasks_may_be_pickled_and_run_in_any_order(rng, monkeypatch):
    monkeypatch.setattr(planning, "POOL_ROWS", 100)
    panel = untidy(rng, MONTHS, [50] * 4)
    request = last_windows(panel, MONTHS, 3)

    def backwards(function, arguments):
        function, arguments = pickle.loads(pickle.dumps((function, list(arguments))))
        assert len(arguments) > 2
        return list(starmap(function, arguments[::-1]))[::-1]

    plain, other = forecast_paths(panel, request), forecast_paths(panel, request, backwards)
    assert_array_equal(plain.quantiles, other.quantiles)


@pytest.mark.parametrize("factor", [1e-20, 1e20])
def test_units_do_not_matter(rng, factor):
    x = rng.normal(size=200)
    y = 20 + 3 * wave(200, 12) + x + rng.normal(size=200)
    _, _, plain = backtest([y], MONTHS, 6, known=[x])
    _, _, scaled = backtest([factor * y], MONTHS, 6, known=[x / factor])
    assert_allclose(scaled / factor, plain, rtol=1e-4)


def test_a_trend_with_a_season_is_forecast_nearly_to_the_noise(rng):
    signal = 100 + np.arange(144) + np.tile(10 * rng.normal(size=12), 12)
    labels, means, _ = backtest([signal + rng.normal(size=144)], MONTHS, 12, 3)
    assert rmse(labels, means) < 1.3


def test_growth_with_a_season_in_proportion_is_followed(rng):
    y = 1.02 ** np.arange(120) * (1 + 0.3 * wave(120, 12)) * rng.lognormal(0, 0.02, 120)
    labels, means, _ = backtest([y], MONTHS, 12, 2)
    assert rmse(means / labels, 1) < 0.03


def test_a_random_walk_costs_little_more_than_its_last_value(rng):
    y = 500 + rng.normal(size=1500).cumsum()
    labels, means, _ = backtest([y], DAYS, 10, 60)
    assert rmse(labels, means) < 1.05 * rmse(labels, y[-601:-1:10, None])


def test_a_season_is_found_where_times_are_plain_numbers(rng):
    y = np.tile(5 * rng.normal(size=17), 25) + rng.normal(size=425)
    labels, means, _ = backtest([y], PLAIN, 20, 4)
    assert rmse(labels, means) < 1.2


def test_a_curved_effect_of_a_known_column_is_learnt(rng):
    heat = 15 + 8 * wave(3000, 24) + 10 * wave(3000, 500) + rng.normal(0, 3, 3000)
    y = 100 + 5 * np.abs(heat - 18) + rng.normal(size=3000)
    labels, means, _ = backtest([y], HOURS, 24, 10, known=[heat])
    assert rmse(labels, means) < 0.1 * y.std()


def test_holidays_and_closures_are_learnt(rng):
    holidays, closed = rng.random((2, 700)) < 0.06
    y = ~closed * (100 - 40 * holidays + 10 * wave(700, 7) + rng.normal(0, 2, 700))
    labels, means, quantiles = backtest([y], DAYS, 14, 10, known=[closed], holidays=holidays)
    assert rmse(labels, means) < 3
    assert (quantiles[labels == 0] == 0).all()


def test_a_feast_that_no_one_listed_is_learnt_from_earlier_years(rng):
    dates = np.arange(7 * 365).astype("M8[D]")
    feast = np.char.endswith(dates.astype(str), "12-25")
    labels, means, _ = backtest([100 - 30 * feast + rng.normal(0, 2, len(dates))], DAYS, 14)
    assert labels.min() < 80
    assert means.argmin() == labels.argmin()
    assert means.min() < 85


@pytest.mark.parametrize("as_target", [False, True])
def test_a_leading_column_or_target_is_used(rng, as_target):
    x = rng.normal(size=603)
    y, leader = 50 + 5 * x[:-3] + rng.normal(size=600), x[3:]
    series, past = ([np.column_stack([y, leader])], None) if as_target else ([y], [leader])
    labels, means, _ = backtest(series, DAYS, 3, 30, past=past)
    assert rmse(labels, means) < 1.6


def test_a_new_series_borrows_its_season_from_the_others(rng):
    shape = np.tile(1 + 0.3 * rng.normal(size=12), 6)
    series = [100 * shape[-n:] * rng.lognormal(0, 0.03, n) for n in [*range(14, 72), 14]]
    labels, pooled, _ = backtest(series, MONTHS, 6)
    _, alone, _ = backtest(series[-1:], MONTHS, 6)
    assert rmse(labels[-1], pooled[-1]) < 0.7 * rmse(labels[-1], alone[0])


@pytest.mark.parametrize("walks", [False, True])
def test_intervals_cover_at_the_first_step_and_at_the_last(rng, walks):
    noise = rng.standard_t(5, size=(300, 70))
    labels, _, quantiles = backtest(list(noise.cumsum(axis=1) if walks else noise), MONTHS, 8, 3)
    for step in (0, -1):
        assert coverage(labels[:, step], quantiles[:, step]) == pytest.approx(0.8, abs=0.045)


def test_the_mean_of_skewed_labels_is_above_their_median(rng):
    _, means, quantiles = backtest([rng.lognormal(size=3000)], MONTHS, 6, 100)
    assert means.mean() == pytest.approx(np.exp(0.5), rel=0.1)
    assert_allclose(quantiles.mean(axis=(0, 1)), np.exp([-1.28, 0, 1.28]), rtol=0.2)


@pytest.mark.parametrize("rate", [0.25, 1.1, 4.0])
def test_intermittent_demand_has_the_quantiles_and_the_mean_of_its_law(rng, rate):
    _, means, quantiles = backtest(list(rng.poisson(rate, (20, 300))), DAYS, 7)
    assert_array_equal(quantiles, np.rint(quantiles))
    assert_array_equal(np.median(quantiles, axis=(0, 1)), poisson.ppf([0.1, 0.5, 0.9], rate))
    assert means.mean() == pytest.approx(rate, rel=0.1)


def test_missing_known_cells_widen_their_own_steps(rng):
    x = rng.normal(size=400)
    y = 50 + 5 * x + rng.normal(size=400)
    _, _, full = backtest([y], DAYS, 10, known=[x])
    _, _, gappy = backtest([y], DAYS, 10, known=[np.where(np.arange(400) < 395, x, np.nan)])
    ratios = np.ptp(gappy[0], axis=1) / np.ptp(full[0], axis=1)
    assert (ratios[5:] > 3).all()
    assert (ratios[:5] < 1.3).all()


@pytest.mark.parametrize("wild", [-9999, 1e30, np.inf])
@pytest.mark.parametrize("column", [0, 1])
def test_a_wild_cell_is_as_a_missing_one(rng, wild, column):
    x = rng.normal(size=200)
    table = np.array([50 + 5 * x + rng.normal(size=200), x])
    found = []
    for value in (wild, np.nan):
        table[column, 193] = value
        found.append(backtest([table[0]], DAYS, 6, known=[table[1]])[2])
    assert_allclose(*found, rtol=0.01)


AWKWARD = {
    "one label": [3.0],
    "two labels": [3.0, -4.0],
    "constant": [5.0] * 60,
    "zeros": [0.0] * 60,
    "one sale": [0.0] * 59 + [2.5],
    "a long gap": [1.0, 2.0, 3.0] * 5 + [np.nan] * 400 + [2.0],
    "a gap at the end": [1.0, 2.0, 3.0] * 9 + [np.nan] * 400,
    "a gap at the start": [np.nan] * 50 + [1.0, 2.0],
    "a code at the start": [-9999.0] * 30 + [1.0, 2.0] * 20,
    "a jump": [1.0] * 50 + [1e9] * 10,
    "explosive": list(2.0 ** np.arange(80)),
    "falling to nothing": list(np.linspace(50, 0.5, 60)),
    "vast": [1e90, -1e90] * 30,
    "tiny": [1e-300, 2e-300] * 30,
}


@pytest.mark.parametrize("calendar", [HOURS, MONTHS, PLAIN])
def test_awkward_series_get_finite_ordered_forecasts_alone_and_together(calendar):
    series = [np.append(y, np.full(30, np.nan)) for y in AWKWARD.values()]
    together = backtest(series, calendar, 30)
    for i, (name, y) in enumerate(zip(AWKWARD, series, strict=True)):
        for _, means, quantiles in (backtest([y], calendar, 30), [x[i] for x in together]):
            assert np.isfinite(means).all(), name
            assert np.isfinite(quantiles).all(), name
            assert (np.diff(quantiles) >= 0).all(), name
            if name not in ("two labels", "vast"):
                assert min(means.min(), quantiles.min()) >= 0, name
            if name in ("constant", "zeros"):
                assert_allclose(quantiles, y[0], rtol=1e-3, err_msg=name)


def test_a_series_is_plain_while_it_is_short_and_has_no_forecast_before_its_first_label():
    panel = make_panel([np.append([np.nan, np.nan], np.arange(1.0, 13))], MONTHS)
    paths = forecast_paths(panel, last_windows(panel, MONTHS, 1, 13))
    assert np.isnan(paths.means[:, 0, 0]).tolist() == [True] * 2 + [False] * 11
    assert paths.plain[:, 0].tolist() == [True] * 9 + [False] * 4


def test_ten_thousand_steps_keep_the_season_and_stay_near_the_data(rng):
    y = 50 + 10 * wave(11_000, 24) + rng.normal(size=11_000)
    labels, means, quantiles = backtest([y], HOURS, 10_000)
    assert rmse(labels, means) < 3
    assert coverage(labels, quantiles) > 0.7


def test_no_levels_give_the_same_means(rng):
    panel = untidy(rng, DAYS, [80])
    request = last_windows(panel, DAYS, 5)
    bare = forecast_paths(panel, request._replace(levels=np.zeros(0)))
    assert_array_equal(bare.means, forecast_paths(panel, request).means)


def test_the_parts_sum_to_the_mean(rng):
    panel = untidy(rng, DAYS, [150, 120])
    request = last_windows(panel, DAYS, range(2, 9), 2)
    base, sources, known, holidays, past, targets = explain_path(
        panel, request, request.origins[2], 0
    )
    assert (list(known), list(past), list(targets)) == ([0, 1], [0], [1])
    parts = [part for group in (sources, known, past, targets) for part in group.values()]
    assert_allclose(
        base + holidays + sum(parts), forecast_paths(panel, request).means[2, 0], atol=1e-9
    )


def test_a_known_column_is_credited_with_its_effect(rng):
    x = rng.normal(size=(400, 2))
    x[-2:] = [[2, 2], [-2, -2]]
    panel = make_panel([50 + 5 * x[:, 1] + rng.normal(size=400)], DAYS, [x])
    parts = explain_path(panel, last_windows(panel, DAYS, 2), 397, 0)
    assert_allclose(parts.known[1], [10, -10], atol=4)
    assert_allclose(parts.known[0], 0, atol=0.7)


@pytest.mark.parametrize(("effect", "others_listed"), [(-50, True), (5000, False)])
def test_a_large_holiday_effect_is_learnt_nearly_in_full_and_only_once(rng, effect, others_listed):
    dates = np.arange(1093).astype("M8[D]").astype(str)
    fixed = np.isin([date[5:] for date in dates], ["01-01", "05-01", "10-03", "12-25", "12-26"])
    listed = fixed | others_listed & (np.arange(1093) % 90 == 45)
    y = 100 + effect * fixed + rng.normal(size=1093)
    labels, means, _ = backtest([y], DAYS, 10, holidays=listed)
    assert (np.abs(labels - 100) > 40).sum() == 2
    assert_allclose(means, labels, atol=0.15 * abs(effect))
