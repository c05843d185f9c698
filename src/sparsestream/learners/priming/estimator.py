"""The estimator, which turns the state into primes and the primes into a fit."""

from __future__ import annotations

import math
from collections.abc import Callable
from copy import deepcopy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sparsestream.core.arrays import Array, Flags, padded
from sparsestream.core.estimator import OnlineRegressor
from sparsestream.core.lasting import Lasting
from sparsestream.core.limits import check_memory
from sparsestream.core.parameters import check_choice, check_number
from sparsestream.core.predictor import LinearPredictor
from sparsestream.core.steps import Block
from sparsestream.core.threads import one_blas_thread
from sparsestream.core.triangular import Factor
from sparsestream.errors import InputError
from sparsestream.learners.priming import steps
from sparsestream.learners.priming.solving import Problem, solve
from sparsestream.learners.priming.steps import State, Sums

Rule = Callable[[Array, Array], ArrayLike]


class PrimedLeastSquares(OnlineRegressor[State]):
    r"""Least squares of least norm, after each feature is multiplied by a prime from the past.

    .. math:: w = \mathrm{diag}(p)\,\big(X \mathrm{diag}(p)\big)^+\, y

    It learns a sparse target from far fewer rows than plain least squares does. But it fits noise
    exactly while it can, and some noise-free sequences cost it a regret that grows as a power of
    d: see `Mixture.guarded`. There is no intercept and no scaling.

    Parameters
    ----------
    rule : str or function, default="multivariate"
        "univariate" is :math:`p_j = X_j^\top y / X_j^\top X_j`, and 0 for a zero column.
        "pearson" is the correlation of :math:`X_j` with y, and 1 where that is undefined.
        "multivariate" is :math:`p = X^+ y`. "none" is 1: plain least squares. A function gets the
        past ``(X, y)``, without their weights, and returns d primes; every row is then kept.
    power : float, default=1
        Uses :math:`|p|^a`.
    ridge : float, default=0
        Replaces the pseudoinverse by a ridge fit, with this penalty, on the primed features.
    clip : float, optional
        Cuts forecasts to ``[-clip, clip]``.
    max_memory : float, default=1e9
        Data that needs more bytes than this is refused.

    Attributes
    ----------
    coef_ : array of shape (d,)
    primes_ : array of shape (d,)
        The primes of the next forecast. They keep their signs if ``power`` is 1.

    References
    ----------
    Warmuth and Amid (2023), Open problem: Learning sparse linear concepts by priming the features.

    Examples
    --------
    >>> model = PrimedLeastSquares("multivariate").fit([[2.0, 1.0]], [5.0])
    >>> model.primes_.round(3).tolist(), model.coef_.round(3).tolist()
    ([2.0, 1.0], [2.353, 0.294])
    """

    _learns_from_records = False

    def __init__(
        self,
        rule: str | Rule = "multivariate",
        power: float = 1,
        ridge: float = 0,
        clip: float | None = None,
        *,
        max_memory: float = 1e9,
    ) -> None:
        self.rule = rule
        self.power = power
        self.ridge = ridge
        self.clip = clip
        self.max_memory = max_memory

    @property
    def coef_(self) -> Array:
        self._update_coef()
        return self._state.coef.copy()

    @property
    def primes_(self) -> Array:
        primes = self._primes()
        return primes if self.power == 1 else np.abs(primes) ** self.power

    def _init(self, n_features: int) -> State:
        if not callable(self.rule):
            check_choice("rule", self.rule, steps.RULES)
        check_number("power", self.power, at_least=0, at_most=100)
        check_number("ridge", self.ridge, at_least=0)
        check_number("clip", self.clip, above=0, also=(None,))
        check_number("max_memory", self.max_memory, above=0)
        rule = steps.FUNCTION if callable(self.rule) else steps.RULES.index(self.rule)
        d = n_features
        return State(
            factor=Factor(np.zeros((1, d)), np.zeros(1), np.zeros(1)),
            order=np.arange(d),
            basis=np.zeros((int(rule in (steps.MULTIVARIATE, steps.NONE)), d)),
            sums=Sums._make(np.zeros(d + 1) for _ in Sums._fields),
            total_weight=np.zeros(1),
            past=np.zeros((int(rule == steps.FUNCTION), d + 1)),
            primes=np.ones(d),
            plain=np.zeros(d),
            coef=np.zeros(d),
            scratch=np.zeros(d + 1),
            counts=np.zeros(1, steps.COUNTS),
            rule=rule,
            power=float(self.power),
            penalised=bool(self.ridge),
            clip=float(self.clip or math.inf),
        )

    def _grow(self, zero_past: Flags) -> State:
        old, d, extra = self._state, self.n_features_in_, len(zero_past)
        upper, scales, labels = old.factor
        new = self._init(d + extra)
        new.order[:d] = old.order
        new.counts["rows"], new.counts["rank"] = _rows_and_rank(old)
        return new._replace(
            factor=Factor(padded(upper, extra), scales.copy(), labels.copy()),
            basis=padded(old.basis, extra),
            sums=Sums._make(np.insert(sums, [d] * extra, 0.0) for sums in old.sums),
            total_weight=old.total_weight.copy(),
            past=np.insert(old.past, [d] * extra, 0.0, axis=1),
        )

    def _check(self, block: Block) -> None:
        n_rows, d = block.X.shape
        rank = min(self._state.counts["rank"].item() + n_rows, d)
        # The factor, the basis, the primed matrix and its Gram matrix.
        needed = 8 * rank * (3 * d + rank)
        check_memory(needed, self.max_memory, f"Priming {d} features over {rank} or more rows")

    def _backup(self) -> State | None:
        return deepcopy(self._state) if callable(self.rule) else None

    def _run(self, block: Block) -> None:
        position = 0
        while (position := steps.run(self._state, block, position)) < len(block.steps):
            if block.steps[position] < 0:
                self._state = _with_room(self._state)
            else:
                self._update_coef()
        if callable(self.rule):  # so that it fails, if at all, in the call that can be undone
            self._update_coef()

    def _freeze(self) -> LinearPredictor:
        return LinearPredictor(self.coef_, low=-self._state.clip, high=self._state.clip)

    def _lasting(self) -> dict[str, Any]:
        state = self._state
        n_rows, rank = _rows_and_rank(state)
        upper, scales, labels = (array[:rank] for array in state.factor)
        factor = {"upper": upper, "scales": scales, "labels": labels, "order": state.order}
        counts = {"n_rows": n_rows, "total_weight": state.total_weight.item()}
        return factor | counts | state.sums._asdict()

    def _resume(self, lasting: Lasting) -> State:
        d = self.n_features_in_
        state, upper = self._init(d), lasting.array("upper", None, d)
        rank = len(upper)
        lasting.require("upper", rank <= d, "has more rows than columns")
        state.order[:] = lasting.indices("order", d, below=d)
        state = state._replace(sums=Sums._make(lasting.array(name, d + 1) for name in Sums._fields))
        state.total_weight[0] = lasting.number("total_weight")
        state.counts["rows"], state.counts["rank"] = lasting.count("n_rows"), rank
        if not rank:
            return state
        basis = np.zeros((rank * len(state.basis), d))
        if len(basis):
            basis[:, state.order] = np.linalg.qr(upper.T).Q.T
        factor = Factor(upper, lasting.array("scales", rank), lasting.array("labels", rank))
        return state._replace(factor=factor, basis=basis)

    def _update_coef(self) -> None:
        state = self._fitted_state
        steps.refresh(state)
        if not state.counts[0]["has_coef"]:
            if state.counts[0]["rank"]:
                state.coef[:] = _fit(state, self._primes(), self.power, self.ridge)
            state.counts[0]["has_coef"] = 1

    def _primes(self) -> Array:
        """The primes before the power."""
        state = self._fitted_state
        steps.refresh(state)
        n_rows, d = state.counts["rows"].item(), len(state.order)
        if callable(self.rule) and n_rows:
            return _ask(self.rule, state.past[:n_rows])
        if state.rule != steps.MULTIVARIATE:
            return state.primes.copy()
        plain = state.plain if state.counts[0]["has_plain"] else _fit(state, np.ones(d), 1, 0)
        effects = np.abs(plain) * np.sqrt(state.sums.squares[:-1])
        scale = max(effects.max(initial=0), math.sqrt(state.sums.squares[-1]))
        return np.where(effects > steps.residue(n_rows, d) * scale, plain, 0.0)

    @classmethod
    def _examples(cls) -> list[Self]:
        return [cls(), cls("univariate", clip=4), cls("pearson", power=2, ridge=0.1)]


