"""The default fit on each vector path that this machine can run.

Each path is chosen with `GRADFIT_SIMD`, in a process of its own.
"""

import os
from unittest.mock import patch

from gradfit import Regressor, _core

from .bench import Bench
from .data import TALL_SHAPES, problem
from .report import Report, duration, ratio, shape, table
from .timing import Timed, in_fresh_process


def time_shapes(bench: Bench) -> tuple[str, dict[str, Timed]]:
    times = {}
    for rows, columns in TALL_SHAPES:
        X, y = problem(bench.rows(rows), bench.columns(columns))
        times[shape(*X.shape)] = bench.time(lambda X=X, y=y: Regressor().fit(X, y))
    return _core.simd_path(), times


def against(bench: Bench, timed: Timed, default: Timed) -> str:
    distance = bench.agreement(timed.result, default.result)
    return f"{ratio(timed.seconds / default.seconds)} ({duration(timed.seconds)}, {distance})"


def run(bench: Bench) -> Report:
    paths = {}
    for path in _core.simd_paths():
        with patch.dict(os.environ, GRADFIT_SIMD=path):
            used, times = in_fresh_process(time_shapes, bench)
        paths[used] = times

    default = paths[_core.simd_path()]
    rows = [
        [f"`{path}`", *(against(bench, times[label], default[label]) for label in default)]
        for path, times in paths.items()
    ]
    lead = "The multiple of the default path's time, with the time and the answer's distance:"
    return Report(f"{lead}\n\n{table(['path', *default], rows)}")
