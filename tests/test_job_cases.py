"""Ordinary tables on which a backtest or a daily job must give the stated result."""

from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from tables_for_jobs import FORECAST, with_cell, without_labels

import sparsestream as ss
from sparsestream.cli import main
from sparsestream.engine import widening

OPTIONS = {"time": "date", "lags": "1-2", "known": "temp"}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def days(n, start=date(2023, 1, 2)):
    return pl.date_range(start, start + timedelta(days=n - 1), eager=True)


def load(n=300):
    rng = np.random.default_rng(0)
    temp = rng.normal(10, 5, n).round(1)
    y = 100 - 2 * temp + np.convolve(rng.standard_normal(n), [1, 0.8, 0.5])[:n]
    return pl.DataFrame({"date": days(n), "y": y, "temp": temp})


def follows_the_backtest(table):
    expected = ss.backtest(table, "y", **OPTIONS).predictions[-1][FORECAST]
    made = ss.update(without_labels(table[-1]), "state").forecasts[FORECAST]
    assert_frame_equal(made, expected, rel_tol=1e-9)


@pytest.mark.parametrize(("blank", "horizon"), [(0, 1), (5, 1), (0, 7)])
def test_no_score_before_the_first_label(blank, horizon):
    y = np.random.default_rng(1).normal(10_000, 1, 200)
    y[:blank] = np.nan
    result, first = ss.backtest({"y": y}, "y", horizon=horizon), blank + horizon
    assert result.predictions["prediction"].is_null().sum() == first
    assert result.scores["scored"].to_list() == [200 - first] * 3
    assert result.rmse < 1.2
    assert result.scores["rmse"].max() < 1.6
    row = result.predictions.row(first + horizon + 18, named=True)
    assert row["upper"] - row["lower"] < 8


@pytest.mark.parametrize("how", ["absent", "empty"])
def test_gaps_keep_the_week(how):
    rng = np.random.default_rng(2)
    y = np.resize([0, 5, 1, 9, 3, 20, 14.0], 730) + rng.normal(0, 0.1, 730).cumsum()
    table = pl.DataFrame({"date": days(730), "y": y + rng.normal(0, 0.3, 730)})
    kept = pl.Series(rng.random(730) > 0.05)
    gappy = table.filter(kept) if how == "absent" else table.with_columns(pl.when(kept).then("y"))
    whole, holed = (
        ss.backtest(rows, "y", time="date", lags="1-7", score_from=100) for rows in (table, gappy)
    )
    assert holed.rmse / whole.rmse < 1.3
    assert any("Absent times" in note for note in holed.notes) == (how == "absent")


@pytest.mark.parametrize("model", ["default", "SequentialRidge"])
def test_an_absent_row_is_an_empty_one(model):
    table = load(80).drop("temp")
    empty = table.with_columns(pl.when(~pl.row_index().is_in([30, 50, 51])).then("y"))
    made = [
        ss.backtest(rows, "y", time="date", lags="1,3", model=model).predictions.drop_nulls(
            "actual"
        )
        for rows in (empty, empty.drop_nulls())
    ]
    assert_allclose(made[0]["prediction"], made[1]["prediction"], rtol=1e-12)


def test_a_missing_label_is_lagged_by_its_forecast():
    y = load(40)["y"].to_numpy().copy()
    y[[20, 21, 30]] = np.nan
    made = ss.backtest({"y": y}, "y", lags=1, model="SequentialRidge").predictions["prediction"]
    model, lagged = ss.SequentialRidge().fit([[0.0]], y[:1]), y[0]
    for t in range(1, 40):
        forecast = model.predict_one([lagged])
        assert made[t] == pytest.approx(forecast)
        if not np.isnan(y[t]):
            model.learn_one([lagged], y[t])
        lagged = forecast if np.isnan(y[t]) else y[t]


