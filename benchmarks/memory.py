"""How far a fit raises the peak memory of a fresh process.

The extra peak is the most resident memory during the fit, less that just before it.
"""

import ctypes
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn.linear_model import LinearRegression

from .bench import Bench, UnavailableError
from .data import problem
from .layouts import COLUMNS, PLAIN, ROWS, VARIANTS, fit
from .report import SPEED, Report, megabytes, shape, table
from .timing import in_fresh_process


def peak_bytes() -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def peak_during(call: Callable[[], object]) -> int:
    if sys.platform != "linux":
        raise UnavailableError("only Linux can reset a process's peak memory.")
    # Give freed memory back, or the fit could reuse it unseen. Then reset the peak: see proc(5).
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = peak_bytes()
    call()
    return peak_bytes() - before


def extra_peak(function: Callable[..., object], variant: str, rows: int) -> tuple[int, int]:
    """The bytes that a fit adds at its peak, and the bytes of its X."""
    # A small fit first, so that imports don't count.
    function(*VARIANTS[variant](*problem(100, COLUMNS)))
    arguments = VARIANTS[variant](*problem(rows, COLUMNS))
    return peak_during(lambda: function(*arguments)), np.asarray(arguments[0]).nbytes


def fit_peer(X: np.ndarray, y: np.ndarray) -> LinearRegression:
    return LinearRegression().fit(X, y)


def run(bench: Bench) -> Report:
    rows = bench.rows(ROWS)
    ours = {variant: in_fresh_process(extra_peak, fit, variant, rows) for variant in VARIANTS}
    peer = in_fresh_process(extra_peak, fit_peer, PLAIN, rows)
    lines = [
        [name, f"{extra / size:.1%}", megabytes(extra), megabytes(size)]
        for name, (extra, size) in (ours | {f"`LinearRegression`, {PLAIN}": peer}).items()
    ]
    most = max(extra / size for extra, size in ours.values())
    brief = f"{most:.1%} of X's size, where `LinearRegression` adds {peer[0] / peer[1]:.0%}"
    header = [shape(rows, COLUMNS), "share of X", "extra peak", "X"]
    return Report(table(header, lines), {(SPEED, "memory"): brief})
