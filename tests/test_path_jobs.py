"""Paths of several steps, through forecast, backtest and the daily job."""

import json
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from tables_for_jobs import FORECAST, with_cell

import sparsestream as ss
from sparsestream.cli import main

OPTIONS = {"time": "month", "group": "shop", "steps": 6, "known": "promo", "quantiles": [0.1, 0.5]}
MADE = [*FORECAST, "q10", "q50"]


def shops(n_months=72):
    rng, months = np.random.default_rng(0), np.arange(n_months)
    times = pl.Series(pd.date_range("2015-01-31", periods=n_months, freq="ME")).cast(pl.Date)
    parts = []
    for shop in (7, 8, 9):
        promo = 1.0 * (rng.random(n_months) < 0.3)
        y = 10 * shop + 9 * np.sin(np.pi * months / 6) + 15 * promo + rng.normal(0, 1, n_months)
        columns = {"sales": y, "promo": promo, "footfall": y + rng.normal(0, 1, n_months)}
        parts.append(pl.DataFrame({"shop": shop, "month": times, **columns}))
    return pl.concat(parts).cast({"shop": pl.Int64})


def blind(table, last):
    """The table as it stood at a time."""
    return table.with_columns(
        pl.when(pl.col("month") <= last).then(pl.col("sales", "footfall")).name.keep()
    )


def test_a_forecast_is_the_backtests_last_window():
    table = shops()
    tested = ss.backtest(table, "sales", windows=2, **OPTIONS).predictions
    assert tested.columns == ["shop", "origin", "month", "step", "target", "actual", *MADE]
    assert tested["origin"].unique().sort().to_list() == [date(2019, 12, 31), date(2020, 6, 30)]
    assert (
        tested.join(table, ["shop", "month"])
        .select((pl.col("actual") == pl.col("sales")).all())
        .item()
    )
    made = ss.forecast(blind(table, date(2020, 6, 30)), "sales", **OPTIONS).forecasts
    assert_frame_equal(made.drop("actual"), tested.filter(origin=date(2020, 6, 30)).drop("actual"))


def test_the_order_of_the_rows_plays_no_part():
    table = blind(shops(), date(2020, 6, 30))
    made = [ss.forecast(rows, "sales", **OPTIONS).forecasts for rows in (table, table.reverse())]
    assert_frame_equal(*made, check_row_order=False, check_exact=True)


def test_a_daily_job_equals_the_backtest(tmp_path):
    table, state = shops(), tmp_path / "s"
    tested = ss.backtest(table, "sales", windows=3, **OPTIONS).predictions
    for origin in tested["origin"].unique().sort():
        rows = blind(table, origin).filter(
            pl.col("month") <= tested.filter(origin=origin)["month"].max()
        )
        made = ss.update(rows, state, target="sales", **OPTIONS).forecasts
        assert_frame_equal(made.drop("actual"), tested.filter(origin=origin).drop("actual"))
    last = ss.update(table, state)
    assert last.learnt == 18
    errors = tested.filter(origin=origin).select(pl.col("prediction") - pl.col("actual"))
    assert last.rmse == pytest.approx(np.sqrt(np.mean(errors.to_numpy() ** 2)))
    history = ss.history(state).filter(pl.col("update") <= 3).drop("update", "issued")
    assert_frame_equal(history, tested, check_row_order=False)


def test_scores_are_those_of_the_paths():
    table = shops().filter(shop=7)
    result = ss.backtest(table, "sales", windows=3, **OPTIONS)
    y, made = table["sales"].to_numpy(), result.predictions
    origins = np.repeat([53, 59, 65], 6)
    rows = origins + made["step"].to_numpy()
    scale = np.array([np.abs(y[12 : o + 1] - y[: o - 11]).mean() for o in origins])
    for name, forecast in (
        (result.scores["model"][0], made["prediction"].to_numpy()),
        ("last value", y[origins]),
        ("seasonal naive", y[rows - 12]),
    ):
        errors, line = forecast - y[rows], result.scores.filter(model=name)
        expected = [np.abs(errors).mean(), np.mean(np.abs(errors) / scale), errors.mean()]
        assert_allclose(line["mae", "mase", "bias"].row(0), expected)
        assert result.by_step.filter(model=name, step=2)["mae"].item() == pytest.approx(
            np.abs(errors[1::6]).mean()
        )
    gaps = y[rows, None] - made["q10", "q50"].to_numpy()
    pinball = np.maximum(gaps * [0.1, 0.5], gaps * [-0.9, -0.5]).mean()
    assert result.scores["pinball"][0] == pytest.approx(pinball)


