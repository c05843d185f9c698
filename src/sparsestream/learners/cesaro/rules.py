"""Past forecast rules as lasting statistics.

The published learners' rules are formulas, which last. Any other is described as None, and after
an upgrade the learner's present rule stands in for it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsestream.core.lasting import Lasting
from sparsestream.core.predictor import LinearPredictor, Predictor
from sparsestream.learners import scale_free, sequential_ridge
from sparsestream.learners.cesaro.average import AveragePredictor, Term
from sparsestream.learners.mixture import mixing
from sparsestream.learners.mixture.estimator import MixturePredictor
from sparsestream.learners.seqsew.predictor import ParticlePredictor


def describe_average(average: AveragePredictor) -> dict[str, Any]:
    terms = [
        {"rule": _describe(rule), "first": first, "last": last}
        for rule, first, last in average.terms
    ]
    return {"stride": average.stride, "terms": terms}


def restore_average(saved: Lasting, width: int, stand_in: Predictor | None) -> AveragePredictor:
    stride, terms = saved.count("stride"), list[Term]()
    saved.require("stride", stride > 0, "is 0")
    for term in saved.parts("terms"):
        rule = _restore(term.part("rule"), width) if "rule" in term else stand_in
        if rule is None:
            raise term.fault("rule", "is missing")
        first = terms.pop().first if terms and terms[-1].rule is rule else term.count("first")
        terms.append(Term(rule, first, term.count("last")))
    return AveragePredictor(terms, stride, sum(term.nbytes for term in terms))


def _describe(rule: Predictor) -> dict[str, Any] | None:
    match rule:
        case LinearPredictor(coef, intercept, low, high):
            numbers = {"intercept": float(intercept), "low": float(low), "high": float(high)}
            return {"kind": "linear", "coef": coef} | numbers
        case ParticlePredictor(u, weights, bound):
            return {"kind": "particles", "particles": u, "weights": weights, "bound": bound}
        case sequential_ridge.RidgePredictor(factor):
            return {"kind": "ridge"} | sequential_ridge.describe(factor)
        case scale_free.ScaleFreePredictor(state):
            return {"kind": "scale-free"} | scale_free.describe(state)
        case MixturePredictor(members, _, state):
            parts = [_describe(member) for member in members]
            if all(parts):
                return {"kind": "mixture", "members": parts} | mixing.describe(state)
        case AveragePredictor():
            average = describe_average(rule)
            if all(term["rule"] for term in average["terms"]):
                return {"kind": "average"} | average
    return None


def _restore(saved: Lasting, width: int) -> Predictor:
    """A rule from before some features came is narrower than ``width``."""

    def rule_width(name: str) -> int:
        found: int = saved.value(name, np.ndarray).shape[-1]
        saved.require(name, found <= width, "is wider than the rows")
        return found

    match saved.value("kind", str):
        case "linear":
            numbers = map(saved.number, ("intercept", "low", "high"))
            return LinearPredictor(saved.array("coef", rule_width("coef")), *numbers)
        case "particles":
            u = saved.array("particles", None, rule_width("particles"))
            return ParticlePredictor(u, saved.array("weights", len(u)), saved.number("bound"))
        case "ridge":
            factor = sequential_ridge.restore(saved, rule_width("upper"))
            return sequential_ridge.RidgePredictor(factor)
        case "scale-free":
            return scale_free.ScaleFreePredictor(scale_free.restore(saved, rule_width("descent")))
        case "mixture":
            members = [_restore(member, width) for member in saved.parts("members")]
            state = mixing.restore(saved, len(members))
            return MixturePredictor.of(members, [False] * len(members), state)
        case "average":
            return restore_average(saved, width, None)
    raise saved.fault("kind", "is unknown")
