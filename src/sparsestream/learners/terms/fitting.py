"""The two fits of a round, and the trial on new rows that blends them.

The lean fit has the clear terms alone. The full one adds many faint terms under a strong ridge
penalty, which averages over the choices that the data cannot make.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from sparsestream.core.arrays import Array, Indices
from sparsestream.learners.terms import atoms
from sparsestream.learners.terms.atoms import Terms
from sparsestream.learners.terms.moments import Moments
from sparsestream.learners.terms.selection import LEAST_PENALTY, Choice
from sparsestream.learners.terms.tuning import TUNING


class Fitted(NamedTuple):
    """By term, and then for the context."""

    weights: Array
    priors: Array  # the weights' prior standard deviations, or 0 for a term that is not in

    @classmethod
    def zero(cls, n_terms: int = 0) -> Fitted:
        return cls(np.zeros(n_terms + 1), np.zeros(n_terms + 1))


@dataclass
class Trial:
    """Faded sums over new rows, of the lean fit's errors e and the full fit's departures d."""

    errors: float = 0.0  # e e
    cross: float = 0.0  # e d
    departures: float = 0.0  # d d

    def add(self, errors: Array, departures: Array, weights: Array) -> None:
        pair = np.array([errors, departures])
        pair -= (pair @ weights / weights.sum())[:, None]
        (ee, ed), (_, dd) = (pair * weights @ pair.T).tolist()
        # A round counts by its rows and not by its errors, so that one bad round decides little.
        scale = (2 * ee - 2 * ed + dd) / len(weights) ** 0.5 + 1e-300
        self.errors = TUNING.fading * self.errors + ee / scale
        self.cross = TUNING.fading * self.cross + ed / scale
        self.departures = TUNING.fading * self.departures + dd / scale

    def share(self) -> float:
        """The full fit's share of the blend: the best one so far, or 0 if that saves little."""
        cross = self.cross + TUNING.first_share * TUNING.first_evidence
        best = min(max(cross / (self.departures + TUNING.first_evidence), 0.0), 1.0)
        return best if best * cross >= TUNING.least_faint_gain * self.errors else 0.0


def lean_fit(moments: Moments, choice: Choice) -> Fitted:
    return _solve(
        moments.gram, np.flatnonzero(choice.is_in), choice.penalties[choice.is_in], choice
    )


def full_fit(
    terms: Terms, moments: Moments, choice: Choice, priors: Array, most: int
) -> Fitted | None:
    """The fit with faint terms, if there is any clear one. ``priors`` are the last round's.

    Every term has at least a small prior, which one step of MacKay's rule widens for those that
    need it. The faint terms with the largest t statistics are kept.
    """
    gram, is_grown = moments.gram, np.append(~atoms.is_plain(terms), False)
    n_lean, n_clear = np.count_nonzero(choice.is_in), np.count_nonzero(choice.is_in & is_grown)
    room = min(TUNING.faint_per_clear * n_clear, most - n_clear)
    if room <= 0:
        return None
    is_open = choice.is_known | (choice.is_known.mean() >= TUNING.known_share)
    may_join = np.append((is_open[terms.columns] | (terms.kinds == atoms.NONE)).all(axis=1), False)
    members = np.append(np.flatnonzero(choice.is_in), np.flatnonzero(may_join & ~choice.is_in))
    is_line = (choice.is_in & ~is_grown)[members]

    # Prior variances are in units of the noise, so a penalty is one over a variance.
    least = 1 / np.clip(TUNING.faint_penalty * choice.noise * choice.n_rows, *TUNING.faint_limits)
    variances = np.maximum(priors[members] ** 2 / choice.noise, least)
    variances[is_line] = 1 / choice.penalties[members[is_line]] + least
    penalties = np.maximum(1 / variances, LEAST_PENALTY)
    root = lapack.dtrtri(_factor(gram, members, penalties), lower=1, overwrite_c=1)[0]
    weights, unsure = root @ gram[-1, members] @ root, np.vecdot(root.T, root.T)
    determined = np.maximum(1 - penalties * unsure, 1e-6)
    needed = weights**2 / determined / choice.noise / TUNING.faint_shrinkage
    variances = np.maximum(needed * (moments.acting[members] >= TUNING.fewest_rows), least)
    penalties = np.where(is_line, penalties, np.maximum(1 / variances, LEAST_PENALTY))
    best = np.append(np.arange(n_lean), n_lean + np.argsort(-(weights**2 / unsure)[n_lean:])[:room])
    return _solve(gram, members[best], penalties[best], choice)


def _factor(gram: Array, members: Indices, penalties: Array) -> Array:
    """The Cholesky factor of the members' penalised Gram matrix."""
    system = gram.take(members, axis=0).take(members, axis=1)
    system.flat[:: len(members) + 1] += penalties
    factor: Array = lapack.dpotrf(system.T, lower=1, clean=1, overwrite_a=1)[0]
    return factor


def _solve(gram: Array, members: Indices, penalties: Array, choice: Choice) -> Fitted:
    fitted = Fitted.zero(len(choice.is_in) - 1)
    if len(members):
        solution = lapack.dpotrs(_factor(gram, members, penalties), gram[-1, members], lower=1)[0]
        fitted.weights[members], fitted.priors[members] = (
            solution,
            np.sqrt(choice.noise / penalties),
        )
    return fitted
