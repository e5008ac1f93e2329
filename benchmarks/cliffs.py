"""Both sides of every switch between methods: one more row, or one more column."""

from functools import partial

from gradfit import Regressor

from .bench import Bench
from .data import problem
from .report import SPEED, Report, duration, ratio, table
from .timing import best_time
from .work import quietly

# The last shape before each switch, and whether a row or a column crosses it.
SWITCHES = [
    ("two words to float64", 1489, 10, "row"),
    ("two words to float64", 1250, 1000, "row"),
    ("one thread to several", 49_241, 10, "row"),
    ("narrow kernel to tiles", 200_000, 48, "column"),
    ("tiles to panels", 50_000, 127, "column"),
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


def run(bench: Bench) -> Report:
    lines, steps = [], {}
    for name, rows, columns, crossed in SWITCHES:
        n, p = bench.rows(rows), bench.columns(columns)
        shape = f"{n:,} × {p:,}"
        X, y = problem(n + (crossed == "row"), p + (crossed == "column"))
        sides, cells = [(X[:n, :p].copy(), y[:n]), (X, y)], []
        for label, settings in SETTINGS.items():
            fits = (partial(quietly, Regressor(**settings).fit, *side) for side in sides)
            before, after = (best_time(fit, bench.seconds(0.3)).seconds for fit in fits)
            steps[f"{label}, {name} at {shape}"] = max(before / after, after / before)
            cells.append(f"{duration(before)}, {ratio(after / before)}")
        lines.append([name, shape, *cells])
    steep = [f"{ratio(step)} ({where})" for where, step in steps.items() if step > 3]
    rest = ratio(max(step for step in steps.values() if step <= 3))
    brief = f"at most {rest}" + (f", except for {', '.join(steep)}" if steep else "")
    return Report(table(["switch", "after", *SETTINGS], lines), {(SPEED, "cliffs"): brief})
