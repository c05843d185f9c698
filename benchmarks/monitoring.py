"""How often monitoring warns on stationary streams, and how soon it finds tripled noise.

The default learner forecasts each stream, and the errors are judged after every row, as a job that
is updated row by row would judge them.

    python benchmarks/monitoring.py
"""

import numpy as np
import polars as pl

import sparsestream as ss
from sparsestream.evaluation.decay import STRETCH, Errors, alarms
from sparsestream.evaluation.scores import is_scorable

N_STREAMS, N_ROWS, N_CHANGES, N_BEFORE = 60, 600, 150, 300


def clustered(rng, n):
    """GARCH(1, 1), with weights 0.1 and 0.85."""
    noise, variance = rng.normal(size=n), 1.0
    for t in range(n):
        noise[t] *= np.sqrt(variance)
        variance = 0.05 + 0.1 * noise[t] ** 2 + 0.85 * variance
    return noise


NOISES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "Student's t, 3": lambda rng, n: rng.standard_t(3, n),
    "Student's t, 2": lambda rng, n: rng.standard_t(2, n),
    "log-normal": lambda rng, n: rng.lognormal(size=n) - np.exp(0.5),
    "rare spikes": lambda rng, n: (rng.random(n) < 0.1) * rng.poisson(5, n) - 0.5,
    "GARCH": clustered,
}


def warned(rng, noise, first):
    """After each row from ``first`` on, whether there is an alarm."""
    X = rng.normal(size=(len(noise), 3))
    table = pl.DataFrame(X, list("abc")).with_columns(y=2 * X[:, 0] - X[:, 1] + noise)
    log, actual = ss.backtest(table, "y").log.filter(is_scorable()), pl.col("actual")
    error = pl.col("prediction") - actual
    columns = log.select(
        signed=error,
        absolute=error.abs(),
        squared=error**2,
        missed=(~actual.is_between("lower", "upper")).cast(pl.Float64),
        mean=(pl.col("mean") - actual) ** 2,
        last=(pl.col("last") - actual) ** 2,
    ).to_numpy()
    for end in range(first, len(noise)):
        *own, mean, last = columns[:end][-STRETCH:].T
        yield any(alarms(Errors(*own, {"mean": mean, "last": last}), 0.9))


def main():
    for name, noise in NOISES.items():
        rng, tripled = np.random.default_rng(0), np.repeat([1, 3], [N_BEFORE, 10])
        false = [list(warned(rng, noise(rng, N_ROWS), 1)) for _ in range(N_STREAMS)]
        found = [
            any(warned(rng, noise(rng, len(tripled)) * tripled, N_BEFORE)) for _ in range(N_CHANGES)
        ]
        print(
            f"{name:<15} {1000 * np.mean(false):4.1f} of 1,000 updates warn; "
            f"{np.mean(found):4.0%} of triplings are found within 10 rows"
        )


if __name__ == "__main__":
    main()
