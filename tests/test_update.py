from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from tables_for_jobs import FORECAST, RIDGE, numeric, panel, untidy, with_cell, without_labels

import sparsestream as ss
from sparsestream.jobs.status import describe

START = {"target": "y", "time": "day", "model": "SequentialRidge"}


@pytest.fixture
def state(tmp_path):
    return tmp_path / "job.state"


@pytest.mark.parametrize(
    "options",
    [
        {"model": None},
        {"model": None, "lags": "1-2", "known": "promo", "horizon": 7},
        {**RIDGE, "lags": 1, "diff": ["y", "a"], "calendar": True},
    ],
)
@pytest.mark.parametrize("whole_file", [False, True])
def test_day_by_day_gives_the_backtests_forecasts(options, whole_file, state):
    table, options, made = untidy(64), START | options, []
    expected = ss.backtest(table, **options).predictions
    ss.update(without_labels(table[:36], 35), state, **options)
    for day in range(36, 64):
        rows = table[: day + 1] if whole_file else table[day - 1 : day + 1]
        made.append(ss.update(without_labels(rows, len(rows) - 1), state).forecasts[-1])
    assert_frame_equal(pl.concat(made)[FORECAST], expected[36:][FORECAST], rel_tol=1e-10)


def test_groups_and_targets_resume_as_in_a_backtest(state):
    table, options = panel(), START | {"group": "site", "target": "y,d", "lags": 1}
    parts = [ss.update(part, state, **options).predictions for part in table.iter_slices(50)]
    assert_frame_equal(pl.concat(parts), ss.backtest(table, **options).predictions)


def test_running_twice_learns_nothing_twice(state):
    table = without_labels(numeric(), 117)
    first = ss.update(table, state, lags=1, **START | RIDGE)
    saved = state.read_bytes()
    second = ss.update(table, state, lags=1, **START | RIDGE)
    assert (first.learnt, second.learnt, second.repeated, second.waiting) == (117, 0, 120, 3)
    assert_frame_equal(second.forecasts, first.forecasts, check_exact=True)
    assert len(state.read_bytes()) == len(saved)
    assert ss.update(numeric(), state).learnt == 3


def test_a_late_label_is_scored_against_the_forecast_that_was_made(state):
    table = numeric()
    made = ss.update(without_labels(table[:100], 90), state, **START).predictions["prediction"]
    ss.update(table[100:110], state)
    for row in (97, 92):
        late = ss.update(table[row].select("day", "y"), state)
        assert (late.learnt, late.predictions["prediction"][0]) == (1, made[row])
        assert late.rmse == pytest.approx(abs(made[row] - table["y"][row]))
    learnt = table[[*range(90), *range(100, 110), 97, 92]]
    expected = ss.SequentialRidge().fit(learnt[list("abcd")], learnt["y"])
    forecast = ss.update(table[110], state).predictions["prediction"]
    assert_allclose(forecast, expected.predict(table[110][list("abcd")]))


def test_future_rows_are_forecast_anew_when_their_features_change(state):
    table, options = numeric(50), START | RIDGE | {"lags": 1, "known": "a"}
    expected = ss.backtest(table, **options).predictions["prediction"]
    ss.update(without_labels(table, 45), state, **options)
    result = ss.update(without_labels(table, 46), state)
    assert result.forecasts["prediction"][0] == pytest.approx(expected[46], rel=1e-10)


def test_a_waiting_row_that_comes_again_gets_the_present_forecast(state):
    table = numeric(50)
    ss.update(without_labels(table, 45), state, **START)
    fresh = ss.update(without_labels(table, 47), state).forecasts["prediction"]
    assert fresh[0] == pytest.approx(ss.backtest(table, **START).predictions["prediction"][47])

    def issues():
        return len(ss.history(state).filter(day=table["day"][47]))

    ss.update(without_labels(table, 47), state)
    assert issues() == 2
    ss.update(without_labels(table, 47), state, refresh=True)
    assert issues() == 3


def test_a_forecast_expires_but_its_label_is_still_learnt(state):
    table = numeric()
    ss.update(with_cell(table[:20], 18, "y", None), state, patience=5, **START)
    result = ss.update(table[20:40], state)
    assert result.waiting == 0
    assert "1 forecast expired" in result.warnings[0]
    assert ss.update(table[18], state).learnt == 1


@pytest.mark.parametrize(("column", "kind"), [("y", "label"), ("a", "feature")])
def test_a_revision_is_reported_once(column, kind, state):
    ss.update(numeric(), state, **START)
    first, second = (ss.update(with_cell(numeric(), 7, column, 3.0), state) for _ in range(2))
    assert (first.learnt, first.revised, first.repeated) == (0, 1, 119)
    assert f"row 8 revised a {kind}" in first.warnings[0]
    assert (second.revised, second.warnings) == (0, [])


def test_a_late_row_is_reported(state):
    ss.update(numeric()[[0, 1, 2, 4]], state, lags=1, **START)
    assert "row 1 came after later rows" in ss.update(numeric()[3], state).warnings[0]


