"""Format 1's `SparseRegressor` as lasting statistics."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sparsestream.core.arrays import Array, Flags
from sparsestream.state.format1.decoding import Record

_RECENT_ROWS = 256  # row t was kept at t % _RECENT_ROWS


def default_statistics(model: Record) -> dict[str, Any]:
    state, fit = model["state"], model["fits"]["long"]
    n_rows, cells = int(state["clock"][0]), state["cells"]
    numbers = np.arange(max(n_rows - _RECENT_ROWS, 0), n_rows)
    X = state["recent"][numbers % _RECENT_ROWS]
    y, weights, trust, _ = state["notes"][:, numbers % _RECENT_ROWS]
    unseen = numbers >= fit["seen"]
    memory = _widened(fit["memory"], model["zero_past"])
    rows = np.column_stack([X, y])[unseen]
    memory = _with_rows(memory, rows, (weights * trust)[unseen], model["half_life"] or math.inf)
    return memory | {
        "columns": state["screen"]["columns"],
        "n_rows": n_rows,
        "low": np.append(cells["low"], state["labels"][0]),
        "high": np.append(cells["high"], state["labels"][1]),
        "recent": {"X": X, "y": y, "weights": weights},
    }


def _widened(memory: Record, zero_past: Flags) -> dict[str, Any]:
    """With the columns that came after the memory's last rows. The target's moments come last."""
    m = len(memory["cross"])
    extra = len(zero_past) - m
    past_weights = zero_past[m:] * memory["weight"][-1]
    rows_added = extra if memory["is_gram"] else 0
    return {
        "gram" if memory["is_gram"] else "increments": np.pad(
            memory["matrix"], ((0, rows_added), (0, extra))
        ),
        "weight": np.insert(memory["weight"], m, past_weights),
        "mean": np.insert(memory["mean"], m, np.zeros(extra)),
        "squares": np.insert(memory["squares"], m, np.zeros(extra)),
        "cross": np.pad(memory["cross"], (0, extra)),
        "rows": memory["rows"],
    }


def _with_rows(
    memory: dict[str, Any], rows: Array, weights: Array, half_life: float
) -> dict[str, Any]:
    """With the rows that the memory had yet to take in, as Welford's increments."""
    ages = 0.5 ** (np.arange(len(rows), -1, -1) / half_life)
    fade, increments = ages[0], np.zeros_like(rows)
    weight, mean = fade * memory["weight"], memory["mean"].copy()
    for row, row_weight, increment in zip(rows, weights * ages[1:], increments, strict=True):
        known = ~np.isnan(row) & (row_weight > 0)
        gap, share = (row - mean)[known], row_weight / (weight[known] + row_weight)
        increment[known] = gap * np.sqrt(weight[known] * share)
        weight[known] += row_weight
        mean[known] += gap * share
    U = increments[:, :-1]
    if "gram" in memory:
        matrix = {"gram": np.tril(fade * memory["gram"] + U.T @ U)}
    else:
        matrix = {"increments": np.vstack([math.sqrt(fade) * memory["increments"], U])}
    return matrix | {
        "weight": weight,
        "mean": mean,
        "squares": fade * memory["squares"] + (increments**2).sum(axis=0),
        "cross": fade * memory["cross"] + increments[:, -1] @ U,
        "rows": float(fade * memory["rows"] + ages[1:].sum()),
    }
