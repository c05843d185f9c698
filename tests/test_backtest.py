import os
from datetime import date

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import dump_svmlight_file
from tables_for_jobs import FORECAST, RIDGE, numeric, panel, untidy, with_cell

import sparsestream as ss
from sparsestream.engine import series, workers
from sparsestream.evaluation.comparison import diebold_mariano
from sparsestream.features import categories
from sparsestream.io import source
from sparsestream.jobs import feeding
from sparsestream.jobs.models import parse_model
from sparsestream.learners import all_learners

MODELS = pytest.mark.parametrize("model", [{}, RIDGE], ids=["default", "ridge"])


def run(table, target="y", **options):
    return ss.backtest(table, target, **{"time": "day", "model": "SequentialRidge"} | options)


def forecasts(table, **options):
    return run(table, **options).predictions["prediction"].to_numpy()


@pytest.fixture
def small_chunks(monkeypatch):
    def shrink():
        monkeypatch.setattr(source, "BATCH_BYTES", 700)
        monkeypatch.setattr(feeding, "CHUNK_CELLS", 1)
        monkeypatch.setattr(series, "BLOCK_CELLS", 1)

    return shrink


@pytest.mark.parametrize("horizon", [1, 7])
@pytest.mark.parametrize("name", ["SparseRegressor", "SequentialRidge"])
def test_forecasts_are_the_library_calls(name, horizon):
    table, model = with_cell(numeric(), 30, "y", None), all_learners()[name]()
    X, y = table[list("abcd")].to_numpy(), table["y"].to_numpy()
    expected = clone(model).predict_then_learn(X, y, delay=horizon - 1)
    if name == "SparseRegressor":  # it makes no forecast before it knows a label
        expected[:horizon] = np.nan
    assert_allclose(forecasts(table, model=model, horizon=horizon), expected, atol=1e-9)


@pytest.mark.parametrize(("horizon", "lags"), [(1, [1, 3]), (7, [7, 9])])
def test_lags_and_changes_are_those_built_by_hand(horizon, lags):
    table = numeric().with_columns(b=pl.col("b").exp()).drop("c", "d")
    changed = table.with_columns(pl.col("y", "a").diff(), pl.col("b").log().diff())
    lagged = [pl.col(c).shift(lag).alias(f"{c}{lag}") for c in "yab" for lag in lags]
    X = changed.select("a", *lagged).fill_null(0).to_numpy()
    expected = ss.SequentialRidge().predict_then_learn(X, changed["y"], delay=horizon - 1)
    result = run(table, lags="1,3", known="a", diff="all", log_diff="b", horizon=horizon)
    assert_allclose(result.predictions["prediction"], expected, atol=1e-9)
    assert_allclose(result.predictions["actual"], changed["y"])
    assert f"log_diff(b)[t-{lags[1]}]" in result.features["feature"]


def test_lags_beyond_the_horizon_stand_as_given():
    names = run(numeric().select("day", "y"), lags=[7, 14], horizon=7).features["feature"]
    assert set(names) == {"y[t-7]", "y[t-14]"}


@MODELS
@pytest.mark.parametrize("horizon", [1, 7, 24])
def test_nothing_unknown_changes_a_forecast(model, horizon):
    table, other = untidy(), untidy(seed=1).with_columns(shop="new " + pl.col("shop"))
    options = {"model": None, "lags": "1-2", "known": ["a", "promo"], "calendar": True} | model
    expected = run(table, horizon=horizon, **options).predictions[FORECAST]
    for row in (38, 80):
        unknown_from = dict.fromkeys(table.columns, row - horizon + 1)
        unknown_from |= dict.fromkeys(options["known"], row + 1)
        mixed = pl.DataFrame([table[c][:k].append(other[c][k:]) for c, k in unknown_from.items()])
        made = run(mixed, horizon=horizon, **options).predictions[FORECAST]
        assert_frame_equal(made[: row + 1], expected[: row + 1], check_exact=True)
        assert made["prediction"][row + 1] != expected["prediction"][row + 1]


