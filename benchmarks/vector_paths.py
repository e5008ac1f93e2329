"""The default fit on each vector path that this machine can run."""

import os
from unittest.mock import patch

from gradfit import Regressor, _core

from .bench import Bench
from .data import TALL_SHAPES, problem
from .report import duration, shape, table
from .timing import Timed, in_fresh_process


def time_shapes(bench: Bench) -> tuple[str, dict[str, Timed]]:
    times = {}
    for rows, columns in TALL_SHAPES:
        X, y = problem(bench.rows(rows), bench.columns(columns))
        times[shape(*X.shape)] = bench.time(lambda X=X, y=y: Regressor().fit(X, y))
    return _core.simd_path(), times


def run(bench: Bench) -> str:
    paths = {}
    for path in _core.simd_paths():
        with patch.dict(os.environ, GRADFIT_SIMD=path):
            used, times = in_fresh_process(time_shapes, bench)
        paths[used] = times

    default = paths[_core.simd_path()]
    rows = [
        [f"`{path}`"]
        + [
            f"{duration(timed.seconds)} ({bench.agreement(timed.result, default[label].result)})"
            for label, timed in times.items()
        ]
        for path, times in paths.items()
    ]
    return table(["path", *default], rows)
