"""However a table reaches a daily job, the job ends as a backtest of it."""

import os
import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from tables_for_jobs import FORECAST, RIDGE, numeric, untidy, with_cell, without_labels

import sparsestream as ss
from sparsestream.engine.series import Series
from sparsestream.io import source
from sparsestream.jobs import feeding, replay
from sparsestream.jobs.status import describe
from sparsestream.state import job_file

JOBS = [
    {"lags": "1-2,7", "known": "promo", "calendar": True},
    {"lags": 1, "horizon": 3, "diff": "a", "group": "site"},
    {"lags": "1,2", "target": "y,d", "quantiles": 0.5} | RIDGE,
    {"experts": "a,b,late"},
]


@pytest.fixture
def state(tmp_path):
    return tmp_path / "job.state"


@pytest.mark.parametrize("seed", range(8))
def test_pieces_repeats_late_rows_revisions_and_undos(seed, state, monkeypatch):
    monkeypatch.setattr(replay, "_LEAST_REACH", 1)
    rng = np.random.default_rng(seed)
    options = {"target": "y", "time": "day", **JOBS[seed % len(JOBS)]}
    sites = "ab" if "group" in options else "a"
    parts = [untidy(90, seed + k).with_columns(site=pl.lit(s)) for k, s in enumerate(sites)]
    table = pl.concat(parts).sort("day", maintain_order=True)
    table = table.filter((rng.random(len(table)) > 0.05) | (np.arange(len(table)) > len(table) - 9))
    table = without_labels(table, len(table) - 4)
    owed, arrived = [], 0

    def send(rows):
        return ss.update(rows, state, patience=10, **options)

    while arrived < len(table):
        rows = np.arange(
            max(arrived - rng.integers(4), 0), min(arrived + rng.integers(2, 25), len(table))
        )
        arrived, piece = rows[-1] + 1, table[rows]
        row = int(rng.integers(len(rows)))
        match rng.integers(5):
            case 0:
                piece = piece.filter(pl.row_index() != row)
            case 1:
                piece = with_cell(piece, row, "c", 9.0)
            case 2 if piece["y"][row] is not None:
                piece = with_cell(piece, row, "y", rng.choice([None, 7.0]))
        owed.append(rows[row])
        send(piece.sample(fraction=1, shuffle=True, seed=seed))
        if rng.random() < 0.3:
            send(
                table[rng.choice(min(arrived + 3, len(table)), 2, replace=False)].with_columns(
                    y=-5.0
                )
            )
            ss.undo(state)
        if rng.random() < 0.4:
            send(table[[owed.pop(rng.integers(len(owed)))]])
    if owed:
        send(table[np.unique(owed)])
    result, expected = send(table), ss.backtest(table, **options)
    assert (result.new, result.revised, result.repeated) == (0, 0, len(table))
    made = pl.selectors.matches("^(prediction|lower|upper|q50)(_y)?$")
    waiting = table["y"].is_null()
    assert_frame_equal(
        result.predictions.filter(waiting).select(made),
        expected.predictions.filter(waiting).select(made),
        rel_tol=1e-9,
    )
    if len(sites) == 1:  # or else the first group may be another
        np.testing.assert_allclose(ss.load(state).model.coef_, expected.model.coef_, atol=1e-9)


def test_a_recent_revision_replays_from_the_checkpoint(state, monkeypatch):
    table, counts, advance = numeric(1000), [], Series.advance
    ss.update(table[:700], state, target="y", time="day", patience=100, **RIDGE)
    for start in range(700, 1000, 50):
        ss.update(table[start : start + 50], state)
    monkeypatch.setattr(
        Series, "advance", lambda s, rows, *a: counts.append(len(rows)) or advance(s, rows, *a)
    )
    ss.update(with_cell(table, 950, "y", 0.0)[950], state)
    assert 50 <= sum(counts) <= 250


def test_a_large_table_passes_in_windows(state, monkeypatch):
    table, options = without_labels(untidy(300), 298), {"target": "y", "time": "day", "lags": 1}
    expected = ss.backtest(table, **options | RIDGE).predictions
    monkeypatch.setattr(source, "BATCH_BYTES", 3000)
    monkeypatch.setattr(feeding, "CHUNK_CELLS", 1)
    monkeypatch.setattr(job_file, "WINDOW_BYTES", 1)
    table.write_csv(path := state.with_name("t.csv"))
    made = ss.update(path, state, **options | RIDGE).predictions
    assert_frame_equal(made[FORECAST], expected[FORECAST], rel_tol=1e-10)


def test_rows_without_a_time_keep_their_order_of_arrival(state):
    table = numeric(60).drop("day").with_columns(order=pl.format("no {}", 99 - pl.row_index()))
    options = {"target": "y", "id": "order"} | RIDGE
    ss.update(with_cell(table[:40], 5, "y", 9.0), state, **options)
    made = ss.update(without_labels(table, 59), state).forecasts
    assert_frame_equal(made[FORECAST], ss.backtest(table, **options).predictions[-1][FORECAST])


def test_models_are_only_a_cache(state):
    table, options = numeric(), {"target": "y", "time": "day", "lags": 1}
    ss.update(table[:100], state, **options)
    with closing(sqlite3.connect(state)) as db, db:
        assert db.execute("UPDATE models SET data = x'00'").rowcount
    made = ss.update(table[100:], state).predictions
    assert_frame_equal(made, ss.backtest(table, **options).predictions[100:], rel_tol=1e-9)


def test_an_update_keeps_the_file_and_so_its_owner_and_mode(state):
    ss.update(numeric(20), state, target="y", time="day", **RIDGE)
    state.chmod(0o666)
    before = state.stat()
    ss.update(numeric(40), state)
    assert os.path.samestat(state.stat(), before)
    assert state.stat().st_mode == before.st_mode
    assert [path.name for path in state.parent.iterdir()] == [state.name]


def test_a_damaged_job_is_named_and_left_alone(state):
    ss.update(numeric(2000), state, target="y", time="day", **RIDGE)
    saved = state.read_bytes()
    cell = saved.index(np.float64(numeric(2000)["a"][1000]).tobytes())
    newer = saved[:60] + (9).to_bytes(4) + saved[64:]
    flipped = saved[:cell] + b"\1\2" + saved[cell + 2 :]
    for content, message in ((saved[:-9], "truncated"), (flipped, "corrupted"), (newer, "newer")):
        state.write_bytes(content)
        with pytest.raises(ss.InputError, match=message):
            ss.update(numeric(2000), state)
        assert state.read_bytes() == content
    state.write_bytes(saved)
    assert describe(state)["rows"] == 2000
    assert state.read_bytes() == saved


@pytest.mark.parametrize("time", [None, "day"])
def test_an_id_is_the_same_with_a_point_and_a_zero(time, state):
    table = numeric(30).with_row_index("order")
    ss.update(without_labels(table, 29), state, target="y", id="order", time=time, **RIDGE)
    table.cast({"order": pl.Float64}).write_csv(path := state.with_name("t.csv"))
    result = ss.update(path, state)
    assert (result.new, result.learnt, result.waiting) == (0, 1, 0)
