"""Robust errors and fixed effects: a fit and its summary, beside polars-ds and fereg.

The answers are the slopes and their standard errors.
"""

from collections.abc import Iterator
from typing import Any

import fereg
import numpy as np
import pandas as pd
import polars as pl
import polars_ds

from gradfit import Regressor

from .bench import Bench
from .data import problem
from .report import Report, count
from .work import Case, quietly, report

ROWS, FIRMS, YEARS = 1_000_000, 1000, 10


def numbers(rows: int, columns: int) -> tuple[pd.DataFrame, list[str]]:
    X, y = problem(rows, columns)
    frame = pd.DataFrame(X).add_prefix("x")
    return frame.assign(y=y), list(frame)


def ours(frame: Any, groups: str | None = None, **settings: Any) -> np.ndarray:
    summary = quietly(lambda: Regressor(**settings).fit(frame, "y", groups=groups)).summary()
    return np.append(summary.coef[1:], summary.std_err[1:])


def feols(formula: str, frame: pd.DataFrame, **options: Any) -> np.ndarray:
    fit = fereg.feols(formula, frame, fixef_rm="none", **options)
    return np.concatenate([own().drop("Intercept", errors="ignore") for own in (fit.coef, fit.se)])


def robust(bench: Bench) -> Iterator[Case]:
    rows = bench.rows(ROWS)
    frame, names = numbers(rows, 20)
    polars = pl.from_pandas(frame)
    query = polars_ds.lin_reg_report(*names, target="y", add_bias=True, std_err="hc1")

    def theirs() -> np.ndarray:
        table = polars.select(query.alias("report")).unnest("report")[:-1]
        return np.append(table["beta"], table["hc1_se"])

    yield Case(f"HC1, {count(rows)} × 20", lambda: ours(polars, cov="HC1"), "polars-ds", theirs)
    frame["g"] = np.random.default_rng(1).integers(rows // 100, size=rows)
    yield Case(
        f"{rows // 100:,} clusters, {count(rows)} × 20",
        lambda: ours(frame, "g", cov="cluster"),
        "fereg",
        lambda: feols(f"y ~ {'+'.join(names)}", frame, vcov={"CRV1": "g"}),
    )


def workers_and_firms(bench: Bench) -> Iterator[Case]:
    rows, rng = max(bench.rows(ROWS), 30_000), np.random.default_rng(2)
    workers, firms = rows // YEARS, FIRMS * rows // ROWS
    worker, year = np.divmod(np.arange(rows), YEARS)
    has_moved = (rng.random(workers) < 0.05)[worker] & (year >= YEARS / 2)
    step = rng.choice([-3, -2, -1, 1, 2, 3], workers)[worker]
    designs = {
        "at random": (rng.integers(workers, size=rows), rng.integers(firms, size=rows)),
        "5% move once": (
            worker,
            (rng.integers(firms, size=workers)[worker] + has_moved * step) % firms,
        ),
    }
    for label, (worker, firm) in designs.items():
        frame, names = numbers(rows, 5)
        frame = frame.assign(worker=worker, firm=firm, y=frame.y + np.sin(worker) + np.cos(firm))
        formula = f"y ~ {'+'.join(names)} | worker + firm"
        yield Case(
            f"{workers:,} workers and {firms:,} firms, {label}, {count(rows)} × 5",
            lambda frame=frame: ours(frame, categorical=["worker", "firm"]),
            "fereg",
            lambda frame=frame, formula=formula: feols(formula, frame),
            1e-7,
        )


def run(bench: Bench) -> Report:
    return report(bench, "errors", [robust, workers_and_firms])
