"""Writes a fit as an equation."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from gradfit import _core
from gradfit._inputs import Floats
from gradfit._printing import format_number, printable

_DIGITS = 4
_MOST_DIGITS = 17  # They tell any two floats apart.
MOST_TERMS = 20
_NO_FAMILY = -1


def equations(
    core: _core.Regressor, targets: Sequence[int], digits: int | None, max_terms: int | None
) -> list[str]:
    if digits is not None:
        _check_count("digits", digits)
    if max_terms is not None:
        _check_count("max_terms", max_terms)
    names = core.coef_names
    coef = core.coef.reshape(core.targets, len(names))
    intercepts = np.atleast_1d(core.intercept)
    left_sides = core.target_names
    limit = max_terms or len(names)
    families = core.families if len(names) > limit else []
    family_of = np.array([_NO_FAMILY if own is None else own for own in families], np.intp)
    terms = core.term_names

    # Terms that cancel, as a polynomial's do, need as many more digits as they lose.
    needed = np.minimum(_DIGITS + np.log10(core.cancellation()), _MOST_DIGITS).astype(int)

    lines = []
    for target in targets:
        shown = digits or needed[target]
        written, rest = _shortened(coef[target], family_of, terms, limit)
        parts = [_product(coef[target, j], names[j], shown) for j in written]
        lines.append(_line(left_sides[target], parts + rest, intercepts[target], shown))
    return lines


def equation_of(left: str, names: Sequence[str], line: Floats) -> str:
    """For a moment of a descent. The `line` has the coefficients, and then the intercept."""
    pairs = zip(line[:-1], names, strict=True)
    return _line(left, [_product(w, name, _DIGITS) for w, name in pairs if w], line[-1], _DIGITS)


def _product(coef: float, name: str, digits: int) -> str:
    return f"{_signed(coef, digits)}·{name}"


def _signed(value: float, digits: int) -> str:
    return f"{'-' if value < 0 else '+'} {format_number(abs(value), digits)}"


def _line(left: str, parts: list[str], intercept: float, digits: int) -> str:
    if intercept or not parts:
        parts = [*parts, _signed(intercept, digits)]
    right = " ".join(parts)
    sign = "-" if right[0] == "-" else ""
    return printable(f"{left} = {sign}{right[2:]}")


def _check_count(argument: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{argument} must be a whole number of at least 1, got {value!r:.60}")


def _shortened(
    coef: Floats, family_of: NDArray[np.intp], terms: list[str], limit: int
) -> tuple[NDArray[np.intp], list[str]]:
    """Return the coefficients to write out, and the parts that stand for the others.

    A family is a term's coefficients that differ in their brackets, as a category's do.
    """
    written = np.flatnonzero(coef)
    count = len(written)
    if count <= limit:
        return written, []
    members = family_of[written]
    sizes = np.bincount(members[members != _NO_FAMILY])
    folded: list[int] = []
    for family in np.argsort(-sizes, kind="stable"):
        if count > limit and sizes[family] > 1 and len(folded) < limit:
            folded.append(family)
            count -= sizes[family] - 1
    written = written[~np.isin(members, folded)]
    rest = [f"+ {terms[family]}[…]" for family in sorted(folded)]
    room = limit - len(folded)
    if len(written) > room:
        rest.append(f"+ … ({len(written) - room:,} more)")
    return written[:room], rest
