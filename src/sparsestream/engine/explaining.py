"""A forecast as parts that sum to it, each under the table's column that it comes from."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from sparsestream.core.arrays import Array
from sparsestream.engine.origins import Schedule
from sparsestream.engine.paths import explain_path
from sparsestream.engine.series import Series, Setting
from sparsestream.engine.track import Learner
from sparsestream.timeline.observations import Observations

BASE, REST = "(base)", "(clipping)"


class Part(NamedTuple):
    column: str  # or several, joined by " * "; in brackets, if it comes from none
    feature: str
    value: float


def row_parts(series: Series, rows: Observations, setting: Setting, target: int) -> list[Part]:
    """Go on with the series through some rows of one time, and split the last one's forecast."""
    main, plan = series.main, setting.plan
    made = main.advance(series.cursor.place(rows, setting.schema), plan)
    model, x = main.tracks[target].model, made.X[-1]
    names = [*main.transform.own_features, *main.dictionary.names]
    sources = [plan.names[j] for j in main.dictionary.columns(plan).tolist()]
    columns: dict[Hashable, str] = dict(zip(main.dictionary.names, sources, strict=True))
    columns |= dict.fromkeys(main.transform.own_features, BASE)
    if hasattr(model, "grown_terms"):
        grown = model.grown_terms()
        for name, features in zip(grown.names, grown.features, strict=True):
            columns[name] = " * ".join(sorted({columns[feature] for feature in features}))
    trust = float(main.transform.trust(made.baselines.n_labels[-1])[target])
    parts = [Part(BASE, BASE, float(np.nan_to_num(made.centres[-1, target])))]
    for name, value in _learner_parts(model, x, names).items():
        column = columns.get(name, str(name))
        parts.append(Part(column, BASE if column == BASE else str(name), trust * value))
    rest = float(made.made[-1, target, 0]) - sum(part.value for part in parts)
    if abs(rest) > 1e-12 * sum(abs(part.value) for part in parts):
        parts.append(Part(REST, REST, rest))
    return parts


def _learner_parts(model: Learner, x: Array, names: list[Any]) -> dict[Hashable, float]:
    if hasattr(model, "explain"):
        return {name: value for name, value in model.explain(x).items() if value or name == BASE}
    if (coefficients := getattr(model, "coef_", None)) is None:
        return {"(model)": model.predict_one(x)}
    parts = dict(zip(names, (coefficients * x).tolist(), strict=True))
    return parts | {"(corrections)": model.predict_one(x) - sum(parts.values())}


def path_parts(schedule: Schedule, origin: int, target: int, step: int) -> list[Part]:
    """Of the forecast that is so many steps after a row of the panel."""
    if (found := explain_path(schedule.panel, schedule.request, origin, target)) is None:
        return []
    spec, k = schedule.schema.spec, schedule.request.steps.index(step)
    named = [(BASE, BASE, found.base), (f"holiday({spec.time})", "holiday", found.holidays)]
    named += [(spec.targets[target], f"({name})", part) for name, part in found.sources.items()]
    known = found.known.items()
    named += [(schedule.known_columns[j], schedule.known_names[j], part) for j, part in known]
    named += [(schedule.past_names[j], schedule.past_names[j], p) for j, p in found.past.items()]
    named += [(spec.targets[j], spec.targets[j], part) for j, part in found.targets.items()]
    return [Part(column, name, float(p[k])) for column, name, p in named if p[k] or name == BASE]
