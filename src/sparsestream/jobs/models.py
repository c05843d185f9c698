"""Models by name, as `--model` takes them. Nothing in a name is run as code."""

from __future__ import annotations

import ast
import inspect
from functools import cache
from typing import Any

from sklearn.base import clone

from sparsestream.core.estimator import OnlineRegressor
from sparsestream.errors import InputError, suggestion
from sparsestream.learners import all_learners

Model = OnlineRegressor[Any]

DEFAULT = "SparseRegressor"


def named_models(given: object) -> dict[str, Model]:
    """Fresh models from names or learners, by what the output calls them."""
    models: dict[str, Model] = {}
    items = given if isinstance(given, list | tuple) else [given] if given else []
    for item in items:
        model = parse_model(item) if isinstance(item, str) else item
        if not isinstance(model, OnlineRegressor):
            raise InputError(f"model must be a sparsestream learner or its name, not {item!r}.")
        name = " ".join(repr(model).split()).removesuffix("()")
        while name in models:
            name += "'"
        models[name] = clone(model)
    return models


def parse_model(text: str) -> Model:
    """Read ``Name``, ``Name:key=value,key=value`` or ``Name(key=value)``, which may be nested."""
    name, colon, parameters = text.strip().partition(":")
    call = f"{name}({parameters})" if colon and "(" not in name else text.strip()
    name, bracket, rest = call.partition("(")
    try:
        tree = ast.parse(f"{name.replace('-', '_')}({rest if bracket else ')'}", mode="eval")
        model: Model = _value(tree.body)
    except InputError:
        raise
    except (SyntaxError, ValueError, TypeError):
        raise InputError(
            f"Cannot read the model {text!r}. Write a name, as in OnlineLasso, or a name and "
            "parameters, as in PrimedLeastSquares:rule=pearson,ridge=1."
        ) from None
    return model


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Call(func=function, args=arguments, keywords=keywords):
            parameters = {str(keyword.arg): _value(keyword.value) for keyword in keywords}
            return _build(ast.unparse(function), list(map(_value, arguments)), parameters)
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return list(map(_value, items))
        case ast.Name(id=word):
            if _folded(word) in _makers():
                return _build(word, [], {})
            return {"true": True, "false": False}.get(word, word)
    return ast.literal_eval(node)


def _build(name: str, arguments: list[Any], parameters: dict[str, Any]) -> Any:
    if (make := _makers().get(_folded(name))) is None:
        names = all_learners()
        raise InputError(
            f"There is no model {name!r}.{suggestion(name, names)} "
            f"The models are {', '.join(sorted(names))}."
        )
    signature = inspect.signature(make)
    for key in parameters.keys() - signature.parameters.keys():
        raise InputError(
            f"{name} has no parameter {key!r}.{suggestion(key, signature.parameters)} "
            f"It takes {', '.join(signature.parameters)}."
        )
    try:
        signature.bind(*arguments, **parameters)
    except TypeError as error:
        raise InputError(f"Cannot make the model {name}: {error}.") from None
    return make(*arguments, **parameters)


@cache
def _makers() -> dict[str, Any]:
    """Each learner, and each of its named constructors, such as ``Mixture.guarded``."""
    makers: dict[str, Any] = {}
    for name, learner in all_learners().items():
        makers[_folded(name)] = learner
        for method, member in vars(learner).items():
            if isinstance(member, classmethod) and not method.startswith("_"):
                makers[_folded(f"{name}.{method}")] = getattr(learner, method)
    return makers


def _folded(name: str) -> str:
    return (DEFAULT if name == "default" else name).replace("_", "").casefold()
