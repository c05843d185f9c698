"""The SeqSEW estimator: one sampler, or a mixture of them at several temperatures."""

from __future__ import annotations

import math
from collections.abc import Callable
from copy import deepcopy
from typing import Any, Literal, Self

import numpy as np

from sparsestream.core import arrays
from sparsestream.core.arrays import Array, Flags
from sparsestream.core.estimator import OnlineRegressor
from sparsestream.core.lasting import Lasting
from sparsestream.core.limits import check_labels_within, check_memory
from sparsestream.core.parameters import check_choice, check_number
from sparsestream.core.predictor import Predictor, Trace
from sparsestream.core.random import new_seed
from sparsestream.core.steps import Block
from sparsestream.learners.mixture import Mixture
from sparsestream.learners.seqsew.lasting import describe, restore
from sparsestream.learners.seqsew.moves import KINDS
from sparsestream.learners.seqsew.proposals import FAR
from sparsestream.learners.seqsew.sampler import Sampler, effective_size
from sparsestream.learners.seqsew.state import bytes_needed
from sparsestream.learners.seqsew.tuning import Tuning

LADDER = (0.7, 1.0, 1.4)  # times `boldness`: the temperatures that "auto" adds to the theorem's
LADDER_PRIOR = (1, 5, 5, 5)  # the theorem's temperature comes first; it is seldom the best


