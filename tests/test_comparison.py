import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats
from tables_for_jobs import numeric, panel

import sparsestream as ss
from sparsestream.evaluation import comparison
from sparsestream.evaluation.comparison import LossDifferences, diebold_mariano


def test_the_statistic_is_the_formula():
    d, t = np.random.default_rng(0).normal(0.1, size=500), np.arange(500) + 0.5
    components = [np.sqrt(2 / 500) * np.cos(np.pi * j * t / 500) @ d for j in range(1, 26)]
    statistic = np.sqrt(500) * d.mean() / np.sqrt(np.mean(np.square(components)))
    assert_allclose(diebold_mariano(d), [statistic, 2 * stats.t.sf(abs(statistic), 25)])


@pytest.mark.parametrize(
    ("moving", "recursive", "horizon"),
    [([1], [1], 1), ([1], [1, -0.5], 1), ([1] * 5, [1], 5), ([1] * 48, [1], 48)],
    ids=["independent", "AR(0.5)", "overlapping", "long overlap"],
)
def test_true_nulls_are_rejected_at_the_stated_rate(moving, recursive, horizon):
    noise = np.random.default_rng(0).normal(size=(2000, 600))
    differences = signal.lfilter(moving, recursive, noise)[:, 100:]
    assert 0.03 < np.mean([diebold_mariano(d, horizon).p_value < 0.05 for d in differences]) < 0.09


def test_a_real_gap_is_found():
    differences = np.random.default_rng(0).normal(0.2, size=(200, 500))
    assert np.mean([diebold_mariano(d).p_value < 0.05 for d in differences]) > 0.95


@pytest.mark.parametrize("differences", [[], [1.0, 2.0], [0.0] * 50, [np.inf, 1.0] * 25])
def test_there_is_no_test_without_evidence(differences):
    assert diebold_mariano(np.array(differences)) is None


def test_baselines_are_tested_with_each_time_as_one_observation():
    result = ss.backtest(panel(), "y", time="day", group="site", model="SequentialRidge")
    y = pl.col("actual")
    gap = (y.shift().over("site") - y) ** 2 - (pl.col("prediction") - y) ** 2
    gaps = result.predictions.select("day", gap=gap).drop_nulls().group_by("day").sum().sort("day")
    found = result.scores.filter(model="last value")["dm_statistic", "dm_p_value"].row(0)
    assert_allclose(found, diebold_mariano(gaps["gap"].to_numpy()))


def test_a_long_log_is_tested_in_bounded_memory_however_it_is_cut(monkeypatch):
    log = ss.backtest(numeric(1000), "y", time="day", model="SequentialRidge").log[1:]

    def gathered(size):
        differences = LossDifferences()
        for part in log.iter_slices(size):
            differences.add(part, "time", 1)
        return len(differences.sums), differences.tests(1, [])[-1].statistic

    _, exact = gathered(1000)
    monkeypatch.setattr(comparison, "MOST_PERIODS", 200)
    n_kept, statistic = gathered(1000)
    assert 100 <= n_kept <= 200
    assert statistic == pytest.approx(exact, rel=0.3)
    assert gathered(70) == (n_kept, pytest.approx(statistic))