def test_blank_rows_at_the_end_go_on_with_the_wave():
    t = np.arange(125)
    y = 50 + 10 * np.sin(np.pi * t / 6) + np.random.default_rng(3).normal(0, 0.1, 125)
    table = pl.DataFrame({"t": t, "y": np.where(t < 120, y, np.nan)})
    made = ss.update(table, "state", target="y", time="t", lags="1-3").forecasts
    assert np.abs(made["prediction"].to_numpy() - y[120:]).max() < 2
    widths = (made["upper"] - made["lower"]).to_numpy()
    assert (np.diff(widths) > 0).all()
    assert widths[0] / widths[-1] < 0.9
    assert_frame_equal(ss.forecast(table, "y", time="t", lags="1-3").forecasts, made)


def test_a_random_walks_intervals_widen_as_the_root_of_the_steps():
    y = np.append(np.random.default_rng(4).standard_normal(1500).cumsum(), [np.nan] * 9)
    made = ss.forecast({"y": y}, "y", lags=1).forecasts
    widths = (made["upper"] - made["lower"]).to_numpy()
    assert_allclose(widths / widths[0], np.sqrt(np.arange(1, 10)), rtol=0.1)


def test_seasonal_lags_stay_in_season():
    rng = np.random.default_rng(4)
    y = np.resize(rng.normal(0, 10, 24), 2000) + rng.standard_normal(2000)
    options = {"time": "t", "lags": "24,48,168", "horizon": 40, "score_from": 500}
    result = ss.backtest({"t": np.arange(2000), "y": y}, "y", **options)
    assert result.rmse < 1.5
    assert result.model.feature_names_in_.tolist() == ["y[t-40]", "y[t-48]", "y[t-168]"]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "Asia/Kolkata"])
def test_offsets_mean_local_time(zone):
    times = pd.date_range("2024-03-04", periods=70, tz=zone)
    y = 10.0 * (times.day_of_week == 0) + np.random.default_rng(5).normal(0, 1, 70)
    pd.DataFrame({"t": times, "y": y}).to_csv("in.csv", index=False)
    result = ss.backtest("in.csv", "y", time="t", calendar=True, lags=1, predictions="out.csv")
    assert "Mon" in result.features["feature"][0]
    assert "A step is 1 day." in result.notes
    given, written = (pl.read_csv(f"{n}.csv", infer_schema=False)["t"] for n in ("in", "out"))
    assert written.to_list() == given.to_list()


@pytest.mark.parametrize("start", ["2024-10-20", "2024-03-24"], ids=["back", "forward"])
@pytest.mark.parametrize("step", ["h", "15min"])
@pytest.mark.parametrize("form", ["wall", "named", "offsets"])
def test_the_clocks_change(start, step, form):
    times = pd.date_range(start, periods=800, freq=step, tz="Europe/Paris")
    y = np.random.default_rng(6).standard_normal(800).cumsum()
    table = pd.DataFrame({"t": times if form == "offsets" else times.tz_localize(None), "y": y})
    table.to_csv("in.csv", index=False)
    options = {"lags": "1,24", "model": "SequentialRidge"}
    zone = {"timezone": "Europe/Paris"} if form == "named" else {}
    made = ss.update("in.csv", "state", target="y", time="t", **options, **zone).predictions
    assert made["t"].dt.replace_time_zone(None).to_list() == list(times.tz_localize(None))
    assert made["prediction"].is_finite().all()
    if form != "wall":  # elapsed time has no gap and no repeat, so steps are rows
        assert_allclose(
            made["prediction"], ss.backtest({"y": y}, "y", **options).predictions["prediction"]
        )


def test_the_repeated_hour_sees_no_later_label():
    times = pd.date_range("2024-10-26", periods=130, freq="15min", tz="Europe/Paris")
    table = pl.DataFrame({"t": times.tz_localize(None), "y": load(130)["y"]})
    second = times.tz_localize(None).duplicated().argmax()
    before, after = (
        ss.backtest(rows, "y", time="t", lags=1).predictions[FORECAST][: second + 1]
        for rows in (table, with_cell(table, second, "y", 0.0))
    )
    assert_frame_equal(before, after)


def test_newest_first_without_a_time_is_refused():
    with pytest.raises(ss.InputError, match=r"not in the order of 'date'.*time='date'"):
        ss.backtest(load().reverse(), "y", lags="1")
    assert (
        ss.backtest(load(), "y", lags="1").rmse
        == ss.backtest(load(), "y", time="date", lags=1).rmse
    )


