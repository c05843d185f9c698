"""Rows that a job had under release 0.1.0, which kept their keys and labels but not their cells."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from sparsestream.core.arrays import Array, Flags, Indices
from sparsestream.engine.inherited import observations, waiting_labels
from sparsestream.engine.log import Lines
from sparsestream.errors import InputError, RowError
from sparsestream.jobs.feeding import Feeding
from sparsestream.jobs.job import Job
from sparsestream.state.job_file import LEDGER, JobFile
from sparsestream.timeline.observations import Observations, is_empty, joined, positions
from sparsestream.timeline.spec import LOG_DIFF, Spec

Plain = dict[str, Any]

TROUBLES = {
    "changed": "changed a label from before the upgrade from 0.1.0. The first one stands.",
    "expired": "brought a label whose forecast had expired under 0.1.0. It was not learnt.",
    "unplaced": "is earlier than rows from before the upgrade from 0.1.0. It was left out.",
}


@dataclass
class EarlierRows:
    """Sets such rows apart from the others in a table, and takes the labels that they awaited."""

    file: JobFile
    feeding: Feeding
    lines: list[Lines] = field(default_factory=list)  # of the forecasts that 0.1.0 left waiting
    relabelled: set[int] = field(default_factory=set)  # the series that must start again

    def take_zone(self) -> None:
        """0.1.0 kept no time zone. The first table after it says what the local times were."""
        file, job = self.file, self.feeding.job
        if not (file.number == 2 and job.schema.clock.zone and file.ledger_ends()):
            return
        parts = earlier_times(file, job)
        if rows := file.observations(np.full(len(job.groups), -np.inf)):
            parts.append(replace(rows, offsets=job.schema.clock.offsets(rows.times)))
            file.add_observations(parts[-1])
        job.lay_grid(joined(parts))

    def sort_out(self, rows: Observations) -> tuple[Observations, dict[str, Flags]]:
        """The rows, and which are "earlier", "repeated", or in one of the `TROUBLES`."""
        spec, ends = self.feeding.job.spec, self.file.ledger_ends()
        kinds = {kind: np.zeros(len(rows), bool) for kind in ("earlier", "repeated", *TROUBLES)}
        if not ends:
            return rows, kinds
        times = rows.times.copy()
        for series, own in replace(rows, rows=np.arange(len(rows))).by_series():
            if series in self.feeding.failed or series not in ends:
                continue
            if len(own := own[own.times <= ends[series]] if spec.time else own):
                ledger, places = self.file.inherited(LEDGER, series), own.rows
                found = _find(_keys(own, spec), ledger["keys"])
                if not spec.time:  # a row keeps its place in the order of arrival
                    times[places[found >= 0]] = found[found >= 0]
                own = replace(own, rows=rows.rows[places], times=times[places])
                for kind, which in self._compare(own[found >= 0], found[found >= 0], ledger):
                    kinds[kind][places[found >= 0]] = which
                kinds["unplaced"][places] = (found < 0) & spec.looks_back & bool(spec.time)
                kinds["earlier"][places] = (found >= 0) | kinds["unplaced"][places]
        return replace(rows, times=times), kinds

    def _compare(self, rows: Observations, found: Indices, ledger: Plain) -> list[Any]:
        if not len(rows):
            return []
        series, spec = int(rows.series[0]), self.feeding.job.spec
        try:
            taken = self._take_labels(rows, ledger["keys"][found], ledger["waiting"])
            is_filled = spec.looks_back and self._fill(rows, ledger["keys"][found], ledger["rows"])
        except InputError as error:
            self.feeding.fail(series, error)
            return []
        given, recorded = (
            _fingerprints(rows.values[:, : len(spec.targets)]),
            ledger["labels"][found],
        )
        brought = ~np.isnan(given) & np.isnan(recorded)
        changed = ~np.isnan(given + recorded) & ~np.isclose(given, recorded, 1e-12, 0)
        if is_filled or (brought | taken).any():
            ledger["labels"][found[brought]] = given[brought]
            self.file.put_ledger(series, ledger)
        if is_filled or taken.any():
            self.relabelled.add(series)
        repeated = ~(brought | taken | changed)
        return [("changed", changed), ("expired", brought & ~taken), ("repeated", repeated)]

    def _take_labels(self, rows: Observations, keys: Indices, waiting: Plain) -> Flags:
        """Enter awaited labels in ``waiting``, and say which rows brought one."""
        job, places = self.feeding.job, _find(keys, waiting["keys"])
        taken, rows, at = places >= 0, rows[places >= 0], places[places >= 0]
        if not len(rows):
            return taken
        weights = np.where(np.isnan(rows.weights), waiting["weights"][at], rows.weights)
        job.schema.check(replace(rows, weights=weights))
        levels = _levels(rows, job.spec)
        comes = waiting["is_open"][at] & np.isnan(waiting["levels"][at]) & ~np.isnan(levels)
        waiting["levels"][at] = np.where(comes, levels, waiting["levels"][at])
        taken[taken] = brings = comes.any(axis=1)
        waiting["weights"][at[brings]] = weights[brings]
        self.lines.append(waiting_lines(waiting, at, rows))
        return taken

    def _fill(self, rows: Observations, keys: Indices, last: Plain) -> bool:
        """Fill empty cells of the last rows, which later lags read. Say whether any was."""
        schema, places = self.feeding.job.schema, _find(keys, last["keys"])
        rows, at, n_last = rows[places >= 0], places[places >= 0], len(last["keys"])
        if not len(rows):
            return False
        schema.check(replace(rows, weights=np.ones(len(rows))))
        is_filled = False
        for j, name in enumerate(schema.columns):
            given: Any = rows.text.get(j, rows.values[:, j])
            if j in rows.text:
                kept = last["text"].setdefault(name, np.full(n_last, None))
                fills = is_empty(kept[at]) & ~is_empty(given)
            else:
                kept = last["numbers"].setdefault(name, np.full(n_last, np.nan))
                fills = np.isnan(kept[at]) & ~np.isnan(given)
            kept[at[fills]] = given[fills]
            is_filled |= bool(fills.any())
        return is_filled


def waiting_lines(waiting: Plain, at: Indices, rows: Observations) -> Lines:
    """The log's lines for ``rows``, which wait at those places, with the forecasts of 0.1.0."""
    forecasts = waiting["forecasts"][at]
    is_open = np.broadcast_to(waiting["is_open"][at][..., None], forecasts.shape[:3])
    row, target, model = is_open.nonzero()
    none = np.full(len(row), -1)
    return {
        "series": rows.series[row],
        "target": target.astype(np.int32),
        "model": model.astype(np.int32),
        "time": rows.times[row],
        "offset": rows.offsets[row],
        **{f"id{j}": ids[row] for j, ids in enumerate(rows.ids.T)},
        "row": rows.rows[row],
        **dict.fromkeys(("number", "absurd", "missed"), none),
        "actual": waiting_labels(waiting)[at[row], target],
        "informed": np.ones(len(row), bool),
        **dict(zip(("prediction", "lower", "upper"), forecasts[is_open].T, strict=True)),
    }


