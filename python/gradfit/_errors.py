"""Errors and warnings."""

import inspect
import warnings


class DivergenceError(ValueError):
    """The learning rate is too large for the data."""


class NotFittedError(ValueError, AttributeError):
    """The model has no answer to give."""


class UnsolvedDivergenceError(DivergenceError, AttributeError):
    """From an attribute of a stream whose rate diverges, so that `hasattr` can say no."""


class InputTypeError(TypeError, ValueError):
    """A setting or a column is of a type that can't be used."""


class ConvergenceWarning(UserWarning):
    """The descent stopped short of the optimum."""


class RankWarning(UserWarning):
    """Some columns are constant or repeat others, so their coefficients are not unique."""


def warn(message: str, category: type[Warning]) -> None:
    """Point the warning at the first caller outside the package."""
    level = 1
    frame = inspect.currentframe()
    while frame and str(frame.f_globals.get("__package__")).partition(".")[0] == __package__:
        level = level + 1
        frame = frame.f_back
    warnings.warn(message, category, stacklevel=level)