@pytest.mark.parametrize(("row", "column"), [(290, "y"), (3, "y"), (295, "temp")])
def test_a_correction_replaces_the_first_value(row, column):
    table = load()
    ss.update(with_cell(table[:-1], row, column, 5.0), "state", target="y", **OPTIONS)
    assert ss.update(table[row], "state").revised == 1
    follows_the_backtest(table)


@pytest.mark.parametrize("row", [0, 295])
def test_a_day_that_comes_late(row):
    table = load()
    ss.update(pl.concat([table[:row], table[row + 1 : -1]]), "state", target="y", **OPTIONS)
    ss.update(table[row], "state")
    follows_the_backtest(table)


def test_a_revised_feature_is_forecast_anew():
    table = load()
    ss.update(table[:-2], "state", target="y", time="date")
    before = ss.update(without_labels(table[-2:]), "state").forecasts["prediction"][0]
    colder = without_labels(table[-2]).with_columns(pl.col("temp") - 20)
    assert ss.update(colder, "state").forecasts["prediction"][0] - before == pytest.approx(
        40, abs=4
    )


@pytest.mark.parametrize("year", [2032, 2024, 2013, 1023])
def test_a_mistyped_year_is_refused_unless_the_user_insists(year):
    table = load()
    ss.update(table[:-1], "state", target="y", **OPTIONS)
    mistyped = without_labels(table[-1]).with_columns(date=date(year, 10, 28))
    with pytest.raises(
        ss.InputError, match=f"row 1, column 'date': {year}-10-28 is far.*force=True"
    ):
        ss.update(mistyped, "state")
    with pytest.raises(ss.InputError, match=r"row 300, column 'date'.* is far"):
        ss.backtest(pl.concat([table[:-1], mistyped]), "y", **OPTIONS)
    assert ss.update(mistyped, "state", force=True, dry_run=True).new == 1
    follows_the_backtest(table)


def test_a_gap_of_over_a_million_steps_is_refused():
    table = {"t": [*range(20), 2_000_000], "y": range(21)}
    with pytest.raises(ss.InputError, match=r"row 21: 1,999,980 steps are absent"):
        ss.backtest(table, "y", time="t", lags=1, force=True)


def test_a_wrong_file_can_be_undone():
    table = load()
    ss.update(table[:-1], "state", target="y", **OPTIONS)
    before = ss.history("state")
    for _ in range(2):  # the second changes nothing, and is not what is taken back
        ss.update(table[-5:].with_columns(pl.col("y") + 3, extra=1.0), "state")
    assert ss.undo("state").update == 2
    assert_frame_equal(ss.history("state"), before)
    follows_the_backtest(table)


def test_undoing_everything_leaves_room_for_another_job():
    ss.update(load(20), "state", target="y", time="date")
    ss.undo("state")
    with pytest.raises(ss.InputError, match="no update to take back"):
        ss.undo("state")
    assert ss.update(load(20), "state", target="temp", time="date").new == 20


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (load()[-1].drop("y"), "has no column 'y', the job's target"),
        (load()[-1].rename({"temp": "price"}), "has 0 of the job's 1 feature columns"),
    ],
)
def test_another_jobs_table_is_refused_unless_the_user_insists(table, message):
    ss.update(load()[:-1], "state", target="y", time="date")
    saved = Path("state").read_bytes()
    with pytest.raises(ss.InputError, match=f"{message}.*force=True"):
        ss.update(table, "state")
    assert Path("state").read_bytes() == saved
    assert ss.update(table, "state", force=True).new == 1


def test_an_update_that_forecasts_nothing_does_not_exit_with_0(capsys):
    Path("a.csv").write_text("t,shop,y\n0,a,1\n1,a,2\n")
    Path("b.csv").write_text("t,shop,y\n2,b,\n")
    ss.update("a.csv", "s", target="y", time="t", group="shop")
    assert main(["update", "a.csv", "--state", "s"]) == 0
    assert main(["update", "b.csv", "--state", "s"]) == 1
    assert "None of the new rows could be forecast" in capsys.readouterr().err


