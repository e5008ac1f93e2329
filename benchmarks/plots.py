"""The time to draw a million rows or steps, through to a PNG at matplotlib's default size."""

import io
from collections.abc import Callable
from functools import partial

from matplotlib.figure import Figure

from gradfit import Regressor, plot

from .bench import Bench
from .data import problem
from .report import Report, count, duration, shape, table


def render(picture: Callable[..., object], *arguments: object) -> None:
    figure = Figure()
    picture(*arguments, ax=figure.subplots())
    figure.savefig(io.BytesIO(), format="png")


def run(bench: Bench) -> Report:
    size = bench.rows(1_000_000)
    one, many, few = problem(size, 1), problem(size, 10), problem(100, 1)
    line, plane = Regressor().fit(*one), Regressor().fit(*many)
    short_run = Regressor(learning_rate=0.1).fit(*one)
    long_run = Regressor(learning_rate=5 / size, max_iter=size, tol=None).fit(*few)
    cases = [
        (plot.fit, shape(size, 1), (line, *one)),
        (plot.fit, shape(size, 10), (plane, *many)),
        (plot.residuals, shape(size, 10), (plane, *many)),
        (plot.descent, shape(size, 1), (short_run, *one)),
        (plot.descent, f"{count(size)} steps", (long_run, *few)),
        (plot.loss, f"{count(size)} steps", (long_run,)),
    ]
    rows = []
    for picture, work, arguments in cases:
        seconds = bench.time(partial(render, picture, *arguments)).seconds
        rows.append([f"`plot.{picture.__name__}`", work, duration(seconds)])
    return Report(table(["picture", "of", "time"], rows))
