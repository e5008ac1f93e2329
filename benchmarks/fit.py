"""The default fit beside every peer, and beside the machine's limit."""

from gradfit import Regressor

from . import chart, limit
from .bench import Bench
from .data import TALL_SHAPES, problem
from .peers import PEERS
from .report import README, SPEED, Report, duration, ratio, shape, table
from .timing import Timed

# All overhead, and far inside the cache, so the machine's limit says nothing about it.
SMALL_SHAPE = (100, 1)
RATIOS = [
    "rows × columns",
    "speed-up over the fastest peer",
    "over `LinearRegression`",
    "fastest peer",
]


def race(bench: Bench, rows: int, columns: int) -> dict[str, Timed]:
    X, y = problem(rows, columns)
    calls = {"gradfit": lambda: Regressor().fit(X, y)}
    calls |= {name: peer(X, y) for name, peer in PEERS.items()}
    return dict(zip(calls, bench.race(*calls.values()), strict=True))


def against(bench: Bench, times: dict[str, Timed], peer: str) -> str:
    ours, theirs = times["gradfit"], times[peer]
    # SGD stops near the optimum, and not at it.
    distance = bench.agreement(ours.result, theirs.result, 0.1 if "SGD" in peer else 1e-9)
    return f"{ratio(theirs.seconds / ours.seconds)} ({duration(theirs.seconds)}, {distance})"


def run(bench: Bench) -> Report:
    machine_limit = limit.measure(bench)
    races, rows = {}, []
    for full_shape in [SMALL_SHAPE, *TALL_SHAPES]:
        size = bench.rows(full_shape[0]), bench.columns(full_shape[1])
        times = races[shape(*size)] = race(bench, *size)
        ours = times["gradfit"].seconds
        _, fastest = min((times[name].seconds, name) for name in PEERS)
        leads = [ratio(times[name].seconds / ours) for name in (fastest, "`LinearRegression`")]
        multiple = "–" if full_shape == SMALL_SHAPE else ratio(ours / machine_limit.seconds(*size))
        rows.append([shape(*size), *leads, fastest, duration(ours), multiple])

    summary = table([*RATIOS, "gradfit's time", "multiple of the limit"], rows)
    peers = [[name, *(against(bench, times, name) for times in races.values())] for name in PEERS]
    printed = [
        summary,
        str(machine_limit),
        "The speed-up over every peer, with its time and its answer's distance from gradfit's:",
        table(["peer", *races], peers),
    ]
    regions = {
        (SPEED, "fit"): summary,
        (README, "fit"): table(RATIOS, (row[: len(RATIOS)] for row in rows)),
    }
    return Report("\n\n".join(printed), regions, {"speed.png": chart.draw(races)})
