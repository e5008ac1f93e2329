"""Passes over rows that are not all in memory: lazy sources, and Dask collections."""

from gradfit._passes.driver import add_errors, add_rows, predict_lazily
from gradfit._passes.kinds import Arguments

__all__ = ["Arguments", "add_errors", "add_rows", "predict_lazily"]
