"""A weighted sum of terms, as a round of the search leaves it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from sparsestream.core.arrays import Array, Flags, Indices, Rows
from sparsestream.learners.terms import atoms
from sparsestream.learners.terms.atoms import Ranges, Terms
from sparsestream.learners.terms.names import term_names
from sparsestream.learners.terms.rows import cells_of


@dataclass(frozen=True)
class TermFit:
    """``intercept + weights . terms``. The terms include plain columns, cut to their ranges."""

    features: Indices  # in order; column j of the terms and the ranges is feature features[j]
    terms: Terms
    ranges: Ranges
    weights: Array
    intercept: float
    spreads: Array  # of each term, on the rows that it was fitted to
    is_clear: Flags  # the term passed a test of its own; the others are faint

    @classmethod
    def empty(cls) -> Self:
        none = np.zeros(0)
        ranges = Ranges(none.copy(), none.copy(), none.copy())
        return cls(np.arange(0), atoms.constants(0), ranges, none, 0.0, none.copy(), none > 0)

    @property
    def is_grown(self) -> Flags:
        """Which terms are more than a plain column."""
        return ~atoms.is_plain(self.terms)

    def predict(self, X: Rows) -> Array:
        cells = cells_of(X, self.features)
        return atoms.weighted_sum(self.terms, self.ranges, cells, self.weights) + self.intercept

    def values(self, X: Rows) -> Array:
        """The (n, k) values of the terms."""
        return atoms.values_of(self.terms, self.ranges, cells_of(X, self.features)).T

    def names(self, feature_names: Sequence[object] | None = None) -> list[str]:
        """The terms' names. Features without names are called x0, x1 and so on."""
        own = [str(feature_names[j]) if feature_names else f"x{j}" for j in self.features.tolist()]
        return term_names(self.terms, own.__getitem__)

    def features_by_term(self) -> list[list[int]]:
        return [
            sorted(set(self.features[columns[kinds > atoms.NONE]].tolist()))
            for columns, kinds in zip(self.terms.columns, self.terms.kinds, strict=True)
        ]
