"""A fit for each group and for each window, beside polars' plugins. The answers are the slopes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import polars as pl
import polars_ds

from gradfit import Regressor

from .bench import Bench
from .data import problem
from .forgetting import exponential_windows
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


def windows(bench: Bench, rows: int, columns: int) -> Case:
    frame, names = numbers(bench.rows(rows), bench.columns(columns))
    frame = pl.from_pandas(frame)
    query = polars_ds.rolling_lin_reg(*names, target="y", window_size=WINDOW, add_bias=True)

    def theirs() -> np.ndarray:
        coef = frame.select(query.alias("fit")).unnest("fit")["coeffs"][WINDOW - 1 :]
        return coef.list.to_array(len(names) + 1).to_numpy()[:, :-1]

    return Case(
        f"a window of {WINDOW}, {count(len(frame))} × {len(names)}",
        lambda: Regressor().fit_rolling(frame, "y", WINDOW).coef[WINDOW - 1 :],
        "polars-ds",
        theirs,
    )


def all_windows(bench: Bench) -> Iterator[Case]:
    yield windows(bench, 1_000_000, 5)
    yield windows(bench, 20_000, 100)
    yield from exponential_windows(bench, 20_000, 100)


def run(bench: Bench) -> Report:
    return report(bench, "many", [groups, all_windows])
