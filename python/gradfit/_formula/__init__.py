"""A formula's text to the plain data that the core computes. Nothing in it is run as Python."""

from gradfit._formula.terms import has_intercept, parse

__all__ = ["has_intercept", "parse"]
