"""What a report says of the log: the verdict, the worst misses and series, and calibration."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from sparsestream.engine.log import BASELINES, forecast_columns, quantile_levels
from sparsestream.evaluation.scores import scores, tally
from sparsestream.report.content import Forecasts

MOST_DRAWN = 4
_MOST_MISSES = 10
_KEY = ["series", "target"]
_ERROR = pl.col("prediction") - pl.col("actual")
_CYCLES = {"hour": pl.col("when").dt.hour(), "weekday": pl.col("when").dt.weekday()}


class Verdict(NamedTuple):
    """The first model against the baseline with the lowest RMSE."""

    rival: str
    ours: float  # RMSE
    theirs: float
    p_value: float | None
    better_mae: str | None  # a baseline that has a lower MAE than the model
    better_model: str | None  # another model that has a lower RMSE

    @property
    def column(self) -> str:
        """The rival's, in the log."""
        return next(column for column, name in BASELINES.items() if name == self.rival)


def simple_rules(overall: pl.DataFrame) -> pl.DataFrame:
    """The baselines' scores, the best first, without the one that needs hindsight."""
    names = [name for name in BASELINES.values() if name != BASELINES["best"]]
    rules = overall.filter(pl.col("model").is_in(names))
    return rules.sort("rmse", nulls_last=True, maintain_order=True)


def verdict(overall: pl.DataFrame, n_models: int) -> Verdict | None:
    main, simple = overall.row(0, named=True), simple_rules(overall).drop_nulls("rmse")
    if simple.is_empty() or main["rmse"] is None:
        return None

    def better(rivals: pl.DataFrame, score: str) -> str | None:
        return next(iter(rivals.filter(pl.col(score) < main[score]).sort(score)["model"]), None)

    rival = simple.row(0, named=True)
    return Verdict(
        rival["model"],
        main["rmse"],
        rival["rmse"],
        rival["dm_p_value"],
        better(simple, "mae"),
        better(overall[1:n_models], "rmse"),
    )


def by(forecasts: Forecasts, keys: list[str], rival: str) -> pl.DataFrame:
    """The first model's scores for each value of the keys, beside those of one baseline."""
    others = [column for column, name in BASELINES.items() if name != rival]
    lines = forecasts.scored.drop(others, strict=False)
    lines = lines.with_columns(**{key: _CYCLES[key] for key in keys if key in _CYCLES})
    sums = tally(lines, forecasts.level, keys)
    both = scores(sums, keys, ["main"])
    theirs = both.filter(model=rival).select(*keys, rival_rmse="rmse", rival_mae="mae")
    own = both.filter(model="main").join(theirs, keys, "left", maintain_order="left")
    ratio = pl.col("rmse") / pl.col("rival_rmse")
    return own.with_columns(ratio=ratio.fill_nan(1.0))


def cycles(forecasts: Forecasts) -> list[str]:
    """Those of step, hour and weekday that vary, and that have a few lines for each value."""
    lines = forecasts.scored
    found = ["step"] * (forecasts.has_paths and lines["step"].n_unique() > 1)
    if lines["when"].dtype.is_temporal():
        times = lines.select("when").unique().sort("when")
        # Months fall on any weekday, which means nothing.
        if len(times) > 1 and times.select(pl.col("when").diff().median()).item().days < 7:
            counts = times.select(**{name: part.n_unique() for name, part in _CYCLES.items()})
            found += [name for name in _CYCLES if 1 < counts[name][0] <= len(times) / 2]
    return found


def worst_first(forecasts: Forecasts, rival: str) -> pl.DataFrame:
    """Each series' scores, by the ratio of its RMSE to the rival's."""
    found = by(forecasts, _KEY, rival)
    return found.sort("ratio", descending=True, nulls_last=True, maintain_order=True)


def drawn(forecasts: Forecasts, ranked: pl.DataFrame | None) -> list[tuple[Forecasts, str]]:
    """The few series to draw, each with the reason: the worst ones and a typical one."""
    if ranked is None:
        keys = forecasts.log.select(_KEY).unique().sort(_KEY).head(MOST_DRAWN).rows()
        chosen = dict.fromkeys(keys, "")
    else:
        keys = ranked.select(_KEY).rows()
        chosen = dict.fromkeys(keys[:MOST_DRAWN], "")
        if len(keys) > MOST_DRAWN:
            chosen = dict(zip(keys, ["the worst", "second worst", "third worst"], strict=False))
            chosen[keys[max(len(keys) // 2, len(chosen))]] = "the median"
    return [(only(forecasts, *key), reason) for key, reason in chosen.items()]


def only(forecasts: Forecasts, series: int, target: int) -> Forecasts:
    return replace(forecasts, log=forecasts.log.filter(series=series, target=target))


def worst_misses(forecasts: Forecasts) -> tuple[list[dict[str, Any]], float | None]:
    """The largest errors, one for each row, and their share of the squared error."""
    lines = forecasts.scored.with_columns(error=_ERROR)
    size = pl.col("error").abs()
    rows = lines.sort(size, descending=True, maintain_order=True)
    if forecasts.has_paths:
        rows = rows.unique([*_KEY, "time"], keep="first", maintain_order=True)
    worst = rows.head(_MOST_MISSES).filter(size > 0)
    total = lines.select(size.pow(2).sum()).item()
    return worst.to_dicts(), worst.select(size.pow(2).sum()).item() / total if total else None


def levels(forecasts: Forecasts) -> dict[str, float]:
    """The log's columns of quantiles, rising, without two of one level."""
    ends = {"lower": (1 - forecasts.level) / 2, "upper": (1 + forecasts.level) / 2}
    named = {round(q, 10): name for name, q in (quantile_levels(forecasts.log) | ends).items()}
    return {named[level]: level for level in sorted(named)}


def calibration(forecasts: Forecasts) -> list[dict[str, Any]]:
    """For each quantile, the shares of the labels that were below it, and not above it."""
    lines, actual = forecasts.scored, pl.col("actual")
    found = [
        lines.select(
            level=level, below=(actual < pl.col(name)).mean(), most=(actual <= pl.col(name)).mean()
        ).row(0, named=True)
        for name, level in levels(forecasts).items()
    ]
    return [shares for shares in found if shares["below"] is not None]


def ahead(forecasts: Forecasts) -> pl.DataFrame:
    """The latest forecast of each row that comes after its series' last label."""
    lines, time = forecasts.main.drop_nulls("prediction"), pl.col("time")
    labelled = time.filter(pl.col("actual").is_not_null()).max().over(_KEY)
    lines = lines.filter(pl.col("actual").is_null(), labelled.is_null() | (time >= labelled))
    if forecasts.has_paths:
        lines = lines.filter(pl.col("origin") == pl.max("origin").over(_KEY))
    columns = ["when", *["step"] * forecasts.has_paths, *forecast_columns(lines)]
    return lines.sort(*_KEY, "time").select(*_KEY, *columns)
