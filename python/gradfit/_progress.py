"""What `verbose` shows while the core works."""

import sys
import time
from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

from gradfit._errors import InputTypeError

if TYPE_CHECKING:
    from typing_extensions import Self

_QUIET_SECONDS = 2.0


class Reporter:
    """A context manager that the core calls back, on the thread that called it."""

    __slots__ = ("_bar", "_max_iter", "_shows_from", "_verbose", "wants_steps")

    def __init__(self, verbose: int | None, max_iter: int | None) -> None:
        if verbose is not None and not (isinstance(verbose, Integral) and 0 <= verbose <= 2):
            raise InputTypeError(f"verbose must be None, 0, 1 or 2, got {verbose!r}")
        self._verbose, self._max_iter, self.wants_steps = verbose, max_iter, verbose == 2
        self._shows_from = time.monotonic() + _QUIET_SECONDS
        self._bar: Any = None

    def __enter__(self) -> "Self":
        if self._verbose == 1:
            self._open()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def _open(self) -> None:
        from tqdm import tqdm

        # `disable=None` draws only on a terminal, which a notebook's stream isn't.
        disable = False if self._verbose == 1 or "ipykernel" in sys.modules else None
        self._bar = tqdm(desc="gradfit", total=self._max_iter, unit=" steps", disable=disable)

    def update(self, rows_read: int, steps: int) -> None:
        if self._bar is None and self._verbose is None and time.monotonic() >= self._shows_from:
            self._open()
        if self._bar is not None:
            self._bar.set_postfix_str(
                "" if steps else f"{rows_read:,} rows read", refresh=not steps
            )
            self._bar.update(steps - self._bar.n)

    def finish(self, steps: int) -> None:
        if self._bar is not None:
            self._bar.total = steps
            self._bar.set_postfix_str("", refresh=False)
            self._bar.update(steps - self._bar.n)

    def step(
        self, iteration: int, coef: Sequence[float], intercept: Sequence[float], loss: float
    ) -> None:
        def shown(values: Sequence[float]) -> str:
            return " ".join(
                f"{value:.6f}" if 1e-3 <= abs(value) < 1e9 else f"{value:.6g}" for value in values
            )

        line = f"step {iteration}: coef {shown(coef)}, intercept {shown(intercept)}"
        sys.stdout.write(f"{line}, loss {shown([loss])}\n")
