"""One run of the benchmarks: its sizes, its clock and its check of the answers.

All contenders run in one process. Each takes three turns, unless it is slow. A turn is a pause
for the last one's threads to go idle, and then at least three runs, repeated for 0.4 s.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .timing import IDLE_SECONDS, SLOW_SECONDS, Timed, best_time

ROUNDS = 3


class UnavailableError(Exception):
    """A section can't run on this machine."""


@dataclass
class Bench:
    smoke: bool
    wrong_answers: int = 0

    def rows(self, full: int) -> int:
        return min(full, max(full // 200, 1000)) if self.smoke else full

    def columns(self, full: int) -> int:
        return min(full, 40) if self.smoke else full

    def seconds(self, full: float) -> float:
        return full / 50 if self.smoke else full

    def let_threads_idle(self) -> None:
        time.sleep(self.seconds(IDLE_SECONDS))

    def time(self, call: Callable[[], object], seconds: float = 0.4) -> Timed:
        self.let_threads_idle()
        return best_time(call, self.seconds(seconds))

    def race(self, *calls: Callable[[], object]) -> list[Timed]:
        """Each call's best over rounds in turn, so that a busy spell can't fall on one alone."""
        best = [self.time(call) for call in calls]
        for _ in range(ROUNDS - 1):
            for index, call in enumerate(calls):
                if best[index].seconds <= SLOW_SECONDS:
                    best[index] = min(best[index], self.time(call), key=lambda run: run.seconds)
        return best

    def check(self, right: bool, cell: str) -> str:
        """A table cell, marked and counted against the run unless `right`."""
        self.wrong_answers += not right
        return cell if right else f"**wrong: {cell}**"

    def agreement(self, ours: Any, theirs: Any, tolerance: float = 1e-9) -> str:
        """A table cell with the relative distance between two models, or two predictions.

        A model's answer is its coefficients and intercept. The distance is relative to the norm.
        """
        ours, theirs = _answer(ours), _answer(theirs)
        distance = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
        return self.check(bool(distance <= tolerance), f"{distance:.0e}" if distance else "0")


def _answer(result: Any) -> np.ndarray:
    if isinstance(result, np.ndarray):
        return result
    return np.append(result.coef_, result.intercept_)
