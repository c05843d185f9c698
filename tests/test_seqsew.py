import json
import math
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from sparsestream import InputError, SeqSEW, theory
from sparsestream.learners.seqsew.sampler import Sampler

GOLDEN = json.loads(Path(__file__).with_name("seqsew_golden.json").read_text())["cases"]


def loss(model, X, y):
    return np.sum((model.predict_then_learn(X, y) - y) ** 2)


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def signs(n_rows, n_features, seed=0):
    X = np.random.default_rng(seed).choice([-1.0, 1.0], (n_rows, n_features))
    return X, X[:, 0].copy()


def noisy(n_rows, n_features, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_features))
    return X, X[:, :3] @ [1.0, -1.0, 1.0] + 0.5 * rng.standard_normal(n_rows)


def excess_over_bound(X, y, coef):
    """The loss of SeqSEW at the theorem's tuning, minus the most that the theorem allows."""
    limits = {"bound": 1, "feature_squares": np.sum(X**2)}
    allowed = np.sum((X[:, : len(coef)] @ coef - y) ** 2) + theory.seqsew_bound(coef, **limits)
    return loss(SeqSEW.from_bounds(**limits), X, y) - allowed


@pytest.mark.parametrize(("n_particles", "tolerance"), [(128, 0.035), (2048, 0.012)])
@pytest.mark.parametrize("case", GOLDEN, ids=lambda case: case["name"])
def test_forecasts_match_quadrature(case, n_particles, tolerance):
    tuning = case["B"], case["eta"] or "theory", case["tau"], n_particles
    runs = [SeqSEW(*tuning, seed).predict_then_learn(case["X"], case["y"]) for seed in range(6)]
    assert np.mean([rms(run - case["predictions"]) for run in runs]) < tolerance


@pytest.mark.parametrize("case", GOLDEN[2::3], ids=lambda case: case["name"])
def test_the_moving_threshold_and_temperature_are_the_papers(case):
    model = SeqSEW(eta="theory", tau=case["tau"], n_particles=4)
    for x, y, next_bound in zip(case["X"], case["y"], case["B_t"][1:], strict=False):
        model.learn_one(np.array(x), y)
        assert model.bound_ == pytest.approx(next_bound)
        assert 8 * model.eta_ * next_bound**2 == pytest.approx(1 if next_bound else 0)


def test_the_posterior_of_a_correlated_pair_with_weighted_rows_matches_a_grid():
    rng = np.random.default_rng(0)
    z, y = rng.uniform(-1, 1, (2, 60))
    X, weights = np.column_stack([z + 0.4 * y, z - 0.4 * y]), rng.uniform(0.2, 1.8, 60)
    bound, eta, tau = 1.2, 1.0, 0.02
    steps = np.linspace(-7, 7, 560)
    axis = np.sign(steps) * tau * np.expm1(np.abs(steps))
    u = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    forecasts = np.clip(u @ X.T, -bound, bound)
    log_prior = -3 * np.log1p(np.abs(u) / tau).sum(axis=1)  # the cells widen as 1 + |u| / tau
    posterior = softmax(log_prior - eta * (forecasts - y) ** 2 @ weights)
    far = posterior @ (np.abs(u) > 3 / np.sqrt(2 * eta * weights @ X**2))
    assert 0.2 < far.min() < 0.999

    model = SeqSEW(bound, eta, tau, 8192).fit(X, y, weights)
    assert_allclose(model.predict(X), posterior @ forecasts, atol=0.02)
    assert_allclose(model.coef_, posterior @ u, atol=0.03)
    assert_allclose(model.inclusion_, far, atol=0.03)
    assert all(0 < model.acceptance_rates_[kind] < 1 for kind in ("birth", "death", "pair"))


def test_the_bound_holds_and_only_thanks_to_the_births(monkeypatch):
    X, y = signs(400, 400)
    assert excess_over_bound(X, y, [1]) < -30
    plan = Sampler._plan
    monkeypatch.setattr(Sampler, "_plan", lambda self: plan(self)._replace(jumps=0, pairs=0))
    assert excess_over_bound(X, y, [1]) > 150


def test_the_bound_holds_among_identical_columns_and_for_a_late_signal():
    X, y = signs(600, 300)
    assert excess_over_bound(np.hstack([X[:, :1]] * 150 + [X]), y, [1]) < 0
    X[:200, 0] = y[:200] = 0
    assert excess_over_bound(X, y, [1]) < 0


