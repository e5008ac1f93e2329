"""Both sides of every switch between methods: one more row, column, target, fold or level."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from gradfit import Regressor

from .bench import Bench
from .data import problem
from .report import SPEED, Report, duration, ratio, table
from .targets import with_levels, with_targets
from .timing import best_time
from .work import quietly

# The last shape before each switch, and whether a row or a column crosses it.
SWITCHES = [
    ("two words to float64", 1489, 10, "row"),
    ("two words to float64", 1250, 1000, "row"),
    ("one thread to several", 49_241, 10, "row"),
    ("narrow kernel to tiles", 100_000, 48, "column"),
    ("tiles to slivers", 50_000, 127, "column"),
    ("small to short", 15, 24, "column"),
    ("small to short", 45, 24, "column"),
    ("n-by-n side to p-by-p", 1000, 1000, "row"),
    ("short to tall", 50, 25, "row"),
    ("short to tall", 2000, 1000, "row"),
    ("short to wide", 100, 2048, "column"),
    ("short to wide", 1000, 2048, "column"),
    ("short to wide", 3000, 2048, "column"),
    ("tall to wide", 10_000, 2048, "column"),
    ("short to very wide", 3000, 4096, "column"),
]
SETTINGS = {"plain": {}, "ridge": {"alpha": 0.01}, "lasso": {"alpha": 1, "l1_ratio": 1}}
CHOSEN = {"ridge": {"alpha": "cv"}, "lasso": {"alpha": "cv", "l1_ratio": 1}}


class Size(NamedTuple):
    rows: int
    columns: int
    targets: int = 1
    # Without them, alpha is given.
    folds: int = 0
    levels: int = 0

    def __str__(self) -> str:
        more = {"targets": self.targets * (self.targets > 1), "folds": self.folds}
        more["levels"] = self.levels
        counts = [f"{count:,} {name}" for name, count in more.items() if count]
        return ", ".join([f"{self.rows:,} × {self.columns:,}", *counts])


# The last size before each switch, and the count that crosses it.
OTHER_SWITCHES = [
    ("narrow kernel to tiles", Size(100_000, 20, targets=8), "targets"),
    ("targets alone to together", Size(5000, 500, targets=3), "targets"),
    ("one band of targets to two", Size(5000, 500, targets=64), "targets"),
    ("targets on one thread to several", Size(5000, 128, targets=127), "targets"),
    ("folds summed in two words to float64", Size(600, 63, folds=5), "columns"),
    ("folds judged together to alone", Size(5000, 500, folds=5), "rows"),
    ("folds judged alone to together", Size(5000, 500, folds=4), "folds"),
    ("training rows in two words to float64", Size(1250, 500, folds=5), "rows"),
    ("spectra kept to made again", Size(5000, 200, folds=250), "folds"),
    ("a path's levels as columns to eliminated", Size(20_000, 5, folds=5, levels=338), "levels"),
]
# Rows, columns and a window. A column crosses these.
WINDOW_SWITCHES = [
    ("windows alone to together", 100_000, 13, 260),
    ("few windows together to alone", 1019, 503, 1000),
]
Fits = dict[str, list[Callable[[], Any]]]


def shapes(bench: Bench) -> Iterator[tuple[str, Size, Fits]]:
    for name, rows, columns, crossed in SWITCHES:
        n, p = bench.rows(rows), bench.columns(columns)
        X, y = problem(n + (crossed == "row"), p + (crossed == "column"))
        sides = [(X[:n, :p].copy(), y[:n]), (X, y)]
        fits = {
            label: [partial(quietly, Regressor(**settings).fit, *side) for side in sides]
            for label, settings in SETTINGS.items()
        }
        yield name, Size(n, p), fits


def fit_of(size: Size, settings: dict[str, Any]) -> Callable[[], Any]:
    if size.levels:
        X, y = with_levels(size.rows, size.columns, (size.levels,))
    else:
        X = problem(size.rows, size.columns)[0]
        y = with_targets(X, size.targets)
    folds = {"cv": size.folds} if size.folds else {}
    return partial(quietly, Regressor(**settings, **folds).fit, X, y)


def folds_and_targets(bench: Bench) -> Iterator[tuple[str, Size, Fits]]:
    for name, size, crossed in OTHER_SWITCHES:
        before = size._replace(rows=bench.rows(size.rows), columns=bench.columns(size.columns))
        if bench.smoke:
            before = before._replace(folds=min(size.folds, 5), levels=min(size.levels, 5))
        after = before._replace(**{crossed: getattr(before, crossed) + 1})
        fits = {
            label: [fit_of(side, settings) for side in (before, after)]
            for label, settings in (CHOSEN if size.folds else SETTINGS).items()
        }
        yield name, before, fits


def windows(bench: Bench) -> Iterator[tuple[str, Size, Fits]]:
    for name, rows, columns, window in WINDOW_SWITCHES:
        n, p = bench.rows(rows), bench.columns(columns)
        X, y = problem(n, p + 1)
        sides = [X[:, :p].copy(), X]
        fits = [partial(Regressor().fit_rolling, side, y, min(window, n)) for side in sides]
        yield name, Size(n, p), {"plain": fits}


def run(bench: Bench) -> Report:
    lines, steps = [], {}
    for name, size, fits in chain(shapes(bench), folds_and_targets(bench), windows(bench)):
        cells = dict.fromkeys(SETTINGS, "")
        for label, sides in fits.items():
            before, after = (best_time(fit, bench.seconds(0.3)).seconds for fit in sides)
            steps[f"{label}, {name} at {size}"] = max(before / after, after / before)
            cells[label] = f"{duration(before)}, {ratio(after / before)}"
        lines.append([name, str(size), *cells.values()])
    steep = [f"{ratio(step)} ({where})" for where, step in steps.items() if step > 3]
    rest = ratio(max(step for step in steps.values() if step <= 3))
    brief = f"at most {rest}" + (f", except for {', '.join(steep)}" if steep else "")
    return Report(table(["switch", "after", *SETTINGS], lines), {(SPEED, "cliffs"): brief})
