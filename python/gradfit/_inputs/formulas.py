"""Takes the columns that a formula names, and no others."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

from gradfit import _core
from gradfit._errors import InputTypeError
from gradfit._formula import parse
from gradfit._inputs.table import Source, Table

_MOST_LISTED = 20


def formula_for(
    core: _core.Regressor, labels: Sequence[Any] | None, others: Sequence[str]
) -> _core.Formula:
    """Return the formula of a model's earlier rows, or else that of its setting."""
    return core.formula or parse(core.formula_text or "", labels or (), others)


def _positions(source: Source, names: list[str]) -> list[int]:
    labels = list(map(str, source.labels or ()))
    known = set(labels)
    if (absent := next((name for name in names if name not in known), None)) is None:
        return _core.positions_of(names, source.labels or [], "the formula")
    folded = {label.lower(): label for label in labels}
    nearest = get_close_matches(absent.lower(), folded, 1, 0)
    hint = f" The nearest name is {folded[nearest[0]]!r}." if nearest else ""
    more = f" and {len(labels) - _MOST_LISTED} more" if len(labels) > _MOST_LISTED else ""
    raise ValueError(
        f"the formula reads the column {absent!r}, which X lacks.{hint} X has "
        f"{', '.join(map(repr, labels[:_MOST_LISTED])) or 'none'}{more}. In a formula, a name "
        "with spaces or signs goes in backticks"
    )


def _named(source: Table | Source) -> Source:
    if isinstance(source, Table) or source.labels is None:
        raise InputTypeError(
            "X's columns have no names, which a formula needs; pass a frame, a dict of columns or "
            "records"
        )
    return source


def read_right(source: Table | Source, formula: _core.Formula, core: _core.Regressor) -> Table:
    """Read the inputs of the right side. After a fit, an array may hold them in their order."""
    names, categories = formula.right
    is_array = isinstance(source, Source) and (source.labels is None or source.flat)
    if is_array and core.features == source.shape[1]:
        positions = [core.feature_names.index(name) for name in names]
    else:
        positions = _positions(_named(source), names)
    assert isinstance(source, Source)
    categories += core.categories_among(len(names), names)
    table = source.table(positions, categories, dense=True)
    if table.fields and core.features:
        table.fields = core.renamed(table.fields)
    return table


def read_left(source: Table | Source, formula: _core.Formula, y: Any) -> Table | None:
    """Read the inputs of the left side, if there is one."""
    names, targets = formula.left
    if not names:
        return None
    if y is not None:
        raise ValueError(
            "y is given, but the formula's left side is the target already. Leave y out, or write "
            'the formula without a left side, as in "~ x + z"'
        )
    source = _named(source)
    table = source.table(_positions(source, names), dense=True)
    table.flat = targets == 1
    return table