@pytest.mark.parametrize("gap", [0.15, 0.05])
def test_the_bound_holds_for_two_columns_that_help_only_together(gap):
    X, y = signs(800, 300)
    X[:, :2] = X[:, 1:2] + np.outer(y, [gap, -gap])
    assert excess_over_bound(X, y, [0.5 / gap, -0.5 / gap]) < 0


@pytest.mark.parametrize("eta", ["theory", "auto"])
def test_the_bounds_hold_with_less_known(eta):
    X, y = signs(2000, 50)
    told = SeqSEW(eta=eta, tau=1 / math.sqrt(X.size))
    sizes = {"feature_squares": X.size}
    assert loss(told, X, y) < theory.seqsew_star_bound([1], largest_label=1, **sizes)
    assert loss(SeqSEW(1, eta), X, y) < theory.seqsew_bound([1], bound=1, doubling=True, **sizes)


def test_the_doubling_trick_forgets_when_the_features_pass_each_limit():
    model, taus = SeqSEW(eta="theory", n_particles=16), []
    for _ in range(400):
        model.learn_one(np.array([3.0]), 1.0)
        taus.append(model.tau_)
        if len(taus) in (319, 320):  # 9 * 320 is the first sum past (e^4 - 1)^2
            assert (model.predict_one(np.array([3.0])) == 0) == (len(taus) == 320)
    assert_allclose(taus, 1 / np.expm1([2] * 4 + [4] * 315 + [8] * 81))


def test_the_doubling_trick_skips_no_period():
    model, restarts = SeqSEW(eta="theory", n_particles=2), []
    for t in range(1, 50):
        model.learn_one(np.array([math.sqrt(2e5)]), 1.0)
        restarts += [(t, model.tau_)] * (model.bound_ == 0)
    rows, taus = zip(*restarts, strict=True)
    assert rows == (1, 2, 3, 45)  # 45 * 2e5 is the first sum past (e^8 - 1)^2
    assert_allclose(taus, 1 / np.expm1([2, 4, 8, 16]))


def test_the_journals_variant_matches_quadrature_and_keeps_its_bound():
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 30))
    y, tau = 1.5 * x + 0.2 * y, 0.3
    steps = np.linspace(-9, 9, 20_000)
    u = np.sign(steps) * tau * np.expm1(np.abs(steps))
    losses, expected = np.zeros(len(u)), []
    for cell, label, bound in zip(x, y, np.maximum.accumulate(np.abs([0, *y[:-1]])), strict=True):
        forecasts = np.clip(u * cell, -bound, bound)
        expected.append(softmax(-3 * np.abs(steps) - losses / (8 * bound**2 or 1)) @ forecasts)
        losses += (label - forecasts) ** 2
    model = SeqSEW(None, "theory", tau, 8192, variant="journal")
    assert rms(model.predict_then_learn(x[:, None], y) - expected) < 0.006
    assert model.bound_ == np.abs(y).max()
    assert 8 * model.eta_ * model.bound_**2 == pytest.approx(1)

    X, y = signs(1000, 50)
    model = SeqSEW.from_bounds(feature_squares=X.size, variant="journal")
    bound = theory.regret_bound(model, X, y, np.eye(50)[0])
    assert loss(model, X, y) < bound == pytest.approx(32 * math.log1p(math.sqrt(X.size)) + 6)


def test_named_constructors_give_the_theorems_tunings():
    X, y = signs(5, 4)
    known = SeqSEW.from_bounds(bound=2, feature_squares=400).fit(X, y)
    assert (known.bound_, known.eta_, known.tau_) == pytest.approx((2, 1 / 32, 0.4))
    assert SeqSEW.from_bounds(feature_squares=400).fit(X, y).tau_ == pytest.approx(0.05)


def test_the_default_learns_what_the_theorems_temperature_does_not():
    X, y = noisy(300, 200)
    model = SeqSEW()
    assert loss(model, X, y) < 0.25 * y @ y < 0.3 * loss(SeqSEW(eta="theory"), X, y)
    assert model.get_support()[:3].all()
    assert SeqSEW(boldness=1).fit(X, y).get_support(indices=True).tolist() == [0, 1, 2]
    assert_allclose(model.coef_[:4], [1, -1, 1, 0], atol=0.15)
    assert model.mixture_.weights_[0] < 0.01
    assert 32 <= model.effective_sample_size_ <= 128.001


