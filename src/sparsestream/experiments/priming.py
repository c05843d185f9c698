"""Priming learns a sparse target from fewer rows than least squares, and a dense one as fast.

Features are signs, random or the rows of a Hadamard matrix in random order, and there is no noise.
The sparse target is one feature, and the dense one has weights of equal size on all. Each curve
is the mean squared error over all the design's rows, seen or not, averaged over ten draws.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl
from scipy.linalg import hadamard

from sparsestream.core.arrays import Array
from sparsestream.experiments import Findings, Panel
from sparsestream.learners.exponentiated_gradient import ExponentiatedGradient
from sparsestream.learners.priming import PrimedLeastSquares

SIZE, DRAWS = 128, 10
ROWS = [1, 2, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128]
RULES = ("univariate", "pearson", "multivariate")


def run() -> Findings:
    tables, panels = {}, []
    for design in ("random", "Hadamard"):
        for target in ("sparse", "dense"):
            draws = [_errors(*_problem(design, target, seed)) for seed in range(DRAWS)]
            curves = {name: np.mean([draw[name] for draw in draws], axis=0) for name in draws[0]}
            title = f"A {target} target on a {design} design, d = {SIZE}"
            tables[title] = pl.DataFrame({"rows": ROWS, **curves}).with_columns(
                pl.col(pl.Float64).round(4)
            )
            panels.append(Panel(title, "rows learnt", "mean squared error", ROWS, curves))
    return Findings(tables, panels)


def _problem(design: str, target: str, seed: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(seed)
    X = rng.choice([-1.0, 1.0], (SIZE, SIZE))
    if design == "Hadamard":
        X = rng.permutation(hadamard(SIZE, dtype=np.float64))
    if target == "sparse":
        return X, np.eye(SIZE)[rng.integers(1, SIZE)]
    return X, rng.choice([-1.0, 1.0], SIZE) / np.sqrt(SIZE)


def _errors(X: Array, coef: Array) -> dict[str, list[float]]:
    learners: dict[str, Any] = {rule: PrimedLeastSquares(rule) for rule in RULES}
    learners["least squares"] = PrimedLeastSquares("none")
    learners["EG"] = ExponentiatedGradient(radius=float(np.abs(coef).sum()))
    y = X @ coef
    return {
        name: [float(np.mean((learner.fit(X[:n], y[:n]).predict(X) - y) ** 2)) for n in ROWS]
        for name, learner in learners.items()
    }
