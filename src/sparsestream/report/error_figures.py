"""Figures of the errors, of one series or of many together."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter

from sparsestream.engine.log import BASELINES
from sparsestream.report import findings
from sparsestream.report.content import Forecasts
from sparsestream.report.drawing import (
    BLUE,
    COLOURS,
    INK,
    MAX_POINTS,
    MUTED,
    NARROW,
    ORANGE,
    RED,
    WIDE,
    legend,
    new_figure,
    short,
    time_axis,
)

_DASHES: tuple[Any, ...] = ("--", ":", "-.", (0, (6, 2)), (0, (1, 3)))
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_FARTHEST_RATIO = 8


def loss(forecasts: Forecasts, width: float = WIDE) -> Figure:
    """Each model's and baseline's squared error, summed over the scored lines so far."""
    scored = forecasts.log.filter("scored")
    made = [(short(name), k, "prediction") for k, name in enumerate(forecasts.models)]
    made += [(name, 0, column) for column, name in BASELINES.items() if column in scored.columns]
    with new_figure(width, 3.2) as figure:
        axes, lines, totals = figure.subplots(), [], []
        for k, (_, model, column) in enumerate(made):
            losses = (pl.col(column) - pl.col("actual")).pow(2).sum().alias("loss")
            by_time = scored.filter(model=model).group_by("when").agg(losses).sort("when")
            summed = _thinned(by_time.with_columns(pl.cum_sum("loss")))
            style: dict[str, Any] = {"color": COLOURS[k % len(COLOURS)], "lw": 1.4 if k else 2.2}
            if column != "prediction":
                style = {"color": MUTED, "ls": _DASHES[(k - len(forecasts.models)) % len(_DASHES)]}
            style["marker"] = "o" * (len(summed) == 1)
            lines += axes.plot(summed["when"].to_numpy(), summed["loss"].to_numpy(), **style)
            totals.append(float(by_time["loss"].sum()))
        # A hopeless forecast would flatten the others: let it leave by the top.
        ceiling = 3 * max(totals[0], min(totals[1:], default=0.0)) or np.inf
        axes.set_ylim(0, ceiling if ceiling < max(totals) else None)
        axes.set_ylabel("Squared error so far")
        time_axis(axes, forecasts, width)
        names = [
            name + " (off the top)" * (total > ceiling)
            for (name, *_), total in zip(made, totals, strict=True)
        ]
        legend(figure, zip(names, lines, strict=True))
    return figure


def coverage(forecasts: Forecasts, width: float = WIDE) -> Figure:
    """The share of recent labels that fell inside their interval, against the share promised."""
    inside = pl.col("actual").is_between("lower", "upper")
    lines = forecasts.scored.select("when", inside=inside).drop_nulls()
    times = lines.group_by("when").agg(pl.sum("inside"), n=pl.len()).sort("when")
    window = max(1, min(len(times), max(len(times) // 10, 50 * len(times) // max(len(lines), 1))))
    moving = pl.col("inside").rolling_sum(window) / pl.col("n").rolling_sum(window)
    shares, level = _thinned(times.select("when", share=moving).drop_nulls()), forecasts.level
    chance = 2 * np.sqrt(level * (1 - level) * max(len(times), 1) / window / max(len(lines), 1))
    with new_figure(width, 2.7) as figure:
        axes, values = figure.subplots(), shares["share"].to_numpy()
        marker = "o" * (len(values) == 1)
        (line,) = axes.plot(shares["when"].to_numpy(), values, color=BLUE, marker=marker)
        entries: dict[str, Any] = {f"Held, of the last {window:,} times": line}
        entries["Promised"] = axes.axhline(level, color=INK, lw=1, ls="--")
        if not forecasts.has_paths:  # the steps of a path miss together
            span = level - chance, min(level + chance, 1)
            entries["Range due to chance"] = axes.axhspan(*span, color=MUTED, alpha=0.12, lw=0)
        axes.set_ylim(max(0, values.min(initial=level - max(2 * chance, 0.05)) - 0.02), 1.005)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        time_axis(axes, forecasts, width)
        legend(figure, entries.items())
    return figure


def errors_by(forecasts: Forecasts, key: str, rival: str) -> Figure:
    """MAE and bias for each step, hour or weekday, beside a baseline's MAE."""
    found = findings.by(forecasts, [key], rival)
    with new_figure(NARROW, 2.8) as figure:
        axes, places = figure.subplots(), found[key].to_numpy()
        dots: dict[str, Any] = {"marker": "o" * (len(places) <= 24), "ms": 3}
        entries = {
            "MAE": axes.plot(places, found["mae"], color=BLUE, lw=2, **dots)[0],
            "Bias": axes.plot(places, found["bias"], color=ORANGE, **dots)[0],
            f"MAE of {rival}": axes.plot(places, found["rival_mae"], color=MUTED, ls="--")[0],
        }
        axes.axhline(0, color=MUTED, lw=0.7)
        axes.margins(x=0.03)
        axes.set_xlabel({"step": "Steps ahead", "hour": "Hour of the day"}.get(key, "Weekday"))
        axes.xaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 3, 6, 10], integer=True))
        if key == "weekday":
            axes.set_xticks(places, [_WEEKDAYS[day - 1] for day in places])
        figure.legend(entries.values(), entries, loc="outside upper left", ncols=3, columnspacing=1)
    return figure


