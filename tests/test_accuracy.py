"""A guard on the default's accuracy, against oracles that are told what it has to find."""

import numpy as np
import pytest
from scipy.signal import lfilter

import sparsestream as ss

SEEDS = range(6)


def stream(seed, n_rows, n_features, relevant, correlation, noise, regimes):
    rng = np.random.default_rng(seed)
    shocks = rng.standard_normal((n_rows, n_features))
    X = lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], shocks)
    supports = [rng.choice(n_features, relevant, replace=False) for _ in range(regimes)]
    signals = [
        part[:, support] @ rng.choice([-1, 1], relevant) / np.sqrt(relevant)
        for part, support in zip(np.split(X, regimes), supports, strict=True)
    ]
    signal = np.concatenate(signals)
    return X, signal + noise * rng.standard_normal(n_rows), signal, supports


def oracle(X, y, supports, noise):
    """Bayesian regression on the true support, with the true prior, anew at each change."""
    forecasts = []
    for rows, support in zip(np.split(np.arange(len(y)), len(supports)), supports, strict=True):
        mean, covariance = np.zeros(len(support)), np.eye(len(support)) / len(support)
        for x, label in zip(X[rows][:, support], y[rows], strict=True):
            forecasts.append(x @ mean)
            gain = covariance @ x / (noise**2 + x @ covariance @ x)
            mean = mean + gain * (label - x @ mean)
            covariance -= np.outer(gain, x @ covariance)
    return np.array(forecasts)


@pytest.mark.parametrize(
    ("recipe", "limit"),
    [
        pytest.param((300, 200, 5, 0.0, 0.5, 1), 5.7, id="sparse"),
        pytest.param((300, 200, 6, 0.9, 0.5, 1), 4.0, id="correlated"),
        pytest.param((800, 100, 6, 0.3, 2.0, 1), 4.65, id="weak"),
        pytest.param((400, 100, 100, 0.3, 0.5, 1), 1.3, id="dense"),
        pytest.param((1200, 60, 4, 0.3, 0.5, 3), 5.5, id="switching"),
    ],
)
def test_the_excess_loss_stays_near_an_oracles(recipe, limit):
    """Each limit is a tenth above the measured ratio."""
    ours = theirs = 0.0
    for seed in SEEDS:
        X, y, signal, supports = stream(seed, *recipe)
        ours += np.sum((ss.SparseRegressor().predict_then_learn(X, y) - signal) ** 2)
        theirs += np.sum((oracle(X, y, supports, recipe[4]) - signal) ** 2)
    assert ours / theirs < limit
