import base64
import json
import re
from html import unescape
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tables_for_jobs import RIDGE, numeric, panel, without_labels

import sparsestream as ss
from sparsestream.cli import main
from sparsestream.report import page

ERROR = pl.col("prediction") - pl.col("actual")


@pytest.fixture
def words(tmp_path, monkeypatch):
    """A result's page as plain text. Its figures are made, but not laid out, which is slow."""
    monkeypatch.setattr(page, "_image", lambda figure: "")

    def read(result=None):
        if result is not None:
            result.report(tmp_path / "r.html")
        text = re.sub("<[^>]*>", " ", (tmp_path / "r.html").read_text())
        return " ".join(unescape(text).split())

    return read


def hourly(n_rows=24 * 30, seed=0):
    time = pl.datetime(2024, 1, 1) + pl.duration(hours=pl.int_range(n_rows))
    y = 10 + np.sin(np.arange(n_rows) * np.pi / 12)
    return pl.select(time=time, y=y + 0.2 * np.random.default_rng(seed).normal(size=n_rows))


def drawn(figure, label):
    """The line that the legend calls so."""
    (legend,) = figure.legends
    place = [text.get_text() for text in legend.texts].index(label)
    colour, style = (get(legend.legend_handles[place]) for get in (_colour, _style))
    return [ln for ln in figure.axes[-1].lines if (_colour(ln), _style(ln)) == (colour, style)][-1]


def _colour(line):
    return line.get_color()


def _style(line):
    return line.get_linestyle()


def test_the_headline_says_when_a_simple_rule_wins(words):
    walk = numeric(300).with_columns(y=pl.col("y").cum_sum())
    result = ss.backtest(walk, "y", time="day", **RIDGE)
    gap = 1 - result.scores.filter(model="last value")["rmse"].item() / result.rmse
    assert "A simple rule wins. The RMSE of the last value was " + page._percent(gap) in words(
        result
    )


def test_the_headline_says_when_a_lead_may_be_chance_and_lists_the_worst_miss(words):
    result = ss.backtest(numeric(), "y", time="day", **RIDGE)
    text, worst = words(result), result.predictions[1:].sort(ERROR.abs())["day"][-1]
    assert "the running mean. That is unlikely to be chance." in text
    assert re.search(r"Running mean \w+ (\S+)", text)[1] == str(worst.date())
    slight = numeric().select("day", "b", "y")
    assert "could be chance" in words(ss.backtest(slight, "y", time="day", model="default"))


def test_a_perfect_rule_is_not_passed_over(words):
    constant = pl.DataFrame({"x": range(30), "y": 5.0})
    assert "A simple rule wins" in words(ss.backtest(constant, "y", model="SequentialRidge"))


def test_a_panel_shows_its_worst_series_first(words):
    drifting = pl.when(site="s4").then(pl.col("y").cum_sum().over("site")).otherwise("y")
    table = panel(6).with_columns(y=drifting)
    result = ss.backtest(table, "y", time="day", group="site", **RIDGE)
    text = words(result)
    assert "y, s4 the worst" in text
    assert "the median" in text
    assert sum(bar.get_height() for bar in result.plot("skill").axes[0].patches) == 6


def test_names_stay_text_in_the_page_and_its_figures(tmp_path):
    name = "<script>$a_{$&"
    table = panel(2).rename({"a": name, "y": "<i>y"}).with_columns(site="<b>" + pl.col("site"))
    ss.backtest(table, "<i>y", time="day", group="site", report=tmp_path / "r.html")
    html = (tmp_path / "r.html").read_text()
    assert not re.search("<script>|<b>|<i>", html)
    images = [base64.b64decode(text) for text in re.findall(r'svg\+xml;base64,([^"]*)', html)]
    assert name in {text for svg in images for text in ElementTree.fromstring(svg).itertext()}


def test_errors_are_broken_down_by_step_hour_and_weekday(words):
    result = ss.backtest(hourly(), "y", time="time", steps=6, every=5, windows=100, quantiles=0.3)
    lines, time = result.predictions, pl.col("time").dt
    for kind, key in {"step": "step", "hour": time.hour(), "weekday": time.weekday()}.items():
        expected = lines.group_by(key=key).agg(mae=ERROR.abs().mean(), bias=ERROR.mean())
        figure = result.plot(kind)
        assert_allclose(drawn(figure, "MAE").get_ydata(), expected.sort("key")["mae"])
        assert_allclose(drawn(figure, "Bias").get_ydata(), expected.sort("key")["bias"])
    below = page._percent(lines.select((pl.col("actual") < pl.col("q30")).mean()).item())
    assert re.search(rf"Promised 5% 30% 95% Observed \S+ {below}", words(result))