def reliability(forecasts: Forecasts) -> Figure:
    """The mean label against the mean forecast, for each tenth of the forecasts by size."""
    lines = forecasts.scored
    n_bins = min(10, max(len(lines) // 10, 1))
    tenth = (pl.col("prediction").rank("min").cast(pl.Int64) - 1) * n_bins // pl.len()
    means = lines.group_by(bin=tenth).agg(pl.mean("prediction", "actual")).sort("bin")
    with new_figure(NARROW, 2.8) as figure:
        axes, made = figure.subplots(), means["prediction"].to_numpy()
        entries = {
            "Mean actual": axes.plot(made, means["actual"], color=BLUE, marker="o", ms=4)[0],
            "No bias": axes.plot(made, made, color=MUTED, ls="--", zorder=1)[0],
        }
        axes.margins(x=0.03)
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.set_xlabel("Mean forecast, in groups by size")
        legend(figure, entries.items())
    return figure


def skill(ranked: pl.DataFrame, rival: str, width: float = WIDE) -> Figure:
    """How many series have each ratio of RMSE to the rival's."""
    ratios = ranked["ratio"].drop_nulls().to_numpy().clip(1 / _FARTHEST_RATIO, _FARTHEST_RATIO)
    reach = 2.0 ** np.ceil(np.abs(np.log2(ratios)).max(initial=0.5))
    edges = np.geomspace(1 / reach, reach, 41)
    with new_figure(width, 2.6) as figure:
        axes, entries = figure.subplots(), {}
        sides = {"Better": (ratios < 1, BLUE), "No better": (ratios >= 1, RED)}
        for name, (which, colour) in sides.items():
            bars: Any = axes.hist(ratios[which], edges.tolist(), color=colour, rwidth=0.9)[2]
            entries[f"{name}: {which.sum():,} series"] = bars[0]
        axes.axvline(1, color=INK, lw=1)
        axes.set_xscale("log")
        ticks = [t for t in (1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8) if 1 / reach <= t <= reach]
        axes.set_xticks(ticks, [f"{t:g}" for t in ticks])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.set(xlabel=f"RMSE over that of the {rival}", ylabel="Series")
        legend(figure, entries.items())
    return figure


def _thinned(frame: pl.DataFrame) -> pl.DataFrame:
    """Evenly spaced lines, with the first and the last."""
    return frame[np.linspace(0, len(frame) - 1, min(len(frame), MAX_POINTS)).astype(int)]
