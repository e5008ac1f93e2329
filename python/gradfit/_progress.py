"""What `verbose` shows while the core works."""

import atexit
import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from numbers import Integral
from typing import TYPE_CHECKING, Any

from gradfit import _core
from gradfit._errors import InputTypeError

if TYPE_CHECKING:
    from typing_extensions import Self

# A shorter fit is over before a bar could help.
_QUIET_SECONDS = 2.0
# Outside these sizes, six decimals would show too few digits or too many.
_LEAST_FIXED = 1e-3
_MOST_FIXED = 1e9
_drawing: dict[int, threading.RLock] = {}


def _lock() -> threading.RLock:
    """Return the lock that all output is written under. A forked child gets one of its own."""
    return _drawing.setdefault(os.getpid(), threading.RLock())


@atexit.register
def _silence_daemon_threads() -> None:
    """One that is stopped in mid-write keeps the stream's lock, and then Python aborts."""
    _core.end_callbacks()
    _lock().acquire(timeout=1)


class Reporter:
    """A context manager that the core calls back, on the thread that called it."""

    __slots__ = ("_bar", "_max_iter", "_shows_from", "_verbose", "wants_steps")

    def __init__(self, verbose: int | None, max_iter: int | None) -> None:
        if verbose is not None and not (isinstance(verbose, Integral) and 0 <= verbose <= 2):
            raise InputTypeError(f"verbose must be None, 0, 1 or 2, got {verbose!r}")
        self._verbose = verbose
        self._max_iter = max_iter
        self.wants_steps = verbose == 2
        self._shows_from = time.monotonic() + _QUIET_SECONDS
        self._bar: Any = None

    def __enter__(self) -> "Self":
        if self._verbose == 1:
            _draw(self._open)
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            _draw(self._bar.close)

    def _open(self) -> None:
        # A notebook's stream is no terminal, but it is watched.
        if self._verbose == 1 or "ipykernel" in sys.modules or sys.stderr.isatty():
            from tqdm import tqdm

            # tqdm's own lock would fix the start method of `multiprocessing`.
            bar = type("Bar", (tqdm,), {"_lock": _lock(), "monitor_interval": 0})
            sys.stderr.flush()  # Fails on a stream that is closed or gone, before a bar exists.
            self._bar = bar(desc="gradfit", total=self._max_iter, unit=" steps")

    def _show(self, steps: int, note: str = "") -> None:
        self._bar.set_postfix_str(note, refresh=bool(note))
        self._bar.update(steps - self._bar.n)

    def update(self, rows_read: int, steps: int) -> None:
        if self._verbose is None and time.monotonic() >= self._shows_from:
            self._shows_from = float("inf")
            _draw(self._open)
        if self._bar is not None:
            _draw(self._show, steps, "" if steps else f"{rows_read:,} rows read")

    def finish(self, steps: int) -> None:
        if self._bar is not None:
            self._bar.total = steps
            _draw(self._show, steps)

    def step(
        self, iteration: int, coef: Sequence[float], intercept: Sequence[float], loss: float
    ) -> None:
        def shown(values: Sequence[float]) -> str:
            return " ".join(
                f"{value:.6f}" if _LEAST_FIXED <= abs(value) < _MOST_FIXED else f"{value:.6g}"
                for value in values
            )

        line = f"step {iteration}: coef {shown(coef)}, intercept {shown(intercept)}"
        _draw(lambda: sys.stdout.write(f"{line}, loss {shown([loss])}\n"))


def _draw(write: Callable[..., object], *arguments: object) -> None:
    """A stream that is None, closed or broken must not cost the fit."""
    with _lock(), suppress(AttributeError, OSError, ValueError):
        write(*arguments)