def earlier_times(file: JobFile, job: Job) -> list[Observations]:
    """Empty rows at the earlier times that are known, from which to infer the grid."""
    stored = {series: file.inherited(LEDGER, series)["times"] for series in file.ledger_ends()}
    return [
        replace(
            observations({"times": times}, series, job.schema), values=np.zeros((len(times), 0))
        )
        for series, times in stored.items()
    ]


def earlier_sums(file: JobFile, level: float) -> list[pl.DataFrame]:
    """The errors of the forecasts that 0.1.0 scored, as `tally` sums them."""
    totals = [file.inherited(LEDGER, series)["totals"] for series in file.ledger_ends()]
    sums = [
        {
            "model": 0,
            **dict.fromkeys(("error", "scaled", "n_scaled", "pinball", "n_pinball"), 0),
            "scored": own["rows"],
            "absolute": own["absolute_error"],
            "squared": own["squared_error"],
            "covered": own["covered"] * (own["level"] == level),
            "n_covered": own["intervals"] * (own["level"] == level),
        }
        for own in totals
    ]
    return [pl.DataFrame(sums)] if sums else []


def _levels(rows: Observations, spec: Spec) -> Array:
    """The labels, with logarithms where those were asked for."""
    levels = rows.values[:, : len(spec.targets)].copy()
    for name, cells in zip(spec.targets, levels.T, strict=True):
        if spec.change_of(name) == LOG_DIFF:
            for i in np.flatnonzero(cells <= 0):
                raise RowError(int(rows.rows[i]), name, f"{cells[i]:g} has no logarithm.")
            np.log(cells, out=cells)
    return levels


def _keys(rows: Observations, spec: Spec) -> Indices:
    """As 0.1.0 made them: the time's bits, mixed with a hash of the ids."""
    keys = (rows.times + 0.0 if spec.time else np.zeros(len(rows))).view(np.int64)
    if not spec.id:
        return keys
    names = (" / ".join(ids).encode() for ids in rows.ids.tolist())
    hashes = b"".join(hashlib.blake2b(name, digest_size=8).digest() for name in names)
    mixed: Indices = keys ^ np.frombuffer(hashes, "<i8")
    return mixed


def _fingerprints(labels: Array) -> Array:
    """As 0.1.0 made them: the label if there is one target, and NaN if any is missing."""
    mixed: Array = (labels * np.exp(np.sin(np.arange(labels.shape[1])))).sum(axis=1)
    return mixed


def _find(keys: Indices, among: Indices) -> Indices:
    return positions(pl.DataFrame({"key": keys}), pl.DataFrame({"key": among}))
