import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from tables_for_jobs import FORECAST

import sparsestream as ss


def forecasts(n_rows, errors, absent=0.0, seed=0):
    """Experts that share half their error."""
    rng = np.random.default_rng(seed)
    y, shared = rng.normal(50, 10, n_rows), rng.normal(size=(n_rows, 1))
    experts = y[:, None] + errors * (shared + rng.normal(size=(n_rows, len(errors))))
    experts[rng.random(experts.shape) < absent] = np.nan
    return pl.DataFrame(experts, [f"m{j}" for j in range(len(errors))]).with_columns(y=y)


def squared_errors(table, made):
    return (np.asarray(made) - table["y"].to_numpy()) ** 2


def test_a_combination_is_the_mean_plus_a_trusted_share_of_a_learnt_departure():
    table = forecasts(200, np.array([1.0, 3, 3]), absent=0.1).filter(pl.col("m0").is_not_nan())
    table = table[int(np.argmax(~np.isnan(table.to_numpy()).any(axis=1))) :]
    experts, t = table.drop("y").to_numpy(), np.arange(len(table))
    mean = np.nanmean(experts, axis=1)
    departures = np.nan_to_num(experts - mean[:, None])
    learnt = ss.SequentialRidge().predict_then_learn(departures, table["y"].to_numpy() - mean)
    made = ss.backtest(table, "y", experts="m*", model="SequentialRidge").predictions["prediction"]
    assert_allclose(made[30:], (mean + t / (t + 60) * learnt)[30:])


@pytest.mark.parametrize("absent", [0.0, 0.2])
@pytest.mark.parametrize("seed", range(3))
def test_equal_experts_cost_little_over_their_mean(absent, seed):
    table = forecasts(500, np.full(8, 2.0), absent, seed)
    result = ss.backtest(table, "y", experts="m*")
    ours = squared_errors(table, result.predictions["prediction"])
    plain = squared_errors(table, np.nanmean(table.drop("y").to_numpy(), axis=1))
    assert ours[:30].mean() < 1.05 * plain[:30].mean()
    assert ours.mean() < 1.03 * plain.mean()
    assert result.scores.filter(model="mean of experts")["rmse"].item() ** 2 == pytest.approx(
        plain[1:].mean()
    )


def test_the_one_good_expert_of_fifty_is_found():
    table = forecasts(1000, np.where(np.arange(50) == 7, 0.7, 3.0))
    result = ss.backtest(table, "y", experts="m*")
    ours, best = (
        squared_errors(table, made) for made in (result.predictions["prediction"], table["m7"])
    )
    assert ours[700:].mean() < 1.05 * best[700:].mean()
    assert any("best expert in hindsight is 'm7'" in note for note in result.notes)
    assert result.scores.filter(model="best expert")["rmse"].item() ** 2 == pytest.approx(
        best[1:].mean()
    )
    weights = result.features.filter(pl.col("feature").str.contains(r"^m\d+$"))["weight"]
    assert weights.sum() == pytest.approx(1)


def test_an_expert_may_join_a_daily_job_late(tmp_path):
    table = forecasts(120, np.array([3.0, 3, 1])).with_row_index("t")
    table = table.with_columns(pl.when(pl.col("t") >= 60).then("m2"))
    options = {"target": "y", "time": "t", "experts": "m*"}
    ss.update(table[:60].drop("m2"), tmp_path / "s", **options)
    made = ss.update(table[60:], tmp_path / "s").predictions[FORECAST]
    assert_frame_equal(made, ss.backtest(table, **options).predictions[60:][FORECAST], rel_tol=1e-9)


def test_regret_is_measured_on_the_rows_that_the_comparator_has():
    table = forecasts(300, np.array([0.5, 3.0]), absent=0.1)
    result = ss.backtest(table, "y", regret=1)
    rows = table.with_columns(made=result.predictions["prediction"])[1:].filter(
        pl.col("m0").is_not_nan()
    )
    best = np.linalg.lstsq(rows.select("m0", 1.0).to_numpy(), rows["y"].to_numpy())[1][0]
    assert result.scores["regret"][0] == pytest.approx(
        squared_errors(rows, rows["made"]).sum() - best
    )
