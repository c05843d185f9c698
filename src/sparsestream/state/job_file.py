"""A daily job's SQLite file. See ``docs/state-format.md``.

Observations and the log are only ever appended, under the number of their update. So an update
writes just what changed, and deleting its rows undoes it. Models are a cache.
"""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sparsestream.core.arrays import Array
from sparsestream.engine import log
from sparsestream.engine.log import Lines
from sparsestream.engine.series import Status
from sparsestream.errors import InputError
from sparsestream.state.packing import pack, unpack
from sparsestream.timeline.groups import Key
from sparsestream.timeline.observations import NOT_IN_TABLE, Observations, joined, last_versions

FORMAT_VERSION = 2
LOCK_SECONDS = 600
BLOCK_CELLS = 500_000
WINDOW_BYTES = 64_000_000
CURRENT, CHECKPOINT = "current", "checkpoint"
LEDGER, BASE = "ledger", "base"  # what a series inherits from release 0.1.0
_OBSERVATIONS, _LOG = "observations", "log"
_SQLITE_MAGIC = b"SQLite format 3\0"
_APPLICATION_ID = int.from_bytes(b"spst")
_TABLES = (
    "updates (number INTEGER PRIMARY KEY, made_at TEXT NOT NULL, source TEXT NOT NULL, job BLOB)",
    "series (series INTEGER, made_by INTEGER, key TEXT NOT NULL, status TEXT NOT NULL, "
    "PRIMARY KEY (series, made_by)) WITHOUT ROWID",
    "blocks (kind TEXT NOT NULL, made_by INTEGER NOT NULL, first_series INTEGER NOT NULL, "
    "last_series INTEGER NOT NULL, first_time REAL NOT NULL, last_time REAL NOT NULL, "
    "data BLOB NOT NULL)",
    "models (series INTEGER, kind TEXT, made_by INTEGER NOT NULL, through REAL NOT NULL, "
    "n_times INTEGER NOT NULL, data BLOB NOT NULL, PRIMARY KEY (series, kind))",
)


class Saved(NamedTuple):
    """A series' models, as they were after its rows up to a time."""

    kind: str  # CURRENT or CHECKPOINT
    through: float
    n_times: int


class Past(NamedTuple):
    """An update that the file holds."""

    number: int
    made_at: str
    source: str


def is_job_file(path: Path) -> bool:
    """Whether the file is SQLite's. It is empty if a job's first update did not finish."""
    try:
        with path.open("rb") as file:
            return file.read(len(_SQLITE_MAGIC)) in (_SQLITE_MAGIC, b"")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


@contextmanager
def opened(path: Path | None, name: object, writing: bool) -> Iterator[JobFile]:
    """One transaction, which is rolled back unless it is committed. None is a file in memory."""
    address = (
        f"{path.resolve().as_uri()}?mode={'rwc' if writing and not path.exists() else 'rw'}"
        if path
        else ":memory:"
    )
    try:
        with closing(sqlite3.connect(address, LOCK_SECONDS, isolation_level=None, uri=True)) as db:
            db.execute("PRAGMA trusted_schema = OFF")
            db.execute("PRAGMA page_size = 16384")
            db.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
            yield JobFile(db, path, name, writing)
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            raise InputError(
                f"Another update has held {name} for {LOCK_SECONDS} seconds."
            ) from None
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            raise InputError(f"{name} is truncated or corrupted: {error}.") from None
        raise InputError(f"Cannot {'write' if writing else 'read'} {name}: {error}.") from None


