"""A backtest's result as the plain arrays and tables that `report` draws."""

from __future__ import annotations

from pathlib import PurePath
from typing import Any

import numpy as np
import polars as pl

from sparsestream.engine.log import BASELINES, ForecastLog
from sparsestream.engine.series import Series
from sparsestream.errors import InputError, suggestion
from sparsestream.evaluation.scores import Start, is_scorable
from sparsestream.jobs.job import Job
from sparsestream.report import content
from sparsestream.timeline.clock import as_datetimes

_SHOWN_FEATURES = 12


def series(
    job: Job,
    log: ForecastLog,
    start: Start,
    ended: dict[int, Series],
    target: str | None,
    group: object,
    most: int,
) -> list[content.Series]:
    """The first series that are of this target and this group, where those are given."""
    targets = job.spec.targets
    if target is not None:
        if target not in targets:
            raise InputError(f"There is no target {target!r}.{suggestion(target, targets)}")
        log = log.filter(target=targets.index(target))
    if group is not None:
        log = log.filter(series=job.groups.find(group))
    wanted = log.select("series", "target").unique().sort(pl.all()).head(most)
    return [
        _series(job, log.filter(series=number, target=k), start, ended.get(number))
        for number, k in wanted.iter_rows()
    ]


def _series(job: Job, log: ForecastLog, start: Start, ended: Series | None) -> content.Series:
    by_model = log.sort("model", "number", maintain_order=True).partition_by("model")
    first, spec = by_model[0], job.spec
    target, time = first["target"][0], (first["time"] + first["offset"]).to_numpy()
    return content.Series(
        name=spec.targets[target] + f", {job.groups.name(first['series'][0])}" * bool(spec.group),
        actual=first["actual"].to_numpy(),
        forecasts={
            name: part["prediction"].to_numpy()
            for name, part in zip(job.model_names, by_model, strict=True)
        },
        baselines={
            name: first[c].to_numpy() for c, name in BASELINES.items() if c in first.columns
        },
        lower=first["lower"].to_numpy(),
        upper=first["upper"].to_numpy(),
        level=spec.level,
        time=as_datetimes(time).to_numpy()
        if job.schema.clock.has_dates
        else time
        if spec.time
        else None,
        scored=first.select(is_scorable() & start.is_reached()).to_series().to_numpy(),
        influence=_influence(ended, target) if ended else None,
    )


def _influence(series: Series, target: int) -> content.Influence | None:
    """The features that lead at the end, and those that led for long before."""
    main, n_rows = series.main, series.cursor.n_rows
    if (influence := main.influence(target)) is None:
        return None
    importance, weights = influence
    trace = [*main.tracks[target].trace, main.snapshot(target, n_rows - 1)]
    snapshots = list({snapshot.row: snapshot for snapshot in trace if snapshot}.values())
    rows = np.array([snapshot.row for snapshot in snapshots])
    noted = np.unique(np.concatenate([snapshot.features for snapshot in snapshots]))
    history = np.zeros((len(rows), len(noted)))
    for line, snapshot in zip(history, snapshots, strict=True):
        line[np.searchsorted(noted, snapshot.features)] = snapshot.importance
    lasting = np.diff(rows, prepend=-1) @ history / n_rows
    top = np.argsort(-(importance[noted] + lasting), kind="stable")[:_SHOWN_FEATURES]
    shown = noted[top]
    names = [str(main.dictionary.names[j]) for j in shown.tolist()]
    return content.Influence(
        names,
        importance[shown],
        weights[shown],
        hasattr(type(main.model), "inclusion_"),
        rows,
        history[:, top],
    )


def report(result: Any, drawn: list[content.Series]) -> content.Report:
    job = result.job
    targets, grouped = job.spec.targets, bool(job.spec.group)
    scores = [
        content.Score(
            line["model"],
            line["rmse"],
            line["mae"],
            is_baseline=line["model"] not in job.model_names,
            p_value=line.get("dm_p_value"),
        )
        for line in result.scores.iter_rows(named=True)
    ]
    counts = {
        "Rows": result.rows,
        "Features": result.n_features,
        "Steps ahead": job.spec.horizon,
        **({"Groups": len(job.groups)} if grouped else {}),
    }
    subject = targets[0] if len(targets) == 1 else f"{len(targets)} targets"
    failures = [f"Group {group!r} was left out. {why}" for group, why in result.failed.items()]
    return content.Report(
        title=f"{subject}, from {PurePath(result.source).name}",
        scores=scores,
        series=drawn,
        facts={name: f"{count:,}" for name, count in counts.items()},
        notes=[*result.notes, *failures],
        left_out=result.left_out,
        breakdown=result.breakdown if grouped or len(targets) > 1 else None,
    )
