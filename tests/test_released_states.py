"""Files that released versions wrote open, forecast as they did, and go on learning.

Run this file to add a state for a new learner. It never rewrites one.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import sparsestream as ss
from sparsestream.learners import all_learners
from sparsestream.state.storage import FORMAT_VERSION

FOLDER = Path(__file__).with_name("states")
SAVED_ROWS = 80
ROW = np.arange(400)
X = np.sin(np.outer(ROW + 1, np.sqrt([2, 3, 5, 7])) ** 2)
Y = 2 * X[:, 0] - X[:, 2] + 0.2 * np.sin(ROW**2.0)
FRAME = pl.DataFrame(X, list("abcd"))
TABLE = FRAME.with_columns(
    y=Y, day=ROW // 2, shop=ROW % 2, sky=pl.Series(["sun", "rain", "fog", "sun", "sun"] * 80)
)
JOB = {"target": "y", "time": "day", "group": "shop", "lags": 1, "known": "a,c"}


def waiting_rows():
    return TABLE[:SAVED_ROWS].with_columns(y=pl.when(pl.col("day") < 38).then("y"))


def recorded(path):
    return json.loads(path.with_suffix(".json").read_text())


def test_every_learner_has_a_saved_state():
    assert set(all_learners()) <= {path.stem for path in FOLDER.glob("*/*.state")}


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*/[A-Z]*.state")), ids=lambda path: "/".join(path.parts[-2:])
)
def test_a_learner(path):
    model, later = ss.load(path), slice(SAVED_ROWS, None)
    assert_allclose(model.predict(FRAME[later][:5]), recorded(path), rtol=1e-6)
    errors = model.predict_then_learn(FRAME[later], Y[later], delay=2) - Y[later]
    assert np.mean(errors[-100:] ** 2) < 0.2 * np.var(Y)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/job.state")), ids=lambda p: p.parent.name)
def test_a_job(path, tmp_path):
    result = ss.update(TABLE, shutil.copy(path, tmp_path))
    assert (result.repeated, result.learnt, result.warnings) == (76, 324, [])
    assert_allclose(result.predictions["prediction"][76:SAVED_ROWS], recorded(path))
    assert result.rmse < 0.3


def add_states(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, cls in [*all_learners().items(), ("job", None)]:
        if (path := folder / f"{name}.state").exists():
            continue
        if cls:
            model = cls._examples()[-1 if cls is ss.SeqSEW else 0]
            model.predict_then_learn(FRAME[:SAVED_ROWS], Y[:SAVED_ROWS], delay=2)
            ss.save(model, path)
            forecasts = model.predict(FRAME[SAVED_ROWS:][:5]).tolist()
        else:
            forecasts = ss.update(waiting_rows(), path, **JOB).forecasts["prediction"].to_list()
            (folder / ".job.state.lock").unlink(missing_ok=True)
        path.with_suffix(".json").write_text(json.dumps(forecasts) + "\n")


if __name__ == "__main__":
    add_states(FOLDER / f"v{FORMAT_VERSION}")
