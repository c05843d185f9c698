"""Figures of one series: its forecasts, and what they rest on."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from sparsestream.errors import InputError, option
from sparsestream.report import findings
from sparsestream.report.content import Drivers, Forecasts
from sparsestream.report.drawing import (
    BLUE,
    COLOURS,
    INK,
    MAX_POINTS,
    MUTED,
    NARROW,
    WIDE,
    legend,
    new_figure,
    short,
    time_axis,
)

_INCHES_A_ROW = 0.064  # in a close-up
_MOST_PATHS = 7
_BLUES = LinearSegmentedColormap.from_list("importance", ["#f3f6fb", "#8fb2ea", "#17408b"])


def forecast(one: Forecasts, width: float = WIDE) -> Figure:
    """The forecasts against what happened: all of them if they are many, and the last closely."""
    lines, n_close = one.main.sort("time", maintain_order=True), int(width / _INCHES_A_ROW)
    if one.has_paths:
        lines = lines.filter(pl.col("origin") == pl.max("origin").over("time"))
        n_close = max(n_close, one.log["step"].n_unique())
    is_long = len(lines) > 2 * n_close
    with new_figure(width, 5.1 if is_long else 3.3) as figure:
        *overview, close = figure.subplots(1 + is_long, squeeze=False)[:, 0]
        for whole in overview:
            step = -(-len(lines) // int(MAX_POINTS * width / WIDE))
            runs = lines.group_by(pl.int_range(pl.len()) // step, maintain_order=True)
            means = runs.agg(pl.first("when"), pl.mean("actual", "prediction", "lower", "upper"))
            _draw(whole, means, [means], {"lower": 0.0, "upper": 1.0})
            whole.set_title(f"All {len(lines):,} rows" + f", as averages of {step:,}" * (step > 1))
        if one.has_paths:
            labels, paths = _last_paths(one, n_close)
            close.set_title(f"The last {len(paths)} paths" if len(paths) > 1 else "")
        else:
            labels = lines.tail(n_close) if is_long else lines
            paths = [labels]
            close.set_title(f"The last {n_close} rows" * is_long)
        entries = _draw(close, labels, paths, findings.levels(one))
        for path in paths if one.has_paths else ():
            origin = labels.filter(time=path["origin"][0])["when"].to_numpy()
            for when in origin:
                entries["Origin"] = close.axvline(when, color=MUTED, lw=0.7, ls=":")
        for axes in figure.axes:
            axes.set_ylabel(short(one.name(*one.first), 30))
            time_axis(axes, one, width)
        legend(figure, entries.items())
    return figure


def features(one: Forecasts, width: float = WIDE) -> Figure:
    """How much each leading feature mattered through time, and at the end."""
    influence = _drivers(one).influence
    names = [short(name, 36 if width > NARROW else 20) for name in influence.names]
    places, final = np.arange(len(names)), influence.importance
    top = 1.0 if influence.is_probability else float(final.max()) or 1.0
    what = "Probability" if influence.is_probability else "Scaled weight"
    with new_figure(width, 1.2 + 0.26 * len(names)) as figure:
        if len(influence.rows):
            past, end = figure.subplots(1, 2, width_ratios=(4 if width > NARROW else 2.5, 1))
            history = np.nan_to_num(np.vstack([influence.history, final])).T
            edges, strips = _times(one, [0, *influence.rows]), np.arange(len(names) + 1) - 0.5
            past.pcolormesh(edges, strips, history, cmap=_BLUES, vmin=0, vmax=top, rasterized=True)
            for line in strips:
                past.axhline(line, color="white", lw=3)
            past.set_title(f"{what} through time")
            time_axis(past, one, width)
            end.set_title("At the end")
            end.set_axis_off()
        else:
            past = end = figure.subplots()
            end.set(title=f"{what} at the end", xticks=[])
        past.grid(False)
        past.set_yticks(places, names, color=INK)
        bars = end.barh(places, final, height=0.62, color=_BLUES(0.25 + 0.75 * final / top))
        form = ".0%" if influence.is_probability else ".2g"
        end.bar_label(bars, [format(value, form) for value in final], padding=4)
        end.set_xlim(0, (1.35 if width > NARROW else 2) * top)
        for axes in (past, end):
            axes.set_ylim(len(names) - 0.5, -0.5)
    return figure


def weights(one: Forecasts, width: float = WIDE) -> Figure:
    """Each expert's weight through time. Those that weighed most are named."""
    drivers = _drivers(one)
    if not (experts := drivers.experts):
        raise InputError(f"Only a job with {option('experts')} has weights of experts to plot.")
    when = _times(one, drivers.influence.rows.tolist())
    names = sorted(experts, key=lambda name: -np.nan_to_num(np.abs(experts[name])).mean())
    n_named = len(names) if len(names) <= len(COLOURS) else len(COLOURS) - 1
    with new_figure(width, 3.4) as figure:
        axes, entries = figure.subplots(), []
        for k, name in enumerate(names):
            style: dict[str, Any] = {"color": MUTED, "lw": 0.7, "alpha": 0.5, "zorder": 1}
            style = {"color": COLOURS[k]} if k < n_named else style
            (line,) = axes.plot(when, experts[name], marker="o" * (len(when) == 1), **style)
            entries.append((short(name, 20) if k < n_named else f"{len(names) - k:,} others", line))
        equal = axes.axhline(1 / len(names), color=INK, lw=1, ls="--")
        axes.set_ylabel("Weight")
        time_axis(axes, one, width)
        legend(figure, [*entries[: n_named + 1], ("Equal weights", equal)])
    return figure


