"""A daily job that release 0.1.0 saved, opened as a job's file of today."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from filelock import FileLock, Timeout

from sparsestream.engine import log
from sparsestream.engine.inherited import inherited_series, observations
from sparsestream.errors import InputError
from sparsestream.io.writing import atomic_write
from sparsestream.jobs.earlier_rows import earlier_times, waiting_lines
from sparsestream.jobs.job import Job
from sparsestream.state import container, job_file, packing, storage
from sparsestream.state.format1.decoding import Record, decode, holds_job
from sparsestream.state.format1.job import describe_job, migrate_series
from sparsestream.state.job_file import BASE, LEDGER, JobFile
from sparsestream.timeline.observations import joined

SOURCE = "a state of release 0.1.0"


@contextmanager
def locked(path: Path, name: object) -> Iterator[None]:
    """Hold the lock that 0.1.0 takes. Once the file is SQLite's, nobody needs it again."""
    place = path.resolve().with_name(f".{path.resolve().name}.lock")
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(place, job_file.LOCK_SECONDS, mode=0o666))
        except Timeout:
            raise InputError(
                f"Another update has held {name} for {job_file.LOCK_SECONDS} seconds."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot lock {name} with {place}: {error.strerror}.") from None
        yield


def is_old_job(path: Path, name: object) -> bool:
    """Or else it holds what `save` wrote."""
    with packing.blaming(name), path.open("rb") as stream:
        return container.version(stream) == 1 and holds_job(container.read(stream))


@contextmanager
def upgraded(path: Path, name: object) -> Iterator[JobFile]:
    """A transaction on a converted copy, which replaces the file only if it is committed."""
    if not is_old_job(path, name):
        held = storage.load(path)
        raise InputError(f"{name} holds a {type(held).__name__}, not the state of a daily job.")
    with TemporaryDirectory(prefix="sparsestream-") as folder:
        copy = Path(folder, "job")
        with job_file.opened(copy, name, writing=True) as file:
            with packing.blaming(name), path.open("rb") as stream:
                old = decode(container.read(stream))
                _convert(old, file, datetime.fromtimestamp(path.stat().st_mtime, UTC))
            file.commit()
        with job_file.opened(copy, name, writing=True) as file:
            yield file
            is_committed = file.is_committed
        if is_committed:
            with copy.open("rb") as source, atomic_write(path) as target:
                shutil.copyfileobj(source, target)


def _convert(old: Record, file: JobFile, made_at: datetime) -> None:
    job, keys, last_rows, lines = Job.from_plain(describe_job(old), []), [], [], []
    for number, name in enumerate(old["series"]):
        series = migrate_series(old, name)
        file.put_base(number, series.base)
        file.put_ledger(number, series.ledger)
        keys.append(series.key)
        last_rows.append(rows := observations(series.last_rows, number, job.schema))
        lines.append(waiting_lines(series.last_forecasts, np.arange(len(rows)), rows))
    if len(rows := joined(last_rows)):
        file.add_observations(rows)
        issued = log.joined(lines)
        for name in ("row", "number", "absurd", "missed"):
            del issued[name]
        level = np.full(len(issued["time"]), job.spec.level)
        file.add_log(issued | {"issued": issued["informed"], "level": level})
    job.lay_grid(joined([rows, *earlier_times(file, job)]))
    setting = job.setting()
    for number, (key, own) in enumerate(zip(keys, last_rows, strict=True)):
        ledger, base = file.inherited(LEDGER, number), file.inherited(BASE, number)
        resumed = inherited_series(ledger, base, setting)
        if len(own):
            resumed.advance(own, setting)
        file.put_series([(number, key, resumed.status(job.spec, job.patience))])
    file.finish(job.to_plain(), SOURCE, made_at)
