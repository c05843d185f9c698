"""Format 1's learners as the lasting descriptions of format 2."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sparsestream.errors import InputError
from sparsestream.state.format1.decoding import Record
from sparsestream.state.format1.default import default_statistics
from sparsestream.state.learners import restore, restore_sparse_model

Statistics = dict[str, Any]

_MOVES = ("birth", "death", "swap", "walk", "pair", "spike")
_PRIMING_SUMS = ("squares", "products", "means", "spreads", "covariances")


def migrate(value: Any) -> Any:
    """A decoded tree with today's learners in place of its records."""
    if isinstance(value, Record):
        if value.kind == "SparseModel":
            return restore_sparse_model(value)
        if value.kind not in _LEARNERS:
            raise InputError(f"holds a {value.kind}, which is not a learner")
        return restore(describe(value))
    if isinstance(value, dict):
        return {key: migrate(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(migrate, value))
    if isinstance(value, np.ndarray) and value.dtype == object:
        return np.fromiter(map(migrate, value.flat), object).reshape(value.shape)
    return value


def describe(learner: Record) -> dict[str, Any]:
    parameters, statistics = _LEARNERS[learner.kind]
    public = {name: migrate(value) for name, value in learner.items() if name == name.strip("_")}
    description = {
        "name": learner.kind,
        "parameters": {name: public.pop(name) for name in parameters.split()},
        "attributes": public,
    }
    if "_state" not in learner:
        return description
    names = learner["_names"]
    return description | {
        "n_features": learner["n_features_in_"],
        "feature_names": None if names is None else sorted(names, key=names.get),
        "withheld": learner.get("_withheld"),
        "statistics": statistics(learner["_state"]),
    }


def _gradient(state: Record) -> Statistics:
    (now,) = state["scalars"]
    entries = {name: state[name][: int(now["width"])] for name in ("stored", "spared", "powers")}
    return {name: float(now[name]) for name in now.dtype.names} | entries


def _exponentiated_gradient(state: Record) -> Statistics:
    names = "radius temperature normaliser largest_label largest_cell stretch slopes"
    return {"descent": state["descent"]} | dict(zip(names.split(), state["scalars"], strict=True))


def _ridge(state: Record) -> Statistics:
    return dict(state["factor"])


def _priming(state: Record) -> Statistics:
    n_rows, rank = state["counts"][:2]
    factor = {name: array[:rank] for name, array in state["factor"].items()}
    own = {"order": state["order"], "n_rows": n_rows, "total_weight": state["total_weight"][0]}
    return factor | own | dict(zip(_PRIMING_SUMS, state["sums"], strict=True))


def _lasso(state: Record) -> Statistics:
    gram, (inflation, rows, scored) = state["gram"], state["counts"]
    buffer = gram["increments"][: gram["buffered"][0]]
    lacking = buffer * (np.arange(len(buffer))[:, None] >= gram["taken"])
    path = {
        "losses": state["losses"],
        "first": state["first"][0],
        "shares": state["shares"],
        "scored": scored,
        "label_range": state["labels"],
    }
    return {
        "gram": np.tril(gram["matrix"] + lacking.T @ buffer) / inflation,
        "cross": gram["cross"] / inflation,
        "weight": gram["moments"]["weight"] / inflation,
        "mean": gram["moments"]["mean"],
        "squares": gram["moments"]["squares"] / inflation,
        "rows": rows,
        "path": path if len(state["losses"]) > 1 else None,
    }


def _mixing(mixing: Record) -> Statistics:
    (n_rows, stride), (bound,) = mixing["clock"], mixing["bound"]
    return {name: mixing[name] for name in ("log_prior", "losses", "weights")} | {
        "rule": "aggregating",
        "bound": bound,
        "scale": bound**2,
        "reach": 0.0,
        "history": mixing["history"][: n_rows // stride + 1],
        "n_rows": n_rows,
        "stride": stride,
    }


def _mixture(state: Record) -> Statistics:
    return {"members": migrate(state["members"])} | _mixing(state["mixing"])


def _seqsew(state: Record) -> Statistics:
    if state.kind == "Mixture":
        return {"mixture": migrate(state)}
    cloud, before = state["cloud"], state["squares_before"]
    past, t = cloud["past"], int(cloud["totals"][0])
    limit = before + cloud["pause"]["feature_squares"]  # infinite without the doubling trick
    return dict(cloud["target"]) | {
        "X": past["columns"][:, :t].T,
        "y": past["labels"][:t],
        "weights": past["weights"][:t],
        "bounds": past["bounds"][:t],
        "particles": cloud["particles"]["u"],
        "particle_weights": cloud["particles"]["weights"],
        "recent_loss": cloud["totals"][2],
        "period": round(math.log2(math.log1p(math.sqrt(limit)))) if limit < math.inf else 0,
        "squares_before": before,
        "seed": cloud["seed"].item(),
        "moves": dict(zip(_MOVES, state["tally"], strict=True)),
    }


def _cesaro(state: Record) -> Statistics:
    own = {"learner": migrate(state["learner"]), "n_rows": state["n_rows"]}
    return own | _average(state["average"])


def _average(average: Record) -> Statistics:
    terms = [term | {"rule": _rule(term["rule"])} for term in average["terms"]]
    return {"stride": average["stride"], "terms": terms}


def _rule(rule: Record) -> Statistics | None:
    """None for a past rule of `SparseRegressor`, which only the code of 0.1.0 could evaluate."""
    match rule.kind:
        case "LinearPredictor":
            return {"kind": "linear"} | rule
        case "ParticlePredictor":
            return {"kind": "particles", "particles": rule["u"]} | rule
        case "RidgePredictor":
            return {"kind": "ridge"} | _ridge(rule)
        case "MixturePredictor":
            members = [_rule(member) for member in rule["members"]]
            if all(members):
                return {"kind": "mixture", "members": members} | _mixing(rule["mixing"])
        case "AveragePredictor":
            average = _average(rule)
            if all(term["rule"] for term in average["terms"]):
                return {"kind": "average"} | average
    return None


# Each learner's parameters, and what makes its lasting statistics from its state.
_LEARNERS: dict[str, tuple[str, Callable[[Record], Statistics]]] = {
    "SparseRegressor": ("half_life always_include max_memory random_state", default_statistics),
    "GradientDescent": ("eta fit_intercept", _gradient),
    "TruncatedGradient": ("eta l1 period theta fit_intercept", _gradient),
    "SMIDAS": ("eta l1 p fit_intercept", _gradient),
    "DualAveraging": ("gamma l1 rho fit_intercept", _gradient),
    "CompositeMirrorDescent": ("eta l1 p fit_intercept", _gradient),
    "ExponentiatedGradient": ("radius feature_bound", _exponentiated_gradient),
    "SequentialRidge": ("alpha max_memory", _ridge),
    "PrimedLeastSquares": ("rule power ridge clip max_memory", _priming),
    "OnlineLasso": ("alpha standardise half_life positive fit_intercept max_memory", _lasso),
    "Mixture": ("learners bound prior", _mixture),
    "SeqSEW": ("bound eta tau n_particles random_state boldness max_memory", _seqsew),
    "CesaroAverage": ("learner max_memory", _cesaro),
}
