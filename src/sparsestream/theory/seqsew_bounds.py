"""SeqSEW's guarantees (Gerchinovitz 2011, 2013). They hold for the exact integral, and for every u.

In each, k counts the nonzero entries of ``coef``, which is u.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from sparsestream.core.arrays import Array
from sparsestream.core.parameters import check_choice, check_number
from sparsestream.errors import InputError
from sparsestream.learners.seqsew.tuning import period_limit


def seqsew_bound(
    coef: ArrayLike, *, bound: float, feature_squares: float, doubling: bool = False
) -> float:
    r"""The most that SeqSEW loses beyond ``coef``, on labels within B = ``bound``.

    .. math:: 32 k B^2 \ln(1 + \sqrt{F} |u|_1 / 4Bk) + 16 B^2

    F = ``feature_squares`` is at least the sum of all the x^2, and is the one given to
    `SeqSEW.from_bounds`. With ``doubling``, the learner was not told F (``tau=None``): the bound
    is then summed over its periods, with 4 B^2 more for the row that ends each.

    >>> round(seqsew_bound([1], bound=1, feature_squares=1000 * 1000))
    193
    """
    check_number("bound", bound, above=0)
    return sum(
        bound**2 * (32 * _complexity(coef, math.sqrt(guess) / (4 * bound)) + 16 + 4 * doubling)
        for guess in _guesses(feature_squares, doubling)
    )


def seqsew_star_bound(
    coef: ArrayLike,
    *,
    largest_label: float,
    feature_squares: float,
    doubling: bool = False,
    variant: str = "conference",
) -> float:
    r"""The same for SeqSEW*, which is not told Y = ``largest_label``, the largest :math:`|y|`.

    .. math:: 64 k Y^2 \ln(1 + \sqrt{F} |u|_1 / k) + 32 Y^2 + 1

    The journal's ``variant`` has 32 in place of 64, and 5 in place of 32. With ``doubling``, the
    row that ends each period costs at most 6 Y^2 more, or 4 Y^2 in the journal's.

    >>> round(seqsew_star_bound([1], largest_label=1, feature_squares=1000 * 1000))
    475
    """
    check_number("largest_label", largest_label, at_least=0)
    check_choice("variant", variant, ("conference", "journal"))
    factor, fixed, last_row = (64, 32, 6) if variant == "conference" else (32, 5, 4)
    fixed += last_row * doubling
    return sum(
        largest_label**2 * (factor * _complexity(coef, math.sqrt(guess)) + fixed) + 1
        for guess in _guesses(feature_squares, doubling)
    )


def oracle_inequality(
    coef: ArrayLike,
    *,
    n_rows: int,
    peak_square: float,
    approximation_error: float = 0.0,
    feature_square: float = 1.0,
) -> float:
    r"""The most that `CesaroAverage.of_seqsew` errs by, in mean square, on T i.i.d. rows.

    .. math:: \|f - u \cdot \phi\|^2 + \frac{M}{T} \left(64 k \ln(1 + \sqrt{dT} |u|_1 / k)
              + 32\right) + \frac{1}{dT} \sum_j \|\phi_j\|^2

    Parameters
    ----------
    coef : array of shape (d,)
        With its zeros, since its length is d.
    n_rows : int
    peak_square : float
        M, the expected largest :math:`y^2` among the T rows.
    approximation_error : float, default=0
        The mean squared distance from ``coef``'s forecast to the regression function f.
    feature_square : float, default=1
        The mean of :math:`\phi_j^2`, over x and over the features.

    Examples
    --------
    >>> round(oracle_inequality([1, 0, 0, 0], n_rows=10_000, peak_square=1), 4)
    0.0372
    """
    check_number("n_rows", n_rows, at_least=1, whole=True)
    check_number("peak_square", peak_square, at_least=0)
    check_number("approximation_error", approximation_error, at_least=0)
    check_number("feature_square", feature_square, at_least=0)
    complexity = _complexity(coef, math.sqrt(_read_coef(coef).size * n_rows))
    return approximation_error + (peak_square * (64 * complexity + 32) + feature_square) / n_rows


def sub_gaussian_oracle_inequality(
    coef: ArrayLike,
    *,
    n_rows: int,
    signal_bound: float,
    noise: float,
    approximation_error: float = 0.0,
    feature_square: float = 1.0,
) -> float:
    r"""`oracle_inequality` with :math:`M = 2 (\max f^2 + 2 \sigma^2 \ln 2eT)`.

    :math:`|f|` is at most ``signal_bound``, and the errors are sub-Gaussian with
    :math:`\sigma` = ``noise``. The estimator is told neither.

    >>> round(sub_gaussian_oracle_inequality([1, 0], n_rows=10**6, signal_bound=1, noise=1), 4)
    0.0318
    """
    check_number("n_rows", n_rows, at_least=1, whole=True)
    check_number("signal_bound", signal_bound, at_least=0)
    check_number("noise", noise, at_least=0)
    return oracle_inequality(
        coef,
        n_rows=n_rows,
        peak_square=2 * (signal_bound**2 + 2 * noise**2 * math.log(2 * math.e * n_rows)),
        approximation_error=approximation_error,
        feature_square=feature_square,
    )


def _read_coef(coef: ArrayLike) -> Array:
    u = np.asarray(coef)
    if u.ndim != 1 or u.dtype.kind not in "biuf" or not np.isfinite(u).all():
        raise InputError(f"coef must be a list of finite numbers, not {coef!r}.")
    return u.astype(np.float64)


def _complexity(coef: ArrayLike, inverse_tau: float) -> float:
    """k ln(1 + |u|_1 / (k tau)), which is 0 for u = 0."""
    u = _read_coef(coef)
    k = int(np.count_nonzero(u))
    return k * math.log1p(inverse_tau * np.abs(u).sum() / k) if k else 0.0


def _guesses(feature_squares: float, doubling: bool) -> list[float]:
    """The values of F that the learner is tuned for, in turn."""
    check_number("feature_squares", feature_squares, above=0, at_most=1e200)
    guesses = [period_limit(0) if doubling else feature_squares]
    while guesses[-1] < feature_squares:
        guesses.append(period_limit(len(guesses)))
    return guesses