class SeqSEW(OnlineRegressor[Sampler | Mixture]):
    r"""Sequential sparse exponential weighting, whose regret grows with k ln(dT), not with d.

    The forecast is the mean of :math:`[u \cdot x]_B`, clipped to :math:`[-B, B]`, under

    .. math:: p_t(du) \propto e^{-\eta \sum_{s<t} (y_s - [u \cdot x_s]_B)^2}
              \prod_j (1 + |u_j| / \tau)^{-4} \, du_j.

    The regret bounds hold for that exact integral. Here particles estimate it, and they can miss
    features that help only in a group of three or more. There is no intercept and no scaling, and
    every row is kept.

    Parameters
    ----------
    bound : float, optional
        :math:`B`; a label outside it is an error. By default it follows the labels, which is
        SeqSEW*.
    eta : "auto", "theory", "adaptive" or float, default="auto"
        "theory" is :math:`1 / 8B^2`, which has the bounds but learns slowly. "adaptive" is
        ``boldness`` over the recent mean squared error, and has no bound. "auto" mixes "theory"
        with three adaptive temperatures, and keeps the bounds up to 5.6 B^2, or 13.1 max y^2
        without a ``bound``.
    tau : float, optional
        The prior's scale. By default the doubling trick sets it, and forgets the past whenever
        :math:`\ln(1 + \sqrt{\sum x^2})` passes :math:`2^r` in period r. An adaptive temperature
        learns the past again in place of forgetting it.
    n_particles : int, default=128
        For each temperature. The Monte Carlo error falls as its square root.
    boldness : float, default=2.0
        Multiplies the adaptive temperatures. More finds features sooner, false ones included.
    max_memory : float, default=1e9
        In bytes. A row takes 8 (d + n_particles + 3) at each temperature; a call that would pass
        the limit is refused.
    random_state : int or None, default=0
    variant : "conference" or "journal", default="conference"
        Which paper's SeqSEW* runs without a ``bound``. The journal's :math:`B^2` is the largest
        past :math:`y^2`. The conference's rounds that up to a power of two, and doubles the bound.

    Attributes
    ----------
    coef_ : array of shape (d,)
        The posterior mean. Forecasts clip each particle first, so they are not linear in it.
    inclusion_ : array of shape (d,)
        The probability that :math:`|u_j| > 3 (2 \eta \sum_s x_{sj}^2)^{-1/2}`. A bold
        temperature overstates it; to select features, lower ``boldness`` to 1.
    effective_sample_size_ : float
        Of the weights; the smallest among the temperatures.
    acceptance_rates_ : dict
        For each kind of move, the share accepted of those judged so far; NaN if none was.
    bound_, eta_, tau_ : float
        The values now in use; for "auto", by the temperature with the most weight.
    mixture_ : Mixture
        Only for "auto": the temperatures, the theorem's first, and their weights.

    References
    ----------
    Gerchinovitz (2011), Sparsity regret bounds for individual sequences in online linear
    regression, COLT; and (2013), under the same title, Journal of Machine Learning Research 14.

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((100, 50))
    >>> model = SeqSEW().fit(X, 2 * X[:, 7])
    >>> np.flatnonzero(model.get_support()).tolist(), round(model.coef_[7].item())
    ([7], 2)
    """

    intercept_ = 0.0

    def __init__(
        self,
        bound: float | None = None,
        eta: float | str = "auto",
        tau: float | None = None,
        n_particles: int = 128,
        random_state: int | None = 0,
        *,
        boldness: float = 2.0,
        max_memory: float = 1e9,
        variant: Literal["conference", "journal"] = "conference",
    ) -> None:
        self.bound = bound
        self.eta = eta
        self.tau = tau
        self.n_particles = n_particles
        self.random_state = random_state
        self.boldness = boldness
        self.max_memory = max_memory
        self.variant = variant

    @classmethod
    def from_bounds(
        cls, *, feature_squares: float, bound: float | None = None, **options: Any
    ) -> Self:
        """A theorem's tuning: SeqSEW's if the labels' ``bound`` is given, or else SeqSEW*'s.

        ``feature_squares`` is at least the sum of x^2 over all rows and features to come.
        """
        check_number("feature_squares", feature_squares, above=0)
        theory = cls(bound, "theory", **options)
        tuned: Self = theory.set_params(tau=theory._tuning().tau_for(feature_squares))
        return tuned

    @property
    def coef_(self) -> Array:
        return self._mean(lambda s: s.cloud.particles.weights @ s.cloud.particles.u)

    @property
    def inclusion_(self) -> Array:
        def far(sampler: Sampler) -> Array:
            u, weights, *_ = sampler.cloud.particles
            return weights @ (np.abs(u) > FAR * sampler.scales)

        return np.minimum(self._mean(far), 1.0)

    def get_support(self, indices: bool = False) -> Any:
        """A mask, or the indices, of the features more likely far from zero than not."""
        mask = self.inclusion_ > 0.5
        return np.flatnonzero(mask) if indices else mask

    @property
    def effective_sample_size_(self) -> float:
        return min(effective_size(s.cloud.particles.weights) for s in self._samplers)

    @property
    def acceptance_rates_(self) -> dict[str, float]:
        tally = np.sum([sampler.tally for sampler in self._samplers], axis=0).tolist()
        return {
            kind: accepted / judged if judged else math.nan
            for kind, (judged, accepted) in zip(KINDS, tally, strict=True)
        }

    def monte_carlo_error(self, X: Any) -> Array:
        """The standard error of ``predict(X)`` as an estimate of the exact integral.

        It treats the particles as independent, and cannot see a mode that all of them miss.
        """
        rows = arrays.dense(self._read(X).X)
        return self._mean(lambda sampler: sampler.frozen().standard_error(rows))

    @property
    def bound_(self) -> float:
        return self._leader.cloud.target.bound

    @property
    def eta_(self) -> float:
        return self._leader.cloud.target.eta

    @property
    def tau_(self) -> float:
        return self._leader.cloud.target.tau

    @property
    def mixture_(self) -> Mixture:
        if not isinstance(state := self._fitted_state, Mixture):
            raise AttributeError('Only eta="auto" mixes temperatures.')
        return state

    @property
    def _samplers(self) -> list[Sampler]:
        state = self._fitted_state
        return [state] if isinstance(state, Sampler) else [m._state for m in state.learners_]

    @property
    def _shares(self) -> Array:
        state = self._fitted_state
        return np.ones(1) if isinstance(state, Sampler) else state.weights_

    @property
    def _leader(self) -> Sampler:
        return self._samplers[self._shares.argmax()]

    def _mean(self, value: Callable[[Sampler], Array]) -> Array:
        mean: Array = self._shares @ np.array([value(sampler) for sampler in self._samplers])
        return mean

    @property
    def record_size(self) -> int:
        if self.__sklearn_is_fitted__():
            return 1 if isinstance(self._state, Sampler) else self._state.record_size
        return self._ladder().record_size if self._tuning().eta == "auto" else 1

    def _tuning(self) -> Tuning:
        limits: dict[str, Any] = {"at_least": 1e-100, "at_most": 1e100}
        check_number("bound", self.bound, **limits, also=(None,))
        check_number("eta", self.eta, **limits, also=("auto", "theory", "adaptive"))
        check_number("tau", self.tau, **limits, also=(None,))
        check_number("boldness", self.boldness, at_least=1e-6, at_most=1e6)
        check_number("n_particles", self.n_particles, at_least=2, whole=True)
        check_number("random_state", self.random_state, at_least=0, whole=True, also=(None,))
        check_number("max_memory", self.max_memory, above=0)
        check_choice("variant", self.variant, ("conference", "journal"))
        return Tuning(
            None if self.bound is None else float(self.bound),
            self.eta if isinstance(self.eta, str) else float(self.eta),
            None if self.tau is None else float(self.tau),
            float(self.boldness),
            int(self.n_particles),
            self.variant == "conference",
        )

    def _ladder(self) -> Mixture:
        rungs = [("theory", 1.0), *(("adaptive", rung * self.boldness) for rung in LADDER)]
        seeds = np.random.SeedSequence(self.random_state).generate_state(len(rungs)).tolist()
        shared = self.get_params() | {"max_memory": self.max_memory / len(rungs)}
        members = [
            SeqSEW(**shared | {"eta": eta, "boldness": boldness, "random_state": seed})
            for (eta, boldness), seed in zip(rungs, seeds, strict=True)
        ]
        return Mixture(members, bound=self.bound, prior=LADDER_PRIOR)

    def _init(self, n_features: int) -> Sampler | Mixture:
        tuning = self._tuning()
        self._check_size(n_features, [0] * (len(LADDER_PRIOR) if tuning.eta == "auto" else 1))
        if tuning.eta != "auto":
            return Sampler.start(tuning, n_features, new_seed(self.random_state))
        mixture = self._ladder()
        mixture._begin(n_features, ())
        return mixture

    def _check_size(self, n_features: int, rows: list[int]) -> None:
        needed = len(rows) * bytes_needed(int(self.n_particles), n_features, max(rows))
        what = f"SeqSEW keeps its past, and with {max(rows)} rows of {n_features} features it"
        check_memory(needed, self.max_memory, what)

    def _check(self, block: Block) -> None:
        check_labels_within(self.bound, block, self._n_withheld)
        n_new = int(np.count_nonzero(block.steps < 0))
        self._check_size(block.X.shape[1], [sampler.n_rows + n_new for sampler in self._samplers])
        if isinstance(self._state, Mixture):  # the limit may have been raised after a refusal
            for member in self._state.learners_:
                member.max_memory = self.max_memory / len(LADDER_PRIOR)

    def _grow(self, zero_past: Flags) -> Sampler | Mixture:
        width = self.n_features_in_ + len(zero_past)
        self._check_size(width, [sampler.n_rows for sampler in self._samplers])
        if isinstance(self._state, Sampler):
            return self._state.widened(len(zero_past))
        mixture = deepcopy(self._state)
        mixture._extend(zero_past, ())
        return mixture

    def _run(self, block: Block) -> None:
        if isinstance(self._state, Sampler):
            self._state.run(block, self.max_memory)
        else:
            self._state._run(block)

    def _freeze(self) -> Predictor:
        return self._state.frozen() if isinstance(self._state, Sampler) else self._state._freeze()

    def _learn_traced(self, X: Array, y: Array, weights: Array) -> Trace | None:
        state = self._state
        return state.trace(X, y, weights, self.max_memory) if isinstance(state, Sampler) else None

    def _lasting(self) -> dict[str, Any]:
        state = self._state
        return describe(state) if isinstance(state, Sampler) else {"mixture": state}

    def _resume(self, lasting: Lasting) -> Sampler | Mixture:
        if "mixture" not in lasting:
            return restore(lasting, self._tuning(), self.n_features_in_)
        mixture: Mixture = lasting.value("mixture", Mixture)
        is_alike = getattr(mixture, "n_features_in_", None) == self.n_features_in_
        is_ladder = is_alike and all(isinstance(m._state, Sampler) for m in mixture.learners_)
        lasting.require("mixture", is_ladder, "is not one of samplers on these features")
        return mixture

    @classmethod
    def _examples(cls) -> list[Self]:
        return [cls(eta="adaptive", n_particles=8), cls(4, 0.5, None, 16), cls(n_particles=8)]
