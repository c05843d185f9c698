"""The way in: plan the tasks, have them run, and put their results in place."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import starmap
from typing import Any

import numpy as np

from sparsestream.engine.paths.panel import Panel, Paths, Request
from sparsestream.engine.paths.planning import Place, Task, plan
from sparsestream.engine.paths.replay import replay

Runner = Callable[[Callable[..., Any], Iterable[tuple[Any, ...]]], Iterable[Any]]


def forecast_paths(panel: Panel, request: Request, run: Runner = starmap) -> Paths:
    """Forecast every target from every origin, each from what was known there.

    ``run`` maps a function over tuples of arguments, in order; the results do not depend on it.
    """
    shape = len(request.origins), panel.labels.shape[1], len(request.steps)
    quantiles = np.full((*shape, len(request.levels)), np.nan)
    paths = Paths(np.full(shape, np.nan), quantiles, np.ones(shape[:2], bool))
    places: list[Place] = []

    def tasks() -> Iterator[tuple[Task]]:
        for target in range(shape[1]):
            for place, task in plan(panel, request, target):
                places.append(place)
                yield (task,)

    for i, result in enumerate(run(replay, tasks())):
        where = places[i].origins, places[i].target
        paths.means[where], paths.quantiles[where], paths.plain[where] = result[:3]
    return paths
