"""After an upgrade, every learner goes on from its lasting statistics."""

from copy import deepcopy

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone

import sparsestream as ss
from sparsestream.learners import all_learners
from sparsestream.state import container, learners
from sparsestream.state.packing import pack, unpack

EXAMPLES = [model for cls in all_learners().values() for model in cls._examples()]
EXAMPLES += [
    ss.SeqSEW(eta="theory", n_particles=8),
    ss.PrimedLeastSquares("none"),
    ss.CesaroAverage(ss.Mixture.guarded(ss.SequentialRidge())),
    ss.CesaroAverage(ss.CesaroAverage(ss.OnlineLasso())),
]


def name(model):
    return " ".join(repr(model).split())[:70]


@pytest.fixture(params=EXAMPLES, ids=name)
def model(request):
    return clone(request.param)


def upgraded(model):
    data = pack(model)
    with pytest.MonkeyPatch.context() as later_release:
        later_release.setattr(container, "REVISION", b"later")
        return unpack(data)


def samples(model):
    return "SeqSEW" in repr(model) or "SparseRegressor" in repr(model)


@pytest.mark.parametrize("saved", [1, 4, 70])
def test_it_goes_on_as_it_would_have(model, stream, saved):
    X, y = pl.DataFrame(stream[0], list("abcdef")), stream[1]
    model.predict_then_learn(X[:saved], y[:saved])
    later = upgraded(model)
    assert repr(later) == repr(model)
    assert list(later.feature_names_in_) == list("abcdef")
    if not isinstance(model, ss.SparseRegressor):
        assert_allclose(later.predict(X), model.predict(X), atol=1e-8)
    got, expected = (m.predict_then_learn(X[saved:], y[saved:]) - y[saved:] for m in (later, model))
    if samples(model):
        assert np.linalg.norm(got) < 1.15 * np.linalg.norm(expected)
    else:
        assert_allclose(got, expected, atol=1e-7)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("learner", [ss.GradientDescent(), ss.SequentialRidge()], ids=name)
def test_withheld_rows_are_learnt_after_the_upgrade(learner, stream, form):
    X, y, model = form(stream[0]), stream[1], clone(learner)
    model.predict_then_learn(X[:20], y[:20], delay=5)
    later = upgraded(model).partial_fit(X[20:21], y[20:21])
    assert_allclose(later.coef_, clone(learner).fit(X[:21], y[:21]).coef_)


def test_describing_a_learner_changes_nothing(model, stream):
    X, y = stream
    expected = clone(model).predict_then_learn(X, y)[50:]
    pack(model.partial_fit(X[:50], y[:50]))
    assert_array_equal(model.predict_then_learn(X[50:], y[50:]), expected)


def arrays_in(tree):
    """Each array of nested dicts and lists, as its holder and its key."""
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        if isinstance(value, dict | list):
            yield from arrays_in(value)
        elif isinstance(value, np.ndarray):
            yield tree, key


def test_an_array_of_another_shape_is_refused(model, stream):
    model.predict_then_learn(stream[0][:9], stream[1][:9], delay=2)
    description = deepcopy(learners.describe(model))
    places = list(arrays_in([description["statistics"], description["withheld"]]))
    assert places
    for holder, key in places:
        array = holder[key]
        holder[key] = np.zeros((*array.shape[:-1], array.shape[-1] + 1), array.dtype)
        with pytest.raises(ss.InputError, match="cannot be restored"):
            learners.restore(description)
        holder[key] = array
    assert learners.restore(description).n_features_in_ == 6


def test_a_column_number_out_of_range_is_refused(stream):
    description = learners.describe(ss.PrimedLeastSquares().fit(*stream))
    description["statistics"]["order"][0] = 6
    with pytest.raises(ss.InputError, match=r"statistics\.order is out of range"):
        learners.restore(description)


def test_a_parameter_that_was_set_in_mid_stream_is_still_refused(stream):
    model = ss.OnlineLasso(0.1).fit(*stream).set_params(alpha=0.5)
    later = upgraded(model)
    assert_allclose(later.coef_, model.coef_)
    with pytest.raises(ss.InputError, match=r"alpha cannot change from 0\.1 to 0\.5"):
        later.partial_fit(*stream)


def test_a_users_own_attributes_and_a_sparse_model_last(stream):
    model = ss.SequentialRidge().fit(*stream)
    model.note = "north"
    assert upgraded(model).note == "north"
    small = ss.SparseRegressor().fit(*stream).sparse_model()
    assert_array_equal(upgraded(small).predict(stream[0]), small.predict(stream[0]))


def test_the_present_rule_stands_in_for_past_rules_of_the_default(stream):
    model = upgraded(ss.CesaroAverage(ss.SparseRegressor()).fit(*stream))
    assert_allclose(model.predict(stream[0]), model.learner_.predict(stream[0]), atol=1e-9)
