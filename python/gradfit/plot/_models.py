"""The arguments of a picture of several descents: the models, their names, and the rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from gradfit._printing import printable
from gradfit._regressor import Regressor


class Call(NamedTuple):
    """A lone model's name is empty, unless a dict gave it one."""

    models: list[Regressor]
    names: list[str]
    X: Any
    y: Any
    sample_weight: Any


def read_call(picture: str, arguments: tuple[Any, ...], X: Any, y: Any, sample_weight: Any) -> Call:
    """The models come one by one, as a list or as a dict. X and y may follow them."""
    rest = list(arguments)
    models = []
    keys: list[Any] = []
    while rest and (found := _models_in(rest[0])):
        keys += rest[0] if isinstance(rest[0], Mapping) else [None] * len(found)
        models += found
        del rest[0]
    if X is None and rest:
        X = rest.pop(0)
    if y is None and rest:
        y = rest.pop(0)
    if not models or rest or _models_in(y) or (X is None and y is not None):
        given = ", ".join(type(argument).__name__ for argument in arguments) or "nothing"
        raise TypeError(
            f"{picture} takes one or more models and then the rows, as in "
            f"{picture}(one, another, X, y); got {given:.200}"
        )
    pairs = zip(keys, _differences(models), strict=True)
    names = [own if key is None else printable(str(key)) for key, own in pairs]
    return Call(models, names, X, y, sample_weight)


def step_name(model: Regressor) -> str:
    return "epoch" if model.solver == "sgd" else "step"


def step_names(models: list[Regressor]) -> str:
    return " or ".join(sorted(set(map(step_name, models)), reverse=True))


def _models_in(argument: Any) -> list[Regressor]:
    values = list(argument.values()) if isinstance(argument, Mapping) else argument
    if not isinstance(values, (list, tuple)):
        values = [argument]
    return list(values) if all(isinstance(value, Regressor) for value in values) else []


def _differences(models: list[Regressor]) -> list[str]:
    """Name each model by just enough of its settings to tell it from the others."""
    labels = [""] * len(models)
    for name in sorted(models[0].get_params(), key=lambda name: name != "solver"):
        longer = [f"{a}, {name}={getattr(m, name)!r}" for a, m in zip(labels, models, strict=True)]
        if len(set(longer)) > len(set(labels)):
            labels = longer
    if len(set(labels)) < len(models):
        labels = [f"model {number}{label}" for number, label in enumerate(labels, start=1)]
    return [label.removeprefix(", ") for label in labels]
