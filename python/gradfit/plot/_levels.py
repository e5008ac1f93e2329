"""Splits a picture's rows by their categories' levels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradfit._printing import printable
from gradfit.plot._axes import CATEGORY
from gradfit.plot._rows import Abscissa

_MOST_GROUPS = 200  # More lines would hide the data.


class Group(NamedTuple):
    """The rows that share a level of each category, and its code by the category's column."""

    label: str
    codes: dict[int, float]
    members: NDArray[np.intp]


def groups_of(abscissa: Abscissa, coef_names: list[str]) -> list[Group] | None:
    """Return them in the order of their coefficients, or None if they are too many to draw."""
    rows = abscissa.rows
    table = rows.table
    group_of_row = np.zeros(len(rows.places), np.intp)
    categories = {}
    for j in sorted(set(range(rows.predictors)) - {abscissa.column}):
        codes = table.column(j)[rows.places]
        field = table.fields[j] if table.fields else None
        names = field.levels if field and field.kind == CATEGORY else ["0", "1"]
        # A gap's code is -1 or NaN, and two codes may have one name.
        texts = ["missing" if text is None else text for text in [*names, None]]
        levels, level_of_code = np.unique(texts, return_inverse=True)
        level_of_row = level_of_code[np.fmax(codes, -1).astype(np.intp)]
        crossed = group_of_row * len(levels) + level_of_row
        group_of_row = np.unique(crossed, return_inverse=True)[1]
        categories[j] = (codes, levels, level_of_row)
    count = group_of_row.max() + 1
    if count > _MOST_GROUPS:
        return None

    place_of = {name: place for place, name in enumerate(coef_names)}
    ranked = []
    for group in range(count):
        members = np.flatnonzero(group_of_row == group)
        own_codes, labels, rank = {}, [], []
        for j, (codes, levels, level_of_row) in categories.items():
            name = table.labels[j] if table.labels else f"x{j}"
            level = levels[level_of_row[members[0]]]
            own_codes[j] = codes[members[0]]
            labels.append(f"{name} = {level}")
            rank.append(place_of.get(f"{name}[{level}]", -1))
        ranked.append((rank, Group(printable(", ".join(labels)), own_codes, members)))
    return [group for _, group in sorted(ranked, key=lambda pair: pair[0])]