@MODELS
@pytest.mark.parametrize("horizon", [1, 7, 24])
def test_streaming_a_file_changes_nothing(model, horizon, tmp_path, small_chunks):
    untidy().write_csv(path := tmp_path / "t.csv")
    options = {"model": None, "lags": "1-2", "known": "shop", "horizon": horizon, "season": 5}
    whole = run(path, **options | model)
    small_chunks()
    streamed = run(path, **options | model)
    assert streamed.log.n_chunks() > 10
    assert_frame_equal(streamed.predictions[FORECAST], whole.predictions[FORECAST], rel_tol=1e-10)
    assert_frame_equal(streamed.scores, whole.scores)


@pytest.mark.parametrize("model", ["SparseRegressor", "TruncatedGradient", "SequentialRidge"])
def test_svmlight_streams_as_it_runs_in_memory(model, tmp_path, small_chunks):
    rng = np.random.default_rng(0)
    X = sparse.random_array((150, 40), density=0.2, rng=rng).toarray()
    X[:60, 20:] = 0
    y = 3 * X[:, 2] + X[:, 30]
    dump_svmlight_file(X, y, path := str(tmp_path / "t.svm"), zero_based=False)
    whole = ss.backtest(path, model=model, horizon=3)
    assert whole.n_features == 40
    assert whole.features["feature"][0] in ("3", "31")
    small_chunks()
    assert_frame_equal(ss.backtest(path, model=model, horizon=3).predictions, whole.predictions)


@pytest.mark.parametrize("streamed", [False, True])
def test_rows_run_in_time_order_and_come_back_in_the_tables(streamed, small_chunks, tmp_path):
    table, order = numeric(), np.random.default_rng(0).permutation(120)
    expected = run(table).predictions[order]
    if streamed:
        small_chunks()
    result = run(table[order], predictions=tmp_path / "p.parquet")
    assert_frame_equal(result.predictions, expected)
    assert_frame_equal(pl.read_parquet(tmp_path / "p.parquet"), expected)


def test_rows_of_one_time_are_forecast_before_any_is_learnt():
    table = panel().drop("site")
    before, after = forecasts(table), forecasts(with_cell(table, 30, "y", 99.0))
    assert_array_equal(before[:33], after[:33])
    assert before[33] != after[33]


def test_text_gives_indicators_but_dates_and_identifiers_do_not(monkeypatch):
    monkeypatch.setattr(categories, "IDENTIFIER_VALUES", 50)
    row = pl.int_range(pl.len())
    table = numeric().with_columns(
        shop=pl.format("shop {}", row % 3), order=pl.format("no {}", row), ID=row, sent="day"
    )
    table = table.with_columns(y=pl.col("y") + 5 * (row % 3 == 1), void=pl.lit(None, pl.Float64))
    result = run(table, ignore="d")
    assert set(result.features["feature"]) == {*"abc", *(f"shop=shop {k}" for k in range(3))}
    assert result.features["feature"][0] == "shop=shop 1"
    assert set(result.left_out) == {"d", "order", "ID", "sent", "void"}
    assert "identifier" in result.left_out["order"]


def test_spellings_of_a_value_are_one_category_unless_the_column_is_declared():
    table = numeric(40).select("day", "y", shop=pl.Series(["North", "NORTH", "north.", "x"] * 10))
    assert set(run(table).features["feature"]) == {"shop=North", "shop=x"}
    assert run(table, categorical="shop").n_features == 4


def test_calendar_features_learn_a_weekly_pattern():
    table = numeric(200).select("day", y=10.0 * (pl.col("day").dt.weekday() == 6))
    assert run(table, calendar=True).features["feature"][0] == "weekday(day)=Sat"


def test_weights_are_the_librarys():
    table = numeric().with_columns(w=pl.int_range(pl.len()) % 3)
    X = table[list("abcd")]
    expected = ss.SequentialRidge().predict_then_learn(X, table["y"], sample_weight=table["w"])
    assert_allclose(forecasts(table, weight="w"), expected, atol=1e-9)


def test_kept_columns_stay_in_the_model_even_if_they_start_late():
    found = run(untidy(), model=None, always_include=["d", "late"]).features
    inclusion = dict(found.select("feature", "inclusion").iter_rows())
    assert inclusion["d"] == inclusion["late"] == pytest.approx(1)
    assert inclusion["b"] < 0.5


