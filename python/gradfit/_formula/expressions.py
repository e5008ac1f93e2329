"""Turns what a formula computes into programs for the core. src/formula.rs has their form."""

import ast
import datetime as dt
import math
from itertools import pairwise
from typing import Any

from gradfit import _core
from gradfit._formula.syntax import Factor, Names

_FUNCTIONS = ("log", "log1p", "log2", "log10", "exp", "sqrt", "abs")
_KNOWN = f"{', '.join(_FUNCTIONS)}, I, C, poly and bs"
_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "power",
    ast.And: "and",
    ast.BitAnd: "and",
    ast.Or: "or",
    ast.BitOr: "or",
}
# Each comparison, and the same with its sides swapped.
_COMPARISONS: dict[type, tuple[str, str]] = {
    ast.Lt: ("less", "greater"),
    ast.LtE: ("at_most", "at_least"),
    ast.Gt: ("greater", "less"),
    ast.GtE: ("at_least", "at_most"),
    ast.Eq: ("equal", "equal"),
    ast.NotEq: ("unequal", "unequal"),
}
# Beyond this, no column of float64 keeps its powers apart.
_HIGHEST_POWER = 30
_SPLINE_DEGREE = 3
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.timezone.utc)

Program = list[Any]


class Side:
    """The inputs and the variables of one side of a formula, as they are met."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._inputs: dict[tuple[str, bool], int] = {}
        self._places: dict[tuple[Factor, bool], int] = {}
        self.variables: list[dict[str, Any]] = []

    @property
    def columns(self) -> list[str]:
        return [name for name, _ in self._inputs]

    def columns_in(self, variable: int) -> list[str]:
        program = self.variables[variable]["program"]
        places = [own.get("input", own.get("match", [None])[0]) for own in program]
        return [self.columns[place] for place in places if place is not None]

    def to_plain(self) -> dict[str, Any]:
        inputs = [{"name": name, "is_category": forced} for name, forced in self._inputs]
        return {"inputs": inputs, "variables": self.variables}

    def add(self, factor: Factor, is_effect: bool = False) -> int:
        """Return the place of a factor's variable."""
        if (factor, is_effect) not in self._places:
            self.variables.append(self._variable(factor, is_effect))
            self._places[factor, is_effect] = len(self.variables) - 1
        return self._places[factor, is_effect]

    def _variable(self, factor: Factor, is_effect: bool) -> dict[str, Any]:
        if factor.kind == "lookup":
            return self._column(self._names.column(factor.code), is_effect)
        name = self._names.shown(factor.code)
        if factor.kind == "literal":
            raise ValueError(f"{name} is no column; write a multiple as in I(2 * x)")
        node = ast.parse(factor.code, mode="eval").body
        function = _dotted(node.func) if isinstance(node, ast.Call) else None
        if isinstance(node, ast.Call) and function == "C":
            return self._category(node, is_effect)
        if is_effect:
            raise ValueError(f"an effect after | must be a column, or several as a:b, not {name}")
        basis: Any = "plain"
        if isinstance(node, ast.Call) and function in ("poly", "bs"):
            basis = self._powers(node) if function == "poly" else self._spline(node)
            node = node.args[0]
        program = self._program(node)
        if not any({"input", "match"} & set(operation) for operation in program):
            raise ValueError(f"{name} reads no column")
        if len(program) == 1 and "input" in program[0] and basis == "plain":
            program += [{"constant": 1}, {"binary": "multiply"}]  # I(x) is numbers, by that name.
        return {"name": name, "program": program, "basis": basis}

    def _input(self, name: str, is_category: bool = False) -> int:
        return self._inputs.setdefault((name, is_category), len(self._inputs))

    def _column(self, name: str, is_category: bool, basis: Any = "plain") -> dict[str, Any]:
        program = [{"input": self._input(name, is_category)}]
        return {"name": name, "program": program, "basis": basis}

    def _text(self, node: ast.expr) -> str:
        return self._names.shown(ast.unparse(node))

    def _options(self, call: ast.Call, usage: str, *names: str) -> dict[str, Any]:
        """Return the literals that follow a call's first argument. The first may be positional."""
        given = list(zip(names[:1], call.args[1:], strict=False))
        given += [(str(own.arg), own.value) for own in call.keywords]
        options = {name: _literal(node) for name, node in given if name in names}
        if len(options) != len(call.args) - 1 + len(call.keywords) or None in options.values():
            raise self._misuse(call, usage)
        if not call.args:
            raise self._misuse(call, usage)
        return options

    def _misuse(self, call: ast.Call, usage: str) -> ValueError:
        return ValueError(f"{self._text(call)} must be written as {usage}")

    def _category(self, call: ast.Call, is_effect: bool) -> dict[str, Any]:
        usage = "C(column) or C(column, ref=level). For a condition, write I(x > 0)"
        reference = self._options(call, usage, "ref").get("ref")
        column = _dotted(call.args[0])
        if column is None or isinstance(reference, list):
            raise self._misuse(call, usage)
        if reference is not None and is_effect:
            raise ValueError(f"an effect after | takes no ref; write {self._text(call)} before it")
        basis = "plain" if reference is None else {"reference": _level(reference)}
        return self._column(self._names.column(column), True, basis)

    def _powers(self, call: ast.Call) -> dict[str, Any]:
        usage = f"poly(x, k), for the raw powers up to a whole k from 1 to {_HIGHEST_POWER}"
        options = self._options(call, usage, "degree", "raw")
        degree = options.get("degree")
        is_whole = type(degree) is int and 1 <= degree <= _HIGHEST_POWER
        if not (is_whole and options.get("raw", True)):
            raise self._misuse(call, usage)
        base = call.args[0]
        powers = [ast.BinOp(base, ast.Pow(), ast.Constant(k + 1)) for k in range(options["degree"])]
        first = self._names.column(name) if (name := _dotted(base)) else self._text(base)
        return {"powers": [first, *(f"I({self._text(power)})" for power in powers[1:])]}

    def _spline(self, call: ast.Call) -> dict[str, Any]:
        usage = (
            "bs(x, df=k), with a whole k of 3 or more, or as bs(x, knots=[1, 2], lower_bound=0, "
            "upper_bound=3), with numbers. Its splines are cubic"
        )
        options = self._options(call, usage, "df", "knots", "lower_bound", "upper_bound", "degree")
        knots = options.get("knots")
        bounds = {side: options.get(f"{side}_bound") for side in ("lower", "upper")}
        numbers = [own for own in bounds.values() if own is not None]
        numbers += knots if isinstance(knots, list) else []
        least = _SPLINE_DEGREE + (len(knots) if isinstance(knots, list) else 0)
        df = options.get("df", least)
        is_valid = (
            all(map(_is_number, numbers))
            and type(df) is int
            and (df == least if isinstance(knots, list) else knots is None and df >= least)
            and options.get("degree", _SPLINE_DEGREE) == _SPLINE_DEGREE
        )
        if not is_valid:
            raise self._misuse(call, usage)
        if df > _core.MOST_FEATURES:
            raise ValueError(f"{self._text(call)} makes too many columns; lower its df")
        inner = None if knots is None else sorted(knots)
        return {"spline": {"count": df - _SPLINE_DEGREE, "inner": inner, **bounds}}

    def _program(self, node: ast.expr) -> Program:
        if (name := _dotted(node)) is not None:
            return [{"input": self._input(self._names.column(name))}]
        match node:
            case ast.Constant(value) if _is_number(value):
                return [{"constant": value * 1.0}]  # type: ignore[operator]
            case ast.UnaryOp(ast.UAdd(), operand):
                return self._program(operand)
            case ast.UnaryOp(operator, operand):
                function = "negate" if isinstance(operator, ast.USub) else "not"
                return [*self._program(operand), {"unary": function}]
            case ast.BinOp(base, ast.Pow(), ast.Constant(2)):
                return [*self._program(base), {"unary": "square"}]
            case ast.BinOp(_, ast.BitXor(), _):
                raise ValueError(f"{self._text(node)} has a ^; write a power as in I(x ** 2)")
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return _joined([self._program(left), self._program(right)], operator)
            case ast.BoolOp(operator, operands):
                return _joined(list(map(self._program, operands)), operator)
            case ast.Compare(first, tests, others) if set(map(type, tests)) <= set(_COMPARISONS):
                pairs = zip(pairwise([first, *others]), tests, strict=True)
                return _joined([self._comparison(*pair, test) for pair, test in pairs], ast.And())
            case ast.Call():
                return self._call(node)
        raise ValueError(
            f"{self._text(node)} is no column, number, arithmetic or comparison. The functions are "
            f"{_KNOWN}. Put a column's name in backticks if it has other signs"
        )

    def _call(self, call: ast.Call) -> Program:
        written = self._text(call.func)
        function = written.removeprefix("np.")
        if written in ("C", "poly", "bs"):
            raise ValueError(
                f"{self._text(call)} makes several columns, so nothing can be round it"
            )
        if function not in _FUNCTIONS and written != "I":
            raise ValueError(f"it calls {written}, but the known functions are {_KNOWN}")
        if len(call.args) != 1 or call.keywords:
            raise self._misuse(call, f"{written}(x), with one argument")
        return self._program(call.args[0]) + ([] if written == "I" else [{"unary": function}])

    def _comparison(self, left: ast.expr, right: ast.expr, test: ast.cmpop) -> Program:
        for side in (left, right):
            if isinstance(side, ast.BinOp) and isinstance(side.op, (ast.BitAnd, ast.BitOr)):
                raise ValueError(
                    f"it compares {self._text(side)}, since & and | bind first; put each "
                    "comparison in brackets, as in I((a > 1) & (b < 2))"
                )
        operators = _COMPARISONS[type(test)]
        for column, other, operator in zip((left, right), (right, left), operators, strict=True):
            name = _dotted(column)
            value = _literal(other)
            if name is not None and (isinstance(value, str) or _is_number(value)):
                place = self._input(self._names.column(name))
                return [{"match": [place, operator, _in_every_kind(value)]}]
        return [*self._program(left), *self._program(right), {"binary": operators[0]}]


