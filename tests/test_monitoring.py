import json

import numpy as np
import polars as pl
import pytest

import sparsestream as ss
from sparsestream.cli import main
from sparsestream.evaluation import decay
from sparsestream.jobs import monitoring

OPTIONS = {"target": "y", "time": "t", "model": "SequentialRidge"}


def stream(n_rows, seed=0, scale=1.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n_rows)
    noise = scale * rng.normal(size=n_rows)
    return pl.DataFrame({"t": range(n_rows), "x": x, "y": 5 * x + noise})


def kinds(errors, rival=None, bound=1.645, **options):
    rivals = {} if rival is None else {"last": rival**2}
    watched = decay.Errors(errors, abs(errors), errors**2, 1.0 * (abs(errors) > bound), rivals)
    return [alarm.kind for alarm in decay.alarms(watched, 0.9, **options)]


def log_of(errors):
    """Of (series, times) errors."""
    series, time = np.indices(errors.shape).reshape(2, -1)
    frame = pl.DataFrame({"series": series, "time": time, "prediction": errors.ravel()})
    return frame.with_columns(target=0, actual=0.0, lower=-1.0, upper=1.0)


@pytest.mark.parametrize("freedom", [1, 3, 1000])
def test_stationary_errors_seldom_warn(freedom):
    errors = np.random.default_rng(0).standard_t(freedom, (6000, 201))
    bound = np.quantile(abs(errors), 0.9)
    assert np.mean([bool(kinds(e[1:], np.diff(e), bound)) for e in errors]) <= 1 / 500


def test_tripled_errors_are_found_within_ten_rows():
    errors = np.random.default_rng(0).normal(size=(300, 210)) * np.repeat([1, 3], [200, 10])
    found = [any("errors" in kinds(e[:end]) for end in range(201, 211)) for e in errors]
    assert np.mean(found) > 0.9


def test_each_kind_of_decay_has_its_alarm():
    errors, late = np.random.default_rng(0).normal(size=300), np.arange(300) >= 270
    assert kinds(errors) == kinds(errors * np.where(late, 0.2, 1)) == []
    assert "bias" in kinds(errors + 1.5 * late)
    assert kinds(errors + 2 * ~late) == []
    assert kinds(errors, bound=np.where(late, 0.4, 1.645)) == ["coverage"]
    assert kinds(errors, rival=errors[::-1] / 3) == ["rival"]
    assert kinds(errors, rival=errors / 1.05) == []
    assert kinds(np.zeros(300), rival=np.zeros(300)) == []


def test_many_series_do_not_multiply_false_alarms():
    errors = np.random.default_rng(0).standard_t(3, (20, 300, 100))
    assert not [alarm for panel in errors for alarm in decay.watched(log_of(panel), 0.9, 1)]


def test_a_panel_shows_one_bad_series_and_a_change_that_all_share():
    errors = np.random.default_rng(0).normal(size=(50, 200))
    one, every = errors.copy(), errors.copy()
    one[7, -30:] *= 4
    every[:, -10:] *= 1.8
    assert [series for series, *_ in decay.watched(log_of(one), 0.9, 1)] == [7]
    assert next(decay.watched(log_of(every), 0.9, 1))[0] == decay.ALL_SERIES


def test_an_update_warns_only_when_labels_came(tmp_path, capsys):
    table, state = stream(160, scale=np.repeat([1, 4], [150, 10])), tmp_path / "job"
    assert ss.update(table[:150], state, **OPTIONS).warnings == []
    table.write_csv(tmp_path / "t.csv")
    assert main(["update", str(tmp_path / "t.csv"), "--state", str(state), "--json"]) == 0
    (warning,) = json.loads(capsys.readouterr().out)["warnings"]
    errors = ss.history(state).select((pl.col("prediction") - pl.col("actual")).abs())
    assert f"grown for 'y': the MAE is {errors[-10:].mean().item():.4g} over the last 10" in warning
    assert ss.update(table, state).warnings == []
    assert ss.update({"t": [160], "x": [0.0], "y": [None]}, state).warnings == []


def test_an_update_reads_a_bounded_stretch_of_the_series_it_touched(tmp_path, monkeypatch):
    table = pl.concat(stream(1001, k).with_columns(site=k) for k in range(2)).sort("t", "site")
    ss.update(table[:2000], tmp_path / "job", group="site", **OPTIONS)
    read, logs = monitoring.read_log, []
    monkeypatch.setattr(monitoring, "read_log", lambda *a: logs.append(read(*a)) or logs[-1])
    ss.update(table[2001:], tmp_path / "job")
    assert [(len(log), set(log["series"])) for log in logs] == [(decay.STRETCH, {1})]


def test_paths_are_watched(tmp_path):
    table = stream(330, scale=np.repeat([1, 5], [300, 30])).select("t", y=pl.col.y - 5 * pl.col.x)
    options = {"target": "y", "time": "t", "steps": 3, "windows": 80}
    assert ss.update(table[:300], tmp_path / "job", **options).warnings == []
    warnings = ss.update(table, tmp_path / "job", windows=11).warnings
    assert any(text.startswith("Errors have grown") and "10 paths" in text for text in warnings)


def test_a_code_for_no_value_is_named_when_it_comes_again(tmp_path):
    table = stream(100).with_columns(y=pl.when(pl.col.t.is_in([60, 80])).then(-999).otherwise("y"))
    results = [ss.update(table[:end], tmp_path / "job", **OPTIONS) for end in (50, 70, 90, 100)]
    named = [any("-999 occurs 2 times" in text for text in r.warnings) for r in results]
    assert named == [False, False, True, False]
