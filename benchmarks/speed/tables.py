"""Reading, the command, a cold start, the daily update, several targets and groups."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import streams
from harness import Case, command, whole

import sparsestream as ss
from sparsestream.engine.forecaster import Forecaster
from sparsestream.jobs.feeding import Feeding
from sparsestream.jobs.job import Job
from sparsestream.jobs.opening import open_first
from sparsestream.jobs.options import Options
from sparsestream.timeline.cursor import Cursor


def table(n_rows, n_features):
    X, y, _ = streams.plain(n_rows, n_features)
    return pl.DataFrame(X.round(5)).with_columns(y=y)


def read_features(path):
    """All that a backtest does before the learner gets its rows."""
    opened, options = open_first(path, Options(target=("y",)))
    job = Job.start(opened, options, {})
    (chunk,) = Feeding(job, opened, force=False).chunks(streamed=False)
    _, plan, (model,) = job.setting()
    fresh, placed = Forecaster.start(model, job.spec), Cursor().place(chunk.rows, job.schema)
    window = fresh.window.extended(placed.steps, fresh.columns.values(placed, plan, False))
    return fresh.dictionary.dense(window, 1, plan, fresh.columns)[0]


def cold_demo():
    with TemporaryDirectory() as cache:
        command("demo", env=os.environ | {"NUMBA_CACHE_DIR": cache})


def one_day(folder):
    shutil.copy(folder / "before.state", folder / "job.state")
    command("update", folder / "day.csv", "--state", folder / "job.state")


def cases() -> Iterator[Case]:
    imports = partial(subprocess.run, [sys.executable, "-c", "import sklearn.linear_model"])
    yield Case("--help", partial(command, "--help"), "importing scikit-learn", imports)
    yield Case("demo, first run", cold_demo, "a later run", partial(command, "demo"))
    with TemporaryDirectory() as name:
        folder = Path(name)
        path = folder / "table.csv"
        for shape in ((20_000, 250), (300, 5000)):
            table(*shape).write_csv(path)
            ours = partial(read_features, path)
            yield Case(f"CSV to features, {shape}", ours, "read_csv", partial(pl.read_csv, path))

        X, y, _ = (
            streams.load("epf_de") if "epf_de" in streams.names() else streams.plain(2177, 247)
        )
        frame = pl.DataFrame(X).with_columns(y=y)
        frame.write_csv(path)
        library = whole(ss.SparseRegressor(), X, y)
        yield Case(
            "ss.backtest, 2177 x 247", partial(ss.backtest, frame, "y"), "the learner", library
        )
        process = partial(command, "backtest", path, "--target", "y")
        yield Case("the command, 2177 x 247", process, "the learner", library)

        days = frame.with_row_index("day")
        ss.update(days[:-1], folder / "before.state", target="y", time="day")
        days[-1].write_csv(folder / "day.csv")
        yield Case(
            "one day's update, as a process", partial(one_day, folder), "the command", process
        )

    rng = np.random.default_rng(0)
    frame = table(2000, 250).drop("y")
    labels = {
        f"y{h}": frame[:, h : h + 5].sum_horizontal() + rng.normal(size=2000) for h in range(24)
    }
    one = partial(ss.backtest, frame.with_columns(y=labels["y0"]), "y")
    for jobs in (1, 2):
        every = partial(ss.backtest, frame.with_columns(**labels), "y*", jobs=jobs)
        yield Case(f"24 targets, {jobs} job(s)", every, "one target", one)

    panel = table(500_000, 50).with_columns(shop=pl.int_range(500_000) // 500)
    grouped = partial(ss.backtest, panel, "y", group="shop")
    yield Case("1,000 groups of 500 x 50, 2 jobs", partial(grouped, jobs=2), "one job", grouped)
