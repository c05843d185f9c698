import json

import numpy as np
import polars as pl
import pytest
from tables_for_jobs import RIDGE, numeric, panel, untidy, with_cell, without_labels

import sparsestream as ss
from sparsestream.cli import main

START = {"target": "y", "time": "day"}


@pytest.fixture
def state(tmp_path):
    return tmp_path / "job.state"


@pytest.mark.parametrize(
    "options",
    [
        {"lags": "1-2", "known": "a,c,shop", "horizon": 3, "calendar": True},
        {"lags": 1, "diff": "y"} | RIDGE,
        {"experts": "a,b"},
        {},
    ],
)
def test_parts_sum_to_what_was_issued_whatever_was_revised_since(options, state):
    table = untidy(400).with_columns(y=pl.col("y") + 6 * pl.col("a").abs())
    ss.update(without_labels(table, 397), state, **START | options)
    ss.update(with_cell(table, 300, "y", 9.0), state)
    last_issued = ss.history(state).unique("day", keep="last").sort("day")
    for row in last_issued[[5, 150, 380, -2]].iter_rows(named=True):
        found = ss.explain(state, time=row["day"])
        assert found.prediction == row["prediction"]
        for parts in (found.contributions, found.features):
            assert parts["contribution"].sum() == pytest.approx(found.prediction, abs=1e-8)
            change = found.prediction - found.previous["prediction"]
            assert parts["change"].sum() == pytest.approx(change, abs=1e-8)
        assert not found.contributions["column"].str.contains("release").any()
    if not options:
        assert found.features.filter(column="a")["feature"].str.contains("max").any()


def test_a_jump_is_put_down_to_its_column(state, capsys):
    table = with_cell(without_labels(numeric(), 119), 119, "a", numeric()["a"][118] + 5)
    ss.update(table.rename({"a": "[b]a"}), state, lags=1, known="all", **START)
    assert main(["explain", str(state), "--json"]) == 0
    parts = pl.DataFrame(json.loads(capsys.readouterr().out)["contributions"])
    largest = parts.row(int(np.argmax(parts["change"].abs())), named=True)
    assert (largest["column"], largest["change"]) == ("[b]a", pytest.approx(10, abs=0.5))
    assert main(["explain", str(state)]) == 0
    assert "[b]a" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("which", "message"),
    [
        ({"group": "s11"}, "no group 's11'. Did you mean 's1'"),
        ({"time": "2024-04-01"}, "The nearest is for 2024-02-29"),
        ({"time": "soon"}, "must be one of the job's times"),
        ({"target": "yy"}, "Did you mean 'y'"),
        ({"step": 2}, "step 2"),
    ],
)
def test_an_unknown_forecast_suggests_the_nearest(which, message, state):
    ss.update(panel(), state, group="site", **START | RIDGE)
    with pytest.raises(ss.InputError, match=message):
        ss.explain(state, **which)