def _joined(operands: list[Program], operator: ast.AST) -> Program:
    program = operands[0]
    for operand in operands[1:]:
        program = [*program, *operand, {"binary": _OPERATORS[type(operator)]}]
    return program


def _dotted(node: ast.expr) -> str | None:
    """Return a name, which may have dots as R's do."""
    if isinstance(node, ast.Attribute) and (owner := _dotted(node.value)):
        return f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def _literal(node: ast.expr) -> Any:
    """Return a number, a text or a list of those, and else None."""
    match node:
        case ast.Constant(str() | int() | float() as value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as value)):
            return -value
        case ast.List(items) | ast.Tuple(items):
            return list(map(_literal, items))
    return None


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float)) and abs(value) < math.nextafter(math.inf, 0)


def _level(value: Any) -> str | None:
    return _core.Field("unordered", [value]).levels[0]


def _in_every_kind(value: Any) -> dict[str, Any]:
    number = None if isinstance(value, str) else float(value)
    kinds = {"level": _level(value), "number": number, "days": None, "has_zone": False}
    try:
        instant = dt.datetime.fromisoformat(value.replace("Z", "+00:00"))
    except (AttributeError, ValueError):
        return kinds
    since = instant.replace(tzinfo=instant.tzinfo or _EPOCH.tzinfo) - _EPOCH
    return kinds | {"days": since / dt.timedelta(days=1), "has_zone": bool(instant.tzinfo)}
