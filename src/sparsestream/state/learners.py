"""A learner to and from its lasting description: plain values, arrays and other learners."""

from __future__ import annotations

from typing import Any

import numpy as np

from sparsestream.core.arrays import Rows, SparseRows
from sparsestream.core.estimator import OnlineRegressor, Withheld
from sparsestream.core.lasting import Lasting
from sparsestream.core.steps import Block
from sparsestream.errors import InputError
from sparsestream.learners import all_learners
from sparsestream.learners.sparse_model import SparseModel

Learner = OnlineRegressor[Any]

_SPARSE_MODEL = ("coef_", "intercept_", "support_", "names")


def describe(model: Learner) -> dict[str, Any]:
    """What ``docs/state-format.md`` lists for a learner."""
    parameters = model.get_params(deep=False)
    description = {
        "name": type(model).__name__,
        "parameters": parameters,
        "attributes": {
            name: value
            for name, value in vars(model).items()
            if name == name.strip("_") and name not in parameters
        },
    }
    if not model.__sklearn_is_fitted__():
        return description
    held = model._withheld
    return description | {
        "n_features": model.n_features_in_,
        "feature_names": None if model._names is None else list(model._names),
        "withheld": held and {"X": _describe_rows(held.X), "y": held.y, "weights": held.weights},
        "statistics": model._lasting(),
        "learnt_with": model._changed,  # the former values of parameters that were set since
    }


def restore(description: dict[str, Any]) -> Learner:
    """The learner that goes on from a description, which any release may have written."""
    try:
        return _restore(description)
    except InputError as error:
        raise InputError(f"holds a learner that cannot be restored: {error}") from None


def describe_sparse_model(model: SparseModel) -> dict[str, Any]:
    return {name: getattr(model, name) for name in _SPARSE_MODEL}


def restore_sparse_model(description: dict[str, Any]) -> SparseModel:
    return SparseModel(*(description[name] for name in _SPARSE_MODEL))


def _restore(description: dict[str, Any]) -> Learner:
    name = description["name"]
    if (cls := all_learners().get(name)) is None:
        raise InputError(f"{name!r} is not a learner of this release")
    saved = Lasting(description, name)
    model = cls(**saved.value("parameters", dict))
    for attribute, value in description.get("attributes", {}).items():
        saved.require("attributes", attribute == attribute.strip("_"), "names a private one")
        vars(model)[attribute] = value
    if "statistics" not in saved:
        return model
    model.n_features_in_, model._names = saved.count("n_features"), None
    if "feature_names" in saved:
        model._names = {key: j for j, key in enumerate(saved.value("feature_names", list))}
        places = list(model._names.values())
        is_whole = len(places) == model.n_features_in_ and places == list(range(len(places)))
        saved.require("feature_names", is_whole, "are not one for each feature")
    former = saved.value("learnt_with", dict) if "learnt_with" in saved else {}
    present = {key: model.get_params()[key] for key in former}
    model.set_params(**former)
    model._state = model._resume(saved.part("statistics"))
    model.set_params(**present)
    if "withheld" in saved:
        model._withheld = _forecast_again(model, saved.part("withheld"))
    return model


def _describe_rows(X: Rows) -> Any:
    if isinstance(X, np.ndarray):
        return X
    return {"starts": X.starts, "columns": X.columns, "values": X.values}


def _restore_rows(withheld: Lasting, n_rows: int, model: Learner) -> Rows:
    width = model.n_features_in_
    if isinstance(withheld.value("X", np.ndarray, dict), np.ndarray):
        return withheld.array("X", n_rows, width)
    withheld.require("X", model._takes_sparse, "is sparse")
    rows = withheld.part("X")
    values = rows.array("values", None)
    starts = rows.indices("starts", n_rows + 1, below=len(values) + 1)
    rows.require("starts", bool(np.all(np.diff(starts) >= 0)), "are out of order")
    return SparseRows(starts, rows.indices("columns", len(values), below=width), values, width)


def _forecast_again(model: Learner, withheld: Lasting) -> Withheld:
    """A forecast's record belongs to the code that made it, so the waiting rows get new ones."""
    y = withheld.array("y", None)
    n_rows = len(y)
    X, weights = _restore_rows(withheld, n_rows, model), withheld.array("weights", n_rows)
    records, unused = np.zeros((n_rows, model.record_size)), np.ones(n_rows)
    model._run(Block(X, unused, unused, np.arange(n_rows), records, np.empty(n_rows)))
    return Withheld(X, y, weights, records)
