"""`SparseRegressor` on streams that need terms, and on streams that must not get any."""

import pickle
import tracemalloc
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor

import sparsestream as ss
from sparsestream.core.arrays import leaves
from sparsestream.core.lasting import Lasting
from sparsestream.learners.default import suspect_cells

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
NAMES = ["temp", "hour", "sky=rain", "price", "idle"]


def shop(n, seed=0):
    """Rows, labels with noise of variance 1, and the labels without it."""
    rng = np.random.default_rng(seed)
    X = np.column_stack(
        [rng.uniform(0, 35, n), np.arange(n) % 6, rng.random(n) < 0.3, *rng.normal(size=(2, n))]
    )
    signal = 2 * np.maximum(X[:, 0] - 22, 0) * (X[:, 1] == 4) + X[:, 3] * (4 * X[:, 2] - 1)
    return X, signal + rng.normal(size=n), signal


def frame(X):
    return pl.DataFrame(X, schema=NAMES, orient="row")


def excess(forecasts, signal):
    return np.mean((forecasts - signal) ** 2)


@pytest.fixture(scope="module")
def learnt():
    X, y, _ = shop(3000)
    return ss.SparseRegressor().partial_fit(frame(X), y)


def test_terms_are_found_and_named(learnt):
    X, _, signal = shop(1000, seed=1)
    assert excess(learnt.predict(X), signal) < 0.1
    grown = learnt.grown_terms()
    assert list(learnt.terms_) == grown.names
    assert set(grown.features[:2]) <= {("temp", "hour"), ("sky=rain", "price")}
    assert any(name.startswith("max(temp - 2") and "hour=4" in name for name in grown.names[:3])
    assert (np.diff(grown.importances) <= 0).all()
    assert learnt.get_support().tolist() == [True, True, True, True, False]
    assert (learnt.inclusion_ > 0.5).tolist() == [True, True, True, True, False]


def test_one_hinge_needs_one_term():
    X, _, _ = shop(3000)
    y = 2 * np.maximum(X[:, 0] - 22, 0) + np.random.default_rng(1).normal(size=3000)
    terms = ss.SparseRegressor().fit(frame(X), y).terms_
    assert len(terms) <= 3
    assert next(iter(terms.values())) == pytest.approx(2, abs=0.2)


def test_the_forecast_is_the_line_plus_the_weighted_terms():
    X, y, _ = shop(1500)
    learnt = ss.SparseRegressor().fit(frame(X), y)
    grown = learnt.grown_terms()
    sums = (
        X @ learnt.coef_
        + learnt.intercept_
        + grown.transform(frame(X)[NAMES[::-1]]) @ grown.weights
    )
    assert_allclose(sums, learnt.predict(X), atol=1e-8)
    assert_allclose(learnt._freeze().predict(X), sums, atol=1e-8)
    with pytest.raises(ss.InputError, match="4 features"):
        grown.transform(X[:, :4])


def test_an_explanation_has_every_term_and_sums_to_the_forecast(learnt):
    for row in ([30, 4, 1, 0.5, 0], [np.nan, 4, 0, np.nan, 1], [1e9, 4, 1, 20, 0]):
        parts = learnt.explain(np.array(row))
        assert set(learnt.terms_) <= set(parts)
        assert sum(parts.values()) == pytest.approx(learnt.predict_one(np.array(row)), abs=1e-8)
    assert learnt.explain(np.array([24, 4, 1, 0.5, 0]))["(clipping)"] == pytest.approx(0, abs=1e-9)


def test_a_curve_is_the_partial_dependence(learnt):
    X = shop(3000)[0]
    values, effects = learnt.curve("temp", points=8)
    means = [learnt.predict(np.column_stack([np.full(3000, v), X[:, 1:]])).mean() for v in values]
    assert_allclose(effects - effects[0], np.array(means) - means[0], atol=0.1)
    assert effects[-1] - effects[0] == pytest.approx(2 * 13 / 6, rel=0.1)
    assert learnt.curve("hour").values.tolist() == [0, 1, 2, 3, 4, 5]
    with pytest.raises(ss.InputError, match="no feature 'tmp'"):
        learnt.curve("tmp")