def _rows_and_rank(state: State) -> tuple[int, int]:
    return state.counts["rows"].item(), state.counts["rank"].item()


@one_blas_thread()
def _fit(state: State, primes: Array, power: float, ridge: float) -> Array:
    """The coefficients for these primes, which are scaled so that no power of them overflows."""
    (upper, scales, labels), (n_rows, rank) = state.factor, _rows_and_rank(state)
    squares = state.sums.squares[state.order]
    sizes = np.abs(primes[state.order]) * (squares > 0)
    top = float(sizes.max()) or 1.0
    sizes = (sizes / top) ** power
    longest = math.sqrt((sizes * sizes * squares).max())
    coef = np.zeros(len(primes))
    if longest:
        if ridge:
            shift = 2 * (power * math.log(top) + math.log(longest))
            ridge = math.exp(min(math.log(ridge) - shift, 600.0))
        rows, columns = np.sqrt(scales[:rank]), sizes / longest
        cutoff = steps.cutoff(n_rows, len(primes))
        problem = Problem(upper[:rank], rows, columns, rows * labels[:rank], ridge, cutoff)
        coef[state.order] = columns * solve(problem)
    return coef


def _ask(rule: Rule, past: Array) -> Array:
    """The primes that a user's function gives, checked."""
    X, y = past[:, :-1].copy(), past[:, -1].copy()
    try:
        primes = np.array(rule(X, y), dtype=np.float64)
    except Exception as error:
        raise InputError(f"rule failed on the first {len(y)} rows: {error!r}.") from error
    if primes.shape != X.shape[1:]:
        raise InputError(
            f"rule must return {X.shape[1]} primes, one per feature, not shape {primes.shape}."
        )
    for j in np.flatnonzero(~np.isfinite(primes)):
        raise InputError(f"rule gave column {j} the prime {primes[j]} on the first {len(y)} rows.")
    return primes


def _with_room(state: State) -> State:
    """The state with twice the rows in whatever is full."""

    def longer(array: Array, length: int) -> Array:
        if not 0 < len(array) < length:
            return array
        roomy = np.zeros((length, *array.shape[1:]))
        roomy[: len(array)] = array
        return roomy

    n_rows, rank = _rows_and_rank(state)
    if n_rows == len(state.past):
        return state._replace(past=longer(state.past, 2 * n_rows))
    length = min(2 * rank, len(state.order))
    factor = Factor(*(longer(array, length) for array in state.factor))
    return state._replace(factor=factor, basis=longer(state.basis, length))
