"""Puts a formula's terms and variables together."""

import json
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple

from gradfit import _core
from gradfit._errors import warn
from gradfit._formula.expressions import Side
from gradfit._formula.syntax import Names, Parts, Terms, split

# As in src/formula.rs.
_MOST_VARIABLES_IN_TERM = 8

_Plain = list[dict[str, Any]]


class _Parsed(NamedTuple):
    formula: _core.Formula
    parts: Parts
    # The columns of its left side, its effects and its brackets, which a dot leaves out.
    taken: frozenset[str]
    # The columns that are written by themselves on both sides of the |, and so lose their slopes.
    doubled: tuple[str, ...] = ()


def has_intercept(text: str) -> bool:
    """The core calls this as it reads the settings, so a faulty formula is refused at once."""
    return _parsed(text, ()).parts.has_intercept


def parse(text: str, columns: Sequence[Any], others: Sequence[str]) -> _core.Formula:
    """A dot stands for the `columns` that serve no other purpose, as the `others` do."""
    parsed = _parsed(text, ())
    if parsed.parts.has_dot:
        taken = parsed.taken | set(others)
        parsed = _parsed(text, tuple(name for name in map(str, columns) if name not in taken))
    if parsed.doubled:
        warn(
            f"The formula has {', '.join(parsed.doubled)} on both sides of the |, where a column "
            "gets an effect for each value and no slope. Write it on one side. If you meant "
            "instruments, they go in brackets, as in y ~ x + [a ~ z].",
            UserWarning,
        )
    return parsed.formula


@lru_cache
def _parsed(text: str, columns: tuple[str, ...]) -> _Parsed:
    try:
        names = Names()
        parts = split(text, names, columns)
        doubled = tuple(map(names.shown, _doubled(parts)))
        return _assembled(parts, names)._replace(doubled=doubled)
    except ValueError as error:
        raise ValueError(f"formula={text!r:.200} is not valid: {error}") from None
    except (RecursionError, MemoryError):
        raise ValueError(
            f"formula={text!r:.200} is nested too deeply; make a column of a part of it"
        ) from None


def _doubled(parts: Parts) -> list[str]:
    """That is how R's ivreg marks a control. A main effect that a product brings is not counted."""
    uses = Counter(factor for term in parts.right for factor in term)
    alone = (term[0] for term in parts.effects if len(term) == 1 and term in parts.right)
    return [factor.code for factor in alone if factor.kind == "lookup" and uses[factor] == 1]


def _assembled(parts: Parts, names: Names) -> _Parsed:
    left = Side(names)
    for (factor,) in parts.left:
        variable = left.variables[left.add(factor)]
        if variable["basis"] != "plain" or factor.code.startswith("C("):
            raise ValueError(f"its left side must be numbers, not {names.shown(factor.code)}")
    right = Side(names)
    terms = _terms(parts.right, right, is_effect=False)
    for term, factors in zip(terms, parts.right, strict=True):
        term["is_endogenous"] = factors in parts.endogenous
    effects = _terms(parts.effects, right, is_effect=True)
    instruments = _terms(parts.instruments, right, is_effect=False)
    if (lean := _without_repeats(parts, terms, effects, instruments)) != parts:
        return _assembled(lean, names)
    if not (terms or effects or parts.has_intercept or parts.has_dot):
        raise ValueError("it has neither a term nor an intercept")
    if parts.endogenous and not instruments:
        raise ValueError("it has no instrument but its other terms; add one, as z in [a ~ z]")
    names_on_right = {term["name"] for term in terms + instruments} if instruments else set()
    for variable in left.variables:
        if variable["name"] in names_on_right:
            raise ValueError(f"{variable['name']} is its target, and so can't explain itself")
    _check_exogenous(terms, right)
    plain = {"left": left.to_plain(), "right": right.to_plain(), "terms": terms + effects}
    taken = set(left.columns)
    for term in [*effects, *instruments, *(own for own in terms if own["is_endogenous"])]:
        taken |= _columns_of(term, right)
    formula = _core.Formula(json.dumps(plain | {"instruments": instruments}))
    return _Parsed(formula, parts, frozenset(taken))


def _columns_of(term: dict[str, Any], side: Side) -> set[str]:
    return {column for variable in term["variables"] for column in side.columns_in(variable)}


def _check_exogenous(terms: _Plain, side: Side) -> None:
    """Refuse a term that is made of an endogenous one, since it shares that one's bias."""
    for inner in (term for term in terms if term["is_endogenous"]):
        columns = _columns_of(inner, side)
        for outer in (term for term in terms if not term["is_endogenous"]):
            if columns and columns <= _columns_of(outer, side):
                raise ValueError(
                    f"{inner['name']} is endogenous, and so is {outer['name']}, which has its "
                    "columns; put both in the brackets, with more instruments, as in "
                    "[a + a:g ~ z + z:g]"
                )


def _without_repeats(parts: Parts, terms: _Plain, effects: _Plain, instruments: _Plain) -> Parts:
    """A term that is an effect too is in the model once, and every term is an instrument anyway."""

    def keys(some: _Plain) -> list[frozenset[str]]:
        return [frozenset(term["name"].split(":")) for term in some]

    everywhere = Counter(keys(terms + effects + instruments))
    for term, key in zip(terms, keys(terms), strict=True):
        if term["is_endogenous"] and everywhere[key] > 1:
            raise ValueError(f"{term['name']} is endogenous, and so must stand nowhere else")
    absorbed = set(keys(effects))
    included = absorbed | set(keys(terms))
    kept = compress(parts.right, (key not in absorbed for key in keys(terms)))
    excluded = compress(parts.instruments, (key not in included for key in keys(instruments)))
    return parts._replace(right=list(kept), instruments=list(excluded))


def _terms(all_factors: Terms, side: Side, *, is_effect: bool) -> _Plain:
    terms = []
    for factors in all_factors:
        places = [side.add(factor, is_effect) for factor in factors]
        name = ":".join(side.variables[place]["name"] for place in places)
        if len(places) > _MOST_VARIABLES_IN_TERM:
            raise ValueError(
                f"its term {name} has over {_MOST_VARIABLES_IN_TERM} factors, and so makes too "
                "many columns; write the interactions that you want"
            )
        terms.append(
            {"name": name, "variables": places, "is_effect": is_effect, "is_endogenous": False}
        )
    return terms
