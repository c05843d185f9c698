"""Write the states that later releases must open: ``python tests/states/make.py``.

It adds those that the present format lacks, such as a new learner's, and never rewrites one.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import sparsestream as ss
from sparsestream.learners import all_learners
from sparsestream.state.container import FORMAT_VERSION

sys.path.insert(0, str(Path(__file__).parent.parent))
from states.v1.make import make_learner, stream, table

FOLDER = Path(__file__).with_name(f"v{FORMAT_VERSION}")


def learner_cases():
    """By name: the learner, its rows, how many are saved, the delay, and whether X is sparse."""
    X, y = stream(160, 5)
    within_bounds = X / 2, y / 2
    cases = {
        f"{name}-{k}": (model, within_bounds, 90, 2 * (k == 0), False)
        for name, cls in all_learners().items()
        for k, model in enumerate(cls._examples())
    }
    X, y = stream(900, 4)
    curved = X, y + 2 * np.abs(X[:, 1]) + 2 * X[:, 0] * X[:, 3]
    return cases | {
        "default-curved": (ss.SparseRegressor(), curved, 700, 0, False),
        "default-wide": (ss.SparseRegressor(max_memory=1e6), stream(350, 120), 200, 0, False),
        "default-sparse": (ss.SparseRegressor(), stream(240, 12, "sparse"), 120, 3, True),
    }


def job_cases():
    """By name: the table, the options, how many rows are saved, and a state to go on from."""
    daily, load = table(200).drop("price"), {"target": "load", "time": "day"}
    lagged = load | {"lags": "1-2", "known": "heat,sky"}
    shops = table(160, ["north", "south"]).drop("price")
    models = {"model": ["SparseRegressor", "GradientDescent"], "standardise": True, "horizon": 2}
    old = Path(__file__).with_name("v1") / "jobs" / "late-labels.state"
    return {
        "lags": (daily, lagged | {"calendar": True, "quantiles": "0.1,0.9"}, 120, None),
        "groups": (shops, lagged | {"group": "shop"}, 180, None),
        "models": (daily, lagged | models, 120, None),
        "steps": (shops, load | {"group": "shop", "steps": 7, "known": "heat"}, 180, None),
        "upgraded": (pl.read_csv(old.with_suffix(".csv"), try_parse_dates=True), {}, 170, old),
    }


def make_job(path, whole, options, saved, earlier):
    """Two updates, of which the second revises a label and leaves the last two rows open."""
    whole.write_csv(path.with_suffix(".csv"))
    rows = pl.int_range(pl.len())
    mistaken = whole[: saved - 10].with_columns(pl.col("load") + (rows == saved - 12))
    with tempfile.TemporaryDirectory() as folder:
        state = Path(folder, "job.state")
        if earlier:
            shutil.copy(earlier, state)
        ss.update(mistaken, state, **options)
        ss.update(whole[:saved].with_columns(pl.when(rows < saved - 2).then("load")), state)
        shutil.copy(state, path)
        summary, history = ss.load(state).summary, ss.history(state)
        later = ss.update(whole, state)
    return {
        "summary": summary,
        "history": history["prediction"].to_list(),
        "update": {name: getattr(later, name) for name in ("new", "learnt", "repeated", "rmse")},
    }


def add_states(folder):
    kinds = ("learners", make_learner, learner_cases()), ("jobs", make_job, job_cases())
    for kind, make, cases in kinds:
        (folder / kind).mkdir(parents=True, exist_ok=True)
        for name, case in cases.items():
            if not (path := folder / kind / f"{name}.state").exists():
                path.with_suffix(".json").write_text(json.dumps(make(path, *case)) + "\n")


if __name__ == "__main__":
    add_states(FOLDER)
