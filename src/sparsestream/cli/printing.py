"""Results go to standard output; progress and notes go to standard error."""

from __future__ import annotations

import json
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import polars as pl
from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table

from sparsestream.core.kernel import on_first_compilation
from sparsestream.jobs.frames import plain_rows
from sparsestream.jobs.options import flag, spelled
from sparsestream.jobs.selection import top_features
from sparsestream.jobs.wording import counted, listed

if TYPE_CHECKING:
    from sparsestream.jobs.explain import Explanation
    from sparsestream.jobs.forecast import Forecast
    from sparsestream.jobs.history import Undone
    from sparsestream.jobs.result import Backtest
    from sparsestream.jobs.update import Update

_MOST_LINES = 30
_MOST_FORECASTS = 48
_LOG_SECONDS = 10  # between lines of progress, where standard error is not a terminal
_HEADINGS = {
    "rmse": "RMSE",
    "mae": "MAE",
    "mase": "MASE",
    "naive_rmse": "RMSE of the\nbest baseline",
    "skill_vs_running_mean": "skill vs\nmean",
    "skill_vs_last_value": "skill vs\nlast",
    "skill_vs_seasonal_naive": "skill vs\nseasonal",
    "skill_vs_mean_of_experts": "skill vs\nexperts",
    "skill_vs_best_expert": "skill vs\nbest",
    "dm_p_value": "DM\np-value",
}
_SHARES = ("skill", "coverage", "inclusion")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def note(text: str) -> None:
    print(_inert(text), file=sys.stderr)


@contextmanager
def working() -> Iterator[Callable[[float], None]]:
    """Say when kernels compile, and yield a function that shows the share of the work done."""
    console = Console(stderr=True)
    logged = time.monotonic()
    with (
        on_first_compilation(lambda: note("Compiling for this machine; later runs skip this.")),
        Progress(console=console, transient=True, disable=not console.is_terminal) as bar,
    ):
        task = bar.add_task("Forecasting", total=1.0, visible=False)

        def show(share: float) -> None:
            nonlocal logged
            bar.update(task, completed=share, visible=True)
            if not console.is_terminal and time.monotonic() > logged + _LOG_SECONDS:
                logged = time.monotonic()
                note(f"{share:.0%} done")

        yield show


def backtest(result: Backtest, as_json: bool) -> None:
    _remarks(result.notes, result.left_out, [], result.failed)
    if as_json:
        _json(result.to_dict())
        return
    job = result.job
    sizes = [counted(result.rows, "row"), counted(result.n_features, "feature")]
    sizes += [counted(len(job.groups) - len(result.failed), "group")] * bool(job.spec.group)
    title = f"{listed(job.spec.targets, 3)}: {', '.join(sizes)}"
    unshown = ["scored", "dm_statistic"]
    scores = result.scores.rename({"coverage": f"coverage\nof {job.spec.level * 100:g}%"})
    table(scores.drop(unshown, strict=False), f"{title}; {result.scores['scored'][0]:,} scored")
    ours = pl.col("model").is_in(job.model_names)
    unshown += ["model"] * (len(job.model_names) == 1)
    if result.by_step is not None and result.by_step["step"].n_unique() > 1:
        table(result.by_step.filter(ours).drop(unshown, strict=False), "By step", _MOST_LINES)
    by_series = result.breakdown.filter(ours)
    if several := len(by_series) > len(job.model_names):
        table(by_series.drop(unshown, strict=False), "By series", _MOST_LINES)
    _features(top_features(result.features), averaged=several)


def update(result: Update, as_json: bool) -> None:
    _remarks(result.notes, result.left_out, result.warnings, result.failed)
    if as_json:
        _json(result.to_dict())
        return
    print(f"{result}{'' if result.rmse is None else f' RMSE {_number(result.rmse)}.'}")
    _forecasts(result.forecasts)


def forecast(result: Forecast, as_json: bool) -> None:
    _remarks(result.notes, result.left_out, result.warnings, result.failed)
    if as_json:
        _json(result.to_dict())
    else:
        _forecasts(result.forecasts)


def demo(tested: Backtest, ahead: Forecast, as_json: bool) -> None:
    from sparsestream.experiments.demo import SALES_STORY, STORY

    if as_json:
        _json(tested.to_dict() | {"forecasts": plain_rows(ahead.forecasts)})
        return
    note(STORY)
    backtest(tested, as_json)
    note(f"\n{SALES_STORY}")
    forecast(ahead, as_json)


def history(issued: pl.DataFrame, as_json: bool) -> None:
    if as_json:
        _json({"forecasts": plain_rows(issued)})
    else:
        _last_lines(
            issued.with_columns(pl.col("issued").dt.to_string("%F %T UTC")), "Issued forecasts"
        )


