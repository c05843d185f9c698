from itertools import combinations, pairwise
from math import comb

import numba
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.special import softmax
from sklearn.linear_model import LinearRegression

import sparsestream as ss
from sparsestream.core.fields import fields
from sparsestream.core.random import new_seed
from sparsestream.learners.default import chain, correction, ridge, screen
from sparsestream.learners.default.memory import Batch, Memory, Note
from sparsestream.learners.default.tuning import Tuning


def sparse_stream(n_rows, n_features, noise=0.5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_features))
    return X, X[:, :4] @ [1, -1, 0.7, -0.7] + noise * rng.standard_normal(n_rows)


def remembered(X, y, weights=1.0, **options):
    memory, notes = Memory.empty(X.shape[1]), fields(Note(), len(y))
    notes["target"], notes["weight"] = y, weights
    for first, stop in pairwise([0, 2, len(y) // 2, len(y)]):
        memory.absorb(Batch(X, notes, first, stop), **options)
    return memory


def unit_columns(values):
    centred = values - values.mean(axis=0)
    return centred / np.linalg.norm(centred, axis=0)


@pytest.mark.parametrize("shape", [(60, 8), (12, 40)], ids=["gram", "rows"])
def test_a_memory_holds_the_weighted_correlations(shape):
    X, y = sparse_stream(*shape)
    weights = np.random.default_rng(1).uniform(0.1, 2, len(y))
    problem = remembered(X + 1e6, y, weights, half_life=9).correlations()
    faded = weights * 0.5 ** (np.arange(len(y))[::-1] / 9)
    covariance = np.cov(np.column_stack([X, y]).T, aweights=faded)
    expected = covariance / np.sqrt(np.outer(*[np.diag(covariance)] * 2))
    assert_allclose(problem.among(np.arange(shape[1])), expected[:-1, :-1], atol=1e-8)
    assert_allclose(problem.target, expected[-1, :-1], atol=1e-8)


def test_the_chain_matches_a_sum_over_all_supports():
    X, y = sparse_stream(30, 7, noise=1.5)
    X[:, 5] = X[:, 0] + 0.3 * X[:, 5]
    Z, u, penalty = unit_columns(X), unit_columns(y), 1e-3
    mass, inclusion, mean = 0.0, np.zeros(7), np.zeros(7)
    for support in (list(s) for k in range(8) for s in combinations(range(7), k)):
        k, columns = len(support), Z[:, support]
        gram = columns.T @ columns + penalty * np.eye(k)
        beta = np.linalg.solve(gram, u @ columns)
        fit = (1 - u @ columns @ beta) ** (-29 / 2) / np.sqrt(np.linalg.det(gram / penalty))
        weight = fit * Tuning().size_prior ** k / comb(7, k)
        mass += weight
        inclusion[support] += weight
        mean[support] += weight * beta
    sampler, problem = chain.Chain.empty(7), remembered(X, y).correlations()
    sampler.signal_to_noise, fixed_slab = 1e-9, fields(Tuning(slab=0.0, largest_penalty=penalty))
    found = np.empty(7)
    sampler.sample(problem, np.ones(7), 200_000, 0.0, new_seed(0), fixed_slab, found)
    assert_allclose(sampler.inclusion, inclusion / mass, atol=0.015)
    assert_allclose(found * X.std(axis=0) / y.std(), mean / mass, atol=0.005)


@pytest.mark.parametrize("shape", [(200, 12), (15, 60)], ids=["gram", "rows"])
def test_the_ridge_ladders_match_direct_solves(shape):
    X, y = sparse_stream(*shape)
    m, tuning = shape[1], Tuning(tolerance=0.0, prime_floor=0.0)
    power, ladders = np.random.default_rng(1).uniform(0.1, 1, m), ridge.Ladders.empty(2, m, tuning)
    problem, blends = remembered(X, y).correlations(), np.empty((3, m))
    ladders.refit(problem, power, np.ones(m), 0.0, [True, True], fields(tuning), blends)
    Z, weights = X - X.mean(axis=0), softmax(-tuning.ladder_heat * ladders.losses[0])
    for c, variances in enumerate([power / power.sum(), 1 / m]):
        penalties = [np.diag(each * X.var(axis=0) / variances) for each in ridge.PENALTIES]
        expected = np.array([np.linalg.solve(Z.T @ Z + penalty, y @ Z) for penalty in penalties])
        assert_allclose(ladders.rungs[c] * ladders.units[c], expected, atol=1e-5)
        assert_allclose(blends[1 + c], weights @ expected, atol=1e-5)


def test_a_correction_without_drift_is_ridge_regression():
    X, y = sparse_stream(50, d := correction.TERMS)
    mean, covariance, update = (
        np.zeros(d),
        0.1 * np.eye(d),
        numba.njit(correction.update_filter.py_func),
    )
    for x, label in zip(X, y, strict=True):
        update(mean, covariance, x, label, 1.0, 0.0, 1.0, np.empty(d))
    assert_allclose(mean, np.linalg.solve(X.T @ X + 10 * np.eye(d), y @ X))


def test_it_finds_the_support_and_refits_it_in_the_users_units():
    X, y = sparse_stream(400, 300)
    frame = pl.DataFrame(X * np.geomspace(1e-3, 1e3, 300) + 50, [f"c{j}" for j in range(300)])
    model = ss.SparseRegressor().fit(frame, y + 9)
    assert model.get_support(indices=True).tolist() == [0, 1, 2, 3]
    small, chosen = model.sparse_model(), frame[:, :4].to_numpy()
    assert sorted(small.weights) == ["c0", "c1", "c2", "c3"]
    expected = LinearRegression().fit(chosen, y + 9).predict(chosen)
    assert_allclose(small.predict(frame[:, :4]), expected, atol=0.06)
    assert_allclose(small.predict(frame), frame.to_numpy() @ small.coef_ + small.intercept_)
    assert_allclose(frame.to_numpy() @ model.coef_ + model.intercept_, expected, atol=0.2)
    assert len(model.sparse_model(max_features=2).weights) == 2


def test_the_sparse_model_keeps_one_of_several_copies():
    X, y = sparse_stream(400, 10, noise=0.1)
    X = np.column_stack([X, *[X[:, 0]] * 5])
    small = ss.SparseRegressor().fit(X, y).sparse_model()
    assert np.std(small.predict(X) - y) < 0.12


def test_the_support_follows_a_switch():
    X, y = sparse_stream(900, 60)
    X[600:] = X[600:, ::-1].copy()
    model = ss.SparseRegressor()
    errors = model.predict_then_learn(X, y) - y
    assert model.get_support(indices=True).tolist() == [56, 57, 58, 59]
    assert np.mean(errors[700:] ** 2) < 1.4 * 0.25
    assert ss.SparseRegressor(half_life=None).fit(X, y).get_support()[:4].all()


@pytest.mark.parametrize("delay", [0, 5])
def test_a_drifting_level_is_followed(delay):
    X, y = sparse_stream(1500, 20)
    y += np.cumsum(np.random.default_rng(1).normal(0, 0.1, 1500))
    errors = ss.SparseRegressor().predict_then_learn(X, y, delay=delay) - y
    assert np.mean(errors[500:] ** 2) < 0.37 + 0.012 * delay


def test_a_feature_that_must_stay_does():
    X, y = sparse_stream(200, 30)
    frame = pl.DataFrame(X, [f"c{j}" for j in range(30)])
    model = ss.SparseRegressor(always_include=["c20"]).fit(frame, y)
    assert model.inclusion_[20] == 1
    assert "c20" in model.sparse_model(max_features=1).weights
    with pytest.raises(ss.InputError, match="Did you mean 'c20'"):
        ss.SparseRegressor(always_include=["C20"]).fit(frame, y)


def test_intervals_cover_when_the_noise_changes():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((2000, 5))
    y = X[:, 0] + rng.standard_t(5, 2000) * np.repeat([0.2, 2, 0.5, 5], 500)
    model, covered = ss.SparseRegressor().fit(X[:20], y[:20]), []
    for x, label in zip(X[20:], y[20:], strict=True):
        low, high = model.predict_interval([x], level=0.8)[0]
        covered.append(low <= label <= high)
        model.learn_one(x, label)
    assert_allclose(np.mean(np.reshape(covered, (4, -1)), axis=1), 0.8, atol=0.04)


def test_the_screen_scores_correlations_with_the_errors():
    X, y = sparse_stream(80, 6)
    X = (X + 100) * (X > 0)
    watching = screen.init(np.arange(0), 6, None, watching=True)
    for x, error in zip(X, y, strict=True):
        for j in np.flatnonzero(x):
            screen._watch_cell.py_func(watching.sums, j, x[j], error, 1.0)
    watching.totals[:] = 80, y.sum(), y @ y
    assert_allclose(screen.scores(watching), (y @ unit_columns(X)) ** 2 / np.mean(y**2))


def test_a_working_set_keeps_within_max_memory_and_finds_a_late_feature(tmp_path):
    X, y = sparse_stream(4000, 3000)
    y[2000:] += X[2000:, 2999]
    model, sizes = ss.SparseRegressor(max_memory=5e6), []
    for rows in np.array_split(np.arange(4000), 10):
        errors = model.predict_then_learn(X[rows], y[rows]) - y[rows]
        ss.save(model, tmp_path / "state")
        sizes.append((tmp_path / "state").stat().st_size)
    assert max(sizes) < 5e6
    assert model.get_support(indices=True).tolist() == [0, 1, 2, 3, 2999]
    assert np.mean(errors**2) < 0.3
    assert_array_equal(ss.SparseRegressor(max_memory=5e6).partial_fit(X, y).coef_, model.coef_)


def test_sparse_rows_of_a_million_features():
    rng = np.random.default_rng(0)
    columns = np.column_stack([rng.integers(40, size=4000), rng.integers(10**6, size=(4000, 19))])
    columns[:, 0] *= 20_000
    X = csr_array((np.ones(80_000), columns.ravel(), np.arange(0, 80_001, 20)), (4000, 10**6))
    y = 3 * np.isin(columns[:, 0], [0, 100_000, 700_000]) + 0.5 * rng.standard_normal(4000)
    model = ss.SparseRegressor().fit(X, y)
    assert model.get_support(indices=True).tolist() == [0, 100_000, 700_000]
    assert np.std(model.sparse_model().predict(X) - y) < 0.52


def test_dict_keys_may_outgrow_the_working_set():
    rng = np.random.default_rng(0)
    model = ss.SparseRegressor(max_memory=1e6)
    for t in range(1500):
        x = {f"rare {t}": 1.0, "early": rng.normal(), "late": rng.normal() * (t > 500)}
        x = {key: value for key, value in x.items() if value}
        model.learn_one(x, x["early"] + x.get("late", 0) + 0.1 * rng.normal())
    assert model.sparse_model().weights == pytest.approx({"early": 1, "late": 1}, abs=0.05)


@pytest.mark.parametrize("seed", range(12))
def test_an_explanation_sums_to_its_forecast(seed):
    rng = np.random.default_rng(seed)
    X, y = sparse_stream(400, 8, seed=seed)
    y += np.cumsum(rng.normal(0, 0.2, 400)) + 3 * X[:, 5] * (np.arange(400) > 250)
    y = np.maximum(y - y.mean(), 0) if seed % 2 else y
    X[rng.random(X.shape) < 0.05], X[rng.random(X.shape) < 0.002] = np.nan, 1e7
    model = ss.SparseRegressor(terms=[None, "auto", None][seed % 3])
    for rows in np.split(np.arange(400), [1, 2, 9, 40, 255, 270, 330]):
        model.predict_then_learn(X[rows], y[rows], delay=seed % 4 * 3)
        tried = np.r_[X[rng.integers(400, size=30)], 9 * X[:10]]
        made = [model.predict_one(x) for x in tried]
        assert_allclose([sum(model.explain(x).values()) for x in tried], made, rtol=0, atol=1e-8)
        assert_allclose(model.predict(tried), made, rtol=0, atol=1e-8)


def test_an_explanation_gives_each_feature_its_effect():
    X, y = sparse_stream(2000, 6, noise=0.05)
    model = ss.SparseRegressor().fit(pl.DataFrame(X + 10, list("abcdef")), y + 20)
    row = dict(zip("abcdef", [13, 10.5, 10, 10, 10, 15], strict=True))
    expected = dict.fromkeys([*row, "(corrections)", "(clipping)"], 0)
    expected |= {"(base)": 20, "a": 3, "b": -0.5}
    assert dict.fromkeys(row, 0) | model.explain(row) == pytest.approx(expected, abs=0.1)
    parts = model.explain(row | {"a": -20})
    assert parts["(clipping)"] == pytest.approx(10.5, abs=0.2)


def test_a_changed_parameter_takes_effect_or_is_refused():
    X, y = sparse_stream(300, 10)
    model = ss.SparseRegressor().partial_fit(X[:200], y[:200])
    model.set_params(always_include=[9]).partial_fit(X[200:201], y[200:201])
    assert model.get_support(indices=True).tolist() == [0, 1, 2, 3, 9]
    before = model.predict(X)
    for change in ({"half_life": 5}, {"max_memory": 1e7}, {"always_include": [10]}):
        former = model.get_params()
        with pytest.raises(ss.InputError, match=next(iter(change))):
            model.set_params(**change).partial_fit(X, y)
        assert_array_equal(model.set_params(**former).predict(X), before)
    model.partial_fit(X, y).set_params(half_life=5).fit(X, y).partial_fit(X, y)
    with pytest.raises(ss.InputError, match="fit_intercept cannot change from True to False"):
        ss.OnlineLasso().fit(X, y).set_params(fit_intercept=False).learn_one(X[0], 1.0)


def test_a_code_for_missing_stays_missing_and_a_value_that_matters_is_learnt():
    X, y = sparse_stream(3000, 6)
    is_odd, later = np.arange(3000) % 50 == 49, np.arange(3000) > 1500
    X[is_odd, 0] = -9999
    errors = ss.SparseRegressor().predict_then_learn(X, y) - y
    assert np.mean(errors[later & ~is_odd] ** 2) < 0.29
    X, y = sparse_stream(3000, 6)
    X[is_odd, 5], y = 5000, y + 2 * is_odd
    errors = ss.SparseRegressor().predict_then_learn(X, y) - y
    assert abs(errors[later & is_odd].mean()) < 0.3


def test_many_plain_rows_are_checked_and_forecast_as_single_ones_are():
    X, y = sparse_stream(600, 6)
    model = ss.SparseRegressor().partial_fit(X, y + np.linspace(0, 3, 600) * X[:, 5])
    assert_allclose(model.predict(5 * X), [model.predict_one(x) for x in 5 * X], atol=1e-9)
    X[99, 4] = np.inf
    with pytest.raises(ss.InputError, match="Row 99, column 4: the value is infinite"):
        model.predict(X)


def test_a_stream_without_drift_is_left_with_one_gram_matrix(tmp_path):
    model = ss.SparseRegressor(terms=None).partial_fit(*sparse_stream(500, 308))
    ss.save(model, tmp_path / "state")
    assert (tmp_path / "state").stat().st_size < 0.75e6