@pytest.mark.parametrize("spelling", ["1.0", "01", "+1"])
def test_a_group_is_the_same_however_its_number_is_written(spelling):
    Path("a.csv").write_text("t,shop,y\n" + "".join(f"{t},1,{99 + t % 3}\n" for t in range(20)))
    Path("b.csv").write_text(f"t,shop,y\n20,{spelling},\n20,2,5\n")
    ss.update("a.csv", "state", target="y", time="t", group="shop")
    result = ss.update("b.csv", "state")
    assert result.forecasts["prediction"][0] == pytest.approx(100, abs=3)
    assert result.warnings == ["New groups, each with a model of its own: '2'."]


def test_codes_that_stand_side_by_side_are_two_groups():
    table = {"t": [0, 0, 1, 1], "code": ["1.1", "1.10"] * 2, "y": [1, 2, 1, 2]}
    result = ss.backtest(table, "y", time="t", group="code")
    assert result.breakdown["group"].to_list() == ["1.1", "1.10"]


def test_issued_forecasts_are_kept():
    table = load()
    ss.update(table[:-2], "state", target="y", **OPTIONS)
    issued = ss.update(without_labels(table[-2]), "state").forecasts["prediction"][0]
    written = []
    for _ in range(2):
        ss.update(without_labels(table[-2:], 1), "state", predictions="p.csv")
        written.append(Path("p.csv").read_text())
    assert written[0] == written[1]
    ss.update(with_cell(table[:-1], 100, "y", 90.0), "state")
    history = ss.history("state")
    assert history.columns == ["date", "target", "actual", *FORECAST, "update", "issued"]
    [row] = history.filter(date=table["date"][-2]).to_dicts()
    assert (row["prediction"], row["actual"], row["update"]) == (issued, table["y"][-2], 2)
    assert history.filter(date=table["date"][100])["actual"].to_list() == [90.0]


def test_a_dry_run_writes_nothing():
    table = without_labels(load(50), 49)
    tried = ss.update(table, "state", target="y", dry_run=True, predictions="p.csv", **OPTIONS)
    assert not list(Path().iterdir())
    assert_frame_equal(tried.forecasts, ss.update(table, "state", target="y", **OPTIONS).forecasts)
    saved = Path("state").read_bytes()
    assert ss.update(load(60), "state", dry_run=True).learnt == 11
    assert Path("state").read_bytes() == saved


@pytest.mark.parametrize(
    "times",
    [
        days(30),
        days(30).cast(pl.Datetime("ns")),
        days(30).cast(pl.Datetime("ms")).dt.replace_time_zone("Asia/Tokyo"),
        pl.Series(range(30)),
        pl.Series(np.arange(30) / 4),
    ],
    ids=lambda times: str(times.dtype),
)
def test_times_come_back_as_given(times):
    table = load(30).with_columns(date=times)
    ss.update(table, "state", target="y", time="date", lags=1)
    made = ss.backtest(table, "y", time="date").predictions
    assert made["date"].equals(table["date"], check_dtypes=True)
    assert ss.history("state")["date"].equals(table["date"][1:], check_dtypes=True)


def test_whole_numbers_stay_whole_over_several_chunks():
    Path("in.txt").write_text("t y\n" + "".join(f"{t} {t % 7}\n" for t in range(300_000)))
    assert ss.backtest("in.txt", "y", time="t").predictions["t"].dtype.is_integer()


def test_holidays_are_a_feature():
    table = pl.DataFrame({"date": days(800), "y": load(800)["temp"] / 5})
    fixed = (
        pl.col("date").dt.to_string("%m-%d").is_in(["01-01", "05-01", "10-03", "12-25", "12-26"])
    )
    result = ss.backtest(
        table.with_columns(pl.col("y") - 20 * fixed), "y", time="date", holidays="de"
    )
    assert result.features["feature"][0] == "holiday(date)"


def test_suspect_cells_and_codes_are_named():
    table = with_cell(with_cell(load(), 200, "temp", 1e9), 250, "temp", None)
    table = with_cell(table, [280, 290], "y", -9999.0)
    result = ss.backtest(table, "y", time="date")
    notes = " ".join(result.notes)
    assert "row 201: a value of 'temp' is far outside" in notes
    assert "row 251: a value of 'temp', which matters, is missing" in notes
    assert "-9999 occurs 2 times in 'y'" in notes
    assert "missing='-9999'" in notes