def test_standardised_weights_are_in_the_tables_units():
    table = numeric(600).with_columns(a=1000 * pl.col("a") + 1e6, y=pl.col("y") + 500)
    result = run(table, score_from=100, **RIDGE)
    assert result.features.row(0)[:2] == ("a", pytest.approx(0.002, rel=0.1))
    assert result.rmse < 0.5


@pytest.mark.parametrize("start", [31, "2024-02-01", date(2024, 2, 1)])
def test_scores_are_those_of_the_forecasts(start):
    result = run(numeric(), score_from=start, season=7, horizon=2)
    y, made = pl.col("actual"), pl.col("prediction")
    simple = [(y.cum_sum() / y.cum_count()).shift(2), y.shift(2), y.shift(7)]
    errors = result.predictions.select(**{str(k): f - y for k, f in enumerate([made, *simple])})
    errors = errors[31:].to_numpy()
    assert_allclose(result.scores["rmse"], np.sqrt((errors**2).mean(axis=0)))
    assert_allclose(result.scores["mae"], np.abs(errors).mean(axis=0))
    skill = 1 - (errors[:, 0] ** 2).sum() / (errors[:, 3] ** 2).sum()
    assert result.scores["skill_vs_seasonal_naive"][0] == pytest.approx(skill)
    inside = result.predictions[31:].select(y.is_between("lower", "upper").mean()).item()
    assert result.scores["coverage"][0] == pytest.approx(inside)


def test_models_are_compared_by_a_test_and_by_regret():
    table = numeric()
    result = run(table, model=["SequentialRidge", "SequentialRidge:alpha=300"], regret=2)
    y, made = table["y"].to_numpy(), result.predictions.select("^prediction.*$").to_numpy()
    losses = (made - y[:, None]) ** 2
    expected = diebold_mariano(losses[1:, 1] - losses[1:, 0])
    assert_allclose(result.scores["dm_statistic", "dm_p_value"].row(1), expected)
    best = np.linalg.lstsq(table[1:].select("a", "c", 1.0).to_numpy(), y[1:])[1]
    assert_allclose(result.scores["regret"][:2], losses[1:].sum(axis=0) - best)


@pytest.mark.parametrize("jobs", [1, 2])
def test_each_target_is_forecast_as_if_alone(jobs):
    table = with_cell(numeric().rename({"d": "y2"}), 20, "y2", None)
    both = run(table, "y*", jobs=jobs).predictions
    for target, other in (("y", "y2"), ("y2", "y")):
        assert_array_equal(
            both[f"prediction_{target}"], forecasts(table, target=target, ignore=other)
        )


def test_each_group_is_forecast_as_if_alone(small_chunks):
    table = panel()
    alone = forecasts(table.filter(site="s1").drop("site"), lags=1)
    small_chunks()
    result = run(table, group="site", lags=1)
    assert_allclose(result.predictions.filter(site="s1")["prediction"], alone, atol=1e-12)
    assert result.breakdown["group"].to_list() == ["s0", "s1", "s2"]


def test_workers_change_no_result():
    from distributed import LocalCluster

    table = with_cell(panel(), 50, "a", np.inf)
    expected = run(table, group="site")
    results = [run(table, group="site", jobs=2)]
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **local) as cluster:
        results.append(run(table, group="site", scheduler=cluster.scheduler_address))
        assert cluster.scheduler.n_tasks > 0
    for result in results:
        assert_frame_equal(result.predictions, expected.predictions, check_exact=True)
        assert result.to_dict() == expected.to_dict()


@pytest.mark.parametrize("cell", ["inf", "oops", "1e200"])
def test_a_bad_group_loses_no_other(cell):
    table = panel()
    result = run(with_cell(table.cast({"a": str}), 31, "a", cell), group="site")
    assert list(result.failed) == ["s1"]
    assert "row 32, column 'a'" in result.failed["s1"]
    good = run(table.filter(pl.col("site") != "s1"), group="site")
    assert_frame_equal(result.predictions.drop_nulls("prediction"), good.predictions)
    assert result.rmse == good.rmse


def test_pandas_gives_the_same():
    table = untidy()
    assert_array_equal(forecasts(table.to_pandas(), **RIDGE), forecasts(table, **RIDGE))


