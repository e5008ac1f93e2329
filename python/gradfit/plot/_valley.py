"""A model's loss over two parameters: a slope and the intercept, or two slopes.

A *line* is the coefficients and then the intercept, so its first two entries are its *point*.
"""

from functools import cached_property

import numpy as np

from gradfit import _core
from gradfit._formula import has_intercept
from gradfit._inputs import Floats, Table, check_labels, read_batch
from gradfit._regressor import Regressor
from gradfit.plot._axes import CATEGORY
from gradfit.plot._models import Call

# A column with so small a share of its own repeats the other one.
_DEPENDENT = 1e-12


class Valley:
    def __init__(self, picture: str, model: Regressor, call: Call) -> None:
        self.model = model
        self.core = _core.Regressor(vars(model))
        if self.core.needs_splits:
            self.batch = model._read(call.X, call.y, call.sample_weight, self.core)
        else:
            self.batch = read_batch(call.X, call.y, call.sample_weight, model._fitted or self.core)
        check_labels(vars(model), self.core, self.batch)
        table = self.batch.x
        if self.batch.formula is None:
            _check_counts(picture, model, table.shape[1], self.batch.y.shape[1])
        if any(table.kind(j) == CATEGORY for j in range(table.shape[1])):
            raise ValueError(
                f"{picture} needs features with slopes, but X has a category; use plot.loss"
            )
        self.optimum = _core.optimum(self.core, self.batch)
        self.names = self.optimum.coef_names
        _check_counts(picture, model, len(self.names), self.optimum.targets)
        self.best = np.append(self.optimum.coef, self.optimum.intercept)
        if table.labels is None and len(self.names) == 1:
            self.names = ["x"]
        self.y_name = self.optimum.target_names[0] if self.batch.y.labels else "y"

    @property
    def axis_labels(self) -> list[str]:
        return [*(f"slope for {name}" for name in self.names), f"intercept for {self.y_name}"][:2]

    @property
    def hides_intercept(self) -> bool:
        """If so, a path may climb the contours while its intercept is still far from the best."""
        return len(self.names) == 2 and _has_intercept(self.model)

    def losses(self, lines: Floats) -> Floats:
        return _core.losses(self.optimum, self.batch, np.ascontiguousarray(lines))

    def heights(self, points: Floats) -> Floats:
        """Over two slopes, the intercept keeps the mean residual as it is at the minimum.

        For squared loss, that is the best intercept for those slopes.
        """
        if len(self.names) == 1:
            return self.losses(points)
        intercepts = self.best[2] - (points - self.best[:2]) @ self._means
        return self.losses(np.column_stack([points, intercepts]))

    def features(self, table: Table) -> Floats:
        """Return the columns that the slopes multiply, which a formula may have computed."""
        return np.column_stack(_core.feature_values(self.optimum, table))

    @cached_property
    def shape(self) -> Floats:
        """The triangle R for which the squared loss rises by |R (point - best)|²."""
        columns, shares = self._complete
        if len(self.names) == 1:
            columns = np.column_stack([columns, np.ones(len(columns))])
        else:
            columns = columns - self._means
        shape = np.zeros((2, 2))
        shape[: len(columns)] = np.linalg.qr(columns * np.sqrt(shares)[:, None], mode="r")
        for j, norm in enumerate(np.hypot(*shape)):
            if abs(shape[j, j]) <= _DEPENDENT * norm:
                shape[j, j] = norm or 1
        return shape

    @cached_property
    def _complete(self) -> tuple[Floats, Floats]:
        """The features of the rows that count, and those rows' shares of the weight."""
        columns = self.features(self.batch.x)
        y = _core.target_values(self.optimum, self.batch, 0)
        weights = np.ones(len(y)) if self.batch.weights is None else self.batch.weights.column(0)
        counts = (weights > 0) & ~np.isnan(columns.sum(axis=1) + y)
        return columns[counts], weights[counts] / weights[counts].sum()

    @property
    def _means(self) -> Floats:
        columns, shares = self._complete
        return shares @ columns if _has_intercept(self.model) else np.zeros(2)


def _has_intercept(model: Regressor) -> bool:
    return model.fit_intercept and (model.formula is None or has_intercept(model.formula))


def _check_counts(picture: str, model: Regressor, features: int, targets: int) -> None:
    if features not in (1, 2) or targets != 1:
        raise ValueError(
            f"{picture} draws one or two features and one target, but X has {features} and y has "
            f"{targets}; pass fewer columns, or use plot.loss"
        )
    if features == 1 and not _has_intercept(model):
        raise ValueError(
            f"{picture} needs a second feature or an intercept (fit_intercept=True) for its second "
            "axis; or use plot.loss"
        )
