"""What a forecast is made of."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sparsestream.core.arrays import Array
from sparsestream.engine.paths.cases import Pool
from sparsestream.engine.paths.cleaning import filled_by_phase, without_outliers
from sparsestream.engine.paths.panel import Panel, Request
from sparsestream.engine.paths.planning import plan
from sparsestream.engine.paths.replay import Replayed, replay


class PathParts(NamedTuple):
    """Each array has one entry for each step. Together they sum to the mean forecast."""

    base: Array  # the smoothers' level, trend and seasons
    sources: dict[str, Array]  # how far each regression, the errors' skew and zeros move it
    known: dict[int, Array]  # by column of the panel: its coming values, against its usual ones
    holidays: Array
    past: dict[int, Array]  # by column of the panel: what reading it changes
    targets: dict[int, Array]  # likewise, for the other targets


def explain_path(panel: Panel, request: Request, origin: int, target: int) -> PathParts | None:
    """The parts of the forecast from the panel's row ``origin``; None before its first label.

    The sources' parts are those of a forecast with no past columns, no coming holidays and the
    known columns at their usual values. The columns are then put back one at a time, and each is
    given the change that it makes. That costs one forecast for each column.
    """
    found = next(plan(panel, request._replace(origins=np.array([origin])), target), None)
    if found is None:
        return None
    place, task = found
    real, coming = task.pool, slice(task.origins[0] + 1, task.origins[0] + task.steps[-1] + 1)
    pool = real._replace(known=real.known.copy(), past=real.past[:, :0])
    for column in pool.known.T:
        cleaned = without_outliers(column, pool.starts)
        cleaned[coming] = np.nan
        column[coming] = filled_by_phase(cleaned, pool.starts, pool.season)[coming]
    if real.holidays is not None:
        ordinary = real.holidays.copy()
        ordinary[coming] = False
        pool = pool._replace(holidays=ordinary)

    def forecast(pool: Pool) -> Replayed:
        return replay(task._replace(pool=pool), with_parts=True)

    plain = forecast(pool)
    means = [plain.means[0]]

    def change(pool: Pool) -> Array:
        means.append(forecast(pool).means[0])
        difference: Array = means[-1] - means[-2]
        return difference

    known = {}
    for j, column in enumerate(place.known):
        pool.known[coming, j] = real.known[coming, j]
        known[column] = change(pool)
    pool = pool._replace(holidays=real.holidays)
    holidays = np.zeros(len(task.steps)) if real.holidays is None else change(pool)
    past = {
        column: change(pool._replace(past=real.past[:, : j + 1]))
        for j, column in enumerate(place.past)
    }
    count, sources = panel.past.shape[1], {name: part[0] for name, part in plain.parts.items()}
    return PathParts(
        sources.pop("smoothers"),
        sources,
        known,
        holidays,
        {column: part for column, part in past.items() if column < count},
        {column - count: part for column, part in past.items() if column >= count},
    )
