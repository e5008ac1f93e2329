"""Linear regression by batch gradient descent."""

from importlib import import_module
from types import ModuleType

from gradfit._compare import compare
from gradfit._core import VERSION
from gradfit._errors import ConvergenceWarning, DivergenceError, RankWarning
from gradfit._fits import Fits
from gradfit._regressor import Regressor, Step
from gradfit._summary import Influence, Summary

__all__ = [
    "ConvergenceWarning",
    "DivergenceError",
    "Fits",
    "Influence",
    "RankWarning",
    "Regressor",
    "Step",
    "Summary",
    "compare",
]
__version__ = VERSION


def __getattr__(name: str) -> ModuleType:
    if name == "plot":
        return import_module("gradfit.plot")
    raise AttributeError(f"module 'gradfit' has no attribute {name!r}")
