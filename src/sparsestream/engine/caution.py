"""A bound on how far a combination may depart from its experts' mean."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from sparsestream.core.arrays import Array, Indices
from sparsestream.engine.baselines import Labels

_USUAL_DEPARTURES = 3.0


@dataclass
class Caution:
    """When one expert suddenly stands far from the rest, weights learnt on calm rows mislead.

    So a departure is cut to three times the usual one. The bound grows with the square of what
    departures have gained, and is soon out of the way where one expert is clearly best.
    """

    squares: Labels = field(default_factory=lambda: Labels.none(3))

    def bounded(self, departures: Array, wanted: Array, steps: Indices, horizon: int) -> Array:
        """``wanted`` is each row's label less the experts' mean, and is read once it is due."""
        rows = np.column_stack([departures + 0 * wanted, wanted, wanted - departures]) ** 2
        known = self.squares.extended(steps, rows)
        usual, before, after = known.baselines(steps, horizon, None).mean.T
        self.squares = known.tail(horizon, None)
        gain = np.clip(before / np.maximum(after, 1e-6 * before + 1e-300), 1.0, None)
        bound = np.nan_to_num(_USUAL_DEPARTURES * np.sqrt(usual) * gain**2, nan=np.inf)
        return np.clip(departures, -bound, bound)
