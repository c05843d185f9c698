"""A daily job's past: the forecasts that it issued, and the way back to before an update."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from sparsestream.engine.log import ForecastLog
from sparsestream.errors import InputError
from sparsestream.io.paths import FilePath
from sparsestream.jobs import frames
from sparsestream.jobs.issuing import issued_lines
from sparsestream.jobs.job import Job
from sparsestream.jobs.saved import everything, job_state, nothing, read_job, read_log
from sparsestream.jobs.wording import counted
from sparsestream.state.job_file import JobFile


@dataclass(frozen=True)
class Undone:
    """The update that `undo` took back: its number, when it was made, and the table it read."""

    update: int
    made_at: str
    source: str

    def __str__(self) -> str:
        return (
            f"Took back update {self.update}, which read {self.source} at {self.made_at[:19]} UTC. "
            f"{counted(self.update - 1, 'update')} left."
        )


def undo(state: FilePath) -> Undone:
    """Take back a daily job's last update: its rows, its revisions and its forecasts.

    It can be repeated, back to the first update. An update that changed nothing does not count.
    """
    with job_state(state, writing=True) as file:
        if not (updates := file.updates()):
            raise InputError(f"{state} has no update to take back.")
        if len(updates) == 1 and file.ledger_ends():
            raise InputError(f"{state} is as release 0.1.0 left it, which kept no way back.")
        file.undo()
        file.commit()
    return Undone(*updates[-1])


def history(state: FilePath, *, group: object = None) -> pl.DataFrame:
    """Every forecast that a daily job has issued, beside its label as last revised.

    Parameters
    ----------
    state : path
    group : optional
        Only this group's forecasts.

    Returns
    -------
    polars.DataFrame
        A line for each row, target and issue, in the order of issue. ``update`` is the number of
        the update that issued it, and ``issued`` is when that was, in UTC.
    """
    with job_state(state) as file:
        job, _ = read_job(file)
        log = issued_log(file, job, group).drop_nulls("prediction")
        moments = pl.Series([past.made_at for past in file.updates()])
    frame = frames.long(job, log)
    issued = moments.str.to_datetime(time_zone="UTC").gather(log["update"] - 1)
    return frames.with_keys(frame.get_columns(), [log["update"], issued.alias("issued")])


def issued_log(file: JobFile, job: Job, group: object = None) -> ForecastLog:
    after = everything(job)
    if group is not None:
        after = nothing(job)
        after[job.groups.find(group)] = -np.inf
    if (stored := read_log(file, after)) is None:
        raise InputError(
            f"{file.name} has issued no forecast{' for that group' * (group is not None)}."
        )
    return issued_lines(stored)
