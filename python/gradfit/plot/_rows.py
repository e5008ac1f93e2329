"""The rows that a picture shows, beside a model's predictions for them."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import date2num
from numpy.typing import NDArray

from gradfit import _core
from gradfit._inputs import Floats, Table, read_batch
from gradfit._regressor import Regressor
from gradfit.plot._axes import CATEGORY, labelled, mark_dates

_EVEN_POINTS = 200
# A curve such as a logarithm's bends most where the rows crowd.
_POINTS_AT_ROWS = 100


class Rows(NamedTuple):
    """The complete rows of one target, which are at these `places` in the `table`."""

    table: Table
    places: NDArray[np.intp]
    y: Floats
    predicted: Floats
    y_name: str
    # How many of the table's columns a prediction reads. The others are instruments.
    predictors: int


def read_rows(model: Regressor, X: Any, y: Any, target: int | str | None) -> Rows:
    core = model._answer()
    batch = read_batch(X, y, None, core)
    index = core.pick_target(target)
    model.mse(batch.x, batch.y)  # Refuses what `score` refuses, in the same words.
    actual = _core.target_values(core, batch, index)
    predicted = predict(model, batch.x)[:, index]
    places = np.flatnonzero(~np.isnan(actual - predicted))
    labels = None if batch.formula or core.lists_quantiles else batch.y.labels
    y_name = (labels or core.target_names)[index]
    predictors = batch.formula.predictors if batch.formula else batch.x.shape[1]
    return Rows(batch.x, places, actual[places], predicted[places], str(y_name), predictors)


def predict(model: Regressor, table: Table) -> Floats:
    """Return a column for each target."""
    return np.asarray(model.predict(table), dtype=np.float64).reshape(table.shape[0], -1)


class Abscissa:
    """The only numeric column of some rows. Those that lack a value in it are left out."""

    def __init__(self, rows: Rows, column: int) -> None:
        self.column = column
        self.kind = rows.table.kind(column)
        x = rows.table.column(column)[rows.places]
        known = ~np.isnan(x)
        self.x = x[known]
        self.rows = rows._replace(
            places=rows.places[known], y=rows.y[known], predicted=rows.predicted[known]
        )

    @classmethod
    def of(cls, rows: Rows) -> "Abscissa | None":
        table = rows.table
        numeric = [j for j in range(rows.predictors) if table.kind(j) != CATEGORY]
        # In a dense frame, a column of booleans or of 0 and 1 is drawn as two levels.
        if len(numeric) > 1 and table.labels and not isinstance(table.values, tuple):
            numeric = [
                j for j in numeric if not np.isin(table.column(j)[rows.places], (0, 1)).all()
            ]
        if len(numeric) != 1:
            return None
        # A formula may read the column as a category too, which has no values in between.
        if table.labels and table.labels[: rows.predictors].count(table.labels[numeric[0]]) > 1:
            return None
        found = cls(rows, numeric[0])
        return found if len(found.x) else None

    def labelled(self, ax: Axes | None, y_label: str) -> Axes:
        labels = self.rows.table.labels
        name = str(labels[self.column]) if labels else "x"
        ax = labelled(ax, f"{name} (days)" if self.kind == "durations" else name, y_label)
        if self.kind == "dates":
            mark_dates(ax)
        return ax

    def drawn(self, x: Floats) -> Floats:
        """The model counts days since 1970, and matplotlib since an epoch that can be set."""
        if self.kind != "dates":
            return x
        shift: float = date2num(np.datetime64("1970-01-01"))  # type: ignore[no-untyped-call]
        return x + shift

    def grid(self, model: Regressor, x: Floats, others: dict[int, float]) -> tuple[Floats, Table]:
        """Return values over the range of `x`, and their table with `others` as its categories."""
        own = np.unique(np.quantile(x, np.linspace(0, 1, _POINTS_AT_ROWS), method="nearest"))
        grid = np.union1d(own, np.linspace(own[0], own[-1], _EVEN_POINTS))
        try:
            model.predict(self._table(grid, others))
        except ValueError:  # A formula may have no value between two rows, as 1/x has none at 0.
            grid = own
        return grid, self._table(grid, others)

    def _table(self, x: Floats, others: dict[int, float]) -> Table:
        like = self.rows.table
        columns = [[np.full(len(x), others.get(j, 0.0))] for j in range(like.shape[1])]
        columns[self.column] = [x]
        table = Table(columns, (len(x), len(columns)), False, like.labels)
        table.fields = like.fields
        return table
