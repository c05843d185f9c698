"""How often monitoring warns on stationary errors, and how soon it finds tripled ones.

python benchmarks/monitoring.py
"""

from collections import Counter

import numpy as np
from scipy.signal import lfilter

from sparsestream.evaluation.decay import STRETCH, Errors, alarms

N_STREAMS, N_ROWS, N_CHANGES = 100, 500, 400


def clustered(rng, n):
    """GARCH(1, 1), with weights 0.1 and 0.85."""
    errors, variance = rng.normal(size=n), 1.0
    for t in range(n):
        errors[t] *= np.sqrt(variance)
        variance = 0.05 + 0.1 * errors[t] ** 2 + 0.85 * variance
    return errors


NOISES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "Student 3": lambda rng, n: rng.standard_t(3, n),
    "Cauchy": lambda rng, n: rng.standard_cauchy(n),
    "log-normal": lambda rng, n: np.exp(0.5) - rng.lognormal(size=n),
    "intermittent": lambda rng, n: 0.1 + 0.01 * rng.normal(size=n) - (rng.random(n) < 0.1),
    "overlapping by 5": lambda rng, n: lfilter(np.ones(5), 1, rng.normal(size=n)),
    "GARCH": clustered,
}


def found(errors, end, bound, horizon):
    """The rival is the last value of a series that is a constant plus these errors."""
    own, rival = errors[horizon:end], errors[horizon:end] - errors[: end - horizon]
    own, rival = own[-STRETCH:], rival[-STRETCH:]
    watched = Errors(own, np.abs(own), own**2, 1.0 * (np.abs(own) > bound), {"last": rival**2})
    return [alarm.kind for alarm in alarms(watched, 0.9, horizon)]


def main():
    for name, noise in NOISES.items():
        rng, false, n_false, n_found = np.random.default_rng(0), Counter(), 0, 0
        horizon = 5 if "overlapping" in name else 1
        bound = np.quantile(np.abs(noise(rng, 20_000)), 0.9)
        for _ in range(N_STREAMS):
            errors = noise(rng, N_ROWS + 30)
            for end in range(30, N_ROWS + 30):
                kinds = found(errors, end, bound, horizon)
                false.update(kinds)
                n_false += bool(kinds)
        for _ in range(N_CHANGES):
            errors = noise(rng, 310) * np.repeat([1, 3], [300, 10])
            n_found += any(
                "errors" in found(errors, end, bound, horizon) for end in range(301, 311)
            )
        print(
            f"{name:<17} {1000 * n_false / (N_STREAMS * N_ROWS):5.2f} false in 1,000 updates; "
            f"{n_found / N_CHANGES:4.0%} of triplings found within 10 rows  {dict(false)}"
        )


if __name__ == "__main__":
    main()
