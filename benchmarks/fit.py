"""The default fit beside every peer, and beside the machine's limit."""

from gradfit import Regressor

from . import chart, limit
from .bench import Bench
from .data import TALL_SHAPES, problem
from .peers import PEERS
from .report import VERSUS, at_most, duration, faster, shape, table
from .timing import Timed

SMALL_SHAPE = (100, 1)
FLOORS = dict(zip([SMALL_SHAPE, *TALL_SHAPES], [20, 4, 3, 1.6, 1], strict=True))


def race(bench: Bench, rows: int, columns: int) -> dict[str, Timed]:
    X, y = problem(rows, columns)
    calls = {"gradfit": lambda: Regressor().fit(X, y)}
    calls |= {name: peer(X, y) for name, peer in PEERS.items()}
    return dict(zip(calls, bench.race(*calls.values()), strict=True))


def run(bench: Bench) -> str:
    machine_limit = limit.measure(bench)
    races, targets, limits = {}, [], []
    cells: dict[str, list[str]] = {name: [] for name in ["gradfit", *PEERS]}
    for full_shape, floor in FLOORS.items():
        size = bench.rows(full_shape[0]), bench.columns(full_shape[1])
        label = shape(*size)
        times = races[label] = race(bench, *size)
        ours = times["gradfit"]

        # SGD stops near the optimum, and not at it.
        distances = {
            name: bench.agreement(ours.result, times[name].result, 0.1 if "SGD" in name else 1e-9)
            for name in PEERS
        }
        cells["gradfit"].append(duration(ours.seconds))
        for name in PEERS:
            cells[name].append(f"{duration(times[name].seconds)} ({distances[name]})")

        if full_shape == SMALL_SHAPE:
            rival = "`LinearRegression`"
        else:
            _, rival = min((times[name].seconds, name) for name in PEERS)
            least = machine_limit.seconds(*size)
            goal = at_most(limit.GOAL, ours.seconds / least)
            limits.append([label, duration(ours.seconds), duration(least), *goal])
        targets.append([label, *faster(ours, rival, times[rival], floor), distances[rival]])

    bench.chart = chart.draw(races)
    return "\n\n".join(
        [
            table(["rows × columns", *VERSUS], targets),
            "Every contender, with its answer's distance from gradfit's in brackets:",
            table(["contender", *races], ([name, *row] for name, row in cells.items())),
            str(machine_limit),
            table(["rows × columns", "gradfit", "limit", "goal", "measured", "result"], limits),
        ]
    )
