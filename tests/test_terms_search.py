"""The parts of the search, each against its formula written plainly."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import random_array

from sparsestream.core import arrays
from sparsestream.learners.terms import atoms, rows
from sparsestream.learners.terms.atoms import Terms
from sparsestream.learners.terms.batch import fit_terms
from sparsestream.learners.terms.bins import MISSING_BIN, bin_columns
from sparsestream.learners.terms.fitting import Trial
from sparsestream.learners.terms.moments import moments_of
from sparsestream.learners.terms.names import term_names
from sparsestream.learners.terms.screening import screen
from sparsestream.learners.terms.search import Search
from sparsestream.learners.terms.selection import choose


@pytest.fixture
def cells():
    """Two measures, a count and a flag, on rows that end within a block. Some cells are missing."""
    rng = np.random.default_rng(0)
    cells = np.array(
        [
            rng.normal(0, 3, 700),
            rng.normal(50, 9, 700),
            rng.integers(0, 7, 700),
            rng.random(700) < 0.3,
        ]
    )
    cells[1:3][rng.random((2, 700)) < 0.1] = np.nan
    return cells


def random_terms(bins, count, seed=0):
    rng = np.random.default_rng(seed)
    columns = rng.integers(len(bins.sizes), size=(count, 3))
    kinds = rng.integers(atoms.LINEAR, atoms.MISSING + 1, size=(count, 3))
    knots = bins.knots[columns, rng.integers(bins.sizes[columns])]
    is_used = np.arange(3) < rng.integers(1, 4, size=(count, 1))
    return Terms(columns * is_used, kinds * is_used, knots * is_used)


def test_a_name_read_as_a_formula_gives_the_term(cells):
    bins = bin_columns(cells, 12, 0.5)
    terms, (low, high, fill) = random_terms(bins, 300), bins.ranges
    cells[0, :2] = 1e6, -1e6
    scope = {"max": np.maximum, "gaps": dict(zip("abcd", np.isnan(cells), strict=True))}
    for j, name in enumerate("abcd"):
        scope[name] = np.where(np.isnan(cells[j]), fill[j], np.clip(cells[j], low[j], high[j]))
    values = atoms.values_of(terms, bins.ranges, cells)
    for name, own in zip(term_names(terms, "abcd".__getitem__), values, strict=True):
        formula = re.sub(r"(\w)=(\S+)", r"(\1 == \2)", name)
        formula = re.sub(r"missing\((\w)\)", r"gaps['\1']", formula)
        assert_allclose(own, eval("1.0 * " + formula, scope), err_msg=name)


def test_categories_read_as_they_are_named():
    names = ["cut=Ideal", "temp", "store[t-1]=a"]
    terms = Terms(
        np.array([[0, 1, 0], [2, 1, 0]]),
        np.array([[atoms.LINEAR, atoms.RISING, 0], [atoms.EQUAL, atoms.FALLING, 0]]),
        np.array([[0, 22.0, 0], [0, -2.5, 0]]),
    )
    assert term_names(terms, names.__getitem__) == [
        "max(temp - 22, 0) * cut=Ideal",
        "max(-2.5 - temp, 0) * store[t-1]!=a",
    ]


def test_bins_agree_with_numpy_and_knots_are_round(cells):
    bins = bin_columns(cells, 20, 0.3)
    assert bins.is_discrete.tolist() == [False, False, True, True]
    for j, column in enumerate(cells):
        knots = bins.knots[j, : bins.sizes[j]]
        codes = np.where(np.isnan(column), MISSING_BIN, np.searchsorted(knots, column))
        assert_array_equal(bins.codes[j], codes)
        assert_array_equal(bins.counts[j], np.bincount(codes, minlength=MISSING_BIN + 1))
        assert_array_equal(knots, knots.round(2))


def test_screened_gains_are_those_of_least_squares(cells):
    """Where each bin holds one value, the histograms lose nothing."""
    rng, cells = np.random.default_rng(1), cells[2:]
    bins, weights = bin_columns(cells, 10, 0.5), rng.uniform(0.5, 2, 700)
    residuals = rng.normal(size=700) + np.nan_to_num(cells[0] - 3) ** 2 * cells[1]
    parents = atoms.join(atoms.constants(1), atoms.single(np.array([1]), atoms.LINEAR, np.zeros(1)))
    offers, roots = screen(parents, bins, cells, residuals, weights), np.sqrt(weights)

    def explained(*columns):
        design = (np.array(columns) * roots).T
        return np.sum((design @ np.linalg.lstsq(design, residuals * roots)[0]) ** 2)

    def atom(kind, knot):
        term = atoms.single(np.array([0]), kind, np.array([knot]))
        return atoms.values_of(term, bins.ranges, cells)[0]

    for p, parent in enumerate(atoms.values_of(parents, bins.ranges, cells)):
        line = parent * atom(atoms.LINEAR, 0.0)
        for gain, kind, knot in zip(*(part[0, p] for part in offers), strict=True):
            product = parent * atom(kind, knot)
            alone = explained(parent, product) - explained(parent)
            kink = explained(parent, line, product) - explained(parent, line)
            assert gain == pytest.approx(alone) or gain == pytest.approx(kink)
        steps = [explained(parent, parent * atom(atoms.ABOVE, k)) for k in range(6)]
        is_step = np.isin(offers.kinds[0, p], [atoms.ABOVE, atoms.AT_MOST])
        assert offers.gains[0, p, is_step] == pytest.approx(max(steps) - explained(parent))


def test_moments_are_the_weighted_covariances(cells):
    rng, bins = np.random.default_rng(2), bin_columns(cells, 12, 0.5)
    terms, weights, others = (
        random_terms(bins, 41),
        rng.uniform(0, 2, 700),
        rng.normal(size=(2, 700)),
    )
    weights /= weights.mean()
    moments = moments_of(terms, bins, cells, others, weights, others[1])
    values = np.vstack([atoms.values_of(terms, bins.ranges, cells), others])
    expected = np.cov(values, aweights=weights, bias=True) / np.outer(
        moments.scales, moments.scales
    )
    assert_allclose(moments.gram, expected, atol=1e-10)
    assert_allclose(moments.means, np.average(values, axis=1, weights=weights), atol=1e-10)


def test_selection_finds_the_true_terms_and_their_noise(cells):
    rng, bins = np.random.default_rng(3), bin_columns(cells, 12, 0.5)
    terms = atoms.single(np.zeros(9, int), atoms.RISING, np.arange(-4.0, 5.0))
    true = atoms.values_of(terms, bins.ranges, cells)[[2, 7]]
    y = [2.0, -4.0] @ true + 0.3 * rng.normal(size=700)
    others = np.array([np.zeros(700), y - y.mean()])
    residuals = (
        others[1] - np.linalg.lstsq(true.T - true.mean(1), others[1])[0] @ (true.T - true.mean(1)).T
    )
    moments = moments_of(terms, bins, cells, others, np.ones(700), residuals)
    choice = choose(terms, moments, 0, 4)
    assert np.flatnonzero(choice.is_in).tolist() == [2, 7]
    assert choice.noise * 700 * y.var() == pytest.approx(residuals.var(), rel=0.02)


@pytest.mark.parametrize("best", [0.0, 0.5, 1.0])
def test_the_trial_finds_the_best_blend(best):
    rng, trial = np.random.default_rng(4), Trial()
    for _ in range(10):
        departures, noise = rng.normal(size=(2, 500))
        trial.add(best * departures + noise, departures, np.ones(500))
    assert trial.share() == (pytest.approx(best, abs=0.05) if best else 0)


def test_sparse_rows_are_cut_and_widened_like_dense_ones():
    X = random_array((30, 12), density=0.3, rng=5).toarray()
    sparse, chosen, extra = arrays.sparse(X), np.array([0, 4, 11]), np.arange(30.0)
    assert_array_equal(rows.cells_of(sparse, chosen), X[:, chosen].T)
    assert_array_equal(arrays.dense(rows.take_rows(sparse, chosen[::-1])), X[chosen[::-1]])
    for place in (0, 5, 12):
        wider = rows.with_column(sparse, place, extra)
        assert_array_equal(arrays.dense(wider), np.insert(X, place, extra, axis=1))
        assert all((np.diff(row) > 0).all() for row in np.split(wider.columns, wider.starts))


def test_a_search_on_arrays_goes_on_with_more_rows():
    rng, search = np.random.default_rng(6), Search(seed=0)
    X = rng.uniform(-2, 2, (3000, 3))
    signal = np.abs(X[:, 0]) + X[:, 1] * X[:, 2]
    y = 7 + signal + 0.3 * rng.normal(size=3000)
    first = fit_terms(X[:1000], y[:1000], search=search)
    rounds = search.rounds
    later = fit_terms(X[:1200], y[:1200], search=search, n_seen=1000)
    assert search.rounds == rounds + 1
    for fit in (first, later):
        assert np.mean((fit.predict(X) - 7 - signal)[1200:] ** 2) < 0.01
    assert_allclose(fit_terms(X[:50], np.full(50, 4.0)).predict(X), 4.0)