def curves(one: Forecasts, width: float = WIDE) -> Figure:
    """How the forecast moves with each leading feature, on one scale."""
    if not (drawn := _drivers(one).curves):
        raise InputError(f"{one.models[0]} has no curves to plot.")
    n_columns = 3 if width > NARROW else 2
    n_rows = -(-len(drawn) // n_columns)
    with new_figure(width, 0.2 + 1.9 * n_rows) as figure:
        grid = figure.subplots(n_rows, n_columns, sharey=True, squeeze=False)
        for axes, (name, (values, effects)) in zip(grid.flat, drawn.items(), strict=False):
            axes.axhline(0, color=MUTED, lw=0.7)
            axes.plot(values, effects, color=BLUE, marker="o" * (len(values) <= 24), ms=3.5)
            axes.set_xlabel(short(name, 32 if width > NARROW else 22), color=INK)
            axes.margins(x=0.04)
            axes.xaxis.set_major_locator(MaxNLocator(n_columns + 1, integer=len(values) <= 24))
        for axes in grid.flat[len(drawn) :]:
            axes.set_axis_off()
        for axes in grid[:, 0]:
            axes.set_ylabel("Effect")
    return figure


def _drivers(one: Forecasts) -> Drivers:
    if (drivers := one.drivers(*one.first)) is None:
        raise InputError(f"{one.models[0]} gives no weights to plot.")
    return drivers


def _times(one: Forecasts, rows: list[int]) -> NDArray[Any]:
    """Those of some rows of the series, and of its last."""
    when = one.main["when"].sort().to_numpy()
    return when[np.minimum([*rows, len(when)], len(when) - 1)]


def _last_paths(one: Forecasts, n_rows: int) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
    """The latest paths that do not overlap and fit in so many rows, and the labels around them."""
    spans = one.main.group_by("origin").agg(start=pl.min("time"), end=pl.max("time"))
    paths: list[pl.DataFrame] = []
    length, free = one.log["step"].n_unique(), np.inf
    for origin, start, end in spans.sort("origin", descending=True).iter_rows():
        if end < free:
            paths.append(one.main.filter(origin=origin).sort("step"))
            free = start
        if len(paths) >= min(_MOST_PATHS, n_rows // length):
            break
    labels, time = one.labels(*one.first), pl.col("time")
    n_before = max(length, min(n_rows - len(paths) * length, max(n_rows // 3, 3 * length)))
    before = labels.filter(time <= paths[-1]["origin"][0]).tail(n_before)
    after = labels.filter(time > paths[-1]["origin"][0], time <= paths[0]["time"][-1])
    return pl.concat([before, after]), paths


def _draw(
    axes: Axes, labels: pl.DataFrame, paths: list[pl.DataFrame], levels: dict[str, float]
) -> dict[str, Any]:
    """Quantiles are paired from the outside in, as bands. Returns the entries of a legend."""
    names, is_dense = list(levels), len(labels) > 300
    bands = list(zip(names[: len(names) // 2], names[::-1], strict=False))
    # A label between two gaps has no line, so each has a dot.
    dots: dict[str, Any] = {"marker": "o", "ms": 1.0 if is_dense else 2.5, "mew": 0}
    when, actual = labels["when"].to_numpy(), labels["actual"].to_numpy()
    entries: dict[str, Any] = {"Actual": axes.plot(when, actual, color=INK, lw=0.8, **dots)[0]}
    for path in paths:
        when, made = path["when"].to_numpy(), path["prediction"].to_numpy()
        is_lone = len(path) == 1
        (entries["Forecast"],) = axes.plot(
            when, made, color=BLUE, lw=1.0 if is_dense else 1.5, marker="o" * is_lone, ms=4
        )
        for k, (low, high) in enumerate(bands):
            edges = when, path[low].to_numpy(), path[high].to_numpy()
            shade = 0.14 + 0.3 * k / max(len(bands), 2)
            colour = tuple(1 - shade * (1 - np.array([0.145, 0.388, 0.788])))
            band = (
                axes.vlines(*edges, color=colour, lw=8, zorder=0.6)
                if is_lone
                else axes.fill_between(*edges, color=colour, lw=0, zorder=0.6)
            )
            if k in (0, len(bands) - 1):
                entries[f"{100 * levels[low]:g}% to {100 * levels[high]:g}%"] = band
        if len(names) % 2:
            middle = names[len(bands)]
            (line,) = axes.plot(when, path[middle].to_numpy(), color=BLUE, lw=0.9, ls="--")
            entries[f"{100 * levels[middle]:g}% quantile"] = line
    lines = pl.concat(paths)
    ends = lines.select(pl.col(names[0], names[-1])).to_numpy().ravel()
    if len(ends := ends[np.isfinite(ends)]) and "origin" not in lines.columns:
        ends = np.quantile(ends, [0.02, 0.98])  # the first intervals may be very wide
    values = np.concatenate([actual, lines["prediction"].to_numpy(), ends])
    if len(values := values[np.isfinite(values)]):
        margin = 0.05 * (np.ptp(values) or abs(values[0]) or 1.0)
        axes.set_ylim(values.min() - margin, values.max() + margin)
    return entries
