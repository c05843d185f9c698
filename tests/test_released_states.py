"""Files that released versions wrote open, forecast as they did, and go on learning."""

import datetime as dt
import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import sparsestream as ss

V1 = Path(__file__).with_name("states") / "v1"
SAVED_ROWS = 80
ROW = np.arange(400)
X = np.sin(np.outer(ROW + 1, np.sqrt([2, 3, 5, 7])) ** 2)
Y = 2 * X[:, 0] - X[:, 2] + 0.2 * np.sin(ROW**2.0)
FRAME = pl.DataFrame(X, list("abcd"))
TABLE = FRAME.with_columns(
    y=Y, day=ROW // 2, shop=ROW % 2, sky=pl.Series(["sun", "rain", "fog", "sun", "sun"] * 80)
)


def recorded(path):
    return json.loads(path.with_suffix(".json").read_text())


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def holds_the_default(model):
    """Its algorithm has changed since 0.1.0, so it is refitted. All others forecast as they did."""
    return "SparseRegressor" in repr(model)


@pytest.mark.parametrize("path", sorted(V1.glob("[A-Z]*.state")), ids=lambda path: path.stem)
def test_a_learner_of_each_class(path):
    model, later = ss.load(path), slice(SAVED_ROWS, None)
    assert type(model).__name__ == path.stem
    if not holds_the_default(model):
        assert_allclose(model.predict(FRAME[later][:5]), recorded(path), rtol=1e-6)
    errors = model.predict_then_learn(FRAME[later], Y[later], delay=2) - Y[later]
    assert rms(errors) <= 1.1 * json.loads((V1 / "errors.json").read_text())[path.stem]


@pytest.mark.parametrize("path", sorted(V1.glob("learners/*.state")), ids=lambda path: path.stem)
def test_a_learner_in_a_special_state(path):
    model, facts, rows = ss.load(path), recorded(path), np.load(path.with_suffix(".npz"))
    X, y = rows["X"][facts["saved"] :], rows["y"][facts["saved"] :]
    X = csr_array(X) if facts["sparse"] else X
    assert model._n_withheld == facts["delay"]
    if not holds_the_default(model):
        assert_allclose(model.predict(X[:5]), facts["forecasts"], rtol=1e-6)
    assert rms(model.predict_then_learn(X, y, delay=facts["delay"]) - y) <= 1.1 * facts["rmse"]


def test_a_collection():
    held, facts = ss.load(V1 / "collection.state"), recorded(V1 / "collection.state")
    assert (held["small"].weights, held["small"].intercept_) == (facts["small"], facts["intercept"])
    ridge, unfitted = held["models"]
    assert_allclose(ridge.coef_, facts["ridge"])
    assert (ridge.note, repr(unfitted)) == ("kept", "OnlineLasso(alpha=0.1)")
    plain = (dt.date(2024, 1, 2), {1, 2}, np.arange(3), np.float32(0.5), float("inf"))
    assert repr(held["plain"]) == repr(plain)


def test_a_job(tmp_path):
    path = V1 / "job.state"
    result = ss.update(TABLE, shutil.copy(path, tmp_path))
    assert (result.repeated, result.learnt, result.warnings) == (76, 324, [])
    assert_allclose(result.predictions["prediction"][76:SAVED_ROWS], recorded(path))
    assert result.rmse <= 1.1 * json.loads((V1 / "errors.json").read_text())["job"]
