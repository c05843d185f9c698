"""Sequential Monte Carlo at one temperature: what happens when the row loop pauses.

Moves cost a pass over the past, so they come when the rows have grown by a share, which keeps
their total linear in the rows, and in between only when the weights or an alarm call for them.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sparsestream.core.arrays import Array
from sparsestream.core.predictor import Trace
from sparsestream.core.random import Seed
from sparsestream.core.steps import Block
from sparsestream.learners.seqsew import moves, proposals, rows, state
from sparsestream.learners.seqsew.predictor import ParticlePredictor
from sparsestream.learners.seqsew.state import Cloud, Pause, Target
from sparsestream.learners.seqsew.tuning import Tuning, moving_bound, period_limit

_GROWTH = 1.1  # of the rows between moves
_EARLY_GROWTH = 1.04  # the same, while eta times the loss since then is over 1
_TEMPER_UNDER = 0.25  # effective share of the particles
_MOST_STAGES = 12  # of tempering, for one row
_FEWEST_JUMPS, _MOST_JUMPS = 12, 64
_RATION, _BURST = 20, 12  # rounds of moves while the rows grow e-fold, and how many may be saved up
_FREE_ROWS = 100  # so short a past needs no ration


@dataclass
class Sampler:
    tuning: Tuning
    cloud: Cloud
    tally: Array = field(default_factory=lambda: np.zeros((len(moves.KINDS), 2)))
    period: int = 0  # of the doubling trick
    squares_before: float = 0.0  # of the features, in its earlier periods
    mean_far: float = 0.0
    spike_next: int = 0
    spike_block: int = 16
    rows_at_move: int = 0
    rows_at_search: int = 0
    loss_at_search: float = 0.0
    rows_at_review: int = 0
    rows_spent: float = 0.0  # the rows that pay for the moves made so far, at the ration

    @classmethod
    def start(cls, tuning: Tuning, n_features: int, seed: Seed) -> Sampler:
        limit = period_limit(0)
        return cls(tuning, _prior_cloud(tuning, n_features, tuning.tau_for(limit), limit, seed))

    @property
    def totals(self) -> Any:
        """The cloud's record of running totals, which writes through."""
        return self.cloud.totals[0]

    @property
    def n_rows(self) -> int:
        return int(self.totals["rows"])

    @property
    def scales(self) -> Array:
        eta, norms = self.cloud.target.eta, self.cloud.leads.norms
        with np.errstate(divide="ignore"):
            scales: Array = 1 / (math.sqrt(2 * eta) * np.sqrt(norms))
        return scales

    def frozen(self) -> ParticlePredictor:
        u, weights, *_ = self.cloud.particles
        return ParticlePredictor(u.copy(), weights.copy(), self.cloud.target.bound)

    def widened(self, extra: int) -> Sampler:
        """A sampler with more features, whose past is zero; this one stays usable."""
        seed = self.cloud.seed.copy()
        new_u = np.empty((self.tuning.n_particles, extra))
        proposals.fill_from_prior(new_u, self.cloud.target.tau, seed)
        return replace(self, cloud=state.with_features(self.cloud._replace(seed=seed), new_u))

    def run(self, block: Block, max_memory: float = math.inf) -> None:
        position = 0
        while position < len(block.steps):
            if self.n_rows == self.cloud.past.labels.size and block.steps[position:].min() < 0:
                self._make_room(len(block.y), max_memory)
            position = rows.run(self.cloud, block, position)
            self._settle_if_due()

    def trace(self, X: Array, y: Array, weights: Array, max_memory: float) -> Trace:
        """Learn rows up to the next pause. Until then only the particles' weights change."""
        if self.n_rows == self.cloud.past.labels.size:
            self._make_room(len(y), max_memory)
        rule, vectors = self.frozen(), np.empty((len(y), self.tuning.n_particles))
        n_learnt = rows.trace(self.cloud, X, y, weights, vectors)
        self._settle_if_due()
        return Trace(rule, vectors[:n_learnt])

    def _settle_if_due(self) -> None:
        if self.totals["due"]:
            self._settle()
            self.cloud.scratch_x.fill(np.nan)  # its margins are stale

    def _make_room(self, n_coming: int, max_memory: float) -> None:
        (n, d), t = self.cloud.particles.u.shape, self.n_rows
        fixed = state.bytes_needed(n, d, 0)
        most = (max_memory - fixed) / (state.bytes_needed(n, d, 1) - fixed)
        # An odd number of cache lines, or the cells of one row would share a few cache sets.
        wanted = (max(2 * t, t + n_coming) // 8 | 1) * 8 + 16
        self.cloud = state.with_room(self.cloud, max(int(min(wanted, most)), t + 1))

    def _settle(self) -> None:
        """Bring the particles to the posterior that the next forecast needs."""
        tuning, totals, t = self.tuning, self.totals, self.n_rows
        totals["due"] = False
        if totals["feature_squares"] > self.cloud.pause.feature_squares:
            squares, period = (
                self.squares_before + float(totals["feature_squares"]),
                self.period + 1,
            )
            self._restart(tuning.tau_for(period_limit(period)), period, squares)
            return
        bound, eta, tau = self.cloud.target
        if abs(label := float(self.cloud.past.labels[t - 1])) > bound:
            bound = moving_bound(label, tuning.rounds_bound)
        wanted = tuning.eta_at(bound, float(totals["recent_loss"]))
        if tuning.eta == "adaptive" and wanted / 1.3 < eta < wanted * 1.3:
            wanted = eta
        self.cloud = self.cloud._replace(target=Target(bound, eta, tau))
        if self._review_tau(wanted):
            return
        if wanted != eta:
            self._temper_eta(wanted)
        if totals["owed"]:
            self._temper_row()
        self._rejuvenate()

    def _restart(self, tau: float, period: int = 0, squares_before: float = 0.0) -> None:
        d, squares_left = self.cloud.scratch_x.size, period_limit(period) - squares_before
        cloud = _prior_cloud(self.tuning, d, tau, squares_left, self.cloud.seed)
        vars(self).update(vars(Sampler(self.tuning, cloud, self.tally, period, squares_before)))

    def _review_tau(self, eta: float) -> bool:
        """At an adaptive temperature, learn the past again if tau has become far from right."""
        t, squares = self.n_rows, float(self.totals["feature_squares"])
        if self.tuning.restarts or self.tuning.tau or t < 2 * self.rows_at_review:
            return False
        if not (eta and squares):
            return False
        self.rows_at_review = t
        tau = 1 / (math.sqrt(eta) * math.sqrt(squares))
        if tau / 4 < self.cloud.target.tau < 2 * tau:
            return False
        columns, labels, weights, _ = self.cloud.past
        weights[t - 1] += self.totals["owed"]
        X = columns[:, :t].T.copy()
        self._restart(tau / 2)
        self.rows_at_review, self.cloud = t, state.with_room(self.cloud, labels.size)
        self.run(Block(X, labels[:t], weights[:t], ~np.arange(t), np.empty((1, 1)), np.empty(t)))
        return True

    def _temper_eta(self, wanted: float) -> None:
        for stage in range(_MOST_STAGES, 0, -1):
            eta = self.cloud.target.eta
            share = self._reweight((wanted - eta) * self.cloud.particles.losses, stage == 1)
            eta = wanted if share == 1 else eta + share * (wanted - eta)
            self.cloud = self.cloud._replace(target=self.cloud.target._replace(eta=eta))
            if share == 1:
                return
            self._rejuvenate()

    def _temper_row(self) -> None:
        target, particles, past = self.cloud.target, self.cloud.particles, self.cloud.past
        totals = self.totals
        last = self.n_rows - 1
        for stage in range(_MOST_STAGES, 0, -1):
            forecasts = particles.margins[:, last].clip(-past.bounds[last], past.bounds[last])
            losses = totals["owed"] * (past.labels[last] - forecasts) ** 2
            share = self._reweight(target.eta * losses, stage == 1)
            particles.losses[:] += share * losses
            past.weights[last] += share * totals["owed"]
            totals["owed"] *= 1 - share
            if share == 1:
                return
            self._rejuvenate()

    def _reweight(self, energies: Array, whole: bool) -> float:
        """Multiply the weights by exp(-share * energies), for the largest share that they bear."""
        weights = self.cloud.particles.weights
        energies = np.maximum(energies - energies[weights > 0].min(), 0.0)
        for halvings in range(40):
            share = 0.5**halvings
            new = weights * np.exp(-share * energies)
            new /= new.sum()
            if whole or effective_size(new) >= _TEMPER_UNDER * len(new):
                break
        weights[:] = new
        return share

    def _rejuvenate(self) -> None:
        """Resample if the weights are uneven, move every particle, and set the next pause."""
        target, particles, past, leads, pause, _, seed, *_ = self.cloud
        (n, d), t = particles.u.shape, self.n_rows
        if effective_size(particles.weights) < rows.RESAMPLE_UNDER * n:
            moves.resample(particles, t, seed, np.empty(n, np.int64))
        if t < min(self.rows_spent, pause.rows):
            return
        if self.tuning.eta == "adaptive":  # a bold temperature sees a new lead in most rows' noise
            price = max(t - _FREE_ROWS, 0) / _RATION
            self.rows_spent = max(self.rows_spent, t - _BURST * price) + price
        if target.bound and target.eta and d:
            self._search_pairs()
            menu, work, trial = proposals.Menu(*np.empty((3, d))), np.empty((4, d)), np.empty(t)
            proposals.write_menu(menu, target, particles, past, leads, work, trial)
            plan, tally, far = self._plan(), np.zeros_like(self.tally), np.empty(d, np.int64)
            self.mean_far = moves.move(
                target, particles, past, leads, menu, plan, seed, tally, far, work[0], trial
            )
            self._take_stock(plan, tally)
        self.rows_at_move = t
        early_loss = float(self.totals["loss"]) + (1 / target.eta if target.eta else math.inf)
        rows_due, early_rows = int(t * _GROWTH) + 1, int(t * _EARLY_GROWTH) + 2
        pause = Pause(rows_due, early_rows, early_loss, pause.feature_squares, self.rows_spent)
        self.cloud = self.cloud._replace(pause=pause)

    def _plan(self) -> moves.Plan:
        d, t = self.cloud.scratch_x.size, self.n_rows
        jumps = min(_FEWEST_JUMPS + int(2 * self.mean_far), _MOST_JUMPS)
        # Redrawing this many costs what the rows since the last move did.
        count = max(d * (t - self.rows_at_move) // max(t, 100), 8)
        return moves.Plan(jumps, 2, 3, self.spike_next, count, self.spike_block)

    def _take_stock(self, plan: moves.Plan, tally: Array) -> None:
        self.tally += tally
        stop = plan.spike_first + plan.spike_count
        self.spike_next = stop if stop < self.cloud.scratch_x.size else 0
        judged, accepted = tally[moves.SPIKE]
        if accepted < 0.3 * judged:
            self.spike_block = max(self.spike_block // 2, 1)
        elif accepted > 0.6 * judged and self.spike_block < plan.spike_count:
            self.spike_block *= 2

    def _search_pairs(self) -> None:
        """Renew the partners, in O(d^2), if a pair could have gained and the rows pay for it."""
        target, past, leads = self.cloud.target, self.cloud.past, self.cloud.leads
        t, loss = self.n_rows, float(self.totals["loss"])
        paid = t - self.rows_at_search >= max(t / 8, len(leads.norms) / 32, 4)
        if paid and target.eta * (loss - self.loss_at_search) >= min(4.0, len(leads.norms) / 100):
            leads.partners[:] = proposals.find_partners(leads.sketch)
            proposals.measure_cross(leads, past, t)
            self.rows_at_search, self.loss_at_search = t, loss


def effective_size(weights: Array) -> float:
    return float(1 / (weights @ weights))


def _prior_cloud(tuning: Tuning, d: int, tau: float, squares_left: float, seed: Seed) -> Cloud:
    u, bound = np.empty((tuning.n_particles, d)), tuning.bound or 0.0
    proposals.fill_from_prior(u, tau, seed)
    cloud = state.empty_cloud(u, Target(bound, tuning.eta_at(bound, bound**2), tau), seed)
    limit = squares_left if tuning.restarts else math.inf
    return cloud._replace(pause=cloud.pause._replace(feature_squares=limit))