def test_plots_and_the_page_keep_names_as_text(tmp_path):
    table = panel().rename({"a": "<script>$a_{$"}).with_columns(site="=<b>" + pl.col("site"))
    files = {"report": tmp_path / "r.html", "predictions": tmp_path / "p.csv"}
    result = run(table.filter(pl.col("site") == "=<b>s1"), group="site", **files)
    page = files["report"].read_text()
    assert "<script>" not in page
    assert "&lt;b&gt;s1" in page
    assert set(pl.read_csv(files["predictions"])["site"]) == {"'=<b>s1"}
    assert result.plot("loss", group="=<b>s1").axes


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sequential-ridge:alpha=2", "SequentialRidge(alpha=2)"),
        ("Mixture([SequentialRidge], bound=3)", "Mixture(bound=3, learners=[SequentialRidge()])"),
    ],
)
def test_models_by_name(text, expected):
    assert repr(parse_model(text)) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "yy"}, "no column 'yy'. Did you mean 'y'"),
        ({"target": None}, "with target="),
        ({"horizn": 2}, "Did you mean 'horizon'"),
        ({"horizon": 0}, "horizon must be a whole number"),
        ({"level": 90}, "level must be"),
        ({"jobs": 0}, "jobs must be"),
        ({"lags": "4-1"}, "lags= takes"),
        ({"lags": "1-99999"}, "the limit is 200,000"),
        ({"lags": 1, "known": "y"}, "is a target"),
        ({"model": None, "keep": "d", "ignore": "d"}, "keep= names 'd'"),
        ({"keep": "d"}, "keep= needs"),
        ({"log_diff": "all"}, r"row \d+, column '\w': .* no logarithm.*diff='y,a,b,c,d'"),
        ({"weight": "a"}, r"row \d+: the weight must be"),
        ({"score_from": "soon"}, "score_from= must be a date"),
        ({"score_from": "2030-01-01"}, "no label from 2030-01-01 on"),
        ({"calendar": True, "time": "a", "ignore": "day"}, "calendar= needs dates"),
        ({"model": "SequentialRige"}, "Did you mean 'SequentialRidge'"),
        ({"model": "SequentialRidge:alfa=1"}, "Did you mean 'alpha'"),
        ({"model": "SequentialRidge:alpha=-1"}, "alpha must be"),
        ({"model": "SequentialRidge:alpha=1+"}, "Cannot read the model"),
        ({"model": "SequentialRidge(alpha=open('x'))"}, "no model 'open'"),
        ({"model": "Mixture([SequentialRidge], bound=4)"}, r"row \d+: the label .* outside bound"),
        ({"scheduler": "anything"}, "needs group="),
    ],
)
def test_a_bad_request_is_named_and_writes_nothing(options, message, tmp_path):
    with pytest.raises(ss.InputError, match=message):
        run(numeric(), predictions=tmp_path / "p.csv", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (with_cell(numeric(), 70, "b", np.inf), {}, "row 71, column 'b': the value is infinite"),
        (with_cell(numeric(), 70, "b", 1e200), {}, "row 71, column 'b': .* past the limit"),
        (with_cell(numeric(), 70, "b", None), {}, "row 71: 'b' is missing.*SparseRegressor"),
        (panel().drop("site"), {"lags": 1}, "row 2: another row has the same time.*group="),
        (panel().with_columns(a=np.inf), {"group": "site"}, "No group could be forecast"),
        (numeric().with_columns(y=None), {}, "has no label"),
        (
            numeric(20_002).with_columns(k=pl.format("k{}", pl.int_range(pl.len()) // 2)),
            {},
            "'k' has more than 10,000 distinct",
        ),
    ],
)
def test_a_bad_table_is_named(table, options, message):
    with pytest.raises(ss.InputError, match=message):
        run(table, **options)


def test_a_cluster_without_workers_is_named(monkeypatch):
    from distributed import LocalCluster

    monkeypatch.setattr(workers, "CONNECT_SECONDS", 1)
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with (
        LocalCluster(n_workers=0, processes=False, **local) as cluster,
        pytest.raises(ss.InputError, match="has no worker"),
    ):
        run(panel(), group="site", scheduler=cluster.scheduler_address)


def test_a_worker_that_dies_is_named():
    with (
        pytest.raises(ss.InputError, match="A worker died"),
        workers.Workers(2, None, grouped=True).pool(),
    ):
        list(workers.in_workers(os._exit, [(1,), (1,)]))
