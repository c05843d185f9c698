"""A table's rows into a daily job's observations: which are new, and which are revisions."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from sparsestream.core.arrays import Flags, Indices
from sparsestream.engine.series import Status
from sparsestream.errors import InputError, RowError, option
from sparsestream.jobs.earlier_rows import TROUBLES, EarlierRows, earlier_times
from sparsestream.jobs.feeding import Feeding
from sparsestream.jobs.saved import everything, nothing
from sparsestream.jobs.wording import listed
from sparsestream.state.job_file import JobFile
from sparsestream.timeline.inference import Span, leaps
from sparsestream.timeline.observations import (
    Observations,
    Revision,
    joined,
    no_observations,
    positions,
    revise,
)

_FEW_SHARED = 0.2  # of the job's columns: a table with no more is likely another job's
_REVISIONS = {
    "label": "revised a label that was given before",
    "feature": "revised a feature that was given before",
    "late": "came after later rows of its series",
}
_LEAP = (
    "comes after a long gap in the job's times. If its time is mistyped, undo this update, or "
    "later rows will count as late."
)


@dataclass
class Intake:
    """Run it to store what a table changes. Its fields then say what that was."""

    file: JobFile
    feeding: Feeding
    before: list[Status]  # by series
    sources: list[str]  # the job's feature columns before
    shown: pl.DataFrame = field(default_factory=pl.DataFrame)  # each row's keys, as given
    keys: pl.DataFrame = field(default_factory=pl.DataFrame)  # and as `Observations` has them
    since: dict[int, float] = field(default_factory=dict)  # each series' first changed time
    open_series: set[int] = field(default_factory=set)  # those with an unlabelled row in the table
    new_rows: list[Indices] = field(default_factory=lambda: [np.zeros(0, np.int64)])
    counts: Counter[str] = field(default_factory=Counter)
    first_rows: dict[str, int] = field(default_factory=dict)  # of each kind of revision

    def __post_init__(self) -> None:
        self.earlier = EarlierRows(self.file, self.feeding)

    def run(self) -> None:
        feeding, job, had = self.feeding, self.feeding.job, self._span()
        shown, keys, reached = list[pl.DataFrame](), list[pl.DataFrame](), had
        for chunk in feeding.chunks(streamed=True, had=had):
            rows = self._with_earlier_ids(chunk.rows) if job.spec.id else chunk.rows
            if not shown:
                self.earlier.take_zone()
            rows, kinds = self.earlier.sort_out(rows)
            if reached and job.spec.time:
                kinds["leap"] = leaps(rows.times, job.schema.clock.has_dates, reached)
                reached = reached._replace(last=max(reached.last, rows.times.max()))
            shown.append(chunk.keys)
            keys.append(rows.keys())
            for kind, which in kinds.items():
                self._count(kind, rows, which)
            if len(rows := feeding.usable(rows[~kinds["earlier"]])):
                self._store(self._revise(rows))
        self.since |= dict.fromkeys(self.earlier.relabelled, -np.inf)
        self.shown, self.keys = pl.concat(shown, how="vertical_relaxed"), pl.concat(keys)
        self._refuse_repeated_keys()
        if self.before and not feeding.force:
            self._refuse_other_columns(self.sources)

    def warnings(self) -> list[str]:
        outcome = "The job now stands as if the table had always been so."
        sentences = {kind: f"{what}. {outcome}" for kind, what in _REVISIONS.items()} | TROUBLES
        sentences["leap"] = _LEAP
        return [
            self.feeding.place(self.first_rows[kind])
            + f" (and {self.counts[kind] - 1:,} more)" * (self.counts[kind] > 1)
            + f" {sentence}"
            for kind, sentence in sentences.items()
            if self.counts[kind]
        ]

    def _span(self) -> Span | None:
        first, last = self.file.span() or (-np.inf, np.inf)
        n_gaps = max((status.times for status in self.before), default=0) - 1
        return (
            Span(first, last, (last - first) / n_gaps) if n_gaps > 0 and first > -np.inf else None
        )

    def _had(self, rows: Observations, since: float, until: float) -> Observations:
        after = nothing(self.feeding.job)
        after[rows.series] = np.nextafter(since, -np.inf)
        had = self.file.observations(after, until)
        return had or no_observations(rows.ids.shape[1], rows.values.shape[1])

    def _with_earlier_ids(self, rows: Observations) -> Observations:
        """A row that comes again keeps its id, though 29 has become 29.0 beside an empty cell.

        Without a time it also keeps its place, and a new row goes last.
        """
        has_time = self.feeding.job.spec.time is not None
        had = self._had(
            rows, *((rows.times.min(), rows.times.max()) if has_time else (-np.inf, np.inf))
        )
        named, earlier = (part.keys().drop([] if has_time else "time") for part in (rows, had))
        whole = pl.col(pl.String).str.replace(r"^([-+]?\d+)\.0+$", "${1}")
        plain = earlier.with_columns(whole)
        (kept,) = (
            plain.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy().nonzero()
        )
        alike = np.append(kept, -1)[positions(named.with_columns(whole), plain[kept])]
        found = positions(named, earlier)
        found = np.where((found < 0) & ~np.isin(alike, found), alike, found)
        ids, again = rows.ids.copy(), found >= 0
        ids[again] = had.ids[found[again]]
        if has_time:
            return replace(rows, ids=ids)
        span = self.file.span()
        first = positions(named, named.unique(maintain_order=True)) + (span[1] + 1 if span else 0)
        return replace(rows, ids=ids, times=np.where(again, np.append(had.times, 0)[found], first))

    def _revise(self, rows: Observations) -> Revision:
        had = self._had(rows, rows.times.min(), rows.times.max())
        return revise(had, rows, len(self.feeding.job.spec.targets))

    def _store(self, revision: Revision) -> None:
        feeding, job = self.feeding, self.feeding.job
        rows, new, changed, *_ = revision
        if len(feeding.usable(rows, job.schema.check)) < len(rows):
            return  # the update starts again, without the groups that failed
        last = np.full(len(job.groups), -np.inf)
        last[: len(self.before)] = [
            status.last if status.rows else -np.inf for status in self.before
        ]
        self._count("label", rows, revision.labels_replaced)
        self._count("feature", rows, revision.features_replaced)
        self._count("late", rows, new & (rows.times < last[rows.series]))
        self._count("revised", rows, revision.labels_replaced | revision.features_replaced)
        self._count("repeated", rows, ~changed)
        self.new_rows.append(rows.rows[new])
        unlabelled = np.isnan(rows.values[:, : len(job.spec.targets)]).any(axis=1)
        self.open_series.update(np.unique(rows.series[unlabelled]).tolist())
        if not len(rows := rows[changed]):
            return
        self.file.add_observations(rows)
        for series, time in rows.keys().group_by("series").agg(pl.min("time")).iter_rows():
            self.since[series] = min(time, self.since.get(series, np.inf))
        self.settle_grid(rows.times.min())

    def settle_grid(self, since: float) -> None:
        """Infer the grid again if it came from rows as late as these. A new one needs a replay."""
        job = self.feeding.job
        grid = job.schema.grid
        if since <= grid.settled_by and (job.spec.counts_steps or job.options.frequency):
            rows = self.file.observations(everything(job), grid.settled_by)
            if parts := [*filter(None, [rows]), *earlier_times(self.file, job)]:
                job.lay_grid(joined(parts))
            if job.schema.grid != grid:
                self.since |= dict.fromkeys(range(len(self.before)), -np.inf)

    def _count(self, kind: str, rows: Observations, which: Flags) -> None:
        if which.any():
            self.counts[kind] += int(which.sum())
            self.first_rows.setdefault(kind, int(rows.rows[which.argmax()]))

    def _refuse_repeated_keys(self) -> None:
        keys = self.keys.with_row_index("row")
        first = pl.col("row").first().over(self.keys.columns)
        again = keys.select("series", "row", first=first).filter(pl.col("row") != pl.col("first"))
        for series, row, first_row in again.unique(
            "series", keep="first", maintain_order=True
        ).rows():
            problem = (
                f"it has the same key as the one at {self.feeding.line(first_row)}. Tell the "
                f"rows of one time apart with {option('id')}, or name their series with "
                f"{option('group')}."
            )
            self.feeding.fail(series, RowError(row, None, problem))

    def _refuse_other_columns(self, sources: list[str]) -> None:
        job, table = self.feeding.job, self.feeding.table
        insist = f"If it is the right table, give {option('force', True)}."
        if not set(job.spec.targets).intersection(table.columns):
            raise InputError(
                f"{table.name} has no column {listed(job.spec.targets)}, the job's target. "
                f"Add it, with empty cells for the rows to forecast. {insist}"
            )
        dates = {name for name, kind in job.decisions.kinds.items() if kind == "date"}
        unread = dates.union(table.left_out)
        wanted = [name for name in sources if name not in unread]
        shared = set(wanted).intersection(table.columns)
        # Labels may come alone, and so may a row whose own cells are not yet known.
        needs_cells = job.spec.all_known and any(map(len, self.new_rows))
        has_others = len(job.schema.sources) > len(sources)
        if wanted and len(shared) <= _FEW_SHARED * len(wanted) and (needs_cells or has_others):
            raise InputError(
                f"{table.name} has {len(shared):,} of the job's {len(wanted):,} feature columns, "
                f"which are {listed(wanted)}. {insist}"
            )
