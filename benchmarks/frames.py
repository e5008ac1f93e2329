"""Frames as they load: categories beside fereg, one record, and a long lazy source.

fereg absorbs the categories, so the answers are compared on the numeric columns.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import duckdb
import fereg
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from gradfit import Regressor

from .bench import Bench
from .data import problem
from .memory import peak_during
from .report import SPEED, Report, count, duration, megabytes, ratio, table
from .timing import in_fresh_process

ROWS, NUMBERS, LEVELS = 1_000_000, 10, (10, 50, 200)
LAZY_FILES = (10, 50)
LAZY_SOURCES = {
    "polars": pl.scan_parquet,
    "a pyarrow dataset": ds.dataset,
    "DuckDB": duckdb.read_parquet,
}


def shops(rows: int, dtype: str, numbers: int = NUMBERS) -> pd.DataFrame:
    (X, y), rng = problem(rows, numbers), np.random.default_rng(7)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    for levels in LEVELS:
        codes = rng.integers(levels, size=rows)
        names = [f"shop {code}" for code in range(levels)]
        frame[f"g{levels}"] = pd.Series(pd.Categorical.from_codes(codes, names)).astype(dtype)
        frame["y"] += np.cos(codes)
    return frame


def fit(source: object) -> Regressor:
    return Regressor().fit(source, "y")


def extra_share(rows: int, dtype: str) -> float:
    fit(shops(5000, dtype))
    frame = shops(rows, dtype)
    return peak_during(lambda: fit(frame)) / frame.memory_usage(deep=True).sum()


def against_fereg(bench: Bench, label: str, dtype: str) -> list[str]:
    frame = shops(bench.rows(ROWS), dtype)
    terms = ("+".join(name for name in frame if name[0] == letter) for letter in "xg")
    formula = "y ~ {} | {}".format(*terms)
    ours, theirs = bench.race(lambda: fit(frame), lambda: fereg.feols(formula, frame))
    return [
        label,
        ratio(theirs.seconds / ours.seconds),
        duration(ours.seconds),
        f"{in_fresh_process(extra_share, len(frame), dtype):.1%}",
        bench.agreement(ours.result.coef_[:NUMBERS], theirs.result.coef().to_numpy(), 1e-7),
    ]


def one_record(bench: Bench) -> str:
    frame, (X, y) = shops(5000, "str"), problem(5000, NUMBERS + len(LEVELS))
    model, record = fit(frame), frame.iloc[0].to_dict()
    plain, row = Regressor().fit(X, y), X[:1]
    ours, base = bench.race(lambda: model.predict(record), lambda: plain.predict(row))
    return f"{duration(ours.seconds)}, or {ratio(ours.seconds / base.seconds)} one row of an array"


def lazy_peak(source: str, paths: list[str]) -> int:
    duckdb.execute("set enable_progress_bar = false")
    return peak_during(lambda: fit(LAZY_SOURCES[source](paths)))


def lazy_peaks(rows: int) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "rows.parquet")
        pq.write_table(pa.table(shops(rows, "str", numbers=3)), path, row_group_size=125_000)
        for source in LAZY_SOURCES:
            peaks = (in_fresh_process(lazy_peak, source, [path] * files) for files in LAZY_FILES)
            yield [source, *map(megabytes, peaks)]


def run(bench: Bench) -> Report:
    lines = [
        against_fereg(bench, "categoricals", "category"),
        against_fereg(bench, "text", "str"),
    ]
    header = ["categories as", "speed-up over fereg", "gradfit's time", "extra memory"]
    record, rows = one_record(bench), bench.rows(ROWS)
    lazy = table(
        ["extra peak memory", *(f"{count(rows * files)} rows" for files in LAZY_FILES)],
        list(lazy_peaks(rows)),
    )
    return Report(
        "\n\n".join([table([*header, "answers differ by"], lines), f"A record: {record}", lazy]),
        {
            (SPEED, "categories"): table(header, [line[:-1] for line in lines]),
            (SPEED, "record"): record,
            (SPEED, "lazy"): lazy,
        },
    )
