"""The rules that set the threshold B, the temperature eta and the prior's scale tau."""

from __future__ import annotations

import math
from typing import NamedTuple

_SMALLEST_BOUND = 1e-100  # keeps 1 / B^2 finite
_LARGEST_LOG = 350  # keeps F finite
_HOTTEST = 1e6  # times 1 / B^2: errors under B / 1000 are not chased


class Tuning(NamedTuple):
    """One temperature's parameters, checked."""

    bound: float | None
    eta: float | str  # a number, "theory" or "adaptive"
    tau: float | None
    boldness: float
    n_particles: int
    rounds_bound: bool  # the conference paper's threshold, or else the journal's

    @property
    def restarts(self) -> bool:
        """Whether tau comes from the doubling trick."""
        return self.tau is None and self.eta != "adaptive"

    def eta_at(self, bound: float, recent_loss: float) -> float:
        if not isinstance(self.eta, str):
            return self.eta
        if bound == 0.0:  # every forecast is 0, whatever the temperature
            return 0.0
        if self.eta == "theory":
            return 1 / (8 * bound**2)
        return self.boldness / max(recent_loss, bound**2 / _HOTTEST)

    def tau_for(self, feature_squares: float) -> float:
        """The theorems' tau, if the features' squares sum to at most ``feature_squares``."""
        if self.tau is not None:
            return self.tau
        eta = self.eta_at(self.bound or 0.0, (self.bound or 0.0) ** 2)
        return (math.sqrt(2 / eta) if eta else 1.0) / math.sqrt(feature_squares)


def moving_bound(largest_label: float, rounded: bool) -> float:
    """SeqSEW*'s threshold: the label, whose square may be rounded up to a power of two."""
    size = max(abs(largest_label), _SMALLEST_BOUND)
    mantissa, exponent = math.frexp(size * size)
    return max(math.sqrt(math.ldexp(1.0, exponent - (mantissa == 0.5))), size) if rounded else size


def period_limit(period: int) -> float:
    """The doubling trick's guess of F in period r, counted from 0: ln(1 + sqrt F) = 2^r."""
    return math.expm1(min(2.0**period, _LARGEST_LOG)) ** 2
