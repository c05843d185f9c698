"""Daily jobs that release 0.1.0 saved open whole, and go on."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import sparsestream as ss
from sparsestream.jobs.saved import job_state
from sparsestream.state import container

FOLDER = Path(__file__).with_name("states") / "v1" / "jobs"
NAMES = sorted(path.stem for path in FOLDER.glob("*.state"))


class Old:
    """A copy of a saved job, with its whole table and what 0.1.0 made of that."""

    def __init__(self, name, folder):
        self.state = Path(shutil.copy(FOLDER / f"{name}.state", folder))
        self.csv = FOLDER / f"{name}.csv"
        self.table = pl.read_csv(self.csv, try_parse_dates=True)
        self.facts = json.loads((FOLDER / f"{name}.json").read_text())
        self.saved, self.unlabelled = self.facts["saved"], self.facts["unlabelled"]
        if "log_diff" in self.facts["options"]:  # 0.1.0 waited for the first row's change for ever
            self.facts["show"]["waiting"] -= 1
            self.facts["update"]["waiting"] -= 1

    def update(self, table=None, **options):
        return ss.update(self.csv if table is None else table, self.state, **options)

    def as_saved(self):
        is_kept = ~pl.int_range(pl.len()).is_in(self.unlabelled)
        targets = pl.col(self.facts["options"]["target"].split(","))
        return self.table[: self.saved].with_columns(pl.when(is_kept).then(targets))

    def summary(self):
        return ss.load(self.state).summary


@pytest.fixture
def old(request, tmp_path):
    return Old(request.param, tmp_path)


def cases(*names):
    return pytest.mark.parametrize("old", names or NAMES, indirect=True)


def rmse(frame, actual="actual"):
    return np.sqrt(((frame[actual] - frame[actual.replace("actual", "prediction")]) ** 2).mean())


@cases()
def test_showing_it_gives_its_totals_and_changes_nothing(old):
    before, then = old.state.read_bytes(), old.facts["show"]
    now = json.loads(json.dumps(old.summary()))
    for name in ("model", "options", "groups", "rows", "last_time", "features", "patience"):
        assert now[name] == then[name]
    for name in ("learnt", "waiting", "expired", "level"):
        assert now[name] == then[name]
    for name in ("rmse", "mae", "coverage"):
        assert now[name] == pytest.approx(then[name], rel=1e-9)
    old.update(dry_run=True)
    assert old.state.read_bytes() == before


@cases()
def test_it_learns_just_the_rows_that_it_lacks_and_as_well_as_before(old):
    result, then = old.update(), old.facts["update"]
    counts = ("new", "learnt", "repeated", "waiting")
    assert {name: getattr(result, name) for name in counts} == {name: then[name] for name in counts}
    assert (result.revised, len(result.warnings)) == (0, len(then["warnings"]))
    assert result.rmse <= 1.1 * then["rmse"]
    for actual, error in old.facts["rmse_of_new_rows"].items():
        assert rmse(result.predictions[old.saved :], actual) <= 1.1 * error
    assert result.predictions[old.saved :].null_count().sum_horizontal().item() == 0
    again = old.update()
    assert (again.repeated, again.learnt, again.warnings) == (len(old.table), 0, [])


@cases(*(name for name in NAMES if name != "lags"))
def test_waiting_rows_are_scored_against_the_forecasts_that_were_issued(old):
    n_waiting = len(old.unlabelled) - old.facts["show"]["expired"]
    issued = pl.DataFrame(old.facts["waiting"]).tail(n_waiting)
    issued = issued.select(pl.selectors.starts_with("prediction", "lower", "upper"))
    lines = old.update().predictions[old.unlabelled[-n_waiting:]]
    assert issued.width >= 3
    for column in issued:
        assert_allclose(lines[column.name], column)


@cases("horizon", "late-labels", "hourly-changes", "events", "no-time", "standardised", "groups")
def test_rows_in_pieces_and_models_built_again_give_the_same_forecasts(old, tmp_path, monkeypatch):
    whole = ss.update(old.table, shutil.copy(old.state, tmp_path / "whole")).predictions
    assert old.update(old.as_saved()).learnt == 0
    old.update(old.table[: old.saved])
    first = old.update(old.table[old.saved : old.saved + 10]).predictions
    with job_state(old.state, writing=True) as file:
        for series in range(2):
            file.drop_models(series)
        file.commit()
    second = old.update(old.table[old.saved + 10 :]).predictions
    assert_frame_equal(pl.concat([first, second]), whole[old.saved :])
    monkeypatch.setattr(container, "REVISION", b"later")
    assert old.summary()["rows"] == len(old.table)


@cases("models", "standardised")
def test_other_learners_keep_their_scaling_and_their_intervals(old):
    lines = old.update().predictions[old.saved :]
    for name in lines.select(pl.selectors.starts_with("prediction")).columns:
        lower, upper = (lines[name.replace("prediction", end)] for end in ("lower", "upper"))
        assert 0.8 < lines["actual"].is_between(lower, upper).mean() < 0.98


@cases("late-labels")
def test_a_late_label_is_learnt_by_itself_and_can_be_undone(old):
    before = ss.load(old.state)
    result = old.update(old.table[[60, 120]])
    assert (result.learnt, result.waiting) == (1, before.summary["waiting"] - 1)
    assert "expired under 0.1.0" in result.warnings[0]
    assert not np.array_equal(ss.load(old.state).model.coef_, before.model.coef_)
    assert len(ss.history(old.state).drop_nulls("actual")) == 1
    ss.undo(old.state)
    assert old.summary() == before.summary
    with pytest.raises(ss.InputError, match=r"as release 0\.1\.0 left it"):
        ss.undo(old.state)


@cases("lags")
def test_rows_from_before_cannot_be_revised_but_later_ones_can(old):
    old.update()
    earlier = old.table[:1].with_columns(day=pl.date(2023, 12, 31))
    result = old.update(pl.concat([earlier, old.table[[5, 200]].with_columns(load=0.0)]))
    assert (result.revised, result.new) == (1, 0)
    revised, changed, unplaced = result.warnings
    assert "revised a label" in revised
    assert "The first one stands" in changed
    assert "It was left out" in unplaced


@cases("lags")
def test_a_cell_of_the_last_earlier_row_reaches_later_lags(old):
    table = old.table.with_columns(gust=pl.col("wind"))
    features = [
        old.update(table[first : old.saved + 1], dry_run=True).n_features
        for first in (old.saved, old.saved - 1)
    ]
    assert features[1] == features[0] + 1  # gust[t-1]


@cases("standardised")
def test_another_spelling_of_a_waiting_rows_text_is_no_revision(old):
    assert old.update(old.table.with_columns(pl.col("sky").str.to_uppercase())).warnings == []


@cases("plain")
def test_an_absent_early_row_is_learnt_where_there_are_no_lags(old):
    result = old.update(old.table[:1].with_columns(day=pl.date(2023, 12, 31)))
    assert (result.new, result.learnt) == (1, 1)


@cases("lags")
def test_the_step_comes_from_the_earlier_times(old):
    result = old.update(old.table[[old.saved + 2, old.saved + 5]])
    assert "Absent times, taken as missing rows: 4 steps." in result.notes


@cases("hourly-changes")
@pytest.mark.parametrize("zone", ["America/New_York", "+05:30"])
def test_times_that_0_1_0_kept_in_utc_are_still_known(old, zone, tmp_path):
    expected = ss.update(old.table, shutil.copy(old.state, tmp_path / "plain"))
    utc = pl.col("day").dt.replace_time_zone("UTC")
    if zone.startswith("+"):
        local = utc.dt.convert_time_zone("Asia/Kolkata").dt.strftime("%Y-%m-%d %H:%M%:z")
    else:
        local = utc.dt.convert_time_zone(zone)
    result = old.update(old.table.with_columns(local))
    assert (result.learnt, result.notes) == (expected.learnt, expected.notes)
    assert_allclose(result.predictions["prediction"], expected.predictions["prediction"])


@cases("groups")
def test_new_columns_values_and_groups_join_it(old):
    later = old.table[old.saved :].with_columns(
        pl.col("shop").replace("south", "west"), pl.col("sky").replace("fog", "snow"), gust=1.0
    )
    result = old.update(later)
    assert result.learnt == len(later)
    assert result.n_features > old.facts["show"]["features"]


@cases("plain")
def test_a_refused_update_leaves_the_old_file(old):
    before = old.state.read_bytes()
    with pytest.raises(ss.InputError, match="infinite"):
        old.update(old.table.with_columns(load=np.inf))
    with pytest.raises(ss.InputError, match="cannot change"):
        old.update(lags=3)
    assert old.state.read_bytes() == before


@cases("groups")
def test_two_updates_at_once_convert_it_once(old):
    parts = old.table.partition_by("shop")
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(old.update, parts))
    assert sum(result.learnt for result in results) == old.facts["update"]["learnt"]
    assert old.summary()["rows"] == len(old.table)
