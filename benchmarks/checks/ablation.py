"""What each mechanism of the default learner is worth, on streams that it was not tuned on.

Each figure is the loss without the mechanism over the loss with it, as a geometric mean over a
group of streams. The synthetic ones have new seeds. Real ones have new targets (a column's next
value), or their own targets from a new first row. Terms are not grown.
"""

from dataclasses import replace
from statistics import geometric_mean

import numpy as np
import streams
from scipy.signal import lfilter
from streams import Stream

from sparsestream.core import quantiles
from sparsestream.core.random import new_seed
from sparsestream.core.steps import Block, interleave
from sparsestream.learners.default.model import LinearModel
from sparsestream.learners.default.rows import RECORD_SIZE
from sparsestream.learners.default.tuning import TUNING

SEEDS = range(1000, 1004)
LEVELS = np.array([0.1, 0.5, 0.9])
WITHOUT = {
    "a second random state, for scale": {},
    "the posterior mean": {"sparse_prior": 1e-300},
    "priming": {"prime_floor": 1e9},
    "all but 8 moves of the chain": {"moves": 0},
    "earlier refits while in doubt": {"hurry": 0.0},
    "scheduled short memories": {"first_try": 10**9},
    "the alarm": {"alarm": 1e9},
    "the stack and the tracker": {"stack_prior": 0.0, "tracker_prior": 0.0},
    "the tracker": {"tracker_prior": 0.0},
    "tempering for late labels": {"overlap": 0.0},
    "holding back lone extremes": {"cell_reach": 1e200, "label_reach": 1e200},
    "the errors' size as a target": {"scale_range": 1.0},
}


def awkward(kind, seed):
    """3,000 rows of 30 features, with one thing that a plain regression does not expect."""
    rng = np.random.default_rng(seed)
    X, noise = rng.standard_normal((3000, 30)), rng.standard_normal(3000)
    weights = np.tile([1.0, -1.0, 0.5], (3000, 1))
    if kind == "drifting":
        weights += np.cumsum(rng.normal(0, 0.02, weights.shape), axis=0)
    if kind in ("wandering", "late"):
        X = lfilter([0.3], [1, -0.95], X, axis=0)
    signal = np.vecdot(X[:, :3], weights)
    if kind == "wandering":
        signal += np.cumsum(rng.normal(0, 0.3, 3000))
    if kind == "late":
        noise = lfilter([0.3], [1, -0.95], noise)
    y = signal + noise * (1 + 3 * (X[:, 5] > 1) * (kind == "uneven"))
    if kind == "faulty":
        X[rng.integers(3000), 0], y[rng.integers(3000)] = 1e4, 999.0
    return Stream(X, y, signal)


def real_streams():
    for name in streams.names():
        if name not in streams.SYNTHETIC:
            (X, y, _), rng = streams.load(name), np.random.default_rng(SEEDS[0])
            target = X[1:, rng.integers(X.shape[1])].copy()
            if (X[:-1] == target[:, None]).mean(axis=0).max() < 0.5:  # a lag may be a copy
                yield Stream(X[:-1].copy(), target)
            order = np.roll(np.arange(len(y)), len(y) // 3)
            yield Stream(X[order], y[order])


def groups():
    def seeded(*names):
        return [streams.synthetic(streams.SYNTHETIC[n], seed) for n in names for seed in SEEDS]

    yield "sparse", seeded("sparse_iid", "sparse_correlated", "weak")
    yield "dense", seeded("decaying", "dense")
    yield "switching", seeded("switching")
    for kind in ("drifting", "wandering", "late", "faulty", "uneven"):
        yield kind, [awkward(kind, seed) for seed in SEEDS]
    if real := list(real_streams()):
        yield "real", real


def loss(group, stream, changes, random_state=0):
    (X, y, _), n, delay = stream, len(stream.y), 24 * (group == "late")
    tuning, records = replace(TUNING, **changes), np.zeros((n, RECORD_SIZE))
    steps = interleave(np.arange(n + 1) - delay, np.ones(n, bool))
    block = Block(X, y, np.ones(n), steps, records, np.empty(n))
    LinearModel.start(X.shape[1], None, 1e9, new_seed(random_state), tuning).run(block)
    if group != "uneven":
        return stream.loss(block.forecasts, streams.FIRST_SCORED_ROW + delay)
    errors = (y[:, None] - quantiles.at_levels(records, LEVELS))[20:]  # the pinball loss
    return np.maximum(LEVELS * errors, (LEVELS - 1) * errors).sum()


def main():
    data = dict(groups())
    full = {group: [loss(group, stream, {}) for stream in data[group]] for group in data}
    print("| without | " + " | ".join(data) + " |")
    for name, changes in WITHOUT.items():
        cells = []
        for group, own in data.items():
            losses = [loss(group, stream, changes, int(not changes)) for stream in own]
            cells.append(f"{geometric_mean(np.divide(losses, full[group])):.2f}")
        print(f"| {name} | " + " | ".join(cells) + " |", flush=True)
