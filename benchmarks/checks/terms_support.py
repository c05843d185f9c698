"""How often terms are grown where there are none, and which columns they pick where there are."""

import numpy as np
from sklearn.datasets import make_friedman1

import sparsestream as ss

SEEDS = range(100, 140)


def main() -> None:
    for n, d in ((200, 5), (1000, 10), (5000, 10), (1000, 100), (600, 300)):
        for kind, size in (("noise", 0.0), ("linear", 1.0)):
            clean = 0
            for seed in SEEDS:
                rng = np.random.default_rng(seed)
                X = rng.standard_normal((n, d))
                y = size * X[:, :3] @ [2.0, -1.0, 0.5] + rng.standard_normal(n)
                clean += not ss.SparseRegressor().partial_fit(X, y).terms_
            print(f"{kind}, {n} x {d}: {clean} of {len(SEEDS)} seeds end with no term", flush=True)
    for method in ("partial_fit", "fit"):
        exact = 0
        for seed in SEEDS:
            X, y = make_friedman1(2000, 105, noise=1.0, random_state=seed)
            model = getattr(ss.SparseRegressor(), method)(X, y)
            exact += model.get_support(indices=True).tolist() == [0, 1, 2, 3, 4]
        print(f"Friedman's first, 100 idle columns, {method}: {exact} of {len(SEEDS)} exact")
