"""The estimator, which runs the members and then mixes their forecasts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from sklearn.base import clone

from sparsestream.core.arrays import Array, Flags, Indices, Rows, SparseRows, leaves
from sparsestream.core.estimator import OnlineRegressor
from sparsestream.core.lasting import Lasting
from sparsestream.core.limits import check_labels_within
from sparsestream.core.parameters import check_choice, check_number
from sparsestream.core.predictor import Predictor
from sparsestream.core.steps import Block
from sparsestream.errors import InputError
from sparsestream.learners.exponentiated_gradient import ExponentiatedGradient
from sparsestream.learners.mixture.mixing import Mixing, describe, init, kept_history, restore, run
from sparsestream.learners.scale_free import ScaleFreeGradient

Learner = OnlineRegressor[Any]

_GUARD_PRIOR = (0.99, 0.01)


class State(NamedTuple):
    members: list[Learner]
    mixing: Mixing


class WeightHistory(NamedTuple):
    rows: Indices  # (n,) how many rows had been learnt
    weights: Array  # (n, K)


def _filled(X: Rows) -> Rows:
    """``X`` with 0 in its missing cells."""
    return (
        X._replace(values=np.nan_to_num(X.values))
        if isinstance(X, SparseRows)
        else np.nan_to_num(X)
    )


@dataclass(frozen=True)
class MixturePredictor:
    members: list[Predictor]
    takes_missing: list[bool]
    mixing: Mixing

    @classmethod
    def of(cls, members: list[Predictor], takes_missing: list[bool], mixing: Mixing) -> Self:
        return cls(members, takes_missing, deepcopy(mixing._replace(history=mixing.history[:0])))

    @property
    def nbytes(self) -> int:
        return sum(m.nbytes for m in self.members) + sum(a.nbytes for a in leaves(self.mixing))

    def predict(self, X: Array) -> Array:
        pairs = zip(self.members, self.takes_missing, strict=True)
        rows = np.column_stack([m.predict(X if takes else np.nan_to_num(X)) for m, takes in pairs])
        forecasts, record = np.empty(len(X)), np.empty((1, 1 + len(self.members)))
        run(self.mixing, Block(rows, forecasts, forecasts, np.arange(len(X)), record, forecasts), 0)
        return forecasts


class Mixture(OnlineRegressor[State]):
    r"""Nearly as good as the best of several learners, on every sequence.

    With the members' forecasts :math:`p_k` clipped to :math:`[-B, B]`, their past losses
    :math:`L_k`, and weights :math:`w_k \propto \pi_k e^{-L_k / 2B^2}`, the forecast is

    .. math:: \frac{B}{2} \ln \frac{\sum_k w_k e^{-(B - p_k)^2 / 2B^2}}
                                   {\sum_k w_k e^{-(B + p_k)^2 / 2B^2}}.

    The total loss exceeds member k's by at most :math:`2 B^2 \ln(1 / \pi_k)` with a stated bound,
    and :math:`(4 \ln(1 / \pi_k) + 2) \max y^2` without, if no label is late and no row's weight is
    above 1. The cost scales with the labels, not the errors, so labels far from 0 make it large.

    With ``rule="mean"`` the forecast is the weighted mean, and :math:`B^2` in the weights gives way
    to a scale that grows only while the mean does worse than they expect. The loss then exceeds a
    clipped member's by at most :math:`(2 \ln(1 / \pi_k) + 1) E^2`, for the largest error E of any
    member. Without a stated bound, forecasts are clipped at three times the largest past label.

    Parameters
    ----------
    learners : list of learners
        They are cloned. If one takes missing cells, the others see 0 in those.
    bound : float, optional
        :math:`B`; a label outside it is an error. By default :math:`B^2` is the largest past
        :math:`y^2`, rounded up to a power of two.
    prior : list of float, optional
        Positive numbers in proportion to :math:`\pi`, which is uniform by default.
    rule : "aggregating" or "mean", default="aggregating"

    Attributes
    ----------
    learners_ : list of the members, as they have learnt
    weights_ : array of shape (K,)
    weight_history_ : tuple of ``rows`` (n,) and ``weights`` (n, K)
        The weights after each number of rows, thinned evenly to at most 1024 entries.

    References
    ----------
    Vovk (2001), Competitive on-line statistics.

    Examples
    --------
    >>> members = [ExponentiatedGradient(radius=r, feature_bound=1) for r in (0.1, 1)]
    >>> model = Mixture(members, bound=1).fit([[1.0], [-1.0]] * 10, [1.0, -1.0] * 10)
    >>> model.weights_.round(2).tolist()
    [0.0, 1.0]
    """

    def __init__(
        self,
        learners: Sequence[Learner],
        *,
        bound: float | None = None,
        prior: Sequence[float] | None = None,
        rule: Literal["aggregating", "mean"] = "aggregating",
    ) -> None:
        self.learners = learners
        self.bound = bound
        self.prior = prior
        self.rule = rule

    @classmethod
    def guarded(
        cls,
        learner: Learner,
        *,
        radius: float | None = None,
        feature_bound: float | None = None,
        bound: float | None = None,
        prior: Sequence[float] | None = None,
    ) -> Self:
        """Mix ``learner`` with a guard, whose regret, logarithmic in d, it then has.

        The guard is `ScaleFreeGradient`, or `ExponentiatedGradient` if it is given a ``radius`` or
        a ``feature_bound``. With no ``bound``, the mix is a mean that starts with 0.99 of its
        weight on ``learner``, and costs next to nothing while that does well.

        Given W = ``radius``, X = ``feature_bound`` and B = ``bound``, it loses at most
        2 W^2 X^2 ln(2d) + 2 B^2 ln 2 on any noise-free target of l1 norm at most W, and never
        more than ``learner`` plus 2 B^2 ln 2.
        """
        guard: Learner = ScaleFreeGradient()
        if not (radius is None and feature_bound is None):
            guard = ExponentiatedGradient(radius=radius, feature_bound=feature_bound)
        if bound is not None:
            return cls([learner, guard], bound=bound, prior=prior)
        return cls([learner, guard], prior=_GUARD_PRIOR if prior is None else prior, rule="mean")

    @property
    def learners_(self) -> list[Learner]:
        return self._fitted_state.members

    @property
    def weights_(self) -> Array:
        return self._fitted_state.mixing.weights.copy()

    @property
    def weight_history_(self) -> WeightHistory:
        mixing = self._fitted_state.mixing
        weights = kept_history(mixing).copy()
        return WeightHistory(mixing.stride * np.arange(len(weights)), weights)

    @property
    def record_size(self) -> int:
        return 1 + sum(1 + member.record_size for member in self._members)

    @property
    def _takes_missing(self) -> bool:  # type: ignore[override]
        return any(member._takes_missing for member in self._members)

    @property
    def _takes_sparse(self) -> bool:  # type: ignore[override]
        return all(member._takes_sparse for member in self._members)

    @property
    def _members(self) -> Sequence[Learner]:
        return self._state.members if self.__sklearn_is_fitted__() else self._checked_learners()

    def _checked_learners(self) -> Sequence[Learner]:
        given = self.learners if isinstance(self.learners, list | tuple) else ()
        if not (given and all(isinstance(learner, OnlineRegressor) for learner in given)):
            raise InputError(
                f"learners must be a list of one or more online learners, not {self.learners!r}."
            )
        return given

    def _init(self, n_features: int) -> State:
        check_number("bound", self.bound, at_least=1e-100, at_most=1e100, also=(None,))
        check_choice("rule", self.rule, ("aggregating", "mean"))
        members = [clone(learner) for learner in self._checked_learners()]
        prior = prior_weights(self.prior, len(members))
        for member in members:
            member._begin(n_features, list(self._names or ()))
        return State(members, init(prior, float(self.bound or 0), self.rule == "mean"))

    def _grow(self, zero_past: Flags) -> State:
        members = [deepcopy(member) for member in self._members]  # a later one may refuse the width
        for member in members:
            member._extend(zero_past, list(self._names or ())[self.n_features_in_ :])
        return State(members, self._state.mixing)

    def _check(self, block: Block) -> None:
        check_labels_within(self.bound, block, self._n_withheld)
        for member, X in zip(self._members, self._views(block.X), strict=True):
            member._check(block._replace(X=X))

    def _backup(self) -> State | None:
        if all(member._backup() is None for member in self._members):
            return None
        return deepcopy(self._state)

    def _run(self, block: Block) -> None:
        members, mixing = self._state
        forecasts = np.zeros((len(members), len(block.forecasts)))
        start = 1 + len(members)
        for member, X, own in zip(members, self._views(block.X), forecasts, strict=True):
            shared = block.records[:, start : start + member.record_size]
            records = shared.copy()
            member._run(Block(X, block.y, block.weights, block.steps, records, own))
            shared[:] = records
            start += member.record_size
        run(mixing, block._replace(X=forecasts.T.copy()), 0)

    def _views(self, X: Rows) -> list[Rows]:
        """The rows as each member takes them."""
        takes = [member._takes_missing for member in self._members]
        filled = _filled(X) if any(takes) and not all(takes) else X
        return [X if takes_missing else filled for takes_missing in takes]

    def _freeze(self) -> MixturePredictor:
        members, mixing = self._state
        rules = [member._freeze() for member in members]
        return MixturePredictor.of(rules, [member._takes_missing for member in members], mixing)

    def _lasting(self) -> dict[str, Any]:
        return {"members": self._state.members} | describe(self._state.mixing)

    def _resume(self, lasting: Lasting) -> State:
        members = lasting.values("members", OnlineRegressor)  # type: ignore[type-abstract]
        widths = {getattr(member, "n_features_in_", None) for member in members}
        lasting.require("members", widths == {self.n_features_in_}, "have other features")
        return State(members, restore(lasting, len(members)))

    @classmethod
    def _examples(cls) -> list[Self]:
        wide = ExponentiatedGradient(radius=4, feature_bound=1)
        return [cls.guarded(ExponentiatedGradient(radius=4)), cls([wide, cls([wide])], bound=4)]


def prior_weights(prior: Sequence[float] | None, n_learners: int) -> Array:
    """A `Mixture`'s ``prior``, checked and summing to 1."""
    if prior is None:
        return np.full(n_learners, 1 / n_learners)
    if np.ndim(prior) != 1 or len(prior) != n_learners:
        raise InputError(f"prior must hold {n_learners} numbers, one per learner, not {prior!r}.")
    for share in prior:
        check_number("Each number of prior", share, at_least=1e-100, at_most=1e100)
    return np.array(prior, dtype=np.float64) / math.fsum(prior)
