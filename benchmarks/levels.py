"""Work on categories that no peer does, as a multiple of a plainer job on the same rows."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl

from gradfit import Regressor

from .bench import Bench
from .data import problem
from .frames import shops
from .memory import peak_during
from .panels import at_random, panel
from .peers import Call
from .report import SPEED, Report, count, duration, megabytes, ratio, table
from .timing import best_time, in_fresh_process
from .work import quietly


class Pair(NamedTuple):
    work: str
    call: Call
    base: str
    base_call: Call


def stream(bench: Bench) -> Iterator[Pair]:
    rows = bench.rows(2_000_000)
    frame = at_random(rows, 2, a=rows // 10, b=rows // 2000)
    size = rows // 200
    batches = [frame[start : start + size] for start in range(0, rows, size)]
    model = partial(Regressor, categorical=["a", "b"])

    def in_batches() -> np.ndarray:
        streamed = model()
        for batch in batches:
            streamed.partial_fit(batch, "y")
        return streamed.coef_

    work = f"{count(rows)} rows in 200 batches, with {rows // 10:,} and {rows // 2000:,} levels"
    yield Pair(work, in_batches, "one fit", lambda: model().fit(frame, "y"))


def each_row(bench: Bench) -> Iterator[Pair]:
    frame = shops(bench.rows(1_000_000), "category")
    fit = partial(Regressor().fit, frame, "y")
    model = Regressor().fit(frame, "y")
    rows = f"{count(len(frame))} × 10, with 10, 50 and 200 levels"
    yield Pair(f"`influence`, {rows}", partial(model.influence, frame, "y"), "the fit", fit)
    yield Pair(
        f"`predict_interval`, {rows}", partial(model.predict_interval, frame), "the fit", fit
    )


def rare_events(bench: Bench) -> Iterator[Pair]:
    frame = at_random(bench.rows(100_000), 2, a=500)
    draws = np.random.default_rng(4).random(len(frame))

    def report(rate: float) -> Call:
        own = frame.assign(y=(draws < rate) * 1.0)
        return lambda: str(Regressor(categorical=["a"], cov="HC1").fit(own, "y").summary())

    work = f"HC1, {count(len(frame))} rows, 500 levels, a y that is 1 in a thousandth of them"
    yield Pair(work, report(0.001), "the same at a half", report(0.5))


def many_folds(bench: Bench) -> Iterator[Pair]:
    X, y = problem(bench.rows(10_000), 10)
    many, fewer = (partial(Regressor(alpha="cv", cv=len(X) * 3 // n).fit, X, y) for n in (10, 100))
    yield Pair(f"ridge on {len(X) * 3 // 10:,} folds", many, "a tenth as many", fewer)


def declared_levels(bench: Bench) -> Iterator[Pair]:
    frame = shops(5000, "category")
    model = Regressor().fit(frame, "y")
    row = frame[:1]
    more = [f"other {code}" for code in range(bench.rows(300_000))]
    declaring = row.assign(g200=row.g200.cat.add_categories(more))
    work = f"`predict`, one row whose categorical declares {len(more):,} levels"
    yield Pair(work, partial(model.predict, declaring), "one with 200", partial(model.predict, row))


def parquet(bench: Bench) -> Iterator[Pair]:
    rows = bench.rows(5_000_000)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.parquet"
        frame = pl.from_pandas(shops(rows, "category", numbers=3))
        frame.with_columns(pl.col(pl.Categorical).cast(pl.String)).write_parquet(path)
        yield Pair(
            f"`scan_parquet`, {count(rows)} rows of 3 numbers and 3 text columns",
            lambda: Regressor().fit(pl.scan_parquet(path), "y"),
            "the bare scan",
            lambda: pl.scan_parquet(path).collect(),
        )


GROUPS = [stream, each_row, rare_events, many_folds, declared_levels, parquet]


def movers(seed: int) -> pd.DataFrame:
    """2,305 workers for 8 years, of whom 3% move among 30 firms, with heavy-tailed noise."""
    rng = np.random.default_rng(seed)
    worker, year = np.divmod(np.arange(18_440), 8)
    first, second = rng.integers(30, size=(2, 2305))[:, worker]
    has_moved = (rng.random(2305) < 0.03)[worker] & (year >= 4)
    frame = panel(2, worker=worker, firm=np.where(has_moved, second, first))
    return frame.assign(y=frame.y + rng.standard_t(3, len(frame)))


def huber_draws(bench: Bench) -> list[str]:
    model = Regressor(loss="huber", categorical=["worker", "firm"])
    draws = range(2 if bench.smoke else 12)
    times = [best_time(partial(quietly, model.fit, movers(seed), "y"), 0).seconds for seed in draws]
    work = f"Huber with 2,305 workers and 30 firms, the slowest of {len(times)} draws"
    return [work, ratio(max(times) / np.median(times)), "the median draw", duration(max(times))]


def cluster_peak(rows: int) -> int:
    frame = at_random(rows, 10, a=200, g=500)
    model = Regressor(categorical=["a"], cov="cluster")
    model.fit(frame[:5000], "y", groups="g")
    return peak_during(lambda: str(model.fit(frame, "y", groups="g").summary()))


def run(bench: Bench) -> Report:
    lines = []
    for pair in (pair for group in GROUPS for pair in group(bench)):
        own, base = bench.race(pair.call, pair.base_call)
        multiple = ratio(own.seconds / base.seconds)
        lines.append([pair.work, multiple, pair.base, duration(own.seconds)])
    lines.append(huber_draws(bench))
    times = table(["work", "time as a multiple", "of", "time"], lines)
    sizes = (bench.rows(1_000_000), bench.rows(3_000_000))
    peaks = (f"{megabytes(in_fresh_process(cluster_peak, n))} at {count(n)} rows" for n in sizes)
    memory = " and ".join(peaks)
    printed = f"{times}\n\nClustered errors add {memory}."
    return Report(printed, {(SPEED, "levels"): times, (SPEED, "cluster-memory"): memory})