def test_a_bold_temperature_moves_less_often_as_the_rows_grow():
    X, y = noisy(4000, 100)
    model = SeqSEW(eta="adaptive", boldness=3, n_particles=16, tau=1e-3)
    halves = [
        model.partial_fit(X[rows], y[rows])._state.tally.sum() for rows in np.s_[:2000, 2000:]
    ]
    assert halves[1] - halves[0] < 0.3 * halves[0]


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-40, 1e40), (1e40, 1e-40), (1e90, 1e90)])
def test_the_default_learns_in_any_units(x_unit, y_unit):
    X, y = noisy(200, 20)
    forecasts = SeqSEW(n_particles=32).predict_then_learn(X * x_unit, y * y_unit) / y_unit
    assert rms((forecasts - y)[100:]) < 0.7


@pytest.mark.parametrize("seed", range(12))
def test_wild_rows_give_finite_forecasts_within_the_threshold(seed):
    rng = np.random.default_rng(seed)
    reach = [2, 20, 99][seed % 3]
    cells = rng.integers(-1, 2, (40, 5)) * 10.0 ** rng.uniform(-reach, reach, (40, 5))
    X, y = cells[:, 1:] * [1, 1, 1, 0], cells[:, 0]
    model = SeqSEW(eta=["auto", 1.0][seed % 2], n_particles=8)
    forecasts = model.predict_then_learn(X, y)
    assert np.all(np.abs(forecasts[1:]) <= 1.42 * np.maximum.accumulate(np.abs(y))[:-1])
    assert np.isfinite([model.coef_, model.inclusion_]).all()


def test_the_monte_carlo_error_is_near_the_spread_between_seeds():
    X, y = noisy(100, 10)
    models = [SeqSEW(8, 1.0, 0.05, random_state=seed).fit(X, y) for seed in range(20)]
    spread = np.std([model.predict(X) for model in models], axis=0)
    assert 0.5 < rms([model.monte_carlo_error(X) for model in models]) / rms(spread) < 2


def test_a_label_outside_the_bound_is_refused(stream):
    X, y = stream
    model = SeqSEW(4, n_particles=8).fit(X, y)
    before = model.predict(X)
    with pytest.raises(InputError, match="Row 1: the label 5 is outside bound=4"):
        model.partial_fit(X[:2], [1, 5])
    assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize(("eta", "limit"), [("adaptive", 15_000), ("auto", 60_000)])
def test_rows_past_max_memory_are_refused_until_it_is_raised(stream, eta, limit):
    X, y = stream
    model = SeqSEW(eta=eta, n_particles=8, max_memory=limit).fit(X[:50], y[:50])
    with pytest.raises(InputError, match=r"with 120 rows of 6 features .* past max_memory"):
        model.partial_fit(X[50:], y[50:])
    resumed = model.set_params(max_memory=1e6).predict_then_learn(X[50:], y[50:])
    assert_array_equal(resumed, SeqSEW(eta=eta, n_particles=8).predict_then_learn(X, y)[50:])


@pytest.mark.parametrize(
    "bad",
    [{"eta": "hot"}, {"eta": 0}, {"tau": -1}, {"bound": 0}, {"n_particles": 1}, {"boldness": 0}],
    ids=str,
)
def test_a_bad_parameter_is_named(stream, bad):
    with pytest.raises(InputError, match=f"{next(iter(bad))} must be"):
        SeqSEW(**bad).fit(*stream)


def test_the_bounds_formulas():
    u, sizes = [3, 0, -1], {"feature_squares": 2500}
    assert theory.seqsew_bound(u, bound=2, **sizes) == pytest.approx(256 * math.log(13.5) + 64)
    star = theory.seqsew_star_bound(u, largest_label=2, **sizes)
    assert star == pytest.approx(512 * math.log(101) + 129)
    assert theory.seqsew_bound([0], bound=1, doubling=True, **sizes) == 3 * 20
    assert theory.seqsew_star_bound([0], largest_label=1, doubling=True, **sizes) == 3 * 39
    terms = {"n_rows": 12, "approximation_error": 5, "feature_square": 24}
    risk = theory.oracle_inequality(u, peak_square=3, **terms)
    assert risk == pytest.approx(5 + 32 * math.log(13) + 2 + 8)
    assert theory.sub_gaussian_oracle_inequality(u, signal_bound=1, noise=2, **terms) == (
        pytest.approx(theory.oracle_inequality(u, peak_square=18 + 16 * math.log(24), **terms))
    )
    with pytest.raises(InputError, match="coef must be a list of finite numbers"):
        theory.seqsew_bound([np.nan], bound=1, **sizes)
