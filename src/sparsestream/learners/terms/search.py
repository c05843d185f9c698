"""The search for terms, a round at a time.

A round screens candidates against the residuals, and makes two fits from one Gram matrix. The lean
one has the clear terms alone. The full one adds many faint terms under a strong ridge penalty,
which averages over the choices that the data cannot make. The rows that come between rounds decide
how the two are blended.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from sparsestream.core.arrays import Array, Flags, Indices
from sparsestream.learners.terms import atoms, proposals, selection
from sparsestream.learners.terms.atoms import Ranges, Terms
from sparsestream.learners.terms.bins import Bins, believed_range, bin_columns
from sparsestream.learners.terms.fit import TermFit
from sparsestream.learners.terms.moments import Moments, moments_of
from sparsestream.learners.terms.selection import LEAST_PENALTY, Choice
from sparsestream.learners.terms.tuning import TUNING


class Table(NamedTuple):
    """The rows of a round, oldest first."""

    features: Indices  # in order; they include those of the search's present terms
    cells: Array  # (features, n)
    y: Array
    weights: Array
    context: Array  # a number for each row that may explain y, and is left out of the result
    n_seen: int  # how many of the first rows the last round had too


class Fitted(NamedTuple):
    """One of the two fits, in the user's units. The last entries are the context's."""

    weights: Array
    priors: Array  # the weights' prior standard deviations, or 0 for a term that is not in


def _unfitted() -> Fitted:
    return Fitted(np.zeros(1), np.zeros(1))


@dataclass
class Trial:
    """Faded sums over new rows, of the lean fit's errors e and the full fit's departures d."""

    errors: float = 0.0  # e e
    cross: float = 0.0  # e d
    departures: float = 0.0  # d d

    def add(self, errors: Array, departures: Array, weights: Array) -> None:
        errors = errors - np.average(errors, weights=weights)
        departures = departures - np.average(departures, weights=weights)
        # Each round has the same scale, so that one bad round does not decide the later ones.
        scale = (errors**2 + (errors - departures) ** 2) @ weights / len(weights) ** 0.5 + 1e-300
        self.errors = TUNING.fading * self.errors + float(errors**2 @ weights / scale)
        self.cross = TUNING.fading * self.cross + float(errors * departures @ weights / scale)
        self.departures = TUNING.fading * self.departures + float(departures**2 @ weights / scale)

    def share(self) -> float:
        """The full fit's share of the blend."""
        best = float(np.clip((self.cross + 0.15) / (self.departures + 0.2), 0.0, 1.0))
        return best if best * self.cross >= TUNING.least_faint_gain * self.errors else 0.0


