"""The average of SeqSEW* meets its oracle inequality without being told the noise level.

The regression function is two terms of a Fourier basis, and the noise is Gaussian. Each point is
one sample, and its risk is measured on a grid.
"""

from __future__ import annotations

import math

import numpy as np
import polars as pl

from sparsestream import theory
from sparsestream.core.arrays import Array
from sparsestream.experiments import Findings, Panel
from sparsestream.learners.cesaro import CesaroAverage

SIZES = [500, 2000, 8000, 32_000]
NOISES = [0.1, 0.5, 1.0]
COEF = np.array([0, 0.6, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0.3, 0, 0, 0, 0])
GRID = np.arange(256) / 256


def run() -> Findings:
    tables, panels = {}, []
    signal_bound = math.sqrt(2) * np.abs(COEF).sum()
    for noise in NOISES:
        curves = {"averaged SeqSEW*": [_risk(size, noise) for size in SIZES]}
        references = {
            "oracle inequality": [
                theory.sub_gaussian_oracle_inequality(
                    COEF, n_rows=size, signal_bound=signal_bound, noise=noise
                )
                for size in SIZES
            ],
            "predicting zero": [float(COEF @ COEF)] * len(SIZES),
        }
        title = f"Risk against T, at noise {noise}"
        tables[title] = pl.DataFrame({"T": SIZES} | curves | references)
        panels.append(Panel(title, "T", "risk", SIZES, curves, references, log_x=True, log_y=True))
    return Findings(tables, panels)


def _basis(points: Array) -> Array:
    """Orthonormal functions on [0, 1]."""
    angles = 2 * np.pi * np.outer(points, np.arange(1, len(COEF) // 2 + 1))
    waves: Array = np.hstack([np.cos(angles), np.sin(angles)])
    return math.sqrt(2) * waves


def _risk(n_rows: int, noise: float) -> float:
    rng = np.random.default_rng(0)
    X, grid = _basis(rng.uniform(size=n_rows)), _basis(GRID)
    model = CesaroAverage.of_seqsew(*X.shape).fit(X, X @ COEF + rng.normal(0, noise, n_rows))
    return float(np.mean((model.predict(grid) - grid @ COEF) ** 2))
