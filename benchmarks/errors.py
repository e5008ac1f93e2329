"""Robust errors and fixed effects: a fit and its printed summary, beside polars-ds and fereg.

The answers are the slopes and their standard errors.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl
import polars_ds

from gradfit import Regressor

from .bench import Bench
from .panels import YEARS, against_fereg, at_random, panel, trade
from .report import Report, count
from .work import Case, report

ROWS, FIRMS = 1_000_000, 1000
# Among three or more categories fereg counts too many effects, which raises its errors a little.
MISCOUNTED = 1e-5


def robust(bench: Bench) -> Iterator[Case]:
    rows = bench.rows(ROWS)
    frame = at_random(rows, 20, g=rows // 100)
    polars = pl.from_pandas(frame.drop(columns="g"))
    query = polars_ds.lin_reg_report(*frame.columns[:20], target="y", add_bias=True, std_err="hc1")

    def ours() -> np.ndarray:
        summary = Regressor(cov="HC1").fit(polars, "y").summary()
        return np.append(summary.coef[1:], summary.std_err[1:])

    def theirs() -> np.ndarray:
        table = polars.select(query.alias("report")).unnest("report")[:-1]
        return np.append(table["beta"], table["hc1_se"])

    yield Case(f"HC1, {count(rows)} × 20", ours, "polars-ds", theirs)
    yield against_fereg(f"{rows // 100:,} clusters, {count(rows)} × 20", frame, [], "g")


def hundreds_of_levels(bench: Bench) -> Iterator[Case]:
    rows = max(bench.rows(100_000), 20_000)
    for sizes in [(300,), (1000,), (2000,), (300, 20), (2000, 100), (1000, 1000)]:
        levels = dict(zip("ab", sizes, strict=False))
        frame = at_random(rows, 5, **levels)
        work = f"{' and '.join(f'{size:,}' for size in sizes)} levels, {count(rows)} × 5"
        yield against_fereg(work, frame, list(levels))
        yield against_fereg(f"{work}, clustered", frame, list(levels), "a")
        if sizes == (2000, 100):
            yield against_fereg(f"{work}, clustered", frame, list(levels), "a", as_categorical=True)


def workers_and_firms(bench: Bench) -> Iterator[Case]:
    rows, rng = max(bench.rows(ROWS), 30_000), np.random.default_rng(2)
    workers, firms = rows // YEARS, FIRMS * rows // ROWS
    worker, year = np.divmod(np.arange(rows), YEARS)
    has_moved = (rng.random(workers) < 0.05)[worker] & (year >= YEARS / 2)
    step = rng.choice([-3, -2, -1, 1, 2, 3], workers)[worker]
    moved = (rng.integers(firms, size=workers)[worker] + has_moved * step) % firms
    designs = {
        "at random": at_random(rows, 5, worker=workers, firm=firms),
        "5% move once": panel(5, worker=worker, firm=moved),
    }
    for label, frame in designs.items():
        work = f"{workers:,} workers and {firms:,} firms, {label}, {count(rows)} × 5"
        yield against_fereg(work, frame, ["worker", "firm"])

    firms = round(workers / 23)
    designs = {"at random": rng.integers(firms, size=rows), "in turn": np.arange(rows) % firms}
    for label, firm in designs.items():
        work = f"{workers:,} workers, {firms:,} firms {label} and years, {count(rows)} × 2"
        frame = panel(2, worker=worker, firm=firm, year=year)
        for as_categorical in (False, True):
            effects = ["worker", "firm", "year"]
            yield against_fereg(work, frame, effects, None, MISCOUNTED, as_categorical)


def firms_and_years(bench: Bench) -> Iterator[Case]:
    rows = max(bench.rows(ROWS), 50_000)
    firm, year = np.divmod(np.arange(rows), 20)
    frame = panel(3, firm=firm, year=year)
    work = f"{rows // 20:,} firms and 20 years, {count(rows)} × 3, clustered"
    for as_categorical in (False, True):
        yield against_fereg(work, frame, ["firm", "year"], "firm", as_categorical=as_categorical)


def pairwise_effects(bench: Bench) -> Iterator[Case]:
    frame = trade(bench.columns(150), 20)
    work = (
        f"trade, with effects for pairs, sellers' years and buyers' years, {count(len(frame))} × 2"
    )
    yield against_fereg(work, frame, ["pair", "seller_year", "buyer_year"], tolerance=MISCOUNTED)


GROUPS = [robust, hundreds_of_levels, workers_and_firms, firms_and_years, pairwise_effects]


def run(bench: Bench) -> Report:
    return report(bench, "errors", GROUPS)
