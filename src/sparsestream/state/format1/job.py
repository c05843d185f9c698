"""Format 1's daily job as the plain values of format 2. ``docs/state-format.md`` lists them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from sparsestream.core.arrays import Array, Indices, padded
from sparsestream.state.format1.decoding import Record
from sparsestream.state.format1.learners import migrate

Plain = dict[str, Any]

_SPEC = (
    "targets time_parts group id weight keep categorical known all_known lags changes "
    "other_changes calendar"
)
_TRACKED_LEVELS = np.array([0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99])
_CALENDAR_COLUMNS = 3


class MigratedSeries(NamedTuple):
    key: tuple[str, ...]
    ledger: Plain  # the rows that it has had, and the forecasts that wait for a label
    base: Plain  # what forecasts the later rows
    last_rows: Plain  # the unlabelled ones at the end, which become observations
    last_forecasts: Plain  # theirs, in the form of the ledger's ``waiting``


def describe_job(job: Record) -> Plain:
    """The lags stay as they were moved for the horizon, since the learners have learnt those."""
    options, schema = job["options"], job["schema"]
    sources = schema["columns"][len(schema["targets"]) + _CALENDAR_COLUMNS * schema["calendar"] :]
    spec = {name: schema[name] for name in _SPEC.split()} | {
        "standardise": options["standardise"],
        "horizon": options["horizon"] or 1,
        "level": _level(job),
    }
    return {
        "options": dict(options),
        "models": migrate(job["models"]),
        "schema": {
            "spec": spec,
            "clock": {"form": "inherited" if schema["has_dates"] else None},
            "grid": {},
            "sources": sources,
            "text": [name for name in schema["text"] if name in sources],
            "identifiers": schema["identifiers"],
        },
        "decisions": dict(job["decisions"]),
    }


def migrate_series(job: Record, name: str) -> MigratedSeries:
    schema, series = job["schema"], job["series"][name]
    features, n_models = series["features"], len(job["models"])
    history = {k: v[features["history"]["steps"] >= 0] for k, v in features["history"].items()}
    tracks = [series["tracks"][m::n_models] for m in range(n_models)]  # by model, then by target
    n_open = _count_open(schema, features["history"], tracks[0])
    closed, opened = np.split(np.arange(len(history["keys"])), [len(history["keys"]) - n_open])
    n_rows, last_step = features["n_rows"] - n_open, history["steps"][-1] - n_open

    keys = _waiting_keys(series["tracks"])
    keys = keys[~np.isin(keys, history["keys"][opened])]
    waiting = _waiting(tracks, keys, last_step, _level(job))
    last_forecasts = _waiting(tracks, history["keys"][opened], last_step, _level(job))

    had = ~np.isin(series["ledger"]["keys"], history["keys"][opened])
    ledger = {name: series["ledger"][name][had] for name in ("keys", "labels")}
    if not schema["time_parts"]:
        history["times"] = np.arange(n_rows - len(closed), n_rows, dtype=np.float64)
        times = np.arange(n_rows, dtype=np.float64)
    else:  # without ids, a key is the bits of its time
        times = history["times"][closed] if schema["id"] else ledger["keys"].view(np.float64)
    ledger |= {"times": times, "waiting": waiting, "totals": _totals(tracks[0], waiting, job)}
    ledger["rows"] = _rows(schema, features, history, closed)

    last_rows = _rows(schema, features, history, opened) | {"weights": last_forecasts["weights"]}
    base = _features(schema, features, n_rows, last_rows["text"]) | {
        "n_rows": n_rows,
        "n_times": int(last_step) + 1,
        "learnt": np.array([track["totals"]["rows"] for track in tracks[0]]),
        "expired": sum(track["totals"]["expired"] for track in tracks[0]),
        "models": [_model(own, keys) for own in tracks],
    }
    key = (name,) if len(schema["group"]) == 1 else tuple(name.split(" / "))
    return MigratedSeries(key if schema["group"] else (), ledger, base, last_rows, last_forecasts)


def _level(job: Record) -> float:
    return float(job["options"]["level"] or 0.9)


def _change_of(schema: Record, column: str) -> str | None:
    return (
        None if column in schema["text"] else schema["changes"].get(column, schema["other_changes"])
    )


def _count_open(schema: Record, history: Record, tracks: list[Record]) -> int:
    """The rows at the end that wait for every label. Ids were stored only as hashes, so none."""
    if schema["id"] or not all(track["pending"] for track in tracks):
        return 0
    is_open = np.isnan(history["values"][:, : len(tracks)]).all(axis=1) & (history["steps"] >= 0)
    for track in tracks:
        is_open &= np.isin(history["keys"], track["pending"]["keys"])
    has_changes = any(_change_of(schema, column) for column in schema["columns"])
    is_open[: max(schema["lags"], default=0) + has_changes + 1] = False  # their lags reach these
    return int(is_open[::-1].argmin())


def _rows(schema: Record, features: Record, history: Plain, which: Indices) -> Plain:
    """Rows as the table had them: text in place of codes, and no logarithms."""
    numbers, text = {}, {}
    values = history["values"][which]
    for j, (name, cells) in enumerate(zip(schema["columns"], values.T, strict=False)):
        if name not in schema["text"]:
            numbers[name] = np.exp(cells) if _change_of(schema, name) == "log_diff" else cells
        elif vocabulary := features["vocabularies"].get(j):
            spellings = np.array([*vocabulary["spellings"], None], object)
            codes = np.where(cells < len(spellings) - 1, cells, -1)  # an identifier's are gone
            text[name] = spellings[codes.astype(np.int64)]
    keys, times = history["keys"][which], history["times"][which]
    return {"keys": keys, "times": times, "numbers": numbers, "text": text}


def _features(schema: Record, features: Record, n_rows: int, open_text: Plain) -> Plain:
    columns, n_targets = schema["columns"], len(schema["targets"])
    calendar = range(n_targets, n_targets + _CALENDAR_COLUMNS * schema["calendar"])
    terms = []  # each column at each of its lags, as format 1 numbered them
    for j, name in enumerate(columns):
        if j in calendar or (j >= n_targets and (schema["all_known"] or name in schema["known"])):
            terms.append((j, 0))
        terms += [] if j in calendar else [(j, lag) for lag in schema["lags"]]

    def described(term: int, code: float) -> Plain:
        j, lag = terms[term]
        spellings = features["vocabularies"][j]["spellings"] if code >= 0 else []
        value = spellings[int(code)] if code < len(spellings) else None
        return {"column": columns[j], "lag": lag, "value": value}

    vocabularies = {}
    for j, vocabulary in features["vocabularies"].items():
        if j not in calendar:
            vocabularies[columns[j]] = _vocabulary(vocabulary, open_text.get(columns[j], ()))
    triples = zip(features["names"], features["terms"], features["codes"], strict=True)
    return {
        "features": [{"name": name} | described(term, code) for name, term, code in triples],
        "seen_once": [
            described(term, code)
            for term, first_rows in features["first_rows"].items()
            for code in np.flatnonzero(first_rows < n_rows).tolist()
        ],
        "vocabularies": vocabularies,
    }


def _vocabulary(vocabulary: Record, open_cells: Any) -> Plain:
    """The last rows are to be read again, which must not count as a repeat of their values."""
    spellings = vocabulary["spellings"]
    if not (vocabulary["repeats"] or vocabulary["declared"]):
        again = set(open_cells)
        while spellings and spellings[-1] in again:
            spellings = spellings[:-1]
    codes = {key: code for key, code in vocabulary["codes"].items() if code < len(spellings)}
    return dict(vocabulary) | {"codes": codes, "spellings": spellings}


def _waiting_keys(tracks: list[Record]) -> Indices:
    """Of the rows that some learner has forecast and not learnt, oldest first."""
    pending = [track["pending"] for track in tracks if track["pending"]]
    steps = {key: step for p in pending for key, step in zip(p["keys"], p["steps"], strict=True)}
    return np.array(sorted(steps, key=steps.__getitem__), np.int64)


def _by_target(tracks: list[Record], keys: Indices, field: str, *shape: int) -> Array:
    """A field of the pending rows for each key and target, or NaN where that is not pending."""
    result = np.full((len(keys), len(tracks), *shape), np.nan)
    for target, track in enumerate(tracks):
        if pending := track["pending"]:
            _, here, there = np.intersect1d(keys, pending["keys"], return_indices=True)
            values = pending[field][there]
            result[here, target] = padded(values, shape[0] - values.shape[1]) if shape else values
    return result


def _waiting(tracks: list[list[Record]], keys: Indices, last_step: int, level: float) -> Plain:
    steps, levels = _by_target(tracks[0], keys, "steps"), _by_target(tracks[0], keys, "levels")
    width = 1 + len(_TRACKED_LEVELS)
    announced = np.stack([_by_target(own, keys, "announced", width) for own in tracks], axis=2)
    bases = _by_target(tracks[0], keys, "bases")
    ages = (last_step - np.fmax.reduce(steps, axis=1)).astype(np.int64)
    # A change also waits for the level before it, which a series' first row does not have.
    awaits_base = np.isnan(bases) & np.isin(ages + 1, ages)[:, None]
    return {
        "keys": keys,
        "ages": ages,
        "weights": np.fmax.reduce(_by_target(tracks[0], keys, "weights"), axis=1),
        "levels": levels,
        "bases": bases,
        "is_open": ~np.isnan(steps) & (np.isnan(levels) | awaits_base),
        "forecasts": _with_interval(announced, level),
    }


def _with_interval(announced: Array, level: float) -> Array:
    """From a forecast and its half-width at each tracked level, the forecast and its two ends."""
    wanted, tracked = ndtri((1 + level) / 2), ndtri((1 + _TRACKED_LEVELS) / 2)
    places = np.arange(len(tracked))
    shares = np.maximum(0.0, 1.0 - np.abs(places - np.interp(wanted, tracked, places)))
    half_width = np.sort(announced[..., 1:]) @ shares * wanted / (shares @ tracked)
    forecasts = announced[..., 0]
    return np.stack([forecasts, forecasts - half_width, forecasts + half_width], axis=-1)


def _totals(tracks: list[Record], waiting: Plain, job: Record) -> Plain:
    """The first model's, with the labels that had come and were not yet due."""
    actual = waiting["levels"] - waiting["bases"]
    known = ~np.isnan(actual) & (waiting["weights"][:, None] > 0)
    forecasts, lower, upper = waiting["forecasts"][:, :, 0][known].T
    errors = actual[known] - forecasts
    undue = {
        "rows": len(errors),
        "squared_error": float(errors @ errors),
        "absolute_error": float(np.abs(errors).sum()),
        "intervals": int(np.isfinite(lower).sum()),
        "covered": int(((lower <= actual[known]) & (actual[known] <= upper)).sum()),
    }
    sums = {name: own + sum(t["totals"][name] for t in tracks) for name, own in undue.items()}
    return sums | {"level": _level(job)}


def _model(tracks: list[Record], keys: Indices) -> Plain:
    """One model's learners. Those of the targets saw the same features, scaled alike."""
    scaling = None
    if scaler := tracks[0]["scaler"]:
        weights, sums = np.transpose([track["scaler"]["label_sums"] for track in tracks])
        means = sums / np.where(weights > 0, weights, np.nan)
        scaling = dict(scaler["moments"]) | {"n_rows": scaler["n_rows"], "label_means": means}
    X = _by_target(tracks, keys, "X", tracks[0]["model"]["n_features_in_"])
    return {
        "learners": [migrate(track["model"]) for track in tracks],
        "errors": [
            {"count": track["calibration"]["seen"].item(), "sizes": track["calibration"]["sizes"]}
            for track in tracks
        ],
        "scaling": scaling,
        "X": np.fmax.reduce(X, axis=1),
        "centres": _by_target(tracks, keys, "centres"),
    }
