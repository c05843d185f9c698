"""A series that release 0.1.0 began: it has no early rows, and starts from what they taught.

``docs/state-format.md`` describes the ledger and the base that it is built from.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsestream.core import quantiles
from sparsestream.core.arrays import Array, Indices, padded
from sparsestream.core.lasting import Lasting
from sparsestream.core.standardising import Moments
from sparsestream.engine.baselines import Labels, carried_forward
from sparsestream.engine.forecaster import Forecaster
from sparsestream.engine.series import Series, Setting
from sparsestream.engine.track import Order, Queue, Track
from sparsestream.features.categories import Vocabulary
from sparsestream.features.columns import Columns
from sparsestream.features.dictionary import Dictionary
from sparsestream.features.plan import FeaturePlan
from sparsestream.features.transform import Standardised, Transform
from sparsestream.features.window import Window
from sparsestream.timeline.cursor import Cursor, Placed
from sparsestream.timeline.observations import NOT_IN_TABLE, Observations
from sparsestream.timeline.schema import Schema

Plain = dict[str, Any]

_LONG_AGO = -(2**62)  # a step


def inherited_series(ledger: Plain, base: Plain, setting: Setting) -> Series:
    """The series just after the base's rows, on the job's present grid and columns."""
    schema, plan, _ = setting
    waiting, cursor, placed = ledger["waiting"], Cursor(), None
    if len(rows := observations(ledger["rows"], 0, schema)):
        placed = cursor.place(rows, schema)
    cursor.n_rows, cursor.n_times = base["n_rows"], base["n_times"]
    cursor.n_absent = cursor.n_shared = 0
    steps, actual = cursor.step - waiting["ages"], waiting_labels(waiting)
    labels = np.where(waiting["weights"][:, None] > 0, actual, np.nan)
    forecasters = []
    for model in base["models"]:
        known = _labels_so_far(ledger, base, plan).extended(steps, labels)
        forecaster = _forecaster(model, base, placed, known, plan)
        places = np.full(len(steps), NOT_IN_TABLE)
        X = _waiting_features(model, forecaster, len(steps))
        _wait(forecaster, Queue(places, steps, X, labels, model["centres"], waiting["weights"]))
        forecasters.append(forecaster)
    unlabelled = steps[(waiting["is_open"] & np.isnan(waiting["levels"])).nonzero()[0]]
    return Series(forecasters, cursor, np.append(np.full(base["expired"], _LONG_AGO), unlabelled))


def waiting_labels(waiting: Plain) -> Array:
    """What was to be forecast: a level, or its change. NaN until it is known."""
    levels, bases = waiting["levels"], waiting["bases"].copy()
    (follows,) = (np.diff(waiting["ages"]) == -1).nonzero()
    bases[follows + 1] = np.where(np.isnan(bases[follows + 1]), levels[follows], bases[follows + 1])
    labels: Array = levels - bases
    return labels


def observations(rows: Plain, series: int, schema: Schema) -> Observations:
    """Rows that are stored by the names of their columns. Any that is not there is missing."""
    times = rows["times"]
    n_rows, empty = len(times), np.full(len(times), np.nan)
    numbers, text = rows.get("numbers", {}), rows.get("text", {})
    return Observations(
        series=np.full(n_rows, series),
        times=times,
        offsets=schema.clock.offsets(times),
        ids=np.full((n_rows, len(schema.spec.id)), None),
        rows=np.full(n_rows, NOT_IN_TABLE),
        weights=rows.get("weights", np.ones(n_rows)),
        values=np.column_stack([numbers.get(name, empty) for name in schema.columns]),
        text={j: text[name] for j, name in enumerate(schema.columns) if name in text},
    )


def _labels_so_far(ledger: Plain, base: Plain, plan: FeaturePlan) -> Labels:
    """The ledger has the labels themselves only if there is one target, taken as it is."""
    summary, given = Labels.none(plan.n_targets), ledger["labels"][~np.isnan(ledger["labels"])]
    means, summary.lowest[:] = np.zeros(plan.n_targets), -np.inf
    if plan.n_targets == 1 and not plan.differenced[0] and len(given):
        means[:], summary.lowest[:] = given.mean(), given.min()
    for scaling in filter(None, (model["scaling"] for model in base["models"])):
        means = np.nan_to_num(scaling["label_means"])  # what its learners' labels were centred by
    summary.counts[:], summary.sums[:] = base["learnt"], base["learnt"] * means
    return summary


def _forecaster(
    model: Plain, base: Plain, placed: Placed | None, labels: Labels, plan: FeaturePlan
) -> Forecaster:
    tracks = [Track.start(learner, target) for target, learner in enumerate(model["learners"])]
    for track, errors in zip(tracks, model["errors"], strict=True):
        if (calibration := track.calibration) is not None:
            fast, slow = errors["sizes"]
            calibration["labels"] = calibration["count"] = errors["count"]
            calibration["sizes"], calibration["last"] = (fast, slow, slow), slow
            calibration["floor"] = -np.inf if labels.lowest[-1, track.target] < 0 else 0.0
    transform = Transform()
    if model["scaling"]:
        saved = Lasting(model["scaling"], "scaling")
        moments = Moments._make(
            saved.array(name, len(base["features"])) for name in Moments._fields
        )
        transform = Standardised(moments, saved.count("n_rows"))
    columns, window = Columns(_vocabularies(base, plan)), Window.blank(plan.n_targets)
    if placed is not None:
        carried = model["scaling"] is None and not tracks[0].model._takes_missing
        unrepeated = [own for own in columns.vocabularies.values() if not own.repeats]
        for vocabulary in unrepeated:  # to read rows again is not to meet a repeat
            vocabulary.repeats = True
        values = columns.values(placed, plan, carried)
        for vocabulary in unrepeated:
            vocabulary.repeats = False
        values[:, : plan.n_targets] = carried_forward(values[:, : plan.n_targets])
        window = window.extended(placed.steps, values)
    return Forecaster(tracks, transform, window, labels, columns, _dictionary(base, plan, columns))


def _vocabularies(base: Plain, plan: FeaturePlan) -> dict[int, Vocabulary]:
    return {
        plan.names.index(name): Vocabulary(
            name,
            declared=saved["declared"],
            codes=dict(saved["codes"]),
            spellings=list(saved["spellings"]),
            repeats=saved["repeats"],
            is_identifier=saved["is_identifier"],
        )
        for name, saved in base["vocabularies"].items()
    }


def _dictionary(base: Plain, plan: FeaturePlan, columns: Columns) -> Dictionary:
    pairs = zip(plan.columns.tolist(), plan.lags.tolist(), strict=True)
    numbers = {(plan.names[column], lag): index for index, (column, lag) in enumerate(pairs)}
    codes = {
        plan.names[j]: {value: code for code, value in enumerate(columns.spellings(j, plan))}
        for j in np.flatnonzero(plan.is_text).tolist()
        if j in columns.vocabularies or plan.calendar_values(j)
    }

    def located(features: list[Plain]) -> tuple[Indices, Array]:
        inputs = [numbers[feature["column"], feature["lag"]] for feature in features]
        values = [codes.get(f["column"], {}).get(f["value"], np.nan) for f in features]
        return np.array(inputs, np.int64), np.array(values, np.float64)

    first_rows: dict[int, Array] = {}
    for features, first_row in ((base["seen_once"], -1.0), (base["features"], np.inf)):
        for index, code in zip(*(part.tolist() for part in located(features)), strict=True):
            if code >= 0:
                known = first_rows.get(index, np.zeros(0))
                first_rows[index] = padded(known, max(int(code) + 1 - len(known), 0), np.nan)
                first_rows[index][int(code)] = first_row
    names = [feature["name"] for feature in base["features"]]
    return Dictionary(names, *located(base["features"]), first_rows, base["n_rows"])


def _waiting_features(model: Plain, forecaster: Forecaster, n_rows: int) -> Array:
    width = len(forecaster.transform.own_features) + len(forecaster.dictionary.names)
    return Lasting(model, "model").array("X", n_rows, width)


def _wait(forecaster: Forecaster, queue: Queue) -> None:
    """Queue the rows whose labels are known. They are forecast again, for their records."""
    labelled = ~np.isnan(queue.labels).all(axis=1)
    if not labelled.any():
        return
    queue = forecaster.waiting = Queue._make(part[labelled] for part in queue)
    steps = np.arange(len(queue.steps))
    for track in forecaster.tracks:
        track.make_room(len(steps))
        forecasts = track.run(queue, Order.of(steps))
        if track.calibration is not None:
            quantiles.calibrate(track.calibration, forecasts, forecasts, steps, track.announced)
