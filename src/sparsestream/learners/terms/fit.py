"""A weighted sum of terms, as a round of the search leaves it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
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
    means: Array  # of each term, on the rows that it was fitted to
    spreads: Array
    is_clear: Flags  # the term passed a test of its own; the others are faint
    # The sum is cut to these, so that no product runs far beyond the labels. Where lines were taken
    # out of a fit, they are its last terms, and are put back for as long as it is being cut.
    bounds: tuple[float, float] = (-math.inf, math.inf)
    taken_out: Array = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def empty(cls) -> Self:
        low, high, fill, weights, means, spreads = (np.zeros(0) for _ in range(6))
        ranges, terms = Ranges(low, high, fill), atoms.constants(0)
        return cls(np.arange(0), terms, ranges, weights, 0.0, means, spreads, weights > 0)

    def only(self, which: Indices) -> Self:
        """Some of the terms, with the weights that they have here."""
        return replace(
            self,
            terms=atoms.take(self.terms, which),
            weights=self.weights[which],
            means=self.means[which],
            spreads=self.spreads[which],
            is_clear=self.is_clear[which],
            taken_out=np.zeros(0),
        )

    def tidied(self) -> Self:
        """Without idle terms and features, and with the most important terms first."""
        active = np.flatnonzero(self.weights)
        fit = self.only(active[np.argsort(-np.abs(self.weights * self.spreads)[active])])
        used = np.flatnonzero(atoms.uses(fit.terms, len(self.features)))
        terms = fit.terms._replace(columns=used.searchsorted(fit.terms.columns))
        ranges = Ranges._make(part[used] for part in self.ranges)
        return replace(fit, features=self.features[used], terms=terms, ranges=ranges)

    @property
    def is_grown(self) -> Flags:
        """Which terms are more than a plain column."""
        return ~atoms.is_plain(self.terms)

    def predict(self, X: Rows) -> Array:
        return self.predict_cells(cells_of(X, self.features))

    def predict_cells(self, cells: Array) -> Array:
        sums, whole = np.full(cells.shape[1], self.intercept), np.zeros(cells.shape[1])
        for first, values in atoms.in_blocks(self.terms, self.ranges, cells):
            atoms.add_up(self.weights, values, sums[first:])
            atoms.add_up(self.taken_out, values[len(values) - len(self.taken_out) :], whole[first:])
        whole += sums
        sums += np.minimum(np.maximum(whole, self.bounds[0]), self.bounds[1]) - whole
        return sums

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
