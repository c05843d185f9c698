"""The default's 10%, 50% and 90% quantiles on streams of 700 rows or more.

The pinball loss is given over that of the same forecasts plus the quantiles of all past errors.
"""

from statistics import geometric_mean

import numpy as np
import streams

import sparsestream as ss
from sparsestream.core import quantiles
from sparsestream.core.steps import interleave

START = 20
LEVELS = np.array([0.1, 0.5, 0.9])


def pinball(errors):
    return np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean()


def main():
    ratios = []
    for name in streams.names():
        X, y, _ = streams.load(name)
        if len(y) < 700 or name in streams.SYNTHETIC:
            continue
        model, n = ss.SparseRegressor(), len(y)
        records = np.zeros((n, model.record_size))
        errors = y - model.run_steps(X, y, interleave(np.arange(n + 1), np.ones(n, bool)), records)
        ours = (y[:, None] - quantiles.at_levels(records, LEVELS))[START:]
        plain = np.array([errors[t] - np.quantile(errors[1:t], LEVELS) for t in range(START, n)])
        ratios.append(pinball(ours) / pinball(plain))
        shares = ", ".join(f"{share:.1%}" for share in (ours <= 0).mean(axis=0))
        print(f"{name:20}below them: {shares}; pinball ratio {ratios[-1]:.3f}")
    if ratios:
        print(f"geometric mean {geometric_mean(ratios):.3f}")
