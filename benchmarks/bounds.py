"""Bounds: a fit within them, beside glum's."""

from collections.abc import Iterator

import numpy as np
from glum import GeneralizedLinearRegressor

from gradfit import Regressor

from .bench import Bench
from .report import shape
from .work import Case

ROWS = 100_000
COLUMNS = 50
LOW, HIGH = -0.5, 1.0


def bounded(bench: Bench) -> Iterator[Case]:
    """About half of the coefficients end at a bound."""
    rng = np.random.default_rng(5)
    X = rng.normal(size=(bench.rows(ROWS), COLUMNS))
    y = X @ rng.normal(size=COLUMNS) + rng.normal(size=len(X))
    ours = Regressor(bounds=(LOW, HIGH))
    theirs = GeneralizedLinearRegressor(
        alpha=0, lower_bounds=np.full(COLUMNS, LOW), upper_bounds=np.full(COLUMNS, HIGH)
    )
    work = f"coefficients from {LOW:g} to {HIGH:g}, {shape(*X.shape)}"
    yield Case(work, lambda: ours.fit(X, y), "glum", lambda: theirs.fit(X, y), 1e-6)
