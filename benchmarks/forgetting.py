"""Windows that forget, beside polars-ols's recursive least squares."""

from collections.abc import Iterator

import numpy as np
import polars as pl
import polars_ols

from gradfit import Regressor

from .bench import Bench
from .data import problem
from .report import shape
from .work import Case

HALFLIFE = 250
# polars-ols starts from a prior, which has faded by then.
SETTLED = 40 * HALFLIFE


def exponential_windows(bench: Bench, rows: int = 1_000_000, columns: int = 5) -> Iterator[Case]:
    X, y = problem(max(bench.rows(rows), 2 * SETTLED), bench.columns(columns))
    names = [f"x{j}" for j in range(X.shape[1])]
    frame = pl.DataFrame(X, names).with_columns(y=y)
    query = polars_ols.LeastSquares(pl.col("y")).rls(
        *names, half_life=HALFLIFE, add_intercept=True, mode="coefficients"
    )

    def ours() -> np.ndarray:
        return Regressor(halflife=HALFLIFE).fit_rolling(X, y).coef[SETTLED:]

    def theirs() -> np.ndarray:
        return frame.select(query).to_series().struct.unnest()[SETTLED:, names].to_numpy()

    yield Case(f"a half-life of {HALFLIFE} rows, {shape(*X.shape)}", ours, "polars-ols", theirs)
