"""How long Ctrl-C takes to stop each kind of fit, and whether the model survives it.

A timer raises Ctrl-C's `KeyboardInterrupt` at up to five moments, spread over a fit's first 1.5 s.
The wait runs from the signal until the caller has the exception. The model held an earlier fit,
and its pickle has to be the same afterwards. Iterative fits have `tol=None`, so that they run on.
"""

import pickle
import signal
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gradfit import Regressor

from .bench import Bench
from .data import normal, problem, sparse, target
from .report import SPEED, Report, duration, shape, table

LATEST_SECONDS = 1.5
ENDLESS = {"tol": None, "max_iter": 100_000_000}


class Kind(NamedTuple):
    name: str
    X: Any
    y: Any
    settings: dict[str, Any]
    method: str = "fit"
    more: tuple[Any, ...] = ()


def windows(series: np.ndarray, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """A table whose rows overlap in memory, so that a long fit needs little of it."""
    X = sliding_window_view(series, columns)[1:]
    return X, X[:, 0] + normal(len(X), seed=2)


def kinds(bench: Bench) -> Iterator[Kind]:
    columns = bench.columns(100)
    tall = windows(normal(bench.rows(5_000_000) + columns), columns)
    yield Kind("default", *tall, {})
    yield Kind("`partial_fit`", *tall, {}, "partial_fit")
    yield Kind("HC3", *tall, {"cov": "HC3"})
    few = windows(normal(bench.rows(3_000_000) + 10), 10)
    yield Kind("`fit_rolling`", *few, {}, "fit_rolling", (250,))
    many = windows(normal(bench.rows(100_000) + 2 * columns), 2 * columns)
    yield Kind("`fit_rolling`, many columns", *many, {}, "fit_rolling", (20 * columns,))
    yield Kind(
        "`fit_groups`", *few, {}, "fit_groups", (np.arange(len(few[1])) % (len(few[1]) // 50),)
    )
    ids = np.random.default_rng(1).integers(len(few[1]) // 10, size=(len(few[1]), 2)) // [1, 10]
    yield Kind("fixed effects", np.c_[ids, few[0][:, 1]], few[1], {"categorical": [0, 1]})
    ring = np.c_[
        np.arange(len(ids)) // 10, np.arange(len(ids)) % 4349, ids[:, 1] // 100, few[0][:, 1]
    ]
    yield Kind("three weakly linked categories", ring, few[1], {"categorical": [0, 1, 2]})
    walk = normal(bench.rows(2_000_000) + columns).cumsum()
    yield Kind("ill-conditioned", *windows(walk, columns), {})
    yield Kind("many columns", *problem(bench.rows(10_000), bench.columns(2000)), {})

    X, y = problem(bench.rows(200_000), columns)
    for solver in ("gd", "momentum", "sgd"):
        yield Kind(f'`solver="{solver}"`', X, y, {"solver": solver, **ENDLESS})
    yield Kind("lasso", X, y, {"alpha": 0.01, "l1_ratio": 1, **ENDLESS})
    yield Kind("Huber", X, y, {"loss": "huber", **ENDLESS})

    X = sparse(bench.rows(1_000_000), bench.rows(50_000), per_row=10)
    yield Kind("sparse ridge", X, target(X), {"alpha": 1e-6, **ENDLESS})
    columns = bench.rows(20_000)
    wide = windows(normal(bench.columns(2000) + columns), columns)
    yield Kind("wide ridge", *wide, {"alpha": 0.01})

    rng, rows, chunk = da.random.default_rng(0), bench.rows(20_000_000), bench.rows(100_000)
    X = rng.standard_normal((rows, 10), chunks=(chunk, 10))
    yield Kind("Dask", X, X[:, 0] + rng.standard_normal(rows, chunks=chunk), {})


class Attempt(NamedTuple):
    seconds: float
    interrupted: bool
    model_kept: bool


def interrupt(kind: Kind, delay: float) -> Attempt:
    """Run a fit on an already fitted model, with Ctrl-C's handler due after `delay` seconds."""
    columns = kind.X.shape[1] if kind.method == "partial_fit" else 1
    model = Regressor().fit(*problem(1000, columns)).set_params(**kind.settings)
    before = pickle.dumps(model)
    # The kernel's timer fires on time even if the fit holds the GIL. A thread's would wait.
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    start = time.perf_counter()
    try:
        signal.setitimer(signal.ITIMER_REAL, delay)
        getattr(model, kind.method)(kind.X, kind.y, *kind.more)
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        seconds = time.perf_counter() - start
        if seconds < delay:  # A real Ctrl-C, meant for the benchmark.
            raise
        return Attempt(seconds, True, pickle.dumps(model) == before)
    return Attempt(time.perf_counter() - start, False, True)


def measure(bench: Bench, kind: Kind) -> tuple[float, list[str]]:
    """The longest wait, and the row of the table."""
    bench.let_threads_idle()
    latest = bench.seconds(LATEST_SECONDS)
    attempts = {latest: interrupt(kind, latest)}
    span = min(attempts[latest].seconds, latest)
    attempts |= {span * part: interrupt(kind, span * part) for part in (0.05, 0.3, 0.55, 0.8)}

    # A fit that swallowed the signal and ran on counts as a wait too.
    worst = max(0, *(attempt.seconds - delay for delay, attempt in attempts.items()))
    kept = all(attempt.model_kept for attempt in attempts.values())
    return worst, [
        f"{kind.name}, {shape(*kind.X.shape)}",
        duration(worst),
        ("over " if attempts[latest].interrupted else "") + duration(span),
        bench.check(kept, "unchanged" if kept else "changed"),
    ]


def run(bench: Bench) -> Report:
    waits, rows = zip(*(measure(bench, kind) for kind in kinds(bench)), strict=True)
    header = ["fit", "longest wait", "left alone, it takes", "the model after"]
    return Report(table(header, rows), {(SPEED, "interrupt"): duration(max(waits))})
