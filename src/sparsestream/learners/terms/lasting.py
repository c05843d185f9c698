"""What the terms keep from one release to the next: the terms in use, and the sample of rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsestream.core.lasting import Lasting
from sparsestream.learners.terms import atoms
from sparsestream.learners.terms.atoms import MOST_ATOMS, Ranges, Terms
from sparsestream.learners.terms.fit import TermFit
from sparsestream.learners.terms.grower import Grower
from sparsestream.learners.terms.sample import Kept


def statistics(grower: Grower) -> dict[str, Any]:
    """``docs/terms.md`` describes them."""
    part, sample = grower.part, grower.sample
    return {
        "n_rows": grower.n_rows,
        "features": part.features,
        **part.terms._asdict(),
        **part.ranges._asdict(),
        "weights": part.weights,
        "intercept": part.intercept,
        "means": part.means,
        "spreads": part.spreads,
        "is_clear": part.is_clear,
        "bounds": np.array(part.bounds),
        "taken_out": part.taken_out,
        "rate": sample.rate,
        "watched": sample.watched,
        "since": np.array(list(sample.since.items()), np.int64).reshape(-1, 2),
        "sample": [piece._asdict() for piece in sample.pieces],
    }


def resume(grower: Grower, lasting: Lasting, n_features: int) -> None:
    """Go on with the same terms, and search again at the next row."""
    sample, n_rows = grower.sample, lasting.count("n_rows")
    grower.part = _part(lasting, n_features)
    grower.search.adopt(grower.part)
    grower.n_rows = grower.searched = n_rows
    grower.due = max(grower.due, n_rows + 1)
    sample.rate = lasting.number("rate")
    lasting.require("rate", 0 < sample.rate <= 1, "is out of range")
    if "watched" in lasting:
        sample.watched = np.unique(lasting.indices("watched", None, below=n_features))
    since = lasting.indices("since", None, 2, below=max(n_features, n_rows + 1))
    sample.since = dict(since.tolist())
    sample.pieces += [_kept(piece, n_features, n_rows) for piece in lasting.parts("sample")]
    sample.keep(sample.kept())


def _part(lasting: Lasting, n_features: int) -> TermFit:
    features = lasting.indices("features", None, below=n_features)
    lasting.require("features", bool((np.diff(features) > 0).all()), "is not in order")
    weights = lasting.array("weights", None)
    m, k = len(features), len(weights)
    terms = Terms(
        lasting.indices("columns", k, MOST_ATOMS, below=m),
        lasting.indices("kinds", k, MOST_ATOMS, below=atoms.MISSING + 1),
        lasting.array("knots", k, MOST_ATOMS),
    )
    ranges = Ranges._make(lasting.array(name, m) for name in Ranges._fields)
    means, spreads = lasting.array("means", k), lasting.array("spreads", k)
    intercept, is_clear = lasting.number("intercept"), lasting.flags("is_clear", k)
    (low, high), taken_out = lasting.array("bounds", 2).tolist(), lasting.array("taken_out", m)
    lasting.require("taken_out", m <= k, "is too long")
    return TermFit(
        features,
        terms,
        ranges,
        weights,
        intercept,
        means,
        spreads,
        is_clear,
        (low, high),
        taken_out,
    )


def _kept(lasting: Lasting, n_features: int, n_rows: int) -> Kept:
    numbers = lasting.indices("numbers", None, below=n_rows)
    lengths = lasting.indices("lengths", len(numbers), below=n_features + 1)
    y, weights, issued, given = (
        lasting.array(name, len(numbers)) for name in ("y", "weights", "issued", "given")
    )
    lasting.require("weights", bool((weights > 0).all()), "is not positive")
    features = lasting.indices("features", int(lengths.sum()), below=n_features).astype(np.int32)
    values = lasting.array("values", len(features))
    return Kept(numbers, y, weights, issued, given, lengths, features, values)
