"""The default learner between rows: which memory is refitted when, and on which features."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from sparsestream.core.arrays import Array, Flags, Indices, Rows, SparseRows
from sparsestream.core.fields import Fields
from sparsestream.core.kernel import kernel
from sparsestream.core.random import Seed
from sparsestream.core.standardising import Moments
from sparsestream.core.steps import Block
from sparsestream.core.threads import one_blas_thread
from sparsestream.learners.default import cells, correction, mixing, rows, screen
from sparsestream.learners.default.chain import Chain
from sparsestream.learners.default.fit import Effort, Fit
from sparsestream.learners.default.memory import ERROR_SIZE, TARGETS, Memory
from sparsestream.learners.default.rows import FEWEST_RECENT
from sparsestream.learners.default.rule import Rule
from sparsestream.learners.default.tuning import TUNING, Tuning

LONG, SHORT, FRESH = "long", "short", "fresh"
PLACES = {LONG: rows.LONG, SHORT: rows.SHORT, FRESH: rows.FRESH}
_MOST_RECENT = 256  # rows
_SHORTEST_HALF_LIFE, _LONGEST_HALF_LIFE = 40, 1000
_MOST_FEATURES = 2048  # past this, a Gram matrix costs more time than its outsiders are worth
_WORKING_SET = 512
_FULL_WIDTH_CELLS = 2**21  # a wider stream is kept whole for this many cells


@dataclass
class LinearModel:
    """The default learner on numbered columns."""

    state: rows.RowState
    fits: dict[str, Fit]  # by memory
    error_chain: Chain  # regresses the size of the errors
    half_life: float | None  # of the long memory; None adds the short ones
    capacity: int  # the most features that are kept whole for good
    seed: Seed
    tuning: Tuning
    zero_past: Flags  # by place, for the memories that have yet to take in new columns
    forced: Indices = field(default_factory=lambda: np.arange(0))  # features that must be in
    offset: int = -1  # the feature that is added to every forecast
    stream_start: float = 0  # the first row that came in time order; infinite during a batch fit
    has_checked_start: bool = False
    reviewed: int = 0  # the count of rows when the working set was last chosen
    surveyed: int = 0  # and when the tracked features, partners and errors' sizes were

    @classmethod
    def start(
        cls, d: int, half_life: float | None, max_memory: float, seed: Seed,
        tuning: Tuning = TUNING,
    ) -> Self:  # fmt: skip
        # The memories, and a refit's copies of them, come to fewer than 16 Gram matrices.
        capacity = min(_MOST_FEATURES, int(math.sqrt(max_memory / 8 / 16)))
        whole = d <= capacity or (d <= _FULL_WIDTH_CELLS / 64 and 8 * 1500 * d <= max_memory)
        m = d if whole else 0
        state = rows.init(screen.init(np.arange(m), d, None, watching=d > capacity), tuning)
        fits = {LONG: Fit.empty(m, 0, 1, 2, tuning)}
        return cls(
            state, fits, Chain.empty(m), half_life, capacity, seed, tuning, np.zeros(m, bool)
        )

    @property
    def n_rows(self) -> int:
        return int(self.state.status[0]["n_rows"])

    def run(self, block: Block) -> None:
        position = rows.run(self.state, block, 0)
        if not self._has_paused():  # as after most calls with one row
            return
        with one_blas_thread():
            while self._has_paused():
                self._pause()
                position = rows.run(self.state, block, position)

    def learn(self, X: Rows, y: Array, weights: Array, order: Indices) -> None:
        """Forecast and learn the rows in that order."""
        steps = np.column_stack([order, ~order]).ravel()
        self.run(Block(X, y, weights, steps, np.zeros((1, rows.RECORD_SIZE)), np.empty(len(y))))

    def restart(self, working_set: screen.Screen) -> None:
        """Forget every row, and go on with these columns."""
        m = len(working_set.columns)
        self.state, self.zero_past = rows.init(working_set, self.tuning), np.zeros(m, bool)
        self.fits, self.error_chain = {LONG: Fit.empty(m, 0, 1, 2, self.tuning)}, Chain.empty(m)
        self.surveyed = 0

    def replay(self, X: Array, y: Array, weights: Array, order: Indices) -> None:
        """Like `learn`, for rows that have only the working set's cells."""
        columns, d = self.state.screen.columns, len(self.state.screen.places)
        if not np.array_equal(columns, np.arange(d)):
            by_column = np.argsort(columns)
            starts = np.arange(len(X) + 1) * len(columns)
            names = np.tile(columns[by_column], len(X))
            self.learn(SparseRows(starts, names, X[:, by_column].ravel(), d), y, weights, order)
        else:
            self.learn(X, y, weights, order)

    def fit(self, X: Rows, y: Array, weights: Array) -> None:
        """Learn a first batch, whose order means nothing. Later rows go on as a stream."""
        with self.batch():
            self.learn(X, y, weights, canonical_order(X, y, weights))

    @contextmanager
    def batch(self) -> Iterator[None]:
        """The first rows come in no time order, so only the long memory takes them."""
        corrections = self.state.corrections.copy()
        self.state.corrections["weights"] = self.state.corrections["prior"] = [1, 0, 0]
        self.stream_start = math.inf
        yield
        with one_blas_thread():
            self._catch_up(LONG, self.fits[LONG])
            self.refit(LONG, is_final=True)
        self.state.corrections[:] = corrections
        self.state.calibration["sizes"] = self.state.calibration["sizes"][:, -1:]
        self.stream_start, self.surveyed = self.n_rows, 0
        self.state.status["pause"] = self.n_rows + 1

    def add_features(self, zero_past: Flags) -> None:
        old = self.state.screen
        d = len(old.places) + len(zero_past)
        self.state = self.state._replace(screen=screen.init(old.columns, d, old, d > self.capacity))
        if d <= self.capacity:
            self._select(np.arange(len(old.columns)), np.arange(len(old.places), d), zero_past)

    def force(self, features: Indices) -> None:
        """Keep these features in the model whatever the evidence, from the next row on."""
        if not np.array_equal(features, self.forced):
            self.forced = features
            self.fits[LONG].due = self.state.status["pause"] = self.n_rows + 1

    def set_offset(self, feature: int) -> None:
        """Add this feature, whose past is all zeros, to every forecast. It stays a feature too."""
        self.offset = feature
        if self.state.screen.places[feature] < 0:
            kept = np.arange(len(self.zero_past))
            self._select(kept, np.array([feature]), np.ones(1, bool))
        self.state.status["offset"] = self.state.screen.places[feature]

    def rule(self) -> Rule:
        return Rule.of(self.state)

    def weight(self, name: str) -> float:
        return float(sum(self.state.status[0]["weights"][PLACES[name]].tolist()))

    def inclusion(self) -> Array:
        """By feature: the memories' probabilities that it matters, as the mixture weighs them."""
        result = np.zeros(len(self.state.screen.places))
        for name, fit in self.fits.items():
            columns = self.state.screen.columns[: fit.width]
            result[columns] += self.weight(name) * fit.chain.posterior.inclusion
        result[self.forced] = 1.0
        return np.clip(result, 0.0, 1.0)

    def memory(self, name: str | None = None) -> Memory:
        """A copy of a memory, with every row so far: by default, of that with the most weight."""
        name = name or max(self.fits, key=self.weight)
        fit = deepcopy(self.fits[name])
        with one_blas_thread():
            self._catch_up(name, fit)
        return fit.memory

    def _has_paused(self) -> bool:
        status, alarm = self.state.status[0], self.state.alarm[0]
        return bool(status["n_rows"] >= status["pause"] or alarm["evidence"] > alarm["threshold"])

    def _pause(self) -> None:
        n, fits = self.n_rows, self.fits
        if not self.has_checked_start and n > cells.FEWEST_ROWS and self._restart_if_misled():
            return
        status, alarm = self.state.status[0], self.state.alarm[0]
        if alarm["evidence"] > alarm["threshold"]:
            self._answer_alarm()
        if (released := int(status["released"])) > fits[LONG].seen:
            # The row that confirmed it must judge fits that have seen it, as if it was never held.
            self._catch_up(LONG, fits[LONG], released)
            self.refit(LONG, is_final=True)
            fits[LONG].due, fits[LONG].refits = n, 0
        if self.state.screen.sums.size and fits[LONG].due <= n:
            self._review()
        if self.half_life is None and SHORT not in fits and n > self.stream_start:
            first = int(self.stream_start)
            fits[SHORT] = Fit.empty(len(self.zero_past), first, first + 30, 1, self.tuning)
        room = len(self.state.recent) - 3  # one step may add two rows that were held back
        for name, fit in list(fits.items()):
            is_wanted = name != SHORT or fit.due - n < 2 * room or self._is_awake(name)
            if fit.due <= n or (is_wanted and n - fit.seen >= room):
                self._catch_up(name, fit)
            if fit.due <= n and (role := self._judge_fresh() if name == FRESH else name):
                self.refit(role)
        leader = max(fits, key=self.weight)
        status["noise"] = fits[leader].noise or fits[LONG].noise
        if self.half_life is None and FRESH not in fits and n - self.stream_start >= 40:
            alarm["threshold"] = self.tuning.alarm * max(7.0, math.log(n))
        if n > 32 * len(self.state.recent) < 32 * _MOST_RECENT:  # fewer pauses on a long stream
            recent, notes = np.tile(self.state.recent, (2, 1)), np.tile(self.state.notes, 2)
            self.state = self.state._replace(recent=recent, notes=notes)
        full = [fit.seen + room for fit in fits.values() if fit.seen + room > n]
        status["pause"] = min(*full, *(fit.due for fit in fits.values()))

    def _is_awake(self, name: str) -> bool:
        return name != SHORT or self.weight(name) > self.tuning.awake

    def _half_life(self, name: str) -> float:
        if name != SHORT:
            return self.half_life or math.inf
        span = self.tuning.short_span * self.n_rows
        return min(max(span, _SHORTEST_HALF_LIFE), _LONGEST_HALF_LIFE)

    def _catch_up(self, name: str, fit: Fit, stop: int | None = None) -> None:
        """Give a memory the rows that it has not seen, as far as they are still kept."""
        if fit.width < len(self.zero_past):
            fit.select(np.arange(fit.width), self.zero_past[fit.width :])
        batch, most_weight = rows.recent_rows(self.state, fit.seen), math.inf
        if stop is not None:
            batch = batch._replace(stop=stop)
        if batch.first > fit.seen:  # it slept, so its level is stale
            fit.memory.moments.weight[:] = 0.0
        if name == SHORT:
            status = self.state.status[0]
            most_weight = float(status["mean_weight"] * (status["level_root"] ** -2 - 1))
        if batch.stop > batch.first:
            fit.absorb(batch, self._half_life(name), most_weight, self.state.tuning)

    def _answer_alarm(self) -> None:
        """Start a fresh memory where the errors began to grow."""
        n, alarm, notes = self.n_rows, self.state.alarm[0], self.state.notes
        errors = notes["error"][np.arange(n - FEWEST_RECENT, n) % len(notes)]
        onset = n - mixing.rows_since_change(errors, alarm["variance"])
        self.fits[FRESH] = Fit.empty(len(self.zero_past), onset, n, 1, self.tuning)
        alarm["evidence"], alarm["threshold"] = 0.0, math.inf

    def _judge_fresh(self) -> str | None:
        """The fresh memory's role from now on: its own, the short one's, or none."""
        if self.n_rows - self.fits[FRESH].start < self.tuning.trial:
            return FRESH
        status, has_won = (
            self.state.status[0],
            self.weight(FRESH) > self.weight(SHORT) and self.weight(FRESH) > self.tuning.x3,
        )
        fresh, weights = self.fits.pop(FRESH), status["weights"]
        if has_won:
            self.fits[SHORT], status["level_root"] = fresh, 0.03
            weights[rows.SHORT] += weights[rows.FRESH]
            self.state.coefs[rows.SHORT] = self.state.coefs[rows.FRESH]
        weights[rows.FRESH] = status["prior"][rows.FRESH] = 0.0
        weights /= weights.sum()
        return SHORT if has_won else None

    def _prior_odds(self, name: str) -> Array:
        state, m = self.state, len(self.zero_past)
        # A working set was chosen from all the features, so each of its own keeps their odds.
        odds = np.full(m, m / max(len(state.screen.places), 1))
        if name != LONG:
            known = self.fits[LONG].chain.posterior.inclusion
            odds[: len(known)] *= 1 + known * (self.tuning.hint * m / (1 + known.sum()))
        if self.forced.size:
            places = state.screen.places[self.forced]
            odds[places[places >= 0]] = math.inf
        return odds

    def refit(self, name: str, is_final: bool = False) -> None:
        state, fit, tuning, places = self.state, self.fits[name], self.tuning, PLACES[name]
        n, m, status = fit.seen, fit.width, state.status[0]
        # A ladder without weight sleeps through most refits, as does a short memory.
        is_round = is_final or name != LONG or fit.refits % tuning.sleep == 0
        awake = [is_round or w > tuning.awake for w in status["weights"][places].tolist()[1:]]
        moves = tuning.moves * min(1, 0.25 + m / 300) * (tuning.short_moves if name == SHORT else 1)
        effort = Effort(int(moves) * (4 if is_final else 1), awake)
        odds, coefs = self._prior_odds(name), state.coefs[places]
        fit.refit(odds, effort, self.seed, tuning, state.tuning, coefs)
        _place(
            state.status, state.coefs, state.cells, fit.memory.moments, places.start, places.stop,
            fit.chain.estimates[0], state.leverage,
        )  # fmt: skip
        if name != LONG and not status["prior"][places.start]:
            status["prior"][places] = tuning.short_prior / 2.75
            status["weights"][places] = tuning.entry * status["prior"][places]
            status["weights"] /= status["weights"].sum()
        fit.due = n + self._wait(name, fit)
        if name == LONG and (is_final or n > (1 + tuning.review_growth) * self.surveyed + 8):
            self._survey(odds)

    def _wait(self, name: str, fit: Fit) -> int:
        """The rows until a memory's next refit."""
        tuning, age = self.tuning, fit.seen - fit.start
        is_batch = self.stream_start == math.inf
        wait = (tuning.batch_growth if is_batch else tuning.growth) * age
        if self._is_awake(name):
            wait *= min(1.0, 8 * self._half_life(name) / age)
        else:
            wait *= tuning.sleep * 1.3
        if name == LONG and self.state.screen.sums.size:  # so that outsiders do not wait long
            wait = min(wait, max(256, len(self.state.screen.places) / 100))
        return max(1, round(wait), fit.width // 4096)  # one row tells little of so many features

    def _survey(self, odds: Array) -> None:
        """Choose the tracked features and the partners for gaps, and regress the errors' size."""
        state, memory, self.surveyed = self.state, self.fits[LONG].memory, self.n_rows
        status, chain, (weight, mean, squares) = state.status[0], self.error_chain, memory.moments
        spread = np.sqrt(squares[:-TARGETS] / (weight[:-TARGETS] + 1e-300))
        importance = np.abs(status["weights"] @ state.coefs) * spread
        if importance.any():
            correction.track(state.corrections, importance, spread)
            if status["gaps"]:
                places = np.arange(max(self.n_rows - len(state.recent), 0), self.n_rows)
                cells.find_partners(
                    state.cells, state.recent[places % len(state.recent)], importance
                )
                status["gaps"] = 0
        problem = memory.correlations(ERROR_SIZE)
        if (
            len(odds)
            and problem.length
            and problem.rows > FEWEST_RECENT
            and self.tuning.scale_range > 1
        ):
            chain.sample(problem, np.minimum(odds, 1.0), 12, 0.0, self.seed, state.tuning)
            np.multiply(chain.posterior.mean, problem.scale * problem.length, state.error_slopes)
            status["mean_error_size"] = mean[ERROR_SIZE - TARGETS]

    def _restart_if_misled(self) -> bool:
        """The first rows are believed as they come. Learn them again if one was a lone extreme."""
        self.has_checked_start = True
        state, n = self.state, self.n_rows
        X, notes = state.recent[:n].copy(), state.notes[:n].copy()
        lone_label = cells.lone_extremes(notes["label"], self.tuning.label_reach)
        lone_cell = cells.lone_extremes(X, self.tuning.cell_reach) & ~lone_label[:, None]
        lone_cell &= np.ptp(np.sort(X, axis=0)[1:-1], axis=0) > 0
        if not (lone_label.any() or lone_cell.any()):
            return False
        X[lone_cell] = np.nan
        screen.fade(state.screen, 0.0)
        self.restart(state.screen)
        self.state.status["offset"] = state.status["offset"]
        self.state.corrections["weights"] = self.state.corrections["prior"] = state.corrections[
            "prior"
        ]
        order = np.argsort(lone_label, stable=True)
        self.replay(X, notes["label"].copy(), notes["weight"].copy(), order)
        return True

    def _review(self) -> None:
        """Choose the working set anew, if it is time to or an outsider is clearly needed."""
        n, working = self.n_rows, self.state.screen
        d, m = len(working.places), len(working.columns)
        if m == d and n * d < _FULL_WIDTH_CELLS:
            return
        scores, outside = screen.scores(working), working.places < 0
        is_urgent = scores.max(where=outside, initial=0.0) > 2 * math.log(d) + 6
        is_due = n > (1 + self.tuning.review_growth) * self.reviewed
        if not (is_urgent or is_due or outside[self.forced].any()):
            return
        screen.fade(working, 0.5 ** ((n - self.reviewed) / max(1000, n / 8)))
        self.reviewed = n
        for name, fit in self.fits.items():
            self._catch_up(name, fit)
        if m:
            each = [fit.chain.posterior.inclusion for fit in self.fits.values()]
            inclusion = np.max(each, axis=0) + 1e-300
            scores[working.columns] += 2 + 2 * np.log1p(inclusion / np.median(inclusion))
        needed = np.append(self.forced, self.offset) if self.offset >= 0 else self.forced
        scores[needed] = np.inf
        size = min(max(min(_WORKING_SET, self.capacity), len(needed)), d)
        chosen = np.argpartition(-scores, size - 1)[:size]
        kept = np.sort(working.places[chosen[~outside[chosen]]])
        new = chosen[outside[chosen] & (scores[chosen] > 0)]
        self._select(kept, new, np.zeros(len(new), bool))
        for fit in self.fits.values():
            fit.select(kept, np.zeros(len(new), bool))
            fit.due, fit.refits = n if fit.noise else fit.due, 0

    def _select(self, kept: Indices, new: Indices, zero_past: Flags) -> None:
        self.state = rows.select(self.state, kept, new, zero_past)
        self.error_chain.select(kept, len(new))
        self.zero_past = np.concatenate([self.zero_past[kept], zero_past])
        if self.offset >= 0:
            self.state.status["offset"] = self.state.screen.places[self.offset]


@kernel
def _place(
    statuses: Fields, coefs: Array, columns: cells.Cells, moments: Moments, first: int, stop: int,
    inclusion: Array, leverage: Array,
) -> None:  # fmt: skip
    """Put refitted candidates through their memory's means. The long memory's are the origin."""
    status, origin, (weight, mean, squares) = statuses[0], columns.origin, moments
    is_long, intercepts = first == 0, status.intercepts
    for c in range(len(coefs)):
        shift = 0.0
        for j in range(origin.size):
            shift += coefs[c, j] * (mean[j] - origin[j])
        if first <= c < stop:
            intercepts[c] = mean[origin.size] - (0.0 if is_long else shift)
        elif is_long:
            intercepts[c] += shift
    for j in range(origin.size if is_long else 0):
        origin[j], has_varied = mean[j], squares[j] > 1e-290
        columns.columns[j].variance = squares[j] / weight[j] if has_varied else 0.0
        leverage[j] = inclusion[j] * status.mean_weight / squares[j] if has_varied else 0.0


def canonical_order(X: Rows, y: Array, weights: Array) -> Indices:
    """The rows of positive weight, in a random order that does not depend on the one given."""
    rng, kept = np.random.default_rng(0), np.flatnonzero(weights > 0)
    order = kept[np.argsort(y[kept])]
    if (np.diff(y[order]) == 0).any():  # a random projection orders the rows of equal labels
        direction: Array = rng.standard_normal(int(X.shape[1]))
        if isinstance(X, np.ndarray):
            parts = np.array_split(X, 1 + X.size // 2**20)
            keys = np.concatenate([np.vecdot(np.nan_to_num(part), direction) for part in parts])
        else:
            keys = csr_array((np.nan_to_num(X.values), X.columns, X.starts), X.shape) @ direction
        order = kept[np.lexsort((weights[kept], keys[kept], y[kept]))]
    return np.random.default_rng(0).permutation(order)
