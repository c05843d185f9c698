import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import sparsestream as ss
from sparsestream.learners import all_learners
from sparsestream.learners.cesaro import estimator

LEARNERS = [model for cls in all_learners().values() for model in cls._examples()]
CLIPPED = ss.Mixture([ss.ExponentiatedGradient(radius=4)])  # its rules never merge


def forecasts_by_round(learner, X, y, points):
    """Row t holds what the learner says at the points, just before it learns row t."""
    learner, said = clone(learner), [np.zeros(len(points))]
    for t in range(len(y) - 1):
        said.append(learner.partial_fit(X[t : t + 1], y[t : t + 1]).predict(points))
    return np.array(said)


@pytest.mark.parametrize("learner", LEARNERS, ids=lambda model: " ".join(repr(model).split())[:70])
def test_it_is_the_mean_of_the_learners_past_forecasts(learner, stream):
    X, y = stream[0][:60], stream[1][:60]
    points = 3 * stream[0][-8:]  # far enough out to be clipped
    expected = forecasts_by_round(learner, X, y, points).mean(axis=0)
    assert_allclose(ss.CesaroAverage(learner).fit(X, y).predict(points), expected, atol=1e-8)


def test_past_max_memory_the_rules_are_thinned_evenly(stream):
    X, y = stream
    model = ss.CesaroAverage(CLIPPED, max_memory=10_000).fit(X, y)
    assert model.stride_ == 8
    assert model._freeze().nbytes <= 10_000
    assert_allclose(model.predict(X), forecasts_by_round(CLIPPED, X, y, X)[7::8].mean(axis=0))


def test_rules_that_merge_stay_exact_in_little_memory(stream):
    X, y = np.tile(stream[0], (10, 1)), np.tile(stream[1], 10)
    assert ss.CesaroAverage(ss.GradientDescent(), max_memory=1000).fit(X, y).stride_ == 1
    model = ss.CesaroAverage.of_seqsew(*X.shape).set_params(max_memory=1e6).fit(X, y)
    assert model.stride_ == 1  # a rule for each row would take 9e6 bytes


def test_long_calls_give_the_same_forecasts_in_windows(stream, monkeypatch):
    model = ss.CesaroAverage(CLIPPED, max_memory=10_000)
    whole = clone(model).predict_then_learn(*stream, delay=3)
    monkeypatch.setattr(estimator, "_STEPS_AT_ONCE", 7)
    assert_array_equal(model.predict_then_learn(*stream, delay=3), whole)


def test_the_papers_estimator_meets_its_oracle_inequality():
    rng = np.random.default_rng(0)
    X, u = rng.choice([-1.0, 1.0], (4200, 5)), [1, 0, 0, 0, 0]
    y = X[:4000] @ u + rng.uniform(-0.3, 0.3, 4000)
    model = ss.CesaroAverage.of_seqsew(4000, 5).fit(X[:4000], y)
    assert model.learner_.tau_ == pytest.approx(1 / math.sqrt(20_000))
    risk = np.mean((model.predict(X[4000:]) - X[4000:] @ u) ** 2)
    assert risk < ss.theory.oracle_inequality(u, n_rows=4000, peak_square=1.3**2) < 0.2


@pytest.mark.parametrize(
    "learner", [ss.SMIDAS(), ss.SeqSEW(eta="theory", n_particles=8), ss.OnlineLasso(0.01)], ids=repr
)
def test_forecasts_between_merges_use_just_the_rules_so_far(learner, stream):
    X, y = stream
    by_round = forecasts_by_round(learner, X, y, X)
    expected = [by_round[: t - 2, t].mean() for t in range(3, len(y))]
    forecasts = ss.CesaroAverage(learner).predict_then_learn(X, y, delay=2)
    assert_allclose(forecasts[3:], expected, atol=1e-9)


def test_a_divergence_is_named_by_its_row(stream):
    with pytest.raises(ss.InputError) as alone:
        ss.GradientDescent(eta=9.0).fit(*stream)
    with pytest.raises(ss.InputError, match=f"Row {alone.value.row}: GradientDescent diverged"):
        ss.CesaroAverage(ss.GradientDescent(eta=9.0)).fit(*stream)


def test_bad_input_is_refused_and_changes_nothing(stream):
    X, y = stream
    with pytest.raises(ss.InputError, match="learner must be an online learner"):
        ss.CesaroAverage("ridge").fit(X, y)
    with pytest.raises(ss.InputError, match="One forecast rule needs"):
        ss.CesaroAverage(CLIPPED, max_memory=100).fit(X, y)
    model = ss.CesaroAverage(ss.SeqSEW(4, 1.0, n_particles=8)).fit(X, y)
    before = model.predict(X)
    with pytest.raises(ss.InputError, match="Row 1: the label 5 is outside bound=4"):
        model.partial_fit(X[:2], [1, 5])
    assert_array_equal(model.predict(X), before)
