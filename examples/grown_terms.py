"""Run SeqSEW on the terms that the default learner grew.

A shop's sales bend with the temperature, and more so in the evening. The default grows its terms on
the first 500 rows. They are then fixed, so SeqSEW takes them as ordinary features of the later rows
and its bound holds for those rows as it does for any dictionary.
"""

import numpy as np
import polars as pl

import sparsestream as ss

rng = np.random.default_rng(0)
table = pl.DataFrame(
    {
        "temp": rng.uniform(0, 35, 1500),
        "evening": rng.integers(0, 2, 1500),
        "price": rng.uniform(1, 3, 1500),
    }
)
temp, evening, price = table.to_numpy().T
sales = 20 + np.maximum(temp - 22, 0) * (1 + evening) - 3 * price + rng.normal(0, 1, 1500)

terms = ss.SparseRegressor().fit(table[:500], sales[:500]).grown_terms()
later, labels = table[500:], sales[500:]
columns = np.column_stack([np.ones(len(later)), later.to_numpy()])
dictionary = np.column_stack([columns, terms.transform(later)[:, terms.is_clear]])
names = ["1", *table.columns, *np.array(terms.names)[terms.is_clear]]

for title, features in (("the columns", columns), ("the columns and terms", dictionary)):
    seqsew = ss.SeqSEW()
    errors = seqsew.predict_then_learn(features, labels) - labels
    print(f"SeqSEW on {title}: mean squared error {np.mean(errors[100:] ** 2):.2f}")

print("\nIts weights:")
for name, weight in zip(names, seqsew.coef_, strict=True):
    print(f"{weight:+7.2f} {name}")