class JobFile:
    """What is read is as of update ``as_of``: by default, the one that is being made."""

    def __init__(self, db: sqlite3.Connection, path: Path | None, name: object, writing: bool):
        self._db, self.name = db, name
        is_new = not self._value("SELECT count(*) FROM sqlite_schema")
        if is_new and not writing:
            raise InputError(f"{name} is empty: no update of it has finished.")
        if is_new:
            db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            for table in _TABLES:
                db.execute(f"CREATE TABLE {table}")
            db.execute("CREATE INDEX blocks_by_series ON blocks (kind, first_series)")
        else:
            self._check(path)
        self.as_of = self.number = 1 + (self._value("SELECT max(number) FROM updates") or 0)
        db.execute("SAVEPOINT untouched")

    def commit(self) -> None:
        self._db.execute("COMMIT")

    @property
    def is_committed(self) -> bool:
        return not self._db.in_transaction

    def start_again(self) -> None:
        """Take back all that this transaction has written."""
        self._db.execute("ROLLBACK TO untouched")

    # Updates.

    def updates(self) -> list[Past]:
        rows = self._db.execute("SELECT number, made_at, source FROM updates ORDER BY number")
        return [Past(*row) for row in rows]

    def job(self) -> dict[str, Any] | None:
        """The job's description, or None before the first update."""
        data = self._job_bytes()
        return None if data is None else dict(self._unpack(data))

    def finish(self, job: dict[str, Any], source: str, made_at: datetime | None = None) -> None:
        """Enter this update, unless it changed nothing that lasts."""
        data, before = pack(job), self.job()
        is_same = before is not None and pack(before) == data
        if not is_same or self._value("SELECT 1 FROM blocks WHERE made_by = ?", self.number):
            now = (made_at or datetime.now(UTC)).isoformat(timespec="microseconds")
            row = self.number, now, source, None if is_same else data
            self._db.execute("INSERT INTO updates VALUES (?, ?, ?, ?)", row)
        else:  # models that were rebuilt are the last update's
            for table in ("series", "models"):
                query = f"UPDATE OR REPLACE {table} SET made_by = made_by - 1 WHERE made_by = ?"
                self._db.execute(query, [self.number])

    def undo(self) -> None:
        """Take back the last update. The models that it replaced are rebuilt when needed."""
        self.as_of = self.number = self.number - 1
        self._db.execute("DELETE FROM updates WHERE number = ?", [self.number])
        for table in ("series", "blocks", "models"):
            self._db.execute(f"DELETE FROM {table} WHERE made_by = ?", [self.number])

    # Series.

    def series(self) -> list[tuple[Key, Status]]:
        rows = self._db.execute(
            "SELECT key, status, max(made_by) FROM series WHERE made_by <= ? "
            "GROUP BY series ORDER BY series",
            [self.as_of],
        )
        return [(tuple(json.loads(key)), Status(**json.loads(status))) for key, status, _ in rows]

    def put_series(self, series: Iterable[tuple[int, Key, Status]]) -> None:
        rows = ((n, self.number, json.dumps(key), json.dumps(s._asdict())) for n, key, s in series)
        self._db.executemany("INSERT OR REPLACE INTO series VALUES (?, ?, ?, ?)", rows)

    # Observations and the log. ``after`` has a time for each series: infinity, if none is wanted.

    def add_observations(self, rows: Observations) -> None:
        columns: Lines = {"series": rows.series, "time": rows.times, "offset": rows.offsets}
        columns |= {"ids": rows.ids, "weight": rows.weights, "values": rows.values}
        self._add(_OBSERVATIONS, columns | {f"text{j}": cells for j, cells in rows.text.items()})

    def observations(self, after: Array, until: float = np.inf) -> Observations | None:
        """As last revised, in the order of their first arrival."""
        parts = [
            Observations(
                series=block["series"],
                times=block["time"],
                offsets=block["offset"],
                ids=block["ids"],
                rows=np.full(len(block["time"]), NOT_IN_TABLE),
                weights=block["weight"],
                values=block["values"],
                text={int(name[4:]): block[name] for name in block if name.startswith("text")},
            )
            for _, block in self._blocks(_OBSERVATIONS, after, until)
        ]
        return last_versions(joined(parts)) if parts else None

    def add_log(self, lines: Lines) -> None:
        self._add(_LOG, lines)

    def log(self, after: Array) -> Lines | None:
        """In the order of writing, each with its update's number."""
        parts = [
            block | {"update": np.full(len(block["time"]), number)}
            for number, block in self._blocks(_LOG, after, np.inf)
        ]
        return log.joined(parts) if parts else None

    def span(self) -> tuple[float, float] | None:
        """The first and the last time that has been observed."""
        query = (
            "SELECT min(first_time), max(last_time) FROM blocks "
            "WHERE kind IN (?, ?) AND made_by <= ?"
        )
        first, last = self._db.execute(query, [_OBSERVATIONS, LEDGER, self.as_of]).fetchone()
        return None if first is None else (first, last)

    def windows(self, after: Array) -> list[float]:
        """The last times of consecutive stretches whose observations are of a bounded size."""
        query = "SELECT first_time, length(data) FROM blocks WHERE kind = ? AND last_time > ?"
        ends, size, previous = [], 0, np.inf
        for first, length in sorted(self._db.execute(query, [_OBSERVATIONS, float(after.min())])):
            if size >= WINDOW_BYTES and first > previous:
                ends.append(float(np.nextafter(first, -np.inf)))
                size = 0
            size, previous = size + length, first
        return [*ends, np.inf]

    # What series inherit from release 0.1.0, which kept no observations.

    def ledger_ends(self) -> dict[int, float]:
        """For each series that has a ledger, its last time."""
        query = "SELECT first_series, last_time FROM blocks WHERE kind = ? AND made_by <= ?"
        return dict(self._db.execute(query, [LEDGER, self.as_of]))

    def inherited(self, kind: str, series: int) -> Any:
        """A series' ledger as last written, or its base; None if it has none."""
        query = (
            "SELECT data FROM blocks WHERE kind = ? AND first_series = ? AND made_by <= ? "
            "ORDER BY rowid DESC"
        )
        data = self._value(query, kind, series, self.as_of)
        return None if data is None else self._unpack(data)

    def put_ledger(self, series: int, ledger: dict[str, Any]) -> None:
        """Its first time is minus infinity if 0.1.0 kept only the last ones."""
        times, first, last = ledger["times"], np.inf, -np.inf
        if len(times):
            first, last = times.min() if len(times) == len(ledger["keys"]) else -np.inf, times.max()
        self._insert(LEDGER, (series, series, first, last), ledger)

    def put_base(self, series: int, base: dict[str, Any]) -> None:
        self._insert(BASE, (series, series, -np.inf, np.inf), base)

    # Models.

    def saved(self, series: int) -> dict[str, Saved]:
        query = "SELECT kind, through, n_times FROM models WHERE series = ? AND made_by <= ?"
        return {row[0]: Saved(*row) for row in self._db.execute(query, [series, self.as_of])}

    def models(self, series: int, kind: str) -> bytes:
        return bytes(self._value("SELECT data FROM models WHERE series=? AND kind=?", series, kind))

    def put_models(self, series: int, saved: Saved, data: bytes) -> None:
        if len(data) < self._db.getlimit(sqlite3.SQLITE_LIMIT_LENGTH) - 1000:
            row = series, saved.kind, self.number, saved.through, saved.n_times, data
            self._db.execute("INSERT OR REPLACE INTO models VALUES (?, ?, ?, ?, ?, ?)", row)

    def drop_models(self, series: int, since: float = -np.inf) -> None:
        """Those that have seen this time, or a later one."""
        self._db.execute("DELETE FROM models WHERE series = ? AND through >= ?", [series, since])

    def _add(self, kind: str, columns: Lines) -> None:
        order = np.argsort(columns["series"], kind="stable")
        n_cells = sum(values.size for values in columns.values())
        for rows in np.array_split(order, min(len(order), 1 + n_cells // BLOCK_CELLS) or 1):
            if len(rows):
                block = {name: values[rows] for name, values in columns.items()}
                series, times = block["series"], block["time"]
                ends = int(series[0]), int(series[-1]), times.min(), times.max()
                self._insert(kind, ends, {"rows": len(rows), "columns": _shortened(block)})

    def _insert(self, kind: str, ends: tuple[int, int, float, float], content: object) -> None:
        row = kind, self.number, *ends, pack(content)
        self._db.execute("INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def _blocks(self, kind: str, after: Array, until: float) -> Iterator[tuple[int, Lines]]:
        query = (
            "SELECT rowid, made_by, first_series, last_series, last_time FROM blocks "
            "WHERE kind = ? AND made_by <= ? AND first_time <= ? AND last_time > ? ORDER BY rowid"
        )
        found = self._db.execute(query, [kind, self.as_of, until, float(after.min(initial=np.inf))])
        for rowid, number, first, last, last_time in found.fetchall():
            if after[first : last + 1].min(initial=np.inf) < last_time:
                stored = self._unpack(self._value("SELECT data FROM blocks WHERE rowid = ?", rowid))
                block = {
                    name: np.broadcast_to(values, (stored["rows"], *values.shape[1:]))
                    for name, values in stored["columns"].items()
                }
                wanted = (block["time"] > after[block["series"]]) & (block["time"] <= until)
                if wanted.any():
                    yield number, {name: values[wanted] for name, values in block.items()}

    def _job_bytes(self) -> Any:
        query = "SELECT job FROM updates WHERE job NOT NULL AND number <= ? ORDER BY number DESC"
        return self._value(query, self.as_of)

    def _unpack(self, data: bytes) -> Any:
        try:
            return unpack(data)
        except InputError as error:
            raise InputError(f"{self.name} is corrupted. {error}") from None

    def _value(self, query: str, *parameters: object) -> Any:
        with closing(self._db.execute(query, parameters)) as cursor:
            return (cursor.fetchone() or [None])[0]

    def _check(self, path: Path | None) -> None:
        if self._value("PRAGMA application_id") != _APPLICATION_ID:
            raise InputError(f"{self.name} is not a sparsestream state file.")
        if (version := self._value("PRAGMA user_version")) > FORMAT_VERSION:
            raise InputError(
                f"{self.name} was written by a newer sparsestream: its format is version "
                f"{version}, and this release reads up to {FORMAT_VERSION}. Upgrade to read it."
            )
        expected = self._value("PRAGMA page_count") * self._value("PRAGMA page_size")
        if path and (size := path.stat().st_size) < expected:
            raise InputError(
                f"{self.name} is truncated: it has {size:,} of its {expected:,} bytes."
            )


def _shortened(block: Lines) -> Lines:
    """A column of one value is stored as that value."""
    return {
        name: values[:1] if values.ndim == 1 and (values == values[0]).all() else values
        for name, values in block.items()
    }
