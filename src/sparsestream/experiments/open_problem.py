"""Priming's regret grows as a power of d on four sequences; with a guard it grows as ln d.

In each sequence the label is the first feature, so a learner's loss is its regret. The two
adaptive sequences are played anew against each learner.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.base import clone

from sparsestream import theory
from sparsestream.core.estimator import OnlineRegressor
from sparsestream.experiments import Findings, Panel
from sparsestream.learners.mixture import Mixture
from sparsestream.learners.priming import PrimedLeastSquares
from sparsestream.learners.sparse_regressor import SparseRegressor
from sparsestream.theory.adversaries import Stream

Learner = OnlineRegressor[Any]


class Adversary(NamedTuple):
    play: Callable[[int, Learner], Stream]
    sizes: list[int]
    lower_bound: Callable[[int], float] | None  # what is proved of the rule that it defeats


ADVERSARIES = {
    "Triangular": Adversary(
        lambda d, _: theory.triangular(d), [8, 16, 32, 64, 128, 256], lambda d: 1 + d // 2
    ),
    "Hadamard": Adversary(theory.hadamard, [16, 64, 256, 1024, 4096], None),
    "Paired Hadamard": Adversary(theory.paired_hadamard, [2, 4, 8, 16, 32], lambda m: 49 * m / 64),
    "Flooded Hadamard": Adversary(
        lambda d, _: theory.flooded_hadamard(d), [8, 16, 32, 64, 128, 256], lambda d: 0.24 * d
    ),
}


def run() -> Findings:
    learners: dict[str, Learner] = {
        rule: PrimedLeastSquares(rule, clip=1) for rule in ("univariate", "pearson", "multivariate")
    }
    for rule, learner in list(learners.items()):
        learners[f"guarded {rule}"] = Mixture.guarded(learner, radius=1, feature_bound=1, bound=1)
    learners["default"] = SparseRegressor()
    tables, panels = {}, []
    for title, (play, sizes, lower_bound) in ADVERSARIES.items():
        curves = {
            name: [_loss(learner, play(size, learner)) for size in sizes]
            for name, learner in learners.items()
        }
        widths = [play(size, learners["univariate"]).X.shape[1] for size in sizes]
        references = {
            "guarded bound": [2 * math.log(2 * d) + 2 * math.log(2) for d in widths],
            "k ln(d/k)": [theory.sparsity_benchmark(1, d) for d in widths],
        }
        if lower_bound:
            references["lower bound"] = [float(lower_bound(size)) for size in sizes]
        lines = (curves | references).items()
        tables[f"{title} sequence: regret"] = pl.DataFrame(
            [[name, *values] for name, values in lines],
            ["learner", *(f"d = {d}" for d in widths)],
            orient="row",
        )
        panels.append(Panel(title, "d", "regret", widths, curves, references, True, True))
    return Findings(tables, panels)


def _loss(learner: Learner, stream: Stream) -> float:
    return float(np.sum((clone(learner).predict_then_learn(*stream) - stream.y) ** 2))
