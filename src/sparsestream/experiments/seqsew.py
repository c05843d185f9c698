"""SeqSEW's regret grows with k ln(dT), and sequential ridge's with d.

Features are random signs. The label is the mean of k of them plus uniform noise, and regret is
against least squares on those k. Each point is one stream.
"""

from __future__ import annotations

from functools import cache

import numpy as np
import polars as pl

from sparsestream import theory
from sparsestream.experiments import Findings, Panel
from sparsestream.learners.seqsew import SeqSEW
from sparsestream.learners.sequential_ridge import SequentialRidge

NOISE = 0.1
USUAL = {"T": 2000, "d": 200, "k": 1}
SWEEPS = {"T": [100, 500, 2000, 10_000], "d": [12, 50, 200, 800], "k": [1, 2, 3, 4]}
BOUND = "SeqSEW's bound"


def run() -> Findings:
    regrets = cache(_regrets)
    tables, panels = {}, []
    for name, sizes in SWEEPS.items():
        rows = [regrets(**USUAL | {name: size}) for size in sizes]
        curves = {curve: [row[curve] for row in rows] for curve in rows[0]}
        others = ", ".join(f"{other} = {size}" for other, size in USUAL.items() if other != name)
        title = f"Regret against {name}, at {others}"
        tables[title] = pl.DataFrame({name: sizes} | curves)
        bound = {BOUND: curves.pop(BOUND)}
        panels.append(
            Panel(title, name, "regret", sizes, curves, bound, log_x=name != "k", log_y=True)
        )
    return Findings(tables, panels)


def _regrets(T: int, d: int, k: int) -> dict[str, float]:
    rng = np.random.default_rng(0)
    X = rng.choice([-1.0, 1.0], (T, d))
    y = X[:, :k].mean(axis=1) + rng.uniform(-NOISE, NOISE, T)
    best = theory.ridge_on_support(X, y, range(k))
    tuned = SeqSEW.from_bounds(bound=1 + NOISE, feature_squares=T * d)
    forecasts = {
        "SeqSEW, theorem's tuning": tuned.predict_then_learn(X, y),
        "SeqSEW, default": SeqSEW().predict_then_learn(X, y),
        "sequential ridge": SequentialRidge().predict_then_learn(X, y),
        "ridge on the true support": theory.oracle_ridge(X, y, range(k)),
    }
    regrets = {name: float(np.sum((y - own) ** 2)) - best.loss for name, own in forecasts.items()}
    return regrets | {BOUND: theory.seqsew_bound(best.coef, bound=1 + NOISE, feature_squares=T * d)}
