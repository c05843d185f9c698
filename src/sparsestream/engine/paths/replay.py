"""One task: replay a pool, and give the distributions at the origins that were asked for."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sparsestream.core.arrays import Array, Flags
from sparsestream.core.threads import one_blas_thread
from sparsestream.engine.paths.cases import Band, Cases, Pool, make_bands
from sparsestream.engine.paths.cleaning import count_so_far, without_outliers
from sparsestream.engine.paths.history import History, make_history
from sparsestream.engine.paths.mixing import Mix, mix_bands
from sparsestream.engine.paths.planning import Task
from sparsestream.engine.paths.scales import Scales
from sparsestream.engine.paths.shapes import error_shapes
from sparsestream.engine.paths.smoothers import smooth

FEWEST_LABELS = 8  # a forecast from fewer is called plain


class Replayed(NamedTuple):
    means: Array  # (origins, steps)
    quantiles: Array  # (origins, steps, levels)
    plain: Flags  # (origins,)
    parts: dict[str, Array]  # (origins, steps) by source, if asked for; they sum to the means


def replay(task: Task, with_parts: bool = False) -> Replayed:
    with one_blas_thread(), np.errstate(all="ignore"):  # missing cells run through as NaN
        return _replay(task, with_parts)


def _replay(task: Task, with_parts: bool) -> Replayed:
    labels = without_outliers(task.pool.labels, task.pool.starts)
    pool, origins, present = task.pool._replace(labels=labels), task.origins, np.isfinite(labels)
    chosen = present & ((pool.ticks - pool.ticks[origins[0]]) % task.stride == 0)
    chosen[origins] = True
    rows = np.flatnonzero(chosen)
    cases = Cases(rows, pool.firsts[rows], present[rows], task.steps, task.stride)
    wanted, bands = np.searchsorted(rows, origins), make_bands(pool, cases)

    # While no label has been negative, zeros are forecast apart from the sizes of the others.
    unsigned = count_so_far(labels < 0, pool.firsts) == 0
    zero = unsigned & (labels == 0)
    has_zeros = (unsigned & (count_so_far(zero, pool.firsts) > 0))[origins]
    chances = np.ones((len(origins), len(task.steps)))
    if has_zeros.any():
        _, mixes = _mixes(
            pool._replace(labels=np.where(present, ~zero, np.nan)), cases, bands, True
        )
        chances[has_zeros] = np.hstack([mix.centre[wanted[has_zeros]] for mix in mixes]).clip(0, 1)

    history, mixes = _mixes(
        pool._replace(labels=np.where(zero, np.nan, labels)), cases, bands, False
    )
    scales = Scales(history, cases)
    parts: dict[str, Array] = {}
    sizes, quantiles = np.empty(chances.shape), np.empty((*chances.shape, len(task.levels)))
    for band, mix in zip(bands, mixes, strict=True):
        part, scale = np.s_[:, band.columns], scales.of(band, mix)
        errors = (cases.ahead(history.pool.labels, band.columns) - mix.centre) / scale
        shapes = error_shapes(errors, band, wanted)
        centre, scale = mix.centre[wanted], scale[wanted]
        sizes[part] = centre + scale * shapes.means[shapes.chosen, None]
        levels = 1 - (1 - task.levels) / np.maximum(chances[part][..., None], 1e-9)
        found = centre[..., None] + scale[..., None] * shapes.at(levels.clip(0, 1))
        quantiles[part] = np.where(levels > 0, found, 0)
        for name, values in _parts(mix) if with_parts else ():
            parts.setdefault(name, np.zeros(sizes.shape))[part] += np.nan_to_num(values[wanted])

    only_zeros = has_zeros & np.isnan(sizes[:, 0])
    sizes[only_zeros] = quantiles[only_zeros] = 0
    counts = has_zeros & (count_so_far(labels % 1 > 0, pool.firsts)[origins] == 0)
    quantiles[counts] = np.rint(quantiles[counts])
    floor = np.where(unsigned[origins], 0, -np.inf)[:, None]
    sizes, quantiles = np.maximum(sizes, floor), np.maximum(quantiles, floor[..., None])
    if with_parts:
        parts |= {"skew": sizes - sum(parts.values()), "zeros": (chances - 1) * sizes}
    plain = count_so_far(present, pool.firsts)[origins] < FEWEST_LABELS
    return Replayed(chances * sizes, quantiles, plain, parts)


def _mixes(
    pool: Pool, cases: Cases, bands: list[Band], events: bool
) -> tuple[History, Iterator[Mix]]:
    smoothed = smooth(pool, cases, squared=events)
    history = make_history(pool, smoothed.expected, events)
    return history, mix_bands(history, cases, bands, smoothed)


def _parts(mix: Mix) -> Iterator[tuple[str, Array]]:
    """The smoothers' forecast, and how far each other source moves the mix from it."""
    base = mix.sources[..., 0]
    yield mix.names[0], base
    for k in range(1, len(mix.names)):
        yield mix.names[k], mix.weights[:, k, None] * (mix.sources[..., k] - base)
