import pickle

import numpy as np
import priming_reference as reference
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import sparsestream as ss

RULES = ["univariate", "pearson", "multivariate", "none"]
SEEDS = st.integers(0, 10**6)
quick = settings(max_examples=25, deadline=None, derandomize=True)


@pytest.mark.parametrize("rule", RULES)
@quick
@given(SEEDS, st.integers(1, 25), st.sampled_from([{}, {"ridge": 0.3}, {"power": 0.5}]))
def test_forecasts_are_the_pseudoinverse_formulas(rule, seed, d, options):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((30, d))
    y = X[:, 0] + 0.3 * rng.standard_normal(30)
    forecasts = ss.PrimedLeastSquares(rule, **options).predict_then_learn(X, y)
    assert_allclose(forecasts, reference.forecasts(rule, X, y, **options), rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("rule", RULES)
@quick
@given(SEEDS, st.integers(1, 4), st.sampled_from([1, 2]))
def test_degenerate_data_gives_what_exact_arithmetic_does(rule, seed, d, power):
    rng = np.random.default_rng(seed)
    X = rng.integers(-1, 2, (5, d))[rng.integers(0, 5, 8)]
    X = np.column_stack([X, X[:, 0], np.zeros(8, int)])
    y = rng.integers(-1, 2, 8)
    exact = np.array(reference.exact_forecasts(rule, X.tolist(), y.tolist(), power), float)
    assert_allclose(ss.PrimedLeastSquares(rule, power).predict_then_learn(X, y), exact, atol=1e-8)


@pytest.mark.parametrize("rule", RULES)
def test_the_single_precision_factor_of_a_large_problem_is_refined(rule):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((120, 1500))
    y = X[:, 0] + rng.standard_normal(120)
    model = ss.PrimedLeastSquares(rule).fit(X, y)
    assert_allclose(model.coef_, reference.coef(rule, X, y), atol=1e-9)
    assert_allclose(model.primes_, reference.primes(rule, X, y), atol=1e-9)


def test_a_users_rule_is_followed_and_a_bad_one_changes_nothing(stream):
    X, y = stream[0][:12], stream[1][:12]

    def rule(X, y):
        return np.abs(y @ X) + 0.1 if len(y) < 13 else [1.0]

    model = ss.PrimedLeastSquares(rule)
    assert_allclose(model.predict_then_learn(X, y), reference.forecasts(rule, X, y), atol=1e-8)
    with pytest.raises(ss.InputError, match="must return 6 primes"):
        model.partial_fit(X, y)
    assert_allclose(model.coef_, reference.coef(rule, X, y))


def test_rounding_residue_is_not_a_prime():
    model = ss.PrimedLeastSquares("univariate").fit([[0.1, 1], [0.2, 1], [-0.3, 1]], [1, 1, 1])
    assert model.primes_.tolist() == [0.0, 1.0]


@pytest.mark.parametrize("rule", RULES)
def test_memory_stops_growing_once_the_rows_pass_the_features(rule, stream):
    sizes = []
    for repeats in (1, 20):
        X, y = np.tile(stream[0], (repeats, 1)), np.tile(stream[1], repeats)
        sizes.append(len(pickle.dumps(ss.PrimedLeastSquares(rule).fit(X, y))))
    assert sizes[0] == sizes[1]


def test_missing_cells_point_to_the_learner_that_takes_them():
    with pytest.raises(ss.InputError, match=r"Row 0, column 1.*SparseRegressor"):
        ss.PrimedLeastSquares().fit([[1.0, np.nan]], [1.0])
