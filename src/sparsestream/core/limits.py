"""Refusals of input that passes a limit which the user stated."""

from __future__ import annotations

import numpy as np

from sparsestream.core.steps import Block
from sparsestream.errors import InputError, RowError


def check_labels_within(bound: float | None, block: Block, n_withheld: int) -> None:
    """Refuse a label past ``bound``, even if a delay means that a later call would learn it."""
    if bound is None:
        return
    for row in np.flatnonzero((np.abs(block.y) > bound) & (block.weights > 0)):
        raise RowError(
            int(row) - n_withheld,
            None,
            f"the label {block.y[row]:g} is outside bound={bound:g}, "
            "which voids the guarantee. Raise bound, or leave it as None to adapt.",
        )


def check_memory(needed: float, max_memory: float, what: str) -> None:
    if needed > max_memory:
        raise InputError(
            f"{what} needs {needed:.3g} bytes, past max_memory={max_memory:.3g}. "
            "Raise max_memory, or use SparseRegressor, which keeps within it."
        )
