"""The files in ``states/v2`` open and go on, by their caches if they can and by what lasts.

Until that folder is written, the same files are made afresh.
"""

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


def names(kind, cases):
    return sorted({path.stem for path in make.FOLDER.glob(f"{kind}/*.state")} or cases)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    if make.FOLDER.exists():
        return make.FOLDER
    make.add_states(fresh := tmp_path_factory.mktemp("states"))
    return fresh


@pytest.fixture(params=["as written", "lasting part"])
def any_release(request, monkeypatch):
    if request.param == "lasting part":
        monkeypatch.setattr(container, "REVISION", b"later")


def recorded(path):
    return json.loads(path.with_suffix(".json").read_text())


def test_every_learner_has_a_saved_state(folder):
    saved = {path.stem.partition("-")[0] for path in folder.glob("learners/*.state")}
    assert set(all_learners()) <= saved, "Run python tests/states/make.py"


@pytest.mark.usefixtures("any_release")
@pytest.mark.parametrize("name", names("learners", make.learner_cases()))
def test_a_learner(folder, name):
    path = folder / "learners" / f"{name}.state"
    model, facts, rows = ss.load(path), recorded(path), np.load(path.with_suffix(".npz"))
    X, y = rows["X"][facts["saved"] :], rows["y"][facts["saved"] :]
    X = csr_array(X) if facts["sparse"] else X
    assert model._n_withheld == facts["delay"]
    if "SparseRegressor" not in repr(model):
        assert_allclose(model.predict(X[:5]), facts["forecasts"], rtol=1e-6, atol=1e-9)
    errors = model.predict_then_learn(X, y, delay=facts["delay"]) - y
    assert np.sqrt(np.mean(errors**2)) <= 1.1 * facts["rmse"]


@pytest.mark.usefixtures("any_release")
@pytest.mark.parametrize("name", names("jobs", make.job_cases()))
def test_a_job(folder, name, tmp_path):
    path = folder / "jobs" / f"{name}.state"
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