@dataclass
class Search:
    seed: int
    rounds: int = 0
    terms: Terms = field(default_factory=lambda: atoms.constants(0))  # the lean fit's come first
    lean: Fitted = field(default_factory=_unfitted)
    full: Fitted = field(default_factory=_unfitted)
    importance: Array = field(default_factory=lambda: np.zeros(0))
    trial: Trial = field(default_factory=Trial)

    @property
    def features(self) -> Indices:
        return atoms.columns_of(self.terms)

    def adopt(self, fit: TermFit) -> None:
        """Go on from a fit's grown terms, as candidates for the next round."""
        fit = fit.only(np.flatnonzero(fit.is_grown))
        self.terms = atoms.renumber(fit.terms, fit.features)
        self.lean = Fitted(np.zeros(len(fit.weights) + 1), np.zeros(len(fit.weights) + 1))
        self.full = Fitted(np.append(fit.weights, 0.0), np.append(np.abs(fit.weights), 0.0))
        self.importance = np.abs(fit.weights) * fit.spreads

    def improve(self, table: Table, most_terms: int | None = None) -> TermFit:
        """Run one round."""
        rng, (d, n) = np.random.default_rng([self.seed, self.rounds]), table.cells.shape
        self.rounds += 1
        most_terms = most_terms or TUNING.most_terms
        bins = bin_columns(table.cells, min(TUNING.knots, max(n // 5, 1)), rng.random())
        held = self.terms._replace(columns=table.features.searchsorted(self.terms.columns))
        is_used = np.zeros(d, bool)
        is_used[atoms.columns_of(held)] = True
        ends = believed_range(np.sort(table.y))
        weights = table.weights * _is_believed(table, ends, bins, is_used)
        if not (d and ends[0] < ends[1] and weights.any()):
            return TermFit.empty()
        weights /= weights.mean()
        others = np.clip([table.context, table.y], *ends)
        centres = others @ weights / n
        others -= centres[:, None]

        lean_residuals, residuals = self._residuals(held, bins.ranges, table, others, weights)
        limit = TUNING.largest_residual**2 * (lean_residuals**2 @ weights / n) + 1e-300
        weights *= limit / np.maximum(lean_residuals**2, limit)
        weights /= weights.mean()
        parents = proposals.choose_parents(held, self.importance, bins, rng)
        count = min(TUNING.candidates, most_terms // 2, n) // (
            2 if atoms.is_plain(held).all() else 1
        )
        new = proposals.propose(parents, bins, table.cells, residuals, weights, is_used, count)
        terms = _pool(held, new, bins)
        moments = moments_of(terms, bins, table.cells, others, weights, lean_residuals)

        # A penalty is the noise variance, over the count of rows, over the prior variance.
        noise = lean_residuals**2 @ weights / n**2 / moments.scales[-1] ** 2
        units = moments.scales[-1] / moments.scales[:-1]
        n_lean = np.count_nonzero(self.lean.priors[:-1])
        lean_priors = self.lean.priors[:n_lean] / units[:n_lean]
        penalties = np.clip(noise / lean_priors**2, LEAST_PENALTY, 1e6)
        penalties[atoms.is_plain(terms)[:n_lean]] = max(noise / TUNING.widest_prior, LEAST_PENALTY)
        choice = selection.choose(terms, moments, penalties, n, d)
        lean = _solve(moments, np.flatnonzero(choice.is_in), choice.penalties[choice.is_in], choice)
        priors = np.zeros(len(units))
        priors[: len(held.kinds)] = self.full.priors[:-1]
        full = _add_faint(terms, moments, choice, priors / units, most_terms) or lean

        is_lean = choice.is_in[:-1]
        kept = np.append(np.flatnonzero(is_lean), np.flatnonzero(~is_lean & (full.priors[:-1] > 0)))
        places = np.append(kept, -1)
        self.lean = Fitted(*((part * units)[places] for part in lean))
        self.full = Fitted(*((part * units)[places] for part in full))
        terms = atoms.take(terms, kept)
        self.terms = atoms.renumber(terms, table.features)
        spreads = (np.sqrt(np.abs(moments.gram.diagonal())) * moments.scales)[kept]
        self.importance = np.abs(self.full.weights[:-1]) * spreads

        blend = self._blend()[:-1]
        intercept = float(centres[1] + moments.means[-1] - blend @ moments.means[kept])
        shown = np.flatnonzero(blend)
        shown = shown[np.argsort(-np.abs(blend * spreads)[shown])]
        terms = atoms.take(terms, shown)
        used = atoms.columns_of(terms)
        margin = TUNING.margin * (ends[1] - ends[0])
        return TermFit(
            table.features[used],
            terms._replace(columns=used.searchsorted(terms.columns)),
            Ranges(*(part[used] for part in bins.ranges)),
            blend[shown],
            intercept,
            moments.means[kept[shown]],
            spreads[shown],
            is_lean[kept[shown]],
            (ends[0] - margin, ends[1] + margin),
        )

    def _blend(self) -> Array:
        return self.lean.weights + self.trial.share() * (self.full.weights - self.lean.weights)

    def _residuals(
        self, held: Terms, ranges: Ranges, table: Table, others: Array, weights: Array
    ) -> tuple[Array, Array]:
        """The lean fit's residuals, and the blend's once the new rows have judged the two fits."""

        def fitted(coefs: Array) -> Array:
            some = np.flatnonzero(coefs[:-1])
            sums = atoms.weighted_sum(atoms.take(held, some), ranges, table.cells, coefs[some])
            sums += coefs[-1] * others[0]
            return sums - sums @ weights / len(weights)  # type: ignore[no-any-return]

        errors, new = others[1] - fitted(self.lean.weights), slice(table.n_seen, None)
        departures = fitted(self.full.weights - self.lean.weights)
        if np.count_nonzero(weights[new]) > 1 and departures.any():
            self.trial.add(errors[new], departures[new], weights[new])
        return errors, errors - self.trial.share() * departures


def _is_believed(table: Table, ends: tuple[float, float], bins: Bins, is_used: Flags) -> Flags:
    """The rows with no lone extreme. Cut to its range, one would make a line look bent."""
    is_believed: Flags = (table.y >= ends[0]) & (table.y <= ends[1])
    for j in np.flatnonzero(is_used & bins.has_extremes):
        cells = table.cells[j]
        is_believed &= ~((cells < bins.ranges.low[j]) | (cells > bins.ranges.high[j]))
    return is_believed


def _pool(held: Terms, new: Terms, bins: Bins) -> Terms:
    """The terms held, a line for each column in use that lacks one, and the new terms."""
    lacks_line = np.zeros(len(bins.sizes), bool)
    lacks_line[atoms.columns_of(atoms.join(held, new))] = True
    lacks_line[held.columns[atoms.is_plain(held), 0]] = False
    lines = proposals.lines(bins, np.flatnonzero(lacks_line))
    terms = atoms.join(held, lines, atoms.take(new, ~atoms.is_plain(new)))
    return atoms.take(terms, atoms.first_of_each(terms))


def _solve(moments: Moments, members: Indices, penalties: Array, choice: Choice) -> Fitted:
    weights, priors = np.zeros(len(choice.is_in)), np.zeros(len(choice.is_in))
    if len(members):
        system = moments.gram[members][:, members] + np.diag(penalties)
        weights[members] = lapack.dposv(system, moments.gram[-1, members], overwrite_a=1)[1]
        priors[members] = np.sqrt(choice.noise / penalties)
    return Fitted(weights, priors)


def _add_faint(
    terms: Terms, moments: Moments, choice: Choice, priors: Array, most_terms: int
) -> Fitted | None:
    """The full fit, if there is any clear term.

    Every term has at least a small prior, which one step of MacKay's rule widens for those that
    need it. The faint terms with the largest weights are kept.
    """
    is_grown: Flags = np.append(~atoms.is_plain(terms), False)
    n_clear = np.count_nonzero(choice.is_in & is_grown)
    room = min(TUNING.faint_per_clear * n_clear, most_terms - n_clear)
    if room <= 0:
        return None
    # Where few of the columns are known to matter, the others are most likely idle.
    is_open = choice.is_known | (8 * np.count_nonzero(choice.is_known) >= len(choice.is_known))
    may_join = np.append((is_open[terms.columns] | (terms.kinds == atoms.NONE)).all(axis=1), False)
    members = np.append(np.flatnonzero(choice.is_in), np.flatnonzero(may_join & ~choice.is_in))
    is_line, n_lean = (choice.is_in & ~is_grown)[members], np.count_nonzero(choice.is_in)

    penalty = TUNING.faint_penalty * choice.noise * choice.n_rows
    least = 1 / np.clip(penalty, *TUNING.faint_penalties)
    variances = np.maximum(priors[members] ** 2 / choice.noise, least)
    variances[is_line] = 1 / choice.penalties[members[is_line]] + least
    penalties = np.maximum(1 / variances, LEAST_PENALTY)
    root = selection.inverse_factor(moments.gram[members][:, members], penalties)
    weights = root @ moments.gram[-1, members] @ root
    unsure = np.einsum("ij,ij->j", root, root)  # each weight's posterior variance
    determined = np.maximum(1 - penalties * unsure, 1e-6)
    variances = np.maximum(weights**2 / determined / choice.noise / TUNING.faint_shrinkage, least)
    penalties = np.where(is_line, penalties, np.maximum(1 / variances, LEAST_PENALTY))
    best = np.append(np.arange(n_lean), n_lean + np.argsort(-(weights**2 / unsure)[n_lean:])[:room])
    return _solve(moments, members[best], penalties[best], choice)
