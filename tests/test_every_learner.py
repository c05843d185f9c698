"""The promises that every learner keeps. Learners are found, not listed."""

import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import sparsestream as ss
from sparsestream.learners import all_learners

EXAMPLES = [model for cls in all_learners().values() for model in cls._examples()]
NAMES = list("abcdef")


@pytest.fixture(params=EXAMPLES, ids=lambda model: " ".join(repr(model).split())[:70])
def model(request):
    return clone(request.param)


def test_every_learner_is_exported():
    assert all(getattr(ss, name) is cls for name, cls in all_learners().items())


@pytest.mark.parametrize("delay", [0, 1, 7, 24])
def test_no_forecast_sees_a_withheld_label_or_a_later_row(model, stream, delay):
    X, y = stream
    before = clone(model).predict_then_learn(X, y, delay=delay)
    for row in (30, 77):
        other_X, other_y = X.copy(), y.copy()
        other_X[row + 1 :] *= -0.5
        other_y[row - delay :] *= -1
        after = clone(model).predict_then_learn(other_X, other_y, delay=delay)
        assert_array_equal(after[: row + 1], before[: row + 1])
        assert not np.array_equal(after[row + 1 :], before[row + 1 :])


@pytest.mark.parametrize("delay", [0, 7])
def test_splitting_rows_between_calls_changes_nothing(model, stream, delay):
    X, y = stream
    whole = clone(model).predict_then_learn(X, y, delay=delay)
    cuts = pairwise([0, 1, 2, 5, 5, 17, 18, 64, 119, 120])
    parts = [model.predict_then_learn(X[a:b], y[a:b], delay=delay) for a, b in cuts]
    assert_array_equal(np.concatenate(parts), whole)


def test_all_methods_agree_and_predicting_changes_nothing(model, stream):
    X, y = stream
    whole = clone(model).predict_then_learn(X, y)
    assert_allclose(
        clone(model).partial_fit(X[:50], y[:50]).predict(X[50:])[0], whole[50], atol=1e-9
    )
    model.partial_fit(X[:1], y[:1])
    for t in range(1, 60):
        model.predict(X[::-40])
        assert model.predict_one(X[t]) == whole[t]
        model.learn_one(X[t], y[t])


def test_fit_starts_anew(model, stream):
    X, y = stream
    expected = clone(model).fit(X, y).predict(X)
    model.predict_then_learn(pl.DataFrame(X[:, :2]), -y, delay=3)
    assert_array_equal(model.fit(X, y).predict(X), expected)
    assert not hasattr(model, "feature_names_in_")


def test_pickling_mid_stream_changes_nothing(model, stream):
    X, y = stream
    whole = clone(model).predict_then_learn(X, y, delay=2)
    model.predict_then_learn(X[:41], y[:41], delay=2)
    resumed = pickle.loads(pickle.dumps(model))
    assert_array_equal(resumed.predict_then_learn(X[41:], y[41:], delay=2), whole[41:])


def test_a_model_whose_arrays_arrive_read_only_goes_on(model, stream):
    X, y = stream
    buffers = []
    data = pickle.dumps(model.fit(X[:40], y[:40]), protocol=5, buffer_callback=buffers.append)
    received = pickle.loads(data, buffers=[bytes(buffer.raw()) for buffer in buffers])
    assert_array_equal(received.predict_then_learn(X, y), model.predict_then_learn(X, y))


def test_a_rejected_row_leaves_the_model_untouched(model, stream):
    X, y = stream
    whole = clone(model).predict_then_learn(X, y)
    model.predict_then_learn(X[:40], y[:40])
    bad_X, bad_y = X.copy(), y.copy()
    bad_X[100, 2], bad_y[99] = np.inf, np.nan
    with pytest.raises(ss.InputError, match="Row 100, column 2: the value is infinite"):
        model.predict_then_learn(bad_X, y)
    with pytest.raises(ss.InputError, match="Row 99: the label is missing"):
        model.fit(X, bad_y)
    with pytest.raises(ss.InputError, match="X has 5 features"):
        model.learn_one(X[0, :5], 1.0)
    assert_array_equal(model.predict_then_learn(X[40:], y[40:]), whole[40:])


def test_rows_without_a_label_or_a_weight_teach_nothing(model, stream):
    X, y = stream
    kept = np.arange(len(y)) % 4 != 1
    expected = clone(model).predict_then_learn(X[kept], y[kept])
    assert_array_equal(
        clone(model).predict_then_learn(X, np.where(kept, y, np.nan))[kept], expected
    )
    assert_array_equal(model.predict_then_learn(X, y, sample_weight=kept)[kept], expected)


def test_heavier_rows_count_for_more(model, stream):
    X, y = stream
    even = np.arange(len(y)) % 2 == 0
    forecasts = [
        clone(model).fit(X, np.where(even, y, -y), np.where(heavy, 1.0, 0.05)).predict(X)
        for heavy in (even, ~even)
    ]
    assert forecasts[0] @ y > 0 > forecasts[1] @ y


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_frames_keep_their_names_and_match_columns_by_them(model, stream, library):
    X, y = stream
    frame = library.DataFrame(dict(zip(NAMES, X.T, strict=True)))
    whole = clone(model).predict_then_learn(X, y)
    model.partial_fit(frame[:50], library.Series(y[:50]))
    assert list(model.feature_names_in_) == NAMES
    assert_array_equal(model.predict_then_learn(frame[50:][NAMES[::-1]], y[50:]), whole[50:])


def test_sparse_rows_give_the_dense_forecasts(model, stream):
    X, y = stream
    X = X * (np.abs(X) > 0.6)
    expected = clone(model).predict_then_learn(X, y, delay=1)
    assert_allclose(model.predict_then_learn(csr_array(X), y, delay=1), expected, atol=1e-9)


def test_dict_keys_may_come_and_go(model, stream):
    X, y = stream
    late = X[:, 0] * (np.arange(len(y)) >= 20)
    for t, x in enumerate(X):
        row = {"late": late[t], "early": x[3], "rare": x[1] * (t % 5 == 3)}
        model.learn_one({key: value for key, value in row.items() if value}, late[t] * 2 - x[3])
    assert list(model.feature_names_in_) == ["early", "rare", "late"]
    assert model.predict_one({"late": 0.9}) > model.predict_one({"late": -0.9})
    assert model.predict_one({"late": 0.9, "never": 1.0}) == model.predict(np.array([[0, 0, 0.9]]))


def test_a_column_may_be_added_while_labels_are_withheld(model, stream):
    X, y = stream
    frame = pl.DataFrame(dict(zip(NAMES, X.T, strict=True)))
    model.predict_then_learn(frame[:20].drop("a"), y[:20], delay=3)
    model.predict_then_learn(frame[20:], y[20:], delay=3)
    assert model.predict_one({"a": 0.9}) > model.predict_one({"a": -0.9})


def test_the_frozen_predictor_is_the_forecast_rule_of_that_moment(model, stream):
    X, y = stream
    frozen = model.fit(X[:60], y[:60])._freeze()
    expected = model.predict(X)
    model.partial_fit(X[60:], -y[60:])
    assert_allclose(frozen.predict(X), expected, atol=1e-9)


@parametrize_with_checks([cls._examples()[0] for cls in all_learners().values()])
def test_scikit_learn_checks(estimator, check):
    if "check_sample_weight_equivalence" in str(check):
        pytest.xfail("it shuffles and repeats rows, but an online learner follows row order")
    check(estimator)