def test_terms_are_bounded_outside_the_learnt_range(learnt):
    edge = np.array([[35.0, 5, 1, 4, 4], [0, 0, 0, -5, -5]])
    far = edge + np.array([[1e50], [-1e50]])
    assert_array_equal(learnt.grown_terms().transform(far), learnt.grown_terms().transform(2 * far))
    assert np.abs(learnt.predict(far)).max() < 50


def test_quantiles_are_of_the_forecast_with_terms(learnt):
    X, y, _ = shop(2000, seed=2)
    for model in (learnt, ss.SparseRegressor().fit(*shop(3000)[:2])):
        lower, upper = model.predict_interval(X, 0.9).T
        assert 0.85 < np.mean((lower <= y) & (y <= upper)) < 0.97
        assert np.mean(upper - lower) < 4.6  # 3.3 at best, and 11 without terms


def test_the_sparse_model_is_least_squares_on_the_columns(learnt):
    X, y, _ = shop(3000)
    small = learnt.sparse_model()
    design = np.column_stack([np.ones(3000), X[:, small.support_]])
    assert excess(small.predict(X), design @ np.linalg.lstsq(design, y)[0]) < 0.01 * y.var()
    assert len(learnt.sparse_model(1).support_) == 1


@pytest.mark.parametrize("delay", [0, 45])
def test_splits_and_pickles_change_nothing(delay):
    X, y, _ = shop(700)
    y[::13], weights = np.nan, np.random.default_rng(0).uniform(0.5, 2, 700)
    model = ss.SparseRegressor()
    whole = ss.SparseRegressor().predict_then_learn(X, y, delay=delay, sample_weight=weights)
    parts = []
    for a, b in pairwise([0, 1, 29, 30, 31, 100, *range(300, 380), 400, 400, 700]):
        parts.append(
            model.predict_then_learn(X[a:b], y[a:b], delay=delay, sample_weight=weights[a:b])
        )
        model = pickle.loads(pickle.dumps(model)) if b % 50 == 0 else model
    assert model.terms_
    assert_array_equal(np.concatenate(parts), whole)


def test_single_rows_dicts_and_sparse_rows_agree_with_the_block():
    X, y, _ = shop(400)
    whole, model = ss.SparseRegressor().predict_then_learn(X, y), ss.SparseRegressor()
    assert_allclose(ss.SparseRegressor().predict_then_learn(csr_array(X), y), whole, atol=1e-8)
    for x, label, expected in zip(X, y, whole, strict=True):
        row = dict(zip(NAMES, x, strict=True))
        assert model.predict_one(row) == expected
        model.learn_one(row, label)
    assert model.terms_


@pytest.mark.parametrize("delay", [0, 20])
def test_no_term_or_knot_comes_from_a_later_row(delay):
    X, y, _ = shop(500)
    before = ss.SparseRegressor().predict_then_learn(X, y, delay=delay)
    X[401:], y[400 - delay :] = 3 * X[401:] - 1, -y[400 - delay :]
    assert_array_equal(
        ss.SparseRegressor().predict_then_learn(X, y, delay=delay)[:401], before[:401]
    )


def test_fit_ignores_the_order_of_the_rows():
    X, y, _ = shop(600)
    order = np.argsort(X[:, 0])
    model = ss.SparseRegressor().fit(X, y)
    assert model.terms_
    assert_array_equal(ss.SparseRegressor().fit(X[order], y[order]).predict(X), model.predict(X))


def test_heavy_rows_decide_the_terms():
    X, y, signal = shop(2000)
    light = np.arange(2000) % 12 < 6
    model = ss.SparseRegressor().fit(X, np.where(light, -y, y), np.where(light, 0.002, 1))
    assert excess(model.predict(X), signal) < 0.4


