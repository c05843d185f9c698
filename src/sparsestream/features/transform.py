"""A learner's view of a job: the features and labels on their way in, and its forecasts back."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from sparsestream.core import standardising
from sparsestream.core.arrays import Array, Flags

CONSTANT = ("constant",)  # a feature's name that no column can have
_HALF_TRUSTED = 60  # labels, after which half of a departure from the experts' mean is kept


@dataclass
class Transform:
    """The learner sees ``label - centre``. This one changes nothing."""

    @property
    def own_features(self) -> list[Hashable]:
        """The names of the features that it puts first, which are 1 until `features` is called."""
        return []

    def grow(self, zero_past: Flags, is_expert: Flags) -> Flags:
        """Take in new features, whose past is zero or else missing. Returns the learner's."""
        return zero_past

    def features(self, X: Array) -> None:
        """Change new rows in place, just before they are forecast."""

    def centres(self, values: Array, is_expert: Flags, running_means: Array) -> Array:
        """For each row and target; where it is NaN, the label is not learnt. It may change the
        rows' values, from which no feature has been made yet."""
        return np.zeros_like(running_means)

    def trust(self, n_labels: Array) -> Array:
        """What a forecast of the learner is multiplied by, after so many labels."""
        return np.ones_like(n_labels)

    def weights(self, coefficients: Array, n_labels: float) -> Array:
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

    def grow(self, zero_past: Flags, is_expert: Flags) -> Flags:
        self.moments = self.moments.grown(zero_past, self.n_rows)
        return zero_past

    def features(self, X: Array) -> None:
        given = np.array(X[:, 1:], order="C")
        standardising.standardise(self.moments, given, scaled := np.empty_like(given))
        X[:, 1:] = scaled
        self.n_rows += len(X)

    def centres(self, values: Array, is_expert: Flags, running_means: Array) -> Array:
        return running_means

    def weights(self, coefficients: Array, n_labels: float) -> Array:
        return coefficients[1:] / self.moments.deviations[: len(coefficients) - 1]


@dataclass
class Departures(Transform):
    """Start from the mean of the experts that are present, and learn the departure from it.

    An expert's feature is its own departure from that mean, which is 0 while it is absent.
    """

    is_expert: Flags = field(default_factory=lambda: np.zeros(0, bool))  # by feature

    def grow(self, zero_past: Flags, is_expert: Flags) -> Flags:
        self.is_expert = np.append(self.is_expert, is_expert)
        return zero_past | is_expert

    def features(self, X: Array) -> None:
        X[:, self.is_expert] = np.nan_to_num(X[:, self.is_expert])

    def centres(self, values: Array, is_expert: Flags, running_means: Array) -> Array:
        mean = mean_of_present(values[:, is_expert])[:, None]
        values[:, is_expert] -= mean
        return mean

    def trust(self, n_labels: Array) -> Array:
        return n_labels / (n_labels + _HALF_TRUSTED)

    def weights(self, coefficients: Array, n_labels: float) -> Array:
        """Those of the experts are for a row in which all are present, and sum to 1."""
        weights = coefficients * self.trust(np.array(n_labels))
        experts = self.is_expert[: len(weights)]
        weights[experts] += (1 - weights[experts].sum()) / max(experts.sum(), 1)
        return weights


def mean_of_present(cells: Array) -> Array:
    """Each row's mean, or NaN if it has no value. Sums run in order, whatever the rows' width."""
    counts = (~np.isnan(cells)).sum(axis=1)
    means: Array = np.nancumsum(cells, axis=1)[:, -1] / np.where(counts, counts, np.nan)
    return means
