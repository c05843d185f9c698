"""The default learner between rows: which memory is refitted when, and on which features."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from sparsestream.core.arrays import Array, Flags, Indices, Rows, SparseRows
from sparsestream.core.fields import Fields
from sparsestream.core.kernel import kernel
from sparsestream.core.random import Seed
from sparsestream.core.steps import Block
from sparsestream.core.threads import one_blas_thread
from sparsestream.learners.default import cells, correction, mixing, rows, screen
from sparsestream.learners.default.chain import Chain
from sparsestream.learners.default.fit import Fit
from sparsestream.learners.default.memory import ERROR_SIZE, TARGETS, Batch, Memory
from sparsestream.learners.default.rule import Rule
from sparsestream.learners.default.tuning import TUNING, Tuning

LONG, SHORT, FRESH = "long", "short", "fresh"
PLACES = {LONG: rows.LONG, SHORT: rows.SHORT, FRESH: rows.FRESH}
_MOST_RECENT = 256  # rows
_FAR_NOISIER = 100  # in variance; spikes alone seldom set two memories so far apart
_MOST_FEATURES = 2048  # past this, a Gram matrix costs more time than its outsiders are worth
_WORKING_SET = 512
_FULL_WIDTH_CELLS = 2**21  # a wider stream is kept whole for this many cells


@dataclass
class LinearModel:
    """The default learner on numbered columns."""

    state: rows.RowState
    fits: dict[str, Fit]  # by memory
    half_life: float | None  # of the long memory; None adds the short ones
    capacity: int  # the most features that are kept whole for good
    seed: Seed
    tuning: Tuning
    zero_past: Flags  # by place, for the memories that have yet to take in new columns
    forced: Indices = field(default_factory=lambda: np.arange(0))  # features that must be in
    offset: int = -1  # the feature that is added to every forecast
    stream_start: float = 0  # the first row that came in time order; infinite during a batch fit
    has_checked_start: bool = False
    rest: int = 0  # the count of rows after which a short memory is tried again
    false_alarms: int = 0  # in a row; each makes the next one harder to ring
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
        return cls(state, fits, half_life, capacity, seed, tuning, np.zeros(m, bool))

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
        self.fits, self.surveyed = {LONG: Fit.empty(m, 0, 1, 2, self.tuning)}, 0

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
            result[columns] += self.weight(name) * fit.chain.inclusion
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
        status = self.state.status[0]
        return bool(status["n_rows"] >= status["pause"])

    def _pause(self) -> None:
        n, fits, tuning, long = self.n_rows, self.fits, self.tuning, self.fits[LONG]
        if not self.has_checked_start and n > cells.FEWEST_ROWS and self._restart_if_misled():
            return
        status, alarm = self.state.status[0], self.state.alarm[0]
        if alarm["evidence"] > alarm["threshold"]:
            self._answer_alarm()
        if (surprised := int(status["surprised"])) > long.seen:
            # A row that confirms a held one must judge fits that have seen it.
            self._catch_up(LONG, long, surprised)
            long.refits = 0
            self.refit(LONG)
            for fit in fits.values():
                fit.due, fit.refits = n if fit.noise and fit.fitted < n else fit.due, 0
        if self.state.screen.sums.size and long.due <= n:
            self._review()
        is_adaptive = self.half_life is None and n > self.stream_start + cells.FEWEST_ROWS
        if is_adaptive and SHORT not in fits and n > max(self.rest, tuning.first_try):
            fits[SHORT] = Fit.empty(len(self.zero_past), n - 1, n + tuning.trial // 3, 1, tuning)
            status["level_root"] = math.sqrt(tuning.level_rate)
        room = len(self.state.recent) - 3  # one step may add two rows that were held back
        for name, fit in list(fits.items()):
            if fit.due <= n or n - fit.seen >= room:
                self._catch_up(name, fit)
            if fit.due <= n and (role := name if fit is long else self._judge(name)):
                self.refit(role)
        leader = fits[max(fits, key=self.weight)] if len(fits) > 1 else long
        # The leader's noise judges the candidates, unless a change left it far above a later one's.
        later = [fit.noise for fit in fits.values() if fit.noise and fit.start > leader.start]
        status["noise"] = min(
            leader.noise or long.noise, _FAR_NOISIER * min(later, default=math.inf)
        )
        if is_adaptive:
            alarm["threshold"] = tuning.alarm * max(7.0, math.log(n)) + self.false_alarms
        if n > 32 * len(self.state.recent) < 32 * _MOST_RECENT:  # fewer pauses on a long stream
            recent, notes = np.tile(self.state.recent, (2, 1)), np.tile(self.state.notes, 2)
            self.state = self.state._replace(recent=recent, notes=notes)
        stops: list[float] = [stop for fit in fits.values() for stop in (fit.due, fit.seen + room)]
        stops.append(self.stream_start + cells.FEWEST_ROWS + 1)  # short memories may start then
        status["pause"] = min(stop for stop in stops if stop > n)

    def _half_life(self, name: str) -> float:
        if name != SHORT:
            return self.half_life or math.inf
        span = self.tuning.short_span * self.n_rows
        return min(max(span, self.tuning.least_half_life), self.tuning.most_half_life)

    def _catch_up(self, name: str, fit: Fit, stop: int | None = None) -> None:
        """Give a memory the rows that it has not seen, as far as they are still kept."""
        if fit.width < len(self.zero_past):
            fit.select(np.arange(fit.width), self.zero_past[fit.width :])
        state, n, most_weight = self.state, self.n_rows, math.inf
        batch = Batch(state.recent, state.notes, fit.seen, stop or n)
        if name == SHORT:
            status = state.status[0]
            most_weight = float(status["mean_weight"] * (status["level_root"] ** -2 - 1))
        if batch.stop > batch.first:
            fit.absorb(batch, self._half_life(name), most_weight)

    def _answer_alarm(self) -> None:
        """Start a fresh memory where the errors began to grow."""
        n, alarm, notes = self.n_rows, self.state.alarm[0], self.state.notes
        errors = notes["error"][np.arange(n - min(len(notes), 32), n) % len(notes)]
        onset = n - mixing.rows_since_change(errors, alarm["variance"])
        alarm["evidence"], alarm["has_rung"] = alarm["threshold"], True
        if FRESH in self.fits:
            self._end_trial()
        self.fits[FRESH] = Fit.empty(len(self.zero_past), onset, n, 1, self.tuning)

    def _judge(self, name: str) -> str | None:
        """A memory's role from now on: its own, the short one's, or none."""
        n, fit, weight, tuning = self.n_rows, self.fits[name], self.weight(name), self.tuning
        needed, trial = tuning.awake if name == FRESH else tuning.useful, tuning.trial
        fit.useful = n if weight > needed else fit.useful
        if name == SHORT and n - fit.useful > (patience := max(trial, self._half_life(SHORT))):
            self.rest = n + int(max(2 * patience, min(n / 4, 16 * patience)))
            self._drop(SHORT)
            return None
        if name == FRESH:
            has_lost = fit.useful < n and not self.state.alarm[0]["has_rung"]
            if has_lost or n - fit.start > (trial if weight > 0.5 else 4 * trial):
                self.state.alarm["evidence"] = 0.0
                return self._end_trial()
        return name

    def _end_trial(self) -> str | None:
        """Drop the fresh memory, or, if it has won, put it in the short one's place."""
        status, has_won = self.state.status[0], self.weight(FRESH) > 0.5
        self.false_alarms = 0 if has_won else min(self.false_alarms + 1, 4)
        if has_won:
            self.fits[SHORT], status["level_root"] = self.fits[FRESH], 0.03
            for name in ("intercepts", "weights", "prior"):
                status[name][rows.SHORT] = status[name][rows.FRESH]
            self.state.coefs[rows.SHORT] = self.state.coefs[rows.FRESH]
        self._drop(FRESH)
        return SHORT if has_won else None

    def _drop(self, name: str) -> None:
        status = self.state.status[0]
        status["weights"][PLACES[name]] = status["prior"][PLACES[name]] = 0.0
        status["weights"] /= status["weights"].sum()
        del self.fits[name]

    def _prior_odds(self, name: str) -> Array:
        state, m = self.state, len(self.zero_past)
        # A working set was chosen from all the features, so each of its own keeps their odds.
        (odds := np.empty(m)).fill(m / max(len(state.screen.places), 1))
        if name != LONG:
            known = self.fits[LONG].chain.inclusion
            odds[: len(known)] *= 1 + known * (self.tuning.hint * m / (1 + known.sum()))
        if self.forced.size:
            places = state.screen.places[self.forced]
            odds[places[places >= 0]] = math.inf
        return odds

    def refit(self, name: str, is_final: bool = False) -> None:
        """Refit a memory's candidates. The one that no rows may follow gets more work."""
        state, fit, tuning, places = self.state, self.fits[name], self.tuning, PLACES[name]
        status, chain, odds = state.status[0], fit.chain, self._prior_odds(name)
        sparse, *others = status["weights"][places].tolist()
        # A ladder without weight sleeps through most refits.
        is_round = is_final or name != LONG or fit.refits % tuning.sleep == 0
        awake = [is_round or weight > tuning.awake for weight in others]
        # The chain runs longer while its support is in doubt, and while its forecasts have weight.
        least = tuning.fresh_need if name == FRESH else tuning.awake
        need = 1 if is_final else chain.doubt * max(sparse + tuning.primed_need * others[0], least)
        cost = (1 + len(chain.support) / 10) / min(1, 0.1 + len(odds) / 300)
        need /= 1 if is_final else 1 + tuning.likeness * chain.likeness**2
        if name == LONG:
            problem = fit.memory.correlations()
        else:  # a column that happens to be still in a few rows must not get a vast coefficient
            reliance = status["mean_weight"] * 0.5 ** (fit.memory.rows / tuning.young)
            problem = fit.memory.correlations(least=reliance * state.cells.columns["variance"])
        moves, coefs = 8 + int(tuning.moves * need / cost), state.coefs[places]
        for _ in range(3 if is_final else 1):  # each time with a better guess at the slab
            fit.refit(problem, odds, moves, awake, self.seed, state.tuning, coefs)
        _place(
            state.status, state.coefs, state.cells.origin, state.cells.columns, state.leverage,
            *fit.memory.moments, places.start, places.stop, chain.inclusion,
        )  # fmt: skip
        # A new candidate has no weight but what is dealt out anew, in proportion to these priors.
        if name == LONG:
            ridge = 1 + tuning.ridge_prior * chain.likeness**3
            whole = tuning.sparse_prior + 1 + ridge
            if len(self.fits) > 1 and fit.noise > _FAR_NOISIER * status["noise"] > 0:
                whole *= min(fit.noise / (_FAR_NOISIER * status["noise"]), 1e30)  # it is outdated
            status["prior"][places] = tuning.sparse_prior / whole, 1 / whole, ridge / whole
        else:
            status["prior"][places] = tuning.short_prior
        fit.due = fit.seen + self._wait(name, fit, sparse, sparse + sum(others))
        is_due = fit.seen > (1 + tuning.review_growth) * self.surveyed + 16
        if name == LONG and (is_final or is_due):
            self._survey(odds)

    def _wait(self, name: str, fit: Fit, sparse: float, weight: float) -> int:
        """The rows until a memory's next refit, given its posterior mean's weight and its own."""
        tuning, age = self.tuning, fit.seen - fit.start
        growth = tuning.growth / (1 + tuning.hurry * fit.chain.doubt * (0.5 + sparse))
        if self.stream_start == math.inf:
            wait = tuning.slow_growth * age
        elif name != LONG and weight < tuning.awake * (1 if name == SHORT else 0.1):
            wait = max(3.0, tuning.slow_growth * age)
        else:
            wait = growth * min(age, 8 * self._half_life(name))
        if (surprised := int(self.state.status[0]["surprised"])) > fit.start:
            wait = min(wait, 2 * (fit.seen - surprised) + 2)  # the rows after it may tell the most
        if name == LONG and self.state.screen.sums.size:  # so that outsiders do not wait long
            wait = min(wait, max(256, len(self.state.screen.places) / 100))
        return max(1, round(wait), fit.width // 4096)  # one row tells little of so many features

    def _survey(self, odds: Array) -> None:
        """Choose the tracked features and the partners for gaps, and regress the errors' size."""
        state, memory, n = self.state, self.fits[LONG].memory, self.n_rows
        status, spread, self.surveyed = state.status[0], np.sqrt(state.cells.columns["variance"]), n
        importance = np.abs(status["weights"] @ state.coefs) * spread
        if importance.any():
            correction.track(state.corrections, importance, spread)
            if status["gaps"]:
                places = np.arange(max(n - len(state.recent), 0), n) % len(state.recent)
                cells.find_partners(state.cells, state.recent[places], importance)
                status["gaps"] = 0
        problem = memory.correlations(ERROR_SIZE)
        if len(odds) and problem.length and problem.rows > self.tuning.least_half_life:
            odds, slopes = np.minimum(odds, 1.0), state.error_slopes
            Chain.empty(len(odds)).sample(problem, odds, 40, 0.0, self.seed, state.tuning, slopes)
            status["mean_error_size"] = memory.moments.mean[ERROR_SIZE - TARGETS]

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
        for name in ("weights", "prior"):
            self.state.corrections[name] = state.corrections["prior"]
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
            each = [fit.chain.inclusion for fit in self.fits.values()]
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
        self.zero_past = np.concatenate([self.zero_past[kept], zero_past])
        if self.offset >= 0:
            self.state.status["offset"] = self.state.screen.places[self.offset]


@kernel
def _place(
    statuses: Fields, coefs: Array, origin: Array, columns: Fields, leverage: Array, weight: Array,
    mean: Array, squares: Array, first: int, stop: int, inclusion: Array,
) -> None:  # fmt: skip
    """Put refitted candidates through their memory's means. The long memory's are the origin."""
    status, is_long, intercepts = statuses[0], first == 0, statuses[0].intercepts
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
        columns[j].variance = squares[j] / weight[j] if has_varied else 0.0
        leverage[j] = inclusion[j] * status.mean_weight / squares[j] if has_varied else 0.0
