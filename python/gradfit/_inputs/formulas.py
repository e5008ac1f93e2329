"""Takes the columns that a formula names, and no others."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np

from gradfit import _core
from gradfit._errors import InputTypeError
from gradfit._formula import parse
from gradfit._inputs.table import Source, Table
from gradfit._inputs.times import match_fields

_MOST_LISTED = 20


def formula_for(
    core: _core.Regressor, labels: Sequence[Any] | None, others: Sequence[str]
) -> _core.Formula:
    """Return the formula of a model's earlier rows, or else that of its setting."""
    return core.formula or parse(core.formula_text or "", labels or (), others)


def _positions(source: Source, names: list[str]) -> list[int]:
    labels = list(map(str, source.labels or ()))
    if set(labels).issuperset(names):
        return _core.positions_of(names, source.labels or [], "the formula")
    absent = next(name for name in names if name not in labels)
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


def read_right(
    source: Table | Source, formula: _core.Formula, core: _core.Regressor, learns: bool = False
) -> Table:
    """Read the inputs of the right side. After a fit, an array may hold them in their order."""
    if isinstance(source, Table) and source.labels is not None:
        return source
    names, categories = formula.right
    needed = names if learns else names[: formula.predictors]
    is_array = isinstance(source, Source) and (source.labels is None or source.flat)
    if is_array and core.features == source.shape[1]:
        positions = [core.feature_names.index(name) for name in needed]
    else:
        positions = _positions(_named(source), needed)
    assert isinstance(source, Source)
    categories += core.categories_among(len(names), names)
    table = source.table(positions, [j for j in categories if j < len(needed)], dense=True)
    match_fields(table, core, learns)
    if needed != names:
        _pad(table, names)
    return table


def _pad(table: Table, names: list[str]) -> None:
    """Stand in for the instruments, which no prediction reads."""
    rows, count = table.shape
    absent = len(names) - count
    blocks = table.values if isinstance(table.values, list) else [[table.values]]
    table.values = blocks + [[np.broadcast_to(1.0, rows)]] * absent
    table.fields = (table.fields or [None] * count) + [_core.Field("empty")] * absent
    table.labels = table.labels and table.labels + names[count:]
    table.shape = (rows, len(names))
    table.flat = False


def read_left(source: Table | Source, formula: _core.Formula, y: Any) -> Table | None:
    """Read the inputs of the left side, if there is one."""
    names, targets = formula.left
    if not names or isinstance(y, Table):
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