def explanation(result: Explanation, as_json: bool) -> None:
    if as_json:
        _json(result.to_dict())
        return
    lines = [line for line in (result.previous, result.forecast) if line]
    title = "The forecast, under the one before" if result.previous else "The forecast"
    table(pl.DataFrame(lines), title, digits=7)
    unshown = () if result.previous else ("previous", "change")
    table(result.contributions.drop(unshown), "Its parts, by column", _MOST_LINES, digits=5)
    if len(result.features) > len(result.contributions):
        features = result.features.drop("column", *unshown)
        table(features, "Its parts, by feature and term", _MOST_LINES // 2, digits=5)


def undone(result: Undone, as_json: bool) -> None:
    if as_json:
        _json(vars(result))
    else:
        print(_inert(str(result)))


def _forecasts(forecasts: pl.DataFrame) -> None:
    if len(forecasts):
        _last_lines(forecasts.drop(pl.selectors.matches("^actual(_|$)")), "Forecasts")


def _last_lines(frame: pl.DataFrame, title: str) -> None:
    if "target" in frame.columns and frame["target"].n_unique() == 1:
        title, frame = f"{title} of {frame['target'][0]!r}", frame.drop("target")
    if len(frame) > _MOST_FORECASTS:
        title += f", the last {_MOST_FORECASTS} of {len(frame):,}; --predictions writes them all"
    table(frame.tail(_MOST_FORECASTS), title, digits=7)


def state(description: dict[str, Any], as_json: bool) -> None:
    if as_json:
        _json(description)
        return
    facts = dict(description)
    features = facts.pop("top_features", [])
    recent = facts.pop("recent", None)
    for text in facts.pop("warnings", []):
        note(f"Warning: {text}")
    if recent:
        lifetime = {name: facts.pop(name) for name in recent if name != "times"}
        spans = [
            {"span": "lifetime", **lifetime},
            recent | {"span": f"last {counted(recent['times'], 'time')}"},
        ]
    if options := facts.get("options"):
        facts["options"] = " ".join(
            flag(name) + ("" if value is True else f" {spelled(value)}")
            for name, value in options.items()
        )
    pairs({name.replace("_", " "): value for name, value in facts.items() if value is not None})
    if recent:
        table(pl.DataFrame(spans).drop("times"), "Scores of the issued forecasts")
    _features(pl.DataFrame(features), averaged=bool(facts.get("groups")))


def pairs(values: Mapping[str, object]) -> None:
    width = max(map(len, values), default=0)
    for name, value in values.items():
        print(_inert(f"{name:<{width}}  {_number(value, 7) if type(value) is float else value}"))


def table(frame: pl.DataFrame, title: str, most: int | None = None, digits: int = 4) -> None:
    """Print a frame without cutting a cell short, and without reading its text as markup."""
    columns = [
        Column(
            _inert(_HEADINGS.get(name, name)),
            justify="right" if dtype.is_numeric() else "left",
            no_wrap=True,
        )
        for name, dtype in frame.schema.items()
    ]
    drawn = Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1)
    )
    for line in frame.slice(0, most).iter_rows(named=True):
        drawn.add_row(*(_cell(name, value, digits) for name, value in line.items()))
    print(f"\n{_inert(title)}\n")
    Console(markup=False, emoji=False, highlight=False, width=10_000).print(drawn)
    if most is not None and len(frame) > most:
        print(f"and {len(frame) - most:,} more, which --json lists")


def _features(features: pl.DataFrame, averaged: bool) -> None:
    if len(features):
        features = features.drop("is_term")
        shown = features.drop(column.name for column in features if not column.count())
        table(shown, f"Top features{', averaged over the series' * averaged}")


def _remarks(
    notes: list[str], left_out: dict[str, str], warnings: list[str], failed: dict[str, str]
) -> None:
    for text in notes:
        note(text)
    for reason in dict.fromkeys(left_out.values()):
        note(
            f"Left out {listed([name for name in left_out if left_out[name] == reason])}: {reason}."
        )
    for text in warnings:
        note(f"Warning: {text}")
    for group, reason in failed.items():
        note(f"Warning: group {group!r} failed and was left out. {reason}")


def _json(value: dict[str, Any]) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def _cell(column: str, value: object, digits: int) -> str:
    if isinstance(value, float):
        is_share = column.startswith(_SHARES) and abs(value) < 100
        return f"{value:.3f}" if is_share else _number(value, digits)
    return "" if value is None else _inert(str(value))


def _number(value: float, digits: int = 4) -> str:
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e12 else f"{value:.{digits}g}"


def _inert(text: str) -> str:
    """A name from a file must not steer the terminal."""
    return _CONTROL.sub("?", text)