def test_columns_may_come_go_and_move(state):
    table, options = numeric(), START | {"model": None}
    ss.update(table[:60].drop("d"), state, **options)
    result = ss.update(table[60:].select("y", "d", "c", "day", A="a"), state)
    assert result.warnings == [
        "New columns, missing until now: 'd'.",
        "Absent columns, taken as missing: 'b'.",
    ]
    assert "another order" in result.notes[0]
    early = pl.int_range(pl.len()) < 60
    seen = table.with_columns(b=pl.when(early).then("b"), d=pl.when(~early).then("d"))
    assert_frame_equal(result.predictions, ss.backtest(seen, **options).predictions[60:])


def test_ids_tell_rows_apart(state):
    table = panel()
    with pytest.raises(ss.InputError, match=r"row 2: it has the same key .*id="):
        ss.update(table, state, **START)
    assert ss.update(table[:100], state, id="site", **START).learnt == 100
    assert ss.update(table, state).learnt == 80


def test_a_bad_group_keeps_its_state_and_can_come_again(state):
    table, options = panel(), START | {"group": "site"}
    ss.update(table[:90], state, **options)
    result = ss.update(with_cell(table, 151, "a", None), state)
    assert (list(result.failed), result.learnt) == (["s1"], 60)
    again = ss.update(table, state).predictions[90:].filter(site="s1")
    assert_frame_equal(again, ss.backtest(table, **options).predictions[90:].filter(site="s1"))


def test_the_state_grows_by_its_data_and_its_log_only(state):
    table = numeric(8000)
    ss.update(table[:4000], state, **START)
    size = state.stat().st_size
    ss.update(table, state)
    assert state.stat().st_size - size <= 4000 * (8 * 6 + 70)


def test_updates_at_once_lose_no_rows(state):
    table = numeric()
    with ThreadPoolExecutor(6) as pool:
        results = list(
            pool.map(lambda rows: ss.update(rows, state, **START), table.iter_slices(20))
        )
    assert sum(result.learnt for result in results) == describe(state)["learnt"] == 120


def test_a_full_disk_leaves_the_old_state(state):
    resource = pytest.importorskip("resource")
    ss.update(numeric()[:60], state, **START)
    saved, limits = state.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(saved) + 20_000, limits[1]))
    try:
        with pytest.raises(ss.InputError, match=r"Cannot write .*job\.state"):
            ss.update(numeric(3000), state)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert describe(state)["learnt"] == 60
    assert state.read_bytes() == saved
    assert [path.name for path in state.parent.iterdir()] == [state.name]
    assert ss.update(numeric(), state).learnt == 60


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (numeric(), {"horizon": 2}, "horizon= cannot change: .* with horizon=1"),
        (numeric(), {"target": "a"}, "target= cannot change"),
        (numeric(), {"lags": 1}, "lags= cannot change: .* without it"),
        (numeric(), {"regret": 7}, "no option 'regret'"),
        (numeric().drop("day"), {}, "no column 'day'"),
        (with_cell(numeric(), 100, "a", np.inf), {}, "row 101, column 'a'"),
        (with_cell(numeric(), 100, "a", None), {}, "row 101: 'a' is missing"),
    ],
)
def test_a_refused_update_leaves_the_state(table, options, message, state):
    ss.update(numeric()[:60], state, **START)
    saved = state.read_bytes()
    with pytest.raises(ss.InputError, match=message):
        ss.update(table, state, **options)
    assert state.read_bytes() == saved


def test_files_that_are_not_a_jobs_state_are_left_alone(state):
    with pytest.raises(ss.InputError, match="does not exist yet"):
        ss.update(numeric(), state, target="y")
    ss.save(ss.SequentialRidge(), state)
    saved = state.read_bytes()
    for content, message in ((saved, "holds a SequentialRidge"), (saved[:-9], "is truncated")):
        state.write_bytes(content)
        with pytest.raises(ss.InputError, match=message):
            ss.update(numeric(), state, **START)
        assert state.read_bytes() == content
    with pytest.raises(ss.InputError, match="both the state and the predictions"):
        ss.update(numeric(), state, predictions=state)


def test_a_header_may_change_its_letter_case(state):
    table = panel().with_columns(empty=pl.lit(None, pl.Float64))
    ss.update(table[:-3], state, target="y", time="day", group="site", **RIDGE)
    rows = without_labels(table[-3:])
    expected, result = (
        ss.update(rows, state, dry_run=True),
        ss.update(rows.rename(str.upper), state),
    )
    assert_frame_equal(result.forecasts, expected.forecasts)
    assert not result.warnings


@pytest.mark.parametrize(
    ("name", "first", "same", "other"), [("lags", "1-3", [3, 1, 2], "1-4"), ("steps", 3, "1-3", 4)]
)
def test_an_option_may_be_spelled_anew(name, first, same, other, state):
    ss.update(numeric(30), state, target="y", time="day", **{name: first})
    assert ss.update(numeric(31), state, **{name: same}).new == 1
    with pytest.raises(ss.InputError, match=f"started with {name}='{first}'"):
        ss.update(numeric(31), state, **{name: other})


def test_a_group_that_is_spelled_anew_is_named(state):
    table = pl.DataFrame({"t": range(8), "item": ["1.1"] * 4 + ["1.10"] * 4, "y": 1.0})
    options = {"target": "y", "time": "t", "group": "item"}
    ss.update(table[:4], state, **options)
    for result in (ss.backtest(table, **options), ss.update(table[4:], state)):
        assert any("the group '1.10' as '1.1'" in note for note in result.notes)