def test_steps_may_start_late_and_origins_be_spaced():
    made = ss.backtest(
        {"y": np.arange(200.0) % 24}, "y", steps="16-39", every=24, windows=2
    ).predictions
    assert made["origin"].unique().to_list() == [137, 161]
    assert made["step"].to_list() == [*range(16, 40)] * 2
    assert made["row"].to_list() == list(range(153, 201))


def test_nixtlas_tables_need_no_options(tmp_path, capsys):
    table = shops().select(unique_id="shop", ds="month", y="sales")
    made = ss.forecast(table.to_pandas(), steps=2).forecasts
    assert made["unique_id"].to_list() == [7, 7, 8, 8, 9, 9]
    table.write_csv(path := tmp_path / "t.csv")
    assert main(["forecast", str(path), "--steps", "2", "--json"]) == 0
    printed = pl.DataFrame(json.loads(capsys.readouterr().out)["forecasts"])
    assert printed["ds"].to_list() == ["2021-01-31", "2021-02-28"] * 3
    assert_allclose(printed["prediction"], made["prediction"])


def test_lacking_future_values_are_named_and_widen_the_interval():
    table = blind(shops(), date(2020, 6, 30))
    whole = ss.forecast(table, "sales", **OPTIONS)
    cut = ss.forecast(table.filter(pl.col("month") < date(2020, 10, 1)), "sales", **OPTIONS)
    assert not whole.warnings
    assert "'promo' lacks 9 future values, from 2020-10-31 to 2020-12-31" in cut.warnings[0]
    width = (pl.col("upper") - pl.col("lower")).filter(pl.col("step") > 3)
    assert (cut.forecasts.select(width).to_numpy() > whole.forecasts.select(width).to_numpy()).all()


def test_a_series_with_another_step_is_not_forced_onto_the_grid():
    table = shops().filter((pl.col("shop") != 8) | (pl.col("month").dt.month() % 3 == 0))
    assert list(ss.forecast(table, "sales", **OPTIONS).failed) == ["8"]
    lagged = ss.backtest(table, "sales", time="month", group="shop", lags=1)
    alone = ss.backtest(table.filter(shop=8).drop("shop"), "sales", time="month", lags=1)
    assert lagged.breakdown.filter(group="8")["rmse"].item() == pytest.approx(alone.rmse)


def test_short_and_bad_series_are_named_and_the_others_go_on():
    table = shops().filter((pl.col("shop") != 8) | (pl.col("month") > date(2020, 9, 1)))
    result = ss.forecast(with_cell(table, 5, "sales", np.inf), "sales", **OPTIONS | {"known": None})
    assert "row 6, column 'sales'" in result.failed["7"]
    assert any("forecast plainly: 1 series ('8')" in note for note in result.notes)
    assert result.forecasts["shop"].unique().to_list() == [8, 9]
    assert np.isfinite(result.forecasts[MADE].to_numpy()).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 10_001}, "from 1 to 10,000"),
        ({"steps": "9-3"}, "steps= takes"),
        ({"lags": 1}, "takes no lags="),
        ({"steps": None, "windows": 3}, "windows= needs steps="),
        ({"quantiles": [10, 90]}, "between 0 and 1"),
        ({"group": None}, "same time.*group="),
        ({"frequency": "year"}, "not have one row for each step of 1 year"),
        ({"steps": None}, "no row to forecast.*steps="),
    ],
)
def test_a_bad_request_is_named(options, message):
    with pytest.raises(ss.InputError, match=message):
        ss.forecast(shops(), "sales", **OPTIONS | options)


