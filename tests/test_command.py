import json
import runpy
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from tables_for_jobs import FORECAST, numeric, without_labels

import sparsestream as ss
from sparsestream.cli import main
from sparsestream.experiments import experiments
from sparsestream.jobs.options import Options, flag

ROOT = Path(__file__).parent.parent
RIDGE = "--target y --time day --model SequentialRidge"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    numeric().cast({"day": pl.Date}).write_csv("t.csv")

    def run(line, status=0):
        assert main(line.split()) == status
        return capsys.readouterr()

    return run


def process(line, **more):
    arguments = [sys.executable, "-X", "importtime", "-m", "sparsestream", *line.split()]
    return subprocess.run(arguments, capture_output=True, text=True, check=True, **more)


def test_help_imports_nothing_heavy():
    done = process("backtest --help")
    assert "--target" in done.stdout
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "cyclopts" in imported
    assert not imported & {"numba", "numpy", "polars", "sklearn"}


def test_every_option_is_in_the_reference():
    reference = (ROOT / "docs" / "command.md").read_text()
    assert not [name for name in vars(Options()) if f"`{flag(name)}" not in reference]


def test_backtest_prints_scores_and_features(command):
    out, err = command("backtest --target Y t.csv --time day --ignore b,d --missing -200")
    assert all(word in out for word in ("RMSE", "MAE", "last value", "inclusion", "2 features"))
    assert "taken as known" in err
    assert "Left out 'b', 'd'" in err


def test_json_and_predictions_are_the_librarys(command):
    out, _ = command(f"backtest t.csv {RIDGE} --json --predictions p.csv")
    expected = ss.backtest("t.csv", "y", time="day", model="SequentialRidge")
    summary = json.loads(out)
    assert (summary["rows"], summary["features"]) == (120, 4)
    assert summary["rmse"] == pytest.approx(expected.rmse)
    written = pl.read_csv("p.csv", try_parse_dates=True)
    assert written.columns == ["day", "actual", *FORECAST]
    assert_frame_equal(written, expected.predictions)


def test_another_process_goes_on_from_standard_input(command):
    command(f"backtest t.csv {RIDGE} --predictions p.csv")
    table = pl.read_csv("t.csv")
    table[:100].write_csv("first.csv")
    assert "Learnt 100 labels" in command(f"update first.csv --state s {RIDGE}").out
    done = process("update - --state s --json", input=without_labels(table, 119).write_csv())
    [forecast] = json.loads(done.stdout)["forecasts"]
    assert forecast["prediction"] == pytest.approx(pl.read_csv("p.csv")["prediction"][-1])
    assert json.loads(command("show s --json").out)["learnt"] == 119
    assert "--target y --time day" in command("show s").out
    assert "2024-04-29" in command("update first.csv --state s").out + command("show s").out


def test_the_demo_beats_the_mean(command):
    summary = json.loads(command("demo --json").out)
    assert (summary["rows"], summary["features"]) == (442, 64)
    assert summary["skill_vs_running_mean"] > 0.35
    assert [line["step"] for line in summary["forecasts"]] == list(range(1, 13))


def test_reproduce_lists_the_experiments(command):
    lines = command("reproduce").out.splitlines()
    assert [line.split()[0] for line in lines] == list(experiments()) != []


def test_the_example_runs(command, capsys):
    runpy.run_path(str(ROOT / "examples" / "daily_job.py"), run_name="__main__")
    assert "the same as a backtest's: True" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("backtest t.csv --target yy --predictions p.csv", "Did you mean 'y'?"),
        ("backtest t.csv --targte y", "Did you mean --target?"),
        ("backtest t.csv --target y --horizon soon", "--horizon"),
        ("backtest absent.csv --target y", "absent.csv"),
        ("backtest t.csv --target y --predictions t.csv", "both the input and the predictions"),
        (
            f"backtest t.csv {RIDGE} --predictions p.csv --report no/r.html",
            "Cannot write no/r.html",
        ),
        (f"update t.csv {RIDGE} --state no/s", "folder that exists"),
        ("show t.csv", "not a sparsestream state file"),
        ("reproduce nothing", "no experiment 'nothing'"),
    ],
)
def test_a_mistake_exits_with_2_and_one_message(line, message, command):
    out, err = command(line, status=2)
    assert not out
    assert message in err.splitlines()[-1]
    assert [path.name for path in Path().iterdir()] == ["t.csv"]
