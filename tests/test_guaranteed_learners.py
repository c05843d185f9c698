"""Sequential ridge, exponentiated gradient and the mixture, against their formulas and bounds."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone

import sparsestream as ss
from sparsestream import theory


def test_sequential_ridge_counts_the_new_row_in_its_gram_matrix(stream):
    X, y = stream
    expected = [
        x @ np.linalg.solve(0.5 * np.eye(6) + X[: t + 1].T @ X[: t + 1], X[:t].T @ y[:t])
        for t, x in enumerate(X)
    ]
    assert_allclose(ss.SequentialRidge(0.5).predict_then_learn(X, y), expected, atol=1e-12)


def test_sequential_ridge_is_stable_over_a_million_nearly_collinear_rows():
    rng = np.random.default_rng(0)
    X = 1e3 + rng.standard_normal((10**6, 1)) + 1e-4 * rng.standard_normal((10**6, 5))
    y = X @ [1, -2, 3, 0, 1] + rng.standard_normal(10**6)
    expected = np.linalg.lstsq(np.vstack([X, 1e-3 * np.eye(5)]), np.r_[y, np.zeros(5)], 1e-16)[0]
    assert_allclose(ss.SequentialRidge(1e-6).fit(X, y).coef_, expected, atol=1e-3)


def test_exponentiated_gradient_is_the_papers_update(stream):
    X, y = stream
    q, expected = np.full(12, 1 / 12), []
    for z, label in zip(3 * np.hstack([X, -X]), y, strict=True):
        expected.append(q @ z)
        q *= np.exp(-2 / (2 * 3**2) * (q @ z - label) * z)
        q /= q.sum()
    model = ss.ExponentiatedGradient(radius=3, feature_bound=1)
    assert_allclose(model.predict_then_learn(X, y), expected, atol=1e-10)


def test_adaptive_exponentiated_gradient_copes_with_noise_and_units():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 200))
    signal = X[:, 0] - X[:, 1]
    y = signal + rng.standard_normal(3000)
    forecasts = ss.ExponentiatedGradient().predict_then_learn(1e-3 * X, 1e4 * y) / 1e4
    assert np.mean((forecasts - signal)[2000:] ** 2) < 0.2


def test_the_mixture_is_the_aggregating_algorithm(stream):
    X, y = stream
    members = [ss.SequentialRidge(30), ss.GradientDescent(), ss.PrimedLeastSquares()]
    forecasts = np.clip([clone(member).predict_then_learn(X, y) for member in members], -4, 4).T
    weights, rate, expected = np.ones(3), 1 / 32, []
    for own, label in zip(forecasts, y, strict=True):
        low, high = (-np.log(weights @ np.exp(-rate * (z - own) ** 2)) / rate for z in (-4, 4))
        expected.append((low - high) / 16)
        weights *= np.exp(-rate * (label - own) ** 2)
    model = ss.Mixture(members, bound=4)
    assert_allclose(model.predict_then_learn(X, y), expected, atol=1e-10)
    assert_allclose(model.weight_history_.weights[-1], weights / weights.sum())


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (ss.Mixture([ss.SequentialRidge()], bound=1), "Row 1: the label 2 is outside bound=1"),
        (ss.ExponentiatedGradient(feature_bound=2), "Row 1, column 0: the value 3 is outside"),
    ],
)
def test_data_outside_a_stated_bound_is_an_error(learner, message):
    with pytest.raises(ss.InputError, match=message):
        learner.fit([[1.0], [3.0]], [1.0, 2.0])


@pytest.mark.parametrize(
    "learner",
    [
        ss.SequentialRidge(0.1),
        ss.ExponentiatedGradient(radius=1, feature_bound=1),
        ss.ExponentiatedGradient(radius=1),
        ss.ScaleFreeGradient(),
        ss.Mixture.guarded(ss.PrimedLeastSquares()),
        ss.Mixture([ss.PrimedLeastSquares(), ss.SequentialRidge()]),
        ss.Mixture.guarded(ss.PrimedLeastSquares("pearson"), radius=1, feature_bound=1, bound=2),
    ],
    ids=lambda learner: type(learner).__name__,
)
@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 40), st.sampled_from([0, 0.1, 1]), st.booleans())
def test_regret_is_under_the_proven_bound(learner, seed, d, noise, growing):
    rng = np.random.default_rng(seed)
    sizes = np.geomspace(1e-3 if growing else 1, 1, 150)
    X = rng.choice([-1.0, 1.0], (150, d)) * sizes[:, None]
    u = rng.dirichlet(np.full(d, 0.1)) * rng.choice([-1, 1], d)
    y = X @ u + noise * sizes * rng.uniform(-1, 1, 150)
    regret = theory.regret_curve(clone(learner).predict_then_learn(X, y), X, y, u)[-1]
    assert regret <= theory.regret_bound(learner, X, y, u) < np.inf
