"""Errors and warnings."""

import inspect
import warnings
from collections.abc import Sequence
from numbers import Real

from gradfit import _core


class DivergenceError(ValueError):
    """The learning rate is too large for the data."""


class InputTypeError(TypeError, ValueError):
    """A setting or a column is of a type that can't be used."""


class ConvergenceWarning(UserWarning):
    """The descent stopped short of the optimum."""


class RankWarning(UserWarning):
    """Some columns are constant or repeat others, so their coefficients are not unique."""


def listing(names: Sequence[object], most: int = 20) -> str:
    shown = ", ".join(map(repr, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def checked_level(level: object) -> float:
    """The core checks the range."""
    if not isinstance(level, Real):
        raise InputTypeError(f"level must be a number between 0 and 1, such as 0.95, got {level!r}")
    return float(level)


def feature_labels(core: _core.Regressor) -> list[str]:
    return core.feature_names or [f"x{j}" for j in range(core.features)]


def target_labels(names: list[str] | None, count: int) -> list[str]:
    return names or (["y"] if count == 1 else [f"y{j}" for j in range(count)])


def warn_of_shortcomings(core: _core.Regressor) -> None:
    if columns := core.unidentified:
        names = feature_labels(core)
        _warn(
            f"X has rank {core.rank} but {core.features} column(s). These are constant or linearly "
            f"dependent: {listing([names[j] for j in columns])}. Their "
            "coefficients are one of many that fit equally well (by default, those of least norm). "
            "Drop the redundant columns, add rows or set alpha.",
            RankWarning,
        )
    if shortfall := core.shortfall:
        _warn(
            f"The descent stopped by {core.stop_reason} after {core.n_iter} step(s), at a relative "
            f"distance of {shortfall[0]:.1e} from the optimum (tol is {shortfall[1]:g}). Raise "
            f'{core.stop_reason}, or leave solver and learning_rate at "auto".',
            ConvergenceWarning,
        )


def _warn(message: str, category: type[Warning]) -> None:
    """Point the warning at the first caller outside the package."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
