"""The statistics of the default learner that outlive a release, and a model refitted from them."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsestream.core.arrays import padded
from sparsestream.core.lasting import Lasting
from sparsestream.core.standardising import Moments
from sparsestream.core.threads import one_blas_thread
from sparsestream.learners.default import screen
from sparsestream.learners.default.memory import TARGET, TARGETS, Memory
from sparsestream.learners.default.model import LONG, LinearModel


def statistics(model: LinearModel) -> dict[str, Any]:
    """`docs/state-format.md` describes them. Large arrays are the model's own, not copies."""
    state, fit, n = model.state, model.fits[LONG], model.n_rows
    memory, m, status = fit.memory, len(model.zero_past), state.status[0]
    if fit.width < m:
        memory = memory.select(np.arange(fit.width), model.zero_past[fit.width :])
    notes = state.notes[:n]
    return {
        "columns": state.screen.columns,
        "n_rows": n,
        "rows": float(memory.rows),
        **{name: values[: m + 1] for name, values in memory.moments._asdict().items()},
        "cross": memory.cross[TARGET],
        "gram" if memory.is_gram else "increments": memory.matrix,
        "low": np.append(state.cells.low, status["low"]),
        "high": np.append(state.cells.high, status["high"]),
        "offset": model.offset if model.offset >= 0 else None,
        "penalty_losses": fit.ladders.losses,
        "recent": {
            "X": state.recent if n >= len(state.recent) else state.recent[:n],
            "y": notes["label"].copy(),
            "weights": notes["weight"].copy(),
            "oldest": n % len(notes) if n else 0,
            "unseen": n - fit.seen,
        },
    }


def resume(model: LinearModel, lasting: Lasting) -> None:
    """Refit a model that has learnt nothing. The recent rows then teach it what else it keeps."""
    d, n = len(model.state.screen.places), lasting.count("n_rows")
    columns = lasting.indices("columns", None, below=d)
    m = len(columns)
    lasting.require("columns", len(np.unique(columns)) == m, "has a repeat")
    is_whole = np.array_equal(columns, np.arange(d)) and d <= model.capacity
    model.restart(screen.init(columns, d, None, watching=not is_whole))
    state, fit = model.state, model.fits[LONG]
    status, low, high = state.status[0], lasting.array("low", m + 1), lasting.array("high", m + 1)
    state.cells.low[:], state.cells.high[:] = low[:m], high[:m]
    status["low"], status["high"] = low[m], high[m]
    state.calibration["floor"] = -np.inf if low[m] < 0 else 0.0
    if "offset" in lasting:
        lasting.require("offset", lasting.count("offset") in columns, "is not among the columns")
        model.set_offset(lasting.count("offset"))
    fit.memory = _memory(lasting, m)
    if "penalty_losses" in lasting:
        fit.ladders.losses[:] = lasting.array("penalty_losses", *fit.ladders.losses.shape)

    X, y, weights, unseen = np.zeros((0, m)), np.zeros(0), np.zeros(0), 0
    if "recent" in lasting:
        recent = lasting.part("recent")
        y = recent.array("y", None)
        X, weights = recent.array("X", len(y), m), recent.array("weights", len(y))
        unseen = recent.count("unseen") if "unseen" in recent else 0
        order = np.roll(np.arange(len(y)), -recent.count("oldest") if "oldest" in recent else 0)
        recent.require("y", unseen <= len(y) <= n and bool(np.isfinite(y).all()), "does not fit")
        order = order[weights[order] > 0]
        X, y, weights = X[order], y[order], weights[order]
    model.has_checked_start = n > 0
    fit.seen = fit.fitted = n - min(unseen, len(y))
    status["n_rows"] = model.stream_start = model.reviewed = n - len(y)
    if fit.memory.rows > 0:
        status["mean_weight"] = status["typical_weight"] = (
            fit.memory.moments.weight[-TARGETS] / fit.memory.rows
        )
        state.calibration["labels"] = 1
        with one_blas_thread():
            model.refit(LONG, is_final=True)
        status["noise"] = fit.noise
    status["pause"] = status["n_rows"] + 1
    model.replay(X, y, weights, np.arange(len(y)))


def _memory(lasting: Lasting, m: int) -> Memory:
    is_gram = "gram" in lasting
    matrix = lasting.array("gram", m, m) if is_gram else lasting.array("increments", None, m)
    moments = Moments._make(padded(lasting.array(name, m + 1), 1) for name in Moments._fields)
    cross = np.zeros((TARGETS, m))
    cross[TARGET] = lasting.array("cross", m)
    matrix = np.tril(matrix) if is_gram else matrix
    return Memory(matrix, is_gram, moments, cross, lasting.number("rows"))
