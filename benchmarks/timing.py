"""How every call is timed."""

import math
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

# BLAS and OpenMP workers spin for up to 0.2 s after a call, on cores that the next one needs.
IDLE_SECONDS = 0.25
# Noise is small beside a call this long, so it runs once.
SLOW_SECONDS = 2.0


class Timed(NamedTuple):
    seconds: float
    result: Any


def best_time(call: Callable[[], object], budget: float) -> Timed:
    """The fastest of as many runs as fill `budget` seconds: at least three, unless it is slow."""
    best, runs = math.inf, 0
    deadline = time.perf_counter() + budget
    while True:
        start = time.perf_counter()
        result = call()
        end = time.perf_counter()
        best, runs = min(best, end - start), runs + 1
        if best > SLOW_SECONDS or (runs >= 3 and end > deadline):
            return Timed(best, result)
        del result


def in_fresh_process(function: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
