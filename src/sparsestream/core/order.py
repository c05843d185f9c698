"""An order for the rows of a batch fit, which must not depend on the one that they came in."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from sparsestream.core.arrays import Array, Indices, Rows


def canonical_order(X: Rows, y: Array, weights: Array) -> Indices:
    """The rows of positive weight, in a random order that does not depend on the one given."""
    rng, kept = np.random.default_rng(0), np.flatnonzero(weights > 0)
    order = kept[np.argsort(y[kept])]
    if (np.diff(y[order]) == 0).any():  # a random projection orders the rows of equal labels
        direction: Any = rng.standard_normal(int(X.shape[1]))
        if isinstance(X, np.ndarray):
            parts = np.array_split(X, 1 + X.size // 2**20)
            keys = np.concatenate([np.vecdot(np.nan_to_num(part), direction) for part in parts])
        else:
            keys = csr_array((np.nan_to_num(X.values), X.columns, X.starts), X.shape) @ direction
        order = kept[np.lexsort((weights[kept], keys[kept], y[kept]))]
    return np.random.default_rng(0).permutation(order)
