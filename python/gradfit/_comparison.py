"""The frame that `compare` returns. Importing it imports pandas."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from gradfit._latex import as_latex
from gradfit._printing import Report, markup, printable


class Comparison(pd.DataFrame):  # type: ignore[misc]
    """A frame that prints whole, and whose names stay text in HTML and in LaTeX."""

    @property
    def _constructor(self) -> type["Comparison"]:
        return Comparison

    def __repr__(self) -> str:
        return str(self._mapped(printable).to_string())

    def _repr_html_(self) -> str:
        rows = [tuple(map(str, row)) for row in self.itertuples(name=None)]
        return markup(Report("", ("", *map(str, self.columns)), rows, []))

    def to_latex(self, *args: Any, escape: bool | None = True, **options: Any) -> Any:
        """As pandas', for the package booktabs. Pass ``escape=False`` for LaTeX of your own."""
        columns = options.pop("columns", None)
        chosen = self if columns is None else self[list(columns)]
        frame = chosen._mapped(str if escape is False else as_latex)
        options.setdefault("column_format", "l" * frame.index.nlevels + "c" * frame.shape[1])
        return frame.to_latex(*args, escape=False, **options)

    def _mapped(self, change: Callable[[str], str]) -> Any:
        """Return a plain frame with all its text changed."""

        def of_cell(cell: Any) -> Any:
            return change(cell) if isinstance(cell, str) else cell

        cells = [list(map(of_cell, row)) for row in self.itertuples(index=False, name=None)]
        return pd.DataFrame(cells, self.index, self.columns).rename(index=of_cell, columns=of_cell)