def test_features_that_come_after_the_terms_get_terms_too():
    X, y, signal = shop(3000)
    late = np.random.default_rng(3).normal(size=(3000, 2)) * (np.arange(3000) >= 600)[:, None]
    effect = 3 * np.abs(late[:, 0]) * (late[:, 1] > 0)
    model = ss.SparseRegressor(always_include=["idle"]).partial_fit(frame(X[:600]), y[:600])
    assert model.terms_
    model.add_features({"a": True, "b": False, "c": True})
    model.set_params(always_include=["c"])
    wider = np.column_stack([X, late, X[::-1, 4]])
    made = model.predict_then_learn(wider[600:], (y + effect)[600:])
    assert excess(made[-600:], (signal + effect)[-600:]) < 0.4
    assert model.get_support().tolist() == [True] * 4 + [False] + [True] * 3
    wider[0, 5], records = 1e12, np.zeros((1, model.record_size))
    model.run_steps(wider[:1], [np.nan], np.array([0]), records)
    assert suspect_cells(records)[0].tolist() == [5]


def test_missing_cells_may_carry_a_term():
    X, y, signal = shop(2000)
    is_gone = np.random.default_rng(4).random(2000) < 0.2
    X[is_gone, 4] = np.nan
    model = ss.SparseRegressor().fit(frame(X), y + 5 * is_gone)
    assert model.terms_["missing(idle)"] == pytest.approx(5, abs=0.5)
    assert excess(model.predict(X), signal + 5 * is_gone) < 0.2


@pytest.mark.parametrize(("scale", "offset"), [(1e-90, 0), (1e90, 0), (1, 1e9)])
def test_units_do_not_matter(scale, offset):
    X, y, signal = shop(1500)
    made = ss.SparseRegressor().predict_then_learn(scale * X + offset, scale * y + offset)
    assert excess(((made - offset) / scale)[1000:], signal[1000:]) < 0.3


def test_a_saved_model_resumes_exactly_and_its_lasting_part_goes_on(learnt, tmp_path):
    X, y, _ = shop(600, seed=5)
    ss.save(learnt, tmp_path / "model")
    expected = pickle.loads(pickle.dumps(learnt)).predict_then_learn(X, y)
    assert_array_equal(ss.load(tmp_path / "model").predict_then_learn(X, y), expected)

    refitted, lasting = pickle.loads(pickle.dumps(learnt)), learnt._lasting()
    refitted._state = refitted._resume(Lasting(lasting, "model"))
    assert list(refitted.terms_) == list(learnt.terms_)
    assert excess(refitted.predict_then_learn(X, y), y) < 1.02 * excess(expected, y)
    lasting["terms"]["columns"] = lasting["terms"]["columns"] + 5
    with pytest.raises(ss.InputError, match="columns is out of range"):
        refitted._resume(Lasting(lasting, "model"))


def awkward(kind, rng, n=600):
    """A linear truth, or none."""
    X, noise = rng.normal(size=(n, 8)), rng.normal(size=n)
    if kind == "heavy tails":
        X, noise = rng.lognormal(0, 2, (n, 8)), rng.standard_t(3, n)
    if kind == "copies and constants":
        X[:, 3], X[:, 4], X[:, 5], X[:, 6] = X[:, 0], -2 * X[:, 1], 7.0, 0.0
    y = {"noise": noise, "constant": np.full(n, 4.2), "exact": X[:, 0] - X[:, 1]}.get(
        kind, 2 * X[:, 0] - X[:, 1] + noise
    )
    if kind == "mostly missing":
        X[:, 2:][rng.random((n, 6)) < [0.5, 0.9, 0.9, 0.99, 0.99, 1]] = np.nan
    if kind == "wild values":
        X[50, 0], y[300] = 1e9, 1e6
    return X, y


@pytest.mark.parametrize(
    "kind",
    [
        "linear",
        "noise",
        "constant",
        "exact",
        "heavy tails",
        "copies and constants",
        "mostly missing",
        "wild values",
    ],
)
def test_nine_seeds_in_ten_end_with_no_term(kind):
    streams = (awkward(kind, np.random.default_rng(seed)) for seed in range(10))
    assert sum(bool(ss.SparseRegressor().partial_fit(X, y).terms_) for X, y in streams) <= 1