def test_a_path_is_explained(tmp_path):
    table, state = shops(), tmp_path / "s"
    table = table.with_columns(promo=pl.when(month=date(2020, 8, 31)).then(1.0).otherwise("promo"))
    for last in (date(2020, 5, 31), date(2020, 6, 30)):
        made = ss.update(blind(table, last), state, target="sales", **OPTIONS).forecasts
    found = ss.explain(state, group=8, time="2020-08-31")
    assert found.prediction == made.filter(shop=8, step=2)["prediction"].item()
    assert (found.previous["month"], found.previous["step"]) == (date(2020, 8, 31), 3)
    assert found.contributions["contribution"].sum() == pytest.approx(found.prediction, abs=1e-8)
    assert set(found.contributions["column"]) <= {"(base)", "sales", "promo", "footfall"}


def test_a_label_meets_its_forecast_though_its_time_wanders(tmp_path):
    rng, state = np.random.default_rng(0), tmp_path / "job.state"
    times = pd.date_range("2024-01-01", periods=73, freq="h")
    times += pd.to_timedelta(np.resize([-70, 0, 80], 73), "s")
    table = pd.DataFrame({"t": times, "y": rng.normal(size=73)})
    made = ss.update(table[:68], state, target="y", time="t", steps=3).forecasts["prediction"]
    errors = [ss.update(table[row : row + 1], state).rmse for row in (68, 69, 70)]
    assert errors[0] == pytest.approx(abs(made[0] - table["y"][68]))
    assert_allclose(ss.history(state).filter(update=1)["actual"], table["y"][68:71])


@pytest.mark.parametrize("otherwise", ["no", None])
def test_empty_known_text_is_lacking_unless_it_is_usual(otherwise):
    rng = np.random.default_rng(0)
    on = rng.random(200) < 0.3
    words = ["yes" if is_on else otherwise for is_on in on] + [None]
    y = [*(50 + 30 * on + rng.normal(size=200)), None]
    table = pl.DataFrame({"t": range(201), "y": y, "promo": words})
    made = ss.forecast(table, "y", time="t", steps=1, known="promo")
    mean, lower, upper = made.forecasts[FORECAST].row(0)
    if otherwise:
        assert "'promo' lacks 1 future value" in made.warnings[0]
        assert upper - lower > 20
    else:
        assert not made.warnings
        assert mean == pytest.approx(50, abs=2)


@pytest.mark.parametrize("dtype", [pl.Boolean, pl.Date, pl.Int16, pl.Categorical])
def test_groups_come_back_in_their_type(dtype, tmp_path):
    groups = pl.Series(["0", "1"] if dtype == pl.Categorical else [0, 1]).cast(dtype)
    table = pl.DataFrame({"g": groups}).join(pl.DataFrame({"t": range(9), "y": 1.0}), how="cross")
    made = ss.forecast(table, "y", time="t", group="g", steps=1).forecasts
    assert_frame_equal(made[["g"]], groups.to_frame("g"))
    ss.update(table, state := tmp_path / "job.state", target="y", time="t", group="g", steps=1)
    assert ss.history(state, group=groups[1])["g"].to_list() == [groups[1]]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"steps": 9000}, "past the year 9999"), ({"steps": 2, "frequency": "rows"}, "ignore='t'")],
)
def test_a_path_without_times_is_refused(options, message):
    table = pl.DataFrame({"t": [date(2000 + k, 1, 1) for k in range(20)], "y": 1.0})
    with pytest.raises(ss.InputError, match=message):
        ss.forecast(table, "y", time="t", **options)
    assert ss.forecast(table, "y", ignore="t", steps=2).forecasts["row"].to_list() == [21, 22]


def test_future_values_that_were_not_used_are_named_though_they_end_early():
    table = blind(shops(), date(2020, 10, 31))
    made = ss.forecast(table, "sales", **OPTIONS | {"known": None})
    assert any("future values of 'promo' were" in note for note in made.notes)


def test_nixtlas_tables_may_name_their_time():
    table = shops().rename({"shop": "unique_id", "month": "ds", "sales": "y"})
    named, unnamed = (ss.forecast(table, steps=2, time=time).forecasts for time in ("ds", None))
    assert_frame_equal(named, unnamed)
