"""Puts a formula's terms and variables together."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from gradfit import _core
from gradfit._formula.expressions import Side
from gradfit._formula.syntax import Names, Parts, Terms, split

# As in src/formula.rs.
_MOST_VARIABLES_IN_TERM = 8


class _Parsed(NamedTuple):
    formula: _core.Formula
    parts: Parts
    # The columns of its left side and of its effects, which a dot leaves out.
    taken: frozenset[str]


def has_intercept(text: str) -> bool:
    """The core calls this as it reads the settings, so a faulty formula is refused at once."""
    return _parsed(text, ()).parts.has_intercept


def parse(text: str, columns: Sequence[Any], others: Sequence[str]) -> _core.Formula:
    """A dot stands for the `columns` that serve no other purpose, as the `others` do."""
    parsed = _parsed(text, ())
    if parsed.parts.has_dot:
        taken = parsed.taken | set(others)
        parsed = _parsed(text, tuple(name for name in map(str, columns) if name not in taken))
    return parsed.formula


@lru_cache
def _parsed(text: str, columns: tuple[str, ...]) -> _Parsed:
    try:
        names = Names()
        return _assembled(split(text, names, columns), names)
    except ValueError as error:
        raise ValueError(f"formula={text!r:.200} is not valid: {error}") from None
    except (RecursionError, MemoryError):
        raise ValueError(
            f"formula={text!r:.200} is nested too deeply; make a column of a part of it"
        ) from None


def _assembled(parts: Parts, names: Names) -> _Parsed:
    left = Side(names)
    for (factor,) in parts.left:
        variable = left.variables[left.add(factor)]
        if variable["basis"] != "plain" or factor.code.startswith("C("):
            raise ValueError(f"its left side must be numbers, not {names.shown(factor.code)}")
    right = Side(names)
    terms = _terms(parts.right, right, is_effect=False)
    effects = _terms(parts.effects, right, is_effect=True)
    # A term that is an effect too is in the model once.
    crossed = [set(effect["name"].split(":")) for effect in effects]
    is_kept = [set(term["name"].split(":")) not in crossed for term in terms]
    if not all(is_kept):
        kept = [term for term, is_own in zip(parts.right, is_kept, strict=True) if is_own]
        return _assembled(parts._replace(right=kept), names)
    if not (terms or effects or parts.has_intercept or parts.has_dot):
        raise ValueError("it has neither a term nor an intercept")
    plain = {"left": left.to_plain(), "right": right.to_plain(), "terms": terms + effects}
    places = (place for effect in effects for place in effect["variables"])
    taken = frozenset([*left.columns, *(right.variables[place]["name"] for place in places)])
    return _Parsed(_core.Formula(json.dumps(plain)), parts, taken)


def _terms(all_factors: Terms, side: Side, *, is_effect: bool) -> list[dict[str, Any]]:
    terms = []
    for factors in all_factors:
        places = [side.add(factor, is_effect) for factor in factors]
        name = ":".join(side.variables[place]["name"] for place in places)
        if len(places) > _MOST_VARIABLES_IN_TERM:
            raise ValueError(
                f"its term {name} has over {_MOST_VARIABLES_IN_TERM} factors, and so makes too "
                "many columns; write the interactions that you want"
            )
        terms.append({"name": name, "variables": places, "is_effect": is_effect})
    return terms
