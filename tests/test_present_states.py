"""The files in ``states/v2`` open and go on, by their caches if they can and by what lasts."""

import json
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from states import make

import sparsestream as ss
from sparsestream.learners import all_learners
from sparsestream.state import container


def names(kind):
    return sorted({path.stem for path in make.FOLDER.glob(f"{kind}/*.state")})


@pytest.fixture(params=["as written", "lasting part"])
def any_release(request, monkeypatch):
    if request.param == "lasting part":
        monkeypatch.setattr(container, "REVISION", b"later")


def recorded(path):
    return json.loads(path.with_suffix(".json").read_text())


def test_every_learner_has_a_saved_state():
    saved = {path.stem.partition("-")[0] for path in make.FOLDER.glob("learners/*.state")}
    assert set(all_learners()) <= saved, "Run python tests/states/make.py"


@pytest.mark.usefixtures("any_release")
@pytest.mark.parametrize("name", names("learners"))
def test_a_learner(name):
    path = make.FOLDER / "learners" / f"{name}.state"
    model, facts, rows = ss.load(path), recorded(path), np.load(path.with_suffix(".npz"))
    X, y = rows["X"][facts["saved"] :], rows["y"][facts["saved"] :]
    X = csr_array(X) if facts["sparse"] else X
    assert model._n_withheld == facts["delay"]
    if "SparseRegressor" not in repr(model):
        assert_allclose(model.predict(X[:5]), facts["forecasts"], rtol=1e-6, atol=1e-9)
    errors = model.predict_then_learn(X, y, delay=facts["delay"]) - y
    assert np.sqrt(np.mean(errors**2)) <= 1.1 * facts["rmse"]


@pytest.mark.usefixtures("any_release")
@pytest.mark.parametrize("name", names("jobs"))
def test_a_job(name, tmp_path):
    path = make.FOLDER / "jobs" / f"{name}.state"
    state, facts = shutil.copy(path, tmp_path / "job.state"), recorded(path)
    summary = json.loads(json.dumps(ss.load(state).summary))
    for key in ("options", "groups", "rows", "last_time", "learnt", "waiting", "updates"):
        assert summary[key] == facts["summary"][key]
    assert summary["rmse"] == pytest.approx(facts["summary"]["rmse"])
    assert ss.history(state)["prediction"].to_list() == facts["history"]
    assert state.read_bytes() == path.read_bytes()

    result, then = ss.update(path.with_suffix(".csv"), state), facts["update"]
    for key in ("new", "learnt", "repeated"):
        assert getattr(result, key) == then[key]
    assert result.rmse <= 1.1 * then["rmse"]
    ss.undo(state)
    assert ss.history(state)["prediction"].to_list() == facts["history"]