def test_quantiles_are_those_of_the_learner():
    table, model = load(100), ss.SparseRegressor()
    made = ss.backtest(table, "y", time="date", quantiles=[0.9, 0.025]).predictions
    assert made.columns == ["date", "actual", *FORECAST, "q2.5", "q90"]
    model.partial_fit(table[:-1].select("temp"), table[:-1]["y"])
    expected = model.predict_quantiles(table[-1].select("temp"), [0.05, 0.95, 0.025, 0.9])
    assert_allclose(made[-1, 3:].to_numpy(), expected)


def test_times_off_any_grid_are_events():
    seconds = np.random.default_rng(7).exponential(5000, 100).cumsum()
    times = [datetime(2024, 1, 1) + timedelta(seconds=s) for s in seconds]
    table = load(100).drop("date")
    result = ss.backtest(table.with_columns(t=pl.Series(times)), "y", time="t", lags=1)
    assert any("events. Steps count rows" in note for note in result.notes)
    assert result.rmse == ss.backtest(table, "y", lags=1).rmse


def test_a_long_gap_costs_no_more_than_its_length(monkeypatch):
    sizes, respond = [], widening._respond
    monkeypatch.setattr(widening, "_respond", lambda r, *a: sizes.append(len(r)) or respond(r, *a))
    ss.forecast(without_labels(load(500), 100), "y", time="date", lags="1-2")
    assert 400 < sum(sizes) < 4 * 400


@pytest.mark.parametrize(("step", "slip"), [("1mo", "1y"), ("1d", "1mo"), ("1w", "6mo")])
def test_a_time_that_leaps_ahead_is_taken_with_a_warning(step, slip):
    times = pl.date_range(date(2015, 1, 1), date(2030, 1, 1), step, eager=True)[:100]
    table = load(100).with_columns(date=times)
    ss.update(table[:60], "state", target="y", time="date")
    assert not ss.update(table[63:-1], "state").warnings
    wrong = without_labels(table[-1]).with_columns(pl.col("date").dt.offset_by(slip))
    assert "row 1 comes after a long gap" in ss.update(wrong, "state").warnings[0]


def test_steps_without_a_time_are_said_to_count_rows():
    table = {"year": range(2020, 1990, -1), "y": range(30)}
    assert any("rows as they come" in note for note in ss.forecast(table, "y", steps=1).notes)


@pytest.mark.parametrize(("place", "hint"), [("DE-BX", "'DE-..'"), ("French", "'[A-Z]+'")])
def test_an_unknown_place_suggests_one_of_its_kind(place, hint):
    with pytest.raises(ss.InputError, match=f"Did you mean {hint}"):
        ss.backtest(load(), "y", time="date", holidays=place)


@pytest.mark.parametrize("step", ["D", "h"])
def test_a_named_time_is_local_after_the_clocks_change(step):
    times = pd.date_range("2024-03-20", "2024-04-10", freq=step, tz="Europe/Berlin")
    pd.DataFrame({"t": times, "y": np.arange(len(times)) % 5}).to_csv("in.csv", index=False)
    scores = ss.backtest("in.csv", "y", time="t", score_from="2024-04-05").scores
    assert scores["scored"][0] == (times >= "2024-04-05").sum()
    ss.update("in.csv", "state", target="y", time="t")
    for named in ("2024-04-05", "2024-04-04 22:00+00:00"):
        assert ss.explain("state", time=named).forecast["t"] == times[times >= "2024-04-05"][0]


def test_a_history_of_paths_across_a_change_of_the_clocks_keeps_its_dates():
    times = pd.date_range("2024-03-01", periods=33, tz="Europe/Berlin")
    for rows in (times[:29], times[29:]):
        pd.DataFrame({"t": rows, "y": 1.0}).to_csv("in.csv", index=False)
        ss.update("in.csv", "state", target="y", time="t", steps=4)
    history = ss.history("state")
    assert history["t"].dt.date().to_list() == days(8, date(2024, 3, 30)).to_list()
    assert history["actual"].count() == 4
