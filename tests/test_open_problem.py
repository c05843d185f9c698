import math

import numpy as np
import priming_reference as reference
import pytest
from sklearn.base import clone

import sparsestream as ss
from sparsestream import theory

RULES = ["univariate", "pearson", "multivariate"]
SEQUENCES = {
    "triangular": lambda size, _: theory.triangular(size),
    "flooded": lambda size, _: theory.flooded_hadamard(size),
    "hadamard": theory.hadamard,
    "paired": theory.paired_hadamard,
}


def regret(learner, name, size):
    X, y = SEQUENCES[name](size, learner)
    return np.sum((clone(learner).predict_then_learn(X, y) - y) ** 2), X.shape[1]


@pytest.mark.parametrize(
    ("rule", "name", "size", "expected"),
    [
        ("univariate", "triangular", 8, 12.941),
        ("univariate", "triangular", 64, 114.028),
        ("univariate", "triangular", 256, 460.128),
        *((rule, "hadamard", 256, 11.825) for rule in RULES[::2]),
        *((rule, "hadamard", 1024, 24.876) for rule in RULES[::2]),
        *((rule, "paired", 8, 11.768) for rule in RULES),
        ("pearson", "flooded", 16, 11.109),
        ("pearson", "flooded", 64, 41.647),
        ("pearson", "flooded", 128, 82.349),
    ],
)
def test_regrets_are_those_of_a_plain_numpy_run(rule, name, size, expected):
    loss, _ = regret(ss.PrimedLeastSquares(rule, clip=1), name, size)
    assert loss == pytest.approx(expected, abs=6e-4)


@pytest.mark.parametrize(
    ("rule", "name", "size"),
    [("univariate", "triangular", 128), ("pearson", "flooded", 128)]
    + [(rule, "paired", 32) for rule in RULES]
    + [(rule, "hadamard", 1024) for rule in RULES[::2]],
)
def test_the_guard_keeps_a_bound_that_priming_alone_breaks(rule, name, size):
    alone = ss.PrimedLeastSquares(rule, clip=1)
    guarded = ss.Mixture.guarded(alone, radius=1, feature_bound=1, bound=1)
    loss, d = regret(guarded, name, size)
    assert loss <= 2 * math.log(2 * d) + 2 * math.log(2) < regret(alone, name, size)[0]


@pytest.mark.parametrize("radius", [None, 1])
@pytest.mark.parametrize(
    ("rule", "name", "size"),
    [
        ("univariate", "triangular", 256),
        ("pearson", "flooded", 128),
        ("pearson", "paired", 16),
        ("multivariate", "hadamard", 1024),
    ],
)
def test_the_guard_keeps_its_bound_when_it_is_told_no_bounds(rule, name, size, radius):
    alone = ss.PrimedLeastSquares(rule, clip=1)
    guarded = ss.Mixture.guarded(alone, radius=radius)
    X, y = SEQUENCES[name](size, guarded)
    bound = theory.regret_bound(guarded, X, y, np.eye(1, X.shape[1])[0])
    assert np.sum((guarded.predict_then_learn(X, y) - y) ** 2) <= bound < math.inf
    if radius and name == "triangular":  # the others are too short to cost so much
        assert regret(alone, name, size)[0] > bound


@pytest.mark.parametrize("d", [4, 8])
def test_each_step_of_pearsons_lower_bound_in_exact_arithmetic(d):
    X, y = (part.astype(int).tolist() for part in theory.flooded_hadamard(d))
    forecasts = reference.exact_forecasts("pearson", X, y)
    assert all(abs(p) * d * d <= k * (d + k) for k, p in enumerate(forecasts[2 * d :], 1))
    assert sum((p - label) ** 2 for p, label in zip(forecasts, y, strict=True)) >= 0.24 * d


def test_pearsons_forecasts_stay_under_the_proofs_curve():
    X, y = theory.flooded_hadamard(128)
    forecasts = ss.PrimedLeastSquares("pearson").predict_then_learn(X, y)[256:]
    u = np.arange(1, 128) / 128
    assert (np.abs(forecasts) <= u + u**2).all()
