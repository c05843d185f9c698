"""The guard that needs no bounds: its two parts against their formulas, and its guarantee."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import hadamard
from scipy.special import log_softmax, logsumexp
from sklearn.base import clone

import sparsestream as ss
from sparsestream import theory
from sparsestream.core.steps import Block
from sparsestream.learners.mixture import mixing


def loss(learner, X, y):
    return np.sum((clone(learner).predict_then_learn(X, y) - y) ** 2)


def largest_before(y):
    return np.maximum.accumulate(np.abs([0, *y[:-1]]))


def test_scale_free_gradient_is_the_documented_update(stream):
    X, y = stream
    theta, tau, beta, expected = np.zeros(6), np.full(6, 1e-300), np.full(6, y[0] ** 2 / 6), []
    for x, label, bound in zip(X, y, largest_before(y), strict=True):
        tau = np.maximum(tau, 4 * bound * np.abs(x))
        expected.append(np.clip(beta * np.sinh(theta / tau) / tau @ x, -bound, bound))
        step = (np.clip(label, -bound, bound) - expected[-1]) * x
        theta, beta, tau = theta + step, beta / (1 + (step / tau) ** 2), np.hypot(tau, step)
    assert_allclose(ss.ScaleFreeGradient().predict_then_learn(X, y), expected, atol=1e-10)


@pytest.mark.parametrize("y_unit", [1e-90, 1.0, 1e90])
def test_scale_free_gradient_depends_on_no_units(stream, y_unit):
    X, y = stream
    expected = ss.ScaleFreeGradient().predict_then_learn(X, y)
    forecasts = ss.ScaleFreeGradient().predict_then_learn(
        X * np.geomspace(1e-90, 1e90, 6), y * y_unit
    )
    assert_allclose(forecasts / y_unit, expected, atol=1e-9)


def test_the_mean_is_the_documented_rule(stream):
    X, y = stream
    members, prior = [ss.SequentialRidge(30), ss.PrimedLeastSquares()], np.array([0.9, 0.1])
    forecasts = np.transpose([clone(member).predict_then_learn(X, y) for member in members])
    losses, scale, expected = np.zeros(2), 1e-9, []
    for own, label, bound in zip(forecasts, y, 3 * largest_before(y), strict=True):
        own, log_weights = (
            own.clip(-bound, bound),
            log_softmax(np.log(prior) - losses / (2 * scale)),
        )
        expected.append(np.exp(log_weights) @ own)
        squares = (label - own) ** 2
        gap = (label - expected[-1]) ** 2 + 2 * scale * logsumexp(
            log_weights - squares / (2 * scale)
        )
        scale = np.clip(scale + 4 * gap, scale, max(scale, squares.max()))
        losses += squares
    model = ss.Mixture(members, prior=prior, rule="mean")
    assert_allclose(model.predict_then_learn(X, y), expected, atol=1e-6)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([0.0, 0.02, 0.3]), st.sampled_from([0.5, 0.99]))
def test_the_mean_keeps_its_bound_in_the_errors_while_they_grow(seed, growth, share):
    """An adversary sets two forecasts apart, and sides with the one that has less weight."""
    rng = np.random.default_rng(seed)
    prior, forecasts = np.array([share, 1 - share]), np.empty((200, 2))
    state = mixing.init(prior, 1e90, is_mean=True)
    y, means, record = np.empty(200), np.empty(200), np.empty((1, 3))
    for t in range(200):
        forecasts[t] = rng.uniform(-1, 1, 2) * np.exp(growth * t)
        y[t] = forecasts[t, state.weights.argmin() if t < seed % 100 else 1]
        block = Block(forecasts, y, np.ones(200), np.array([t, ~t]), record, means)
        mixing.run(state, block, 0)
    squares = (forecasts - y[:, None]) ** 2
    allowed = squares.cumsum(0) + np.outer(
        np.maximum.accumulate(squares.max(1)), 1 - 2 * np.log(prior)
    )
    assert (np.cumsum((means - y) ** 2)[:, None] <= allowed * (1 + 1e-9)).all()


def trap(rng, d, noise):
    """Tiny rows with ordinary labels, from which least squares takes vast weights."""
    X = rng.choice([-1.0, 1.0], (150, d))
    u = rng.dirichlet(np.full(d, 0.1)) * rng.choice([-1, 1], d)
    y = X @ u + noise * rng.uniform(-1, 1, 150)
    X[:3] *= 1e-4
    return X, y, u


@pytest.mark.parametrize("radius", [None, 1])
@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 40), st.sampled_from([0.1, 1]))
def test_the_guard_keeps_a_bound_that_the_learner_alone_breaks(radius, seed, d, noise):
    X, y, u = trap(np.random.default_rng(seed), d, noise)
    alone = ss.PrimedLeastSquares("none")
    guarded = ss.Mixture.guarded(alone, radius=radius)
    allowed = np.sum((X @ u - y) ** 2) + theory.regret_bound(guarded, X, y, u)
    assert loss(guarded, X, y) <= allowed < loss(alone, X, y)


@pytest.mark.parametrize(("radius", "size"), [(1, 512), (None, 2048)])
def test_the_guard_rescues_a_learner_that_is_blind_on_a_hadamard_design(radius, size):
    X = np.hstack([np.ones((size, 1)), hadamard(size)[:, 1:]])[
        np.random.default_rng(0).permutation(size)
    ]
    y, alone = X[:, 1], ss.GradientDescent(eta=1 / size)
    guarded = ss.Mixture.guarded(alone, radius=radius)
    bound = theory.regret_bound(guarded, X, y, np.eye(1, size, 1)[0])
    assert loss(guarded, X, y) < bound < loss(alone, X, y)


@pytest.mark.parametrize("offset", [0, 10_000])
def test_the_guard_costs_the_default_next_to_nothing(offset):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((600, 20))
    y = offset + 3 * X[:, 0] - X[:, 1] + 0.1 * rng.standard_normal(600)
    errors = [
        (model.predict_then_learn(X, y) - y)[20:]
        for model in (ss.Mixture.guarded(ss.SparseRegressor()), ss.SparseRegressor())
    ]
    assert errors[0] @ errors[0] < 1.02 * errors[1] @ errors[1]