def test_a_fan_follows_the_history_of_the_chosen_series(words):
    table = pl.concat(hourly(100, k).with_columns(site=k, z=pl.col("y") * 2) for k in range(2))
    result = ss.forecast(table, "y,z", time="time", group="site", steps=5, quantiles="0.2,0.8")
    figure = result.plot(target="z", group=1)
    lines = result.forecasts.filter(site=1, target="z")
    assert_array_equal(drawn(figure, "Forecast").get_ydata(), lines["prediction"])
    assert_array_equal(drawn(figure, "Actual").get_ydata()[-25:-5], table["z"][-20:])
    bands = [band.get_paths()[0].vertices[:, 1] for band in figure.axes[0].collections]
    assert [set(band) for band in bands] == [
        {*lines[low], *lines[high]} for low, high in (("lower", "upper"), ("q20", "q80"))
    ]
    assert "None of these forecasts can be scored yet" in words(result)
    for wrong, message in [
        ({"target": "zz"}, "no target 'zz'"),
        ({"group": 7}, "no group '7'"),
        ({"kind": "loss"}, "None of these forecasts is scored"),
        ({"kind": "features"}, "no weights"),
    ]:
        with pytest.raises(ss.InputError, match=message):
            result.plot(**wrong)


def test_forecast_writes_a_report_but_not_over_its_input(words, tmp_path):
    without_labels(numeric(), 118).write_csv(table := tmp_path / "t.csv")
    command = ["forecast", str(table), "--target", "y", "--time", "day", "--report"]
    assert main([*command, str(tmp_path / "r.html")]) == 0
    assert re.search("The forecasts ahead .* 2024-04-28 .* 2024-04-29 ", words())
    assert main([*command, str(table)]) != 0
    assert len(pl.read_csv(table)) == 120


def test_terms_are_ranked_among_the_columns_by_their_effects(words):
    X = np.random.default_rng(0).uniform(-1, 1, (1500, 4))
    y = 3 * X[:, 0] + 4 * (X[:, 1] > 0.3) * X[:, 2] + 0.3 * X[:, 3]
    y += 0.1 * np.random.default_rng(1).normal(size=1500)
    table = pl.DataFrame(X * [1000, 1, 1, 0.001], list("abcd")).with_columns(y=y)
    result = ss.backtest(table, "y")
    features = result.features
    assert features["feature", "effect"].row(0) == ("a", pytest.approx(3 * X[:, 0].std(), rel=0.05))
    term = features.filter("is_term").row(0, named=True)
    assert result.model.terms_[term["feature"]] == term["weight"]
    assert features["feature"].index_of(term["feature"]) < features["feature"].index_of("d")
    assert term in result.to_dict()["top_features"]
    assert term["feature"] in words(result)
    curve = result.plot("curves").axes[0]
    assert_allclose(curve.lines[-1].get_xydata().T, result.model.curve(curve.get_xlabel()))


def test_experts_have_weights_through_time(words):
    noise = np.random.default_rng(0).normal(size=(3, 300))
    table = numeric(300).select(
        "day", "y", good=pl.col("y") + 0.1 * noise[0], bad=pl.col("y") + noise[1]
    )
    result = ss.backtest(table, "y", time="day", experts="good,bad")
    good, bad = (drawn(result.plot("weights"), name).get_ydata() for name in ("good", "bad"))
    assert_allclose(good + bad, 1)
    assert good[0] < 0.6 < 0.8 < good[-1]
    text = words(result)
    assert "the best simple rule, the mean of experts" in text
    assert "The best expert, chosen in hindsight, had an RMSE" in text


@pytest.mark.parametrize("options", [RIDGE, {"steps": 2, "windows": 50}], ids=["rows", "paths"])
def test_show_gives_recent_figures_and_draws_the_history(options, words, tmp_path, capsys):
    state = tmp_path / "job"
    ss.update(without_labels(numeric(), 119), state, target="y", time="day", **options)
    before = state.read_bytes()
    assert main(["show", str(state), "--json", "--report", str(tmp_path / "r.html")]) == 0
    shown, issued = json.loads(capsys.readouterr().out), ss.history(state).drop_nulls("actual")
    expected = issued.sort("day")[-30:].select(mae=ERROR.abs().mean(), bias=ERROR.mean())
    assert (shown["recent"]["mae"], shown["recent"]["bias"]) == pytest.approx(expected.row(0))
    assert f"(RMSE) {shown['rmse']:.4g}" in words()
    assert "2024-04-29" in words()
    assert main(["show", str(state)]) == 0
    assert re.search("lifetime .*\nlast 30 times", capsys.readouterr().out)
    assert main(["show", str(state), "--report", str(state)]) != 0
    assert state.read_bytes() == before


def test_monthly_errors_are_not_split_by_weekday():
    months = pl.date_range(pl.date(2010, 1, 1), pl.date(2019, 12, 1), "1mo", eager=True)
    result = ss.backtest(numeric().with_columns(day=months), "y", time="day", **RIDGE)
    with pytest.raises(ss.InputError, match="weekday"):
        result.plot("weekday")
