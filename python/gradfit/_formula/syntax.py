"""Has formulaic split a formula into terms, once that is known to take no time."""

import keyword
import re
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

_LONGEST_TEXT = 100_000
_LONGEST_CALL = 2000
_DEEPEST = 32
# formulaic takes about a second over so many.
_MOST_PRODUCTS = 20_000
_STRING_OR_NAME = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`([^`]*)`""")
_MISPLACED_BRACKETS = (
    "brackets with a ~ are added to the other terms, as in y ~ x + [a ~ z] | firm. Write an "
    "interaction inside them, as in [a:g ~ z:g]"
)
# What fixest writes after a |, and how it is written here.
_FIXESTS = {
    "~": "Instruments go in brackets, as in y ~ x + [a ~ z] | firm",
    "^": "Effects are crossed as in y ~ x | state:year",
}
_ALIAS = re.compile(r"_quoted_(\d+)_")


class Names:
    """Swaps the names in backticks for ones that Python can parse, and back."""

    def __init__(self) -> None:
        self._aliases: dict[str, str] = {}
        self._names: dict[str, str] = {}

    def alias(self, name: str) -> str:
        if name.isascii() and name.isidentifier() and not keyword.iskeyword(name):
            return name
        alias = self._aliases.setdefault(name, f"_quoted_{len(self._aliases)}_")
        self._names[alias] = name
        return alias

    def hidden(self, text: str) -> str:
        return _STRING_OR_NAME.sub(lambda m: m[0] if m[1] is None else self.alias(m[1]), text)

    def column(self, alias: str) -> str:
        return self._names.get(alias, alias)

    def shown(self, code: str) -> str:
        return _ALIAS.sub(lambda found: f"`{self.column(found[0])}`", code)


class Factor(NamedTuple):
    code: str
    # "lookup" for a column, "python" for a call, or "literal".
    kind: str


Terms = list[tuple[Factor, ...]]


class Parts(NamedTuple):
    left: Terms
    right: Terms
    effects: Terms
    # Those of `right` that stand in brackets, and what stands beside them.
    endogenous: Terms
    instruments: Terms
    has_intercept: bool
    has_dot: bool


def split(text: str, names: Names, columns: Sequence[str]) -> Parts:
    """`columns` are those that a dot stands for."""
    try:
        from formulaic.errors import FormulaParsingError
        from formulaic.parser import DefaultFormulaParser
    except ImportError as error:
        raise ImportError('formulas need formulaic: pip install "gradfit[formula]"') from error

    code = names.hidden(text)
    # formulaic takes a name with a dot, or one of other letters, as it stands.
    aliases = [name if _is_bare(name, code) else names.alias(name) for name in columns]
    context = {"__formulaic_variables_available__": aliases}
    try:
        _check_nesting(code)
        parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.ALL)
        tree = parser.get_ast(code)
        symbols = _check_size(tree, len(columns))
        _check_stages(tree)
        terms = parser.get_terms(code, context=context)
    except (FormulaParsingError, SyntaxError) as error:
        reason = getattr(error, "msg", str(error)).partition("\n")[0]
        hints = [hint for sign, hint in _FIXESTS.items() if sign in code.partition("|")[2]]
        raise ValueError(" ".join(["it can't be parsed:", names.shown(reason), *hints])) from None
    has_left = hasattr(terms, "lhs")
    if has_left and not _check_size(tree.args[0], 0) <= {"+"}:
        raise ValueError("its left side may only list targets; write arithmetic as in I(a - b)")
    right = terms.rhs if has_left else terms if hasattr(terms, "deps") else terms.root
    right, *effects = right if isinstance(right, tuple) else [right]
    if len(effects) > 1:
        raise ValueError("it has more than one |; write the effects as in y ~ x | firm + year")
    stages = getattr(right, "deps", ())
    right = right.root if stages else right
    return Parts(
        _plain(terms.lhs) if has_left else [],
        _plain(term.origin or term for term in right),
        _plain(effects[0]) if effects else [],
        _plain(term.origin for term in right if term.origin),
        _plain(dict.fromkeys(term for stage in stages for term in stage.rhs)),
        any(str(term) == "1" for term in right),
        "." in symbols,
    )


def _is_bare(name: str, code: str) -> bool:
    return bool(re.fullmatch(r"[\w.]+", name)) and name in re.findall(r"[\w.]+", code)


def _plain(terms: Any) -> Terms:
    """Put the terms in R's order: by degree, and then as they were written."""
    factors = (
        tuple(Factor(own.expr, own.eval_method.value) for own in term.factors)
        for term in terms
        if str(term) != "1"
    )
    return sorted(factors, key=len)


def _check_nesting(code: str) -> None:
    from formulaic.parser.algos import tokenize

    if len(code) > _LONGEST_TEXT:
        raise ValueError(f"it has over {_LONGEST_TEXT:,} characters; use . for many columns")
    brackets = re.findall(r"[][(){}]", _STRING_OR_NAME.sub("", code))
    if max(accumulate(1 if own in "([{" else -1 for own in brackets), default=0) > _DEEPEST:
        raise ValueError(f"it is nested over {_DEEPEST} deep; make a column of the inner part")
    if any(len(token.token) > _LONGEST_CALL for token in tokenize(code)):
        raise ValueError(
            f"it has a call of over {_LONGEST_CALL:,} characters; make a column of a part of it"
        )


def _check_stages(tree: Any) -> None:
    """Refuse a ~ other than the formula's own, unless it is one of the sum on its right side."""
    is_sided = hasattr(tree, "args") and tree.operator.symbol == "~"
    nodes = [(own, own is tree.args[-1]) for own in tree.args] if is_sided else [(tree, True)]
    for node, is_added in nodes:
        symbol = node.operator.symbol if hasattr(node, "args") else ""
        if symbol == "~" and not is_added:
            raise ValueError(_MISPLACED_BRACKETS)
        for own in getattr(node, "args", ()):
            is_first = own is node.args[0] and symbol in ("-", "|")
            nodes.append((own, is_added and (symbol == "+" or is_first)))


def _check_size(tree: Any, columns: int) -> set[str]:
    """Refuse a tree that would make too many products. Return its operators' symbols."""
    nodes = [tree]
    for node in nodes:
        nodes += getattr(node, "args", ())
    sizes: dict[int, int] = {}
    symbols = set()
    for node in reversed(nodes):
        if not hasattr(node, "args"):
            sizes[id(node)] = 1
            continue
        symbol = node.operator.symbol
        symbols.add(symbol)
        parts = [sizes[id(own)] for own in node.args]
        products = parts[0] * parts[1] if symbol in ("*", ":") else 0
        if symbol in ("**", "^") and (power := getattr(node.args[1], "token", "")).isdecimal():
            products = max(parts[0], 2) ** min(int(power[:3]), _DEEPEST)
        if products > _MOST_PRODUCTS:
            raise ValueError(
                f"it multiplies out to over {_MOST_PRODUCTS:,} terms, and so makes too many "
                "columns; write the interactions that you want"
            )
        sizes[id(node)] = columns if symbol == "." else products + sum(parts) * (symbol != ":")
    return symbols
