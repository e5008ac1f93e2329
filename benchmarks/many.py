"""A fit for each group and for each window, beside polars' plugins. The answers are the slopes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import polars as pl
import polars_ds
import polars_ols

from gradfit import Regressor

from .bench import Bench
from .data import problem
from .report import Report, count
from .work import Case, report

WINDOW = 250


def numbers(rows: int, columns: int) -> tuple[pd.DataFrame, list[str]]:
    X, y = problem(rows, columns)
    frame = pd.DataFrame(X).add_prefix("x")
    return frame.assign(y=y), list(frame)


def groups(bench: Bench) -> Iterator[Case]:
    rows = bench.rows(5_000_000)
    frame, names = numbers(rows, 3)
    frame = pl.from_pandas(frame.assign(g=np.random.default_rng(3).integers(rows // 50, size=rows)))
    query = polars_ds.lin_reg(*names, target="y", add_bias=True).alias("coef")

    def theirs() -> np.ndarray:
        return frame.group_by("g").agg(query).sort("g")["coef"].list.to_array(4).to_numpy()[:, :3]

    label = f"{rows // 50:,} shuffled groups, {count(rows)} × 3"
    yield Case(label, lambda: Regressor().fit_groups(frame, "y", "g").coef, "polars-ds", theirs)


def windows(bench: Bench, rows: int, columns: int, alpha: float = 0) -> Case:
    """The peer would penalise an intercept, so a ridge has none."""
    frame, names = numbers(bench.rows(rows), bench.columns(columns))
    frame = pl.from_pandas(frame)
    options = {"window_size": WINDOW, "add_bias": not alpha, "l2_reg": alpha * WINDOW}
    query = polars_ds.rolling_lin_reg(*names, target="y", **options)
    model = Regressor(alpha=alpha, fit_intercept=not alpha)

    def theirs() -> np.ndarray:
        coef = frame.select(query.alias("fit")).unnest("fit")["coeffs"][WINDOW - 1 :]
        return coef.list.to_array(len(names) + model.fit_intercept).to_numpy()[:, : len(names)]

    return Case(
        f"a {'ridge ' if alpha else ''}window of {WINDOW}, {count(len(frame))} × {len(names)}",
        lambda: model.fit_rolling(frame, "y", WINDOW).coef[WINDOW - 1 :],
        "polars-ds",
        theirs,
    )


def forgetting(bench: Bench, rows: int, columns: int) -> Case:
    """The peer starts from a prior, so the answers are the last slopes."""
    frame, names = numbers(bench.rows(rows), bench.columns(columns))
    frame = pl.from_pandas(frame)
    halflife = len(frame) // 50
    options = {"half_life": halflife, "add_intercept": True, "mode": "coefficients"}
    query = polars_ols.LeastSquares(pl.col("y")).rls(*names, **options)
    return Case(
        f"a half-life, {count(len(frame))} × {len(names)}",
        lambda: Regressor(halflife=halflife).fit_rolling(frame, "y").coef[-1],
        "polars-ols",
        lambda: frame.select(query)[-1:, 0].struct.unnest().to_numpy()[0, :-1],
    )


def all_windows(bench: Bench) -> Iterator[Case]:
    yield windows(bench, 1_000_000, 5)
    yield windows(bench, 20_000, 100)
    yield windows(bench, 20_000, 100, alpha=0.01)
    yield forgetting(bench, 20_000, 100)


def run(bench: Bench) -> Report:
    return report(bench, "many", [groups, all_windows])
