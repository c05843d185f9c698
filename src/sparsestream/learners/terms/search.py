"""The search for terms, a round at a time.

A round bins the columns, screens candidates against the residuals, and fits them with the terms
that it holds from one Gram matrix.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from sparsestream.core.arrays import Array, Flags, Indices
from sparsestream.learners.terms import atoms, proposals
from sparsestream.learners.terms.atoms import Ranges, Terms
from sparsestream.learners.terms.bins import Bins, believed_range, bin_columns
from sparsestream.learners.terms.fit import TermFit
from sparsestream.learners.terms.fitting import Fitted, Trial, full_fit, lean_fit
from sparsestream.learners.terms.moments import Moments, moments_of
from sparsestream.learners.terms.selection import choose
from sparsestream.learners.terms.tuning import TUNING


class Table(NamedTuple):
    """The rows of a round, oldest first."""

    features: Indices  # in order; they include those of the search's present terms
    cells: Array  # (features, n)
    y: Array
    weights: Array
    context: Array  # a number for each row that may explain y, and is left out of the result
    n_seen: int  # how many of the first rows the last round had too


@dataclass
class Search:
    seed: int
    rounds: int = 0
    terms: Terms = field(default_factory=lambda: atoms.constants(0))  # the lean fit's come first
    lean: Fitted = field(default_factory=Fitted.zero)  # in the user's units
    full: Fitted = field(default_factory=Fitted.zero)
    importance: Array = field(default_factory=lambda: np.zeros(0))
    trial: Trial = field(default_factory=Trial)

    @property
    def features(self) -> Indices:
        return np.unique(self.terms.columns[self.terms.kinds > atoms.NONE])

    @property
    def context_weight(self) -> float:
        lean, full = self.lean.weights[-1], self.full.weights[-1]
        return float(lean + self.trial.share() * (full - lean))

    def restarted(self) -> Search:
        return Search(self.seed, self.rounds)

    def adopt(self, fit: TermFit) -> None:
        """Go on from a fit's grown terms, as candidates for the next round."""
        fit = fit.only(np.flatnonzero(fit.is_grown))
        self.terms = atoms.renumber(fit.terms, fit.features)
        self.lean = Fitted.zero(len(fit.weights))
        self.full = Fitted(np.append(fit.weights, 0.0), np.append(np.abs(fit.weights), 0.0))
        self.importance = np.abs(fit.weights) * fit.spreads

    def improve(self, table: Table, most_terms: int | None = None) -> TermFit:
        """Run one round."""
        rng, (d, n) = np.random.default_rng([self.seed, self.rounds]), table.cells.shape
        self.rounds += 1
        most_terms = most_terms or TUNING.most_terms
        bins = bin_columns(table.cells, min(TUNING.knots, max(n // 5, 1)), rng.random())
        held = self.terms._replace(columns=table.features.searchsorted(self.terms.columns))
        is_used = atoms.uses(held, d) > 0
        low, high = believed_range(np.sort(table.y))
        weights = table.weights * _is_believed(table, low, high, bins, is_used)
        if not (d and low < high and weights.any()):
            return replace(TermFit.empty(), intercept=float(np.median(table.y)))
        weights /= weights.mean()
        others = np.clip([table.context, table.y], low, high)
        centres = others @ weights / n
        others -= centres[:, None]

        errors, residuals = self._residuals(held, bins.ranges, table, others, weights)
        limit = TUNING.largest_residual**2 * (errors**2 @ weights / n) + 1e-300
        weights *= limit / np.maximum(errors**2, limit)
        weights /= weights.mean()
        parents = proposals.choose_parents(held, self.importance, bins, rng)
        count = min(TUNING.candidates, most_terms // 2, n)
        count //= 2 if atoms.is_plain(held).all() else 1  # no faint term is wanted yet
        new = proposals.propose(parents, bins, table.cells, residuals, weights, is_used, count)
        is_lean = self.lean.priors[:-1] > 0
        variants = proposals.variants(held, self.importance * is_lean, bins, rng)
        terms = _pool(held, _without_clocks(atoms.join(new, variants), table.cells), bins)
        moments = moments_of(terms, bins, table.cells, others, weights, errors)
        kept, is_known = self._refit(terms, moments, d, most_terms)

        terms, means = atoms.take(terms, kept), moments.means[kept]
        spreads = np.sqrt(np.abs(moments.gram.diagonal()[kept])) * moments.scales[kept]
        self.terms = atoms.renumber(terms, table.features)
        self.importance = np.abs(self.full.weights[:-1]) * spreads
        lean, full = self.lean.weights[:-1], self.full.weights[:-1]
        blend, margin = lean + self.trial.share() * (full - lean), TUNING.margin * (high - low)
        intercept = float(centres[1] + moments.means[-1] - blend @ means)
        is_clear = np.where(
            atoms.is_plain(terms), is_known[terms.columns[:, 0]], self.lean.priors[:-1] > 0
        )
        bounds = low - margin, high + margin
        fit = TermFit(
            table.features, terms, bins.ranges, blend, intercept, means, spreads, is_clear, bounds
        )
        return fit.tidied()

    def _refit(
        self, terms: Terms, moments: Moments, n_columns: int, most_terms: int
    ) -> tuple[Indices, Flags]:
        """Make the two fits anew. Return the places of their terms, and the known columns."""
        units = moments.scales[-1] / moments.scales[:-1]
        n_lean, n_held = int(np.count_nonzero(self.lean.priors[:-1])), len(self.importance)
        choice = choose(terms, moments, n_lean, n_columns)
        lean, priors = lean_fit(moments, choice), np.zeros(len(units))
        priors[:n_held] = self.full.priors[:-1] / units[:n_held]
        full = full_fit(terms, moments, choice, priors, most_terms) or lean

        is_lean, is_in = choice.is_in[:-1], full.priors[:-1] > 0
        kept = np.append(np.flatnonzero(is_lean), np.flatnonzero(is_in & ~is_lean))
        places = np.append(kept, -1)
        self.lean = Fitted._make((part * units)[places] for part in lean)
        self.full = Fitted._make((part * units)[places] for part in full)
        return kept, choice.is_known

    def _residuals(
        self, held: Terms, ranges: Ranges, table: Table, others: Array, weights: Array
    ) -> tuple[Array, Array]:
        """The lean fit's residuals, and the blend's once the new rows have judged the two fits."""

        coefs = np.array([self.lean.weights, self.full.weights - self.lean.weights])
        fitted = coefs[:, -1:] * others[0]
        for first, values in atoms.in_blocks(held, ranges, table.cells):
            fitted[:, first : first + values.shape[1]] += coefs[:, :-1] @ values
        fitted -= (fitted @ weights / len(weights))[:, None]
        errors, departures, new = others[1] - fitted[0], fitted[1], slice(table.n_seen, None)
        if np.count_nonzero(weights[new]) > 1 and departures.any():
            self.trial.add(errors[new], departures[new], weights[new])
        return errors, errors - self.trial.share() * departures


def _is_believed(table: Table, low: float, high: float, bins: Bins, is_used: Flags) -> Flags:
    """The rows with no lone extreme. Cut to its range, one would make a line look bent."""
    is_believed: Flags = (table.y >= low) & (table.y <= high)
    for j in np.flatnonzero(is_used & bins.has_extremes):
        cells = table.cells[j]
        is_believed &= ~((cells < bins.ranges.low[j]) | (cells > bins.ranges.high[j]))
    return is_believed


def _without_clocks(terms: Terms, cells: Array) -> Terms:
    """The terms with an atom of some column that does not move one way only, as a date does.

    Any other is constant from the last row on. It would fit the past and forecast nothing.
    """
    ways, some = np.sign(cells[:, -1] - cells[:, 0]), cells[:, :: cells.shape[1] // 16 + 1]
    is_clock = (ways != 0) & (np.diff(some) * ways[:, None] >= 0).all(axis=1)
    is_clock[is_clock] = (np.diff(cells[is_clock]) * ways[is_clock, None] >= 0).all(axis=1)
    return atoms.take(terms, (~is_clock[terms.columns] & (terms.kinds > atoms.NONE)).any(axis=1))


def _pool(held: Terms, new: Terms, bins: Bins) -> Terms:
    """The terms held, a line for each column in use that lacks one, and the new terms."""
    d = len(bins.sizes)
    lacks_line = atoms.uses(held, d) + atoms.uses(new, d) > 0
    lacks_line[held.columns[atoms.is_plain(held), 0]] = False
    lines = proposals.lines(bins, np.flatnonzero(lacks_line))
    terms = atoms.join(held, lines, atoms.take(new, atoms.is_tidy(new) & ~atoms.is_plain(new)))
    return atoms.take(terms, atoms.first_of_each(terms))
