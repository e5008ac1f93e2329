"""How far a fit raises the peak memory of a fresh process."""

import ctypes
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn.linear_model import LinearRegression

from .bench import Bench, UnavailableError
from .data import problem
from .layouts import COLUMNS, PLAIN, ROWS, VARIANTS, fit
from .report import megabytes, shape, table, verdict
from .timing import in_fresh_process

MOST_OF_X = 0.05


def peak_bytes() -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def extra_peak(function: Callable[..., object], variant: str, rows: int) -> tuple[int, int]:
    """The bytes that a fit adds at its peak, and the bytes of its X."""
    # A small fit first, so that imports don't count.
    function(*VARIANTS[variant](*problem(100, COLUMNS)))
    arguments = VARIANTS[variant](*problem(rows, COLUMNS))
    # Give freed memory back, or the fit could reuse it unseen. Then reset the peak: see proc(5).
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = peak_bytes()
    function(*arguments)
    return peak_bytes() - before, np.asarray(arguments[0]).nbytes


def fit_peer(X: np.ndarray, y: np.ndarray) -> LinearRegression:
    return LinearRegression().fit(X, y)


def run(bench: Bench) -> str:
    if sys.platform != "linux":
        raise UnavailableError("only Linux can reset a process's peak memory.")
    rows, lines = bench.rows(ROWS), []
    for variant in VARIANTS:
        extra, size = in_fresh_process(extra_peak, fit, variant, rows)
        target = [f"≤ {MOST_OF_X:.0%}", f"{extra / size:.1%}", verdict(extra <= MOST_OF_X * size)]
        lines.append([variant, megabytes(size), megabytes(extra), *target])
    extra, size = in_fresh_process(extra_peak, fit_peer, PLAIN, rows)
    header = [shape(rows, COLUMNS), "X", "extra peak", "target", "share of X", "result"]
    return (
        f"{table(header, lines)}\n\n"
        f"Measured in the same way, `LinearRegression` adds {megabytes(extra)} in {PLAIN}."
    )
