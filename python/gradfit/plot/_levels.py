"""Splits a picture's rows by their categories' levels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradfit import _core
from gradfit._printing import printable
from gradfit.plot._axes import CATEGORY
from gradfit.plot._rows import Abscissa

_MOST_GROUPS = 200  # More lines would hide the data.


class Group(NamedTuple):
    """The rows that share a level of each category, and its code by the category's column."""

    label: str
    codes: dict[int, float]
    members: NDArray[np.intp]


def groups_of(abscissa: Abscissa, core: _core.Regressor) -> list[Group] | None:
    """Return them in the order of the model's levels, or None if they are too many to draw."""
    rows = abscissa.rows
    table = rows.table
    group_of_row = np.zeros(len(rows.places), np.intp)
    categories = {}
    for j in sorted(set(range(rows.predictors)) - {abscissa.column}):
        codes = table.column(j)[rows.places]
        field = table.fields[j] if table.fields else None
        # A gap's code is -1 or NaN, and two codes may have one name.
        if field and field.kind == CATEGORY:
            names = [*field.levels, None]
            given = field.ordered_levels  # A model keeps no levels of a column that is crossed.
        else:
            given = ["0", "1"]
            names = [*given, None]
        levels = list(dict.fromkeys([*core.levels_of(j), *given, None]))
        places = {level: place for place, level in enumerate(levels)}
        level_of_code = np.array([places[name] for name in names])
        level_of_row = level_of_code[np.fmax(codes, -1).astype(np.intp)]
        crossed = group_of_row * len(levels) + level_of_row
        group_of_row = np.unique(crossed, return_inverse=True)[1]
        gap = "(missing)" if "missing" in places else "missing"
        categories[j] = (codes, [*levels[:-1], gap], level_of_row)
    count = group_of_row.max() + 1
    if count > _MOST_GROUPS:
        return None

    groups = []
    for group in range(count):
        members = np.flatnonzero(group_of_row == group)
        own_codes = {}
        labels = []
        for j, (codes, texts, level_of_row) in categories.items():
            name = table.labels[j] if table.labels else f"x{j}"
            own_codes[j] = codes[members[0]]
            labels.append(f"{name} = {texts[level_of_row[members[0]]]}")
        groups.append(Group(printable(", ".join(labels)), own_codes, members))
    return groups
