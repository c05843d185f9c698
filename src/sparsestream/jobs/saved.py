"""Opening a daily job's state."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np

from sparsestream.core.arrays import Array
from sparsestream.engine.log import ForecastLog, as_log
from sparsestream.engine.series import Status
from sparsestream.errors import InputError
from sparsestream.io.paths import FilePath, full_path
from sparsestream.jobs import upgrading
from sparsestream.jobs.job import Job
from sparsestream.state import job_file
from sparsestream.state.job_file import JobFile


@contextmanager
def job_state(state: FilePath, writing: bool = False, may_start: bool = False) -> Iterator[JobFile]:
    """One transaction on a job's file. A file that it made and did not fill is taken away."""
    path = full_path(state)
    existed = path.exists()
    if may_start and (path.is_dir() or not path.resolve().parent.is_dir()):
        raise InputError(f"Cannot write {state}: it must be a file in a folder that exists.")
    if (existed or not may_start) and not job_file.is_job_file(path):
        with upgrading.locked(path, state) if writing else nullcontext():
            if not job_file.is_job_file(path):  # another update may have converted it meanwhile
                with upgrading.upgraded(path, state) as file:
                    yield file
                return
    try:
        with job_file.opened(path, state, writing) as file:
            yield file
    finally:
        if not existed and path.exists() and not path.stat().st_size:
            path.unlink(missing_ok=True)


def read_job(file: JobFile) -> tuple[Job, list[Status]]:
    """The job, and each series' status."""
    if (plain := file.job()) is None:
        raise InputError(f"{file.name} is empty: all its updates have been undone.")
    series = file.series()
    return Job.from_plain(plain, [key for key, _ in series]), [status for _, status in series]


def read_log(file: JobFile, after: Array) -> ForecastLog | None:
    """The stored lines after each series' time."""
    lines = file.log(after)
    return None if lines is None else as_log(lines)


def everything(job: Job) -> Array:
    """Times that ask for all rows of all series."""
    return np.full(len(job.groups), -np.inf)


def nothing(job: Job) -> Array:
    """Times that ask for no row. Lower a series' own to get its later rows."""
    return np.full(len(job.groups), np.inf)