def test_a_few_heavy_rows_make_no_term():
    grown = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        is_heavy, (X, noise) = rng.random(2000) < 0.02, awkward("noise", rng, n=2000)
        model = ss.SparseRegressor().partial_fit(X, 10 * is_heavy + noise, 1 + 48 * is_heavy)
        grown += bool(model.terms_)
    assert grown <= 1


def test_without_terms_the_forecasts_are_the_linear_ones():
    X, y = awkward("linear", np.random.default_rng(0))
    expected = ss.SparseRegressor(terms=None).predict_then_learn(X, y)
    assert_array_equal(ss.SparseRegressor().predict_then_learn(X, y), expected)
    assert ss.SparseRegressor(terms=None).fit(*shop(500)[:2]).terms_ == {}
    with pytest.raises(ss.InputError, match='terms must be "auto" or None'):
        ss.SparseRegressor(terms=True).fit(X, y)


def test_terms_that_stop_paying_are_dropped():
    X, y = awkward("linear", np.random.default_rng(0), n=3000)
    model = ss.SparseRegressor(half_life=100).partial_fit(X[:800], y[:800] + 3 * np.abs(X[:800, 2]))
    assert model.terms_
    assert not model.partial_fit(X[800:], y[800:]).terms_


def test_terms_follow_a_change_of_regime():
    X, noise = awkward("noise", np.random.default_rng(0), n=6000)
    signal = 3 * np.abs(np.where(np.arange(6000) < 3000, X[:, 0], X[:, 1]))
    made = ss.SparseRegressor().predict_then_learn(X, signal + noise)
    assert excess(made[5000:], signal[5000:]) < 0.3


@pytest.mark.parametrize("seed", range(3))
def test_a_smooth_series_beside_a_clock_is_not_jolted(seed):
    X, noise = awkward("noise", np.random.default_rng(seed), n=4000)
    X[:, 7] = np.arange(4000)
    y = 100 * np.sin(X[:, 7] / 300) + np.abs(X[:, 0]) + 0.1 * noise
    grown, linear = (
        excess(ss.SparseRegressor(terms=terms).predict_then_learn(X, y)[1000:], y[1000:])
        for terms in ("auto", None)
    )
    assert grown < 0.7 * linear


@pytest.mark.parametrize("jump", [1e2, 1e4, -1e9])
def test_terms_come_back_after_a_jump_in_level(jump):
    X, y, signal = shop(2500)
    level = jump * (np.arange(2500) >= 500)
    made = ss.SparseRegressor().predict_then_learn(X, y + level)
    assert excess(made[1500:], (signal + level)[1500:]) < 0.3


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_friedman_among_a_hundred_idle_columns(method):
    X, y = make_friedman1(2000, 105, noise=1.0, random_state=0)
    model = getattr(ss.SparseRegressor(), method)(X, y)
    assert model.get_support(indices=True).tolist() == [0, 1, 2, 3, 4]


def test_friedman_is_forecast_better_than_by_boosted_trees():
    X, y = make_friedman1(3000, 10, noise=1.0, random_state=1)
    ours, trees = (
        excess(model.fit(X[:1000], y[:1000]).predict(X[1000:]), y[1000:])
        for model in (ss.SparseRegressor(), HistGradientBoostingRegressor())
    )
    assert ours < 0.7 * trees


def test_wide_rows_get_terms_from_a_small_sample():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 308))
    signal = 4 * np.maximum(X[:, 200], 0) + X[:, 7]
    y, model = signal + 0.5 * rng.normal(size=1500), ss.SparseRegressor()
    model.partial_fit(X[:500], y[:500])
    assert sum(array.nbytes for array in leaves(model._state.grower)) < 130_000
    assert excess(model.predict_then_learn(X[500:], y[500:])[500:], signal[1000:]) < 0.1


def test_memory_stays_within_its_limit():
    X, y, signal = shop(60_000)
    model = ss.SparseRegressor(max_memory=8e6)
    tracemalloc.start()
    for first in range(0, 60_000, 2000):
        made = model.predict_then_learn(X[first : first + 2000], y[first : first + 2000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6
    assert excess(made, signal[-2000:]) < 0.1
