"""Both sides of every switch that one more level crosses: a fit and its printed summary."""

from functools import partial

import pandas as pd

from gradfit import Regressor

from .bench import Bench
from .panels import at_random
from .report import SPEED, Report, duration, ratio, table
from .timing import best_time
from .work import quietly

ROWS, COLUMNS = 100_000, 5
# HC3 is refused with more levels outside the largest category.
MOST_FOR_LEVERAGE = 2048
# The last levels before each switch. One more in the last category crosses it.
SWITCHES = [
    ("kept to eliminated", (20,)),
    ("kept to eliminated", (100,)),
    ("kept to eliminated", (50, 50)),
    ("kept to eliminated", (100, 100, 100)),
    ("kept to eliminated", (1000, 20)),
    ("kept to eliminated", (3000, 100)),
    ("listed to unlisted", (2043,)),
    ("listed to unlisted", (50, 1993)),
    ("links in a table to sorted ones", (150, 81)),
    ("at most a dense factor to more", (3000, 2049)),
]
ERRORS = ("classical", "HC1", "HC3", "HAC", "cluster")


def report(frame: pd.DataFrame, cov: str) -> str:
    model = Regressor(categorical=list(frame)[COLUMNS:-1], cov=cov)
    groups = "a" if cov == "cluster" else None
    return str(quietly(partial(model.fit, frame, "y", groups=groups)).summary())


def run(bench: Bench) -> Report:
    lines, steps = [], {}
    for name, sizes in SWITCHES[:2] if bench.smoke else SWITCHES:
        sides = (sizes, (*sizes[:-1], sizes[-1] + 1))
        frames = [at_random(ROWS, COLUMNS, **dict(zip("abc", own, strict=False))) for own in sides]
        levels, cells = " and ".join(f"{size:,}" for size in sizes), []
        for cov in ERRORS:
            if cov == "HC3" and sum(sides[1]) - max(sides[1]) > MOST_FOR_LEVERAGE:
                cells.append("–")
                continue
            times = (best_time(partial(report, own, cov), bench.seconds(0.2)) for own in frames)
            before, after = (own.seconds for own in times)
            steps[f"{cov}, {name} after {levels} levels"] = max(before / after, after / before)
            cells.append(f"{duration(before)}, {ratio(after / before)}")
        lines.append([name, levels, *cells])
    worst = max(steps, key=steps.__getitem__)
    brief = f"at most {ratio(steps[worst])} ({worst})"
    return Report(table(["switch", "after", *ERRORS], lines), {(SPEED, "level-cliffs"): brief})
