"""A learner's view of a job: the features and labels on their way in, and its forecasts back."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from sparsestream.core import standardising
from sparsestream.core.arrays import Array, Flags

CONSTANT = ("constant",)  # a feature's name that no column can have


@dataclass
class Transform:
    """The learner sees ``label - centre``. This one changes nothing."""

    @property
    def own_features(self) -> list[Hashable]:
        """The names of the features that it puts first, which are 1 until `features` is called."""
        return []

    def grow(self, zero_past: Flags) -> None:
        """Take in new features, whose past is zero or else missing."""

    def features(self, X: Array) -> None:
        """Change new rows in place, just before they are forecast."""

    def centres(self, running_means: Array) -> Array:
        """For each row and target. Where it is NaN, the label is not learnt."""
        return np.zeros_like(running_means)

    def weights(self, coefficients: Array) -> Array:
        """A learner's coefficients in the table's units, without those of `own_features`."""
        return coefficients


@dataclass
class Standardised(Transform):
    """For a learner with no scaling or intercept: scaled features, a constant, a centred target."""

    moments: standardising.Moments = field(default_factory=standardising.init)
    n_rows: int = 0

    @property
    def own_features(self) -> list[Hashable]:
        return [CONSTANT]

    def grow(self, zero_past: Flags) -> None:
        self.moments = self.moments.grown(zero_past, self.n_rows)

    def features(self, X: Array) -> None:
        given = np.array(X[:, 1:], order="C")
        standardising.standardise(self.moments, given, scaled := np.empty_like(given))
        X[:, 1:] = scaled
        self.n_rows += len(X)

    def centres(self, running_means: Array) -> Array:
        return running_means

    def weights(self, coefficients: Array) -> Array:
        return coefficients[1:] / self.moments.deviations[: len(coefficients) - 1]
