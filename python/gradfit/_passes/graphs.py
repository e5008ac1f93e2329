"""What Dask's optimiser does to rows. Everything that looks inside Dask's graphs is here."""

import re
from collections.abc import Iterator
from typing import Any

from dask.core import flatten
from dask.optimization import cull

from gradfit._inputs import library_of

# Dask names a task after its operation, which is all that an array keeps of its frame.
_SHUFFLE = re.compile(r"((disk|task|simple|p2p)shuffle|hashjoinp2p|broadcastjoin)-")
_MERGE = re.compile(r"blockwisemerge-")
_FROM_PANDAS = re.compile(r"from_?pandas\w*-")
_CUT_BY_SIZE = re.compile(r"repartitionsize-|read_?parquet\w*-fused-")


def is_frame(data: Any) -> bool:
    """Say whether `data` is a Dask DataFrame, Series or Index."""
    # Asking the frame itself for its divisions can start a computation.
    return library_of(data) == "dask" and hasattr(type(data), "divisions") and data.ndim > 0


def optimised(*arguments: Any) -> list[Any]:
    """Optimise the frames among `arguments` as one, so that they share reads and shuffles.

    Only an optimised frame has the rows of `.compute()`, and skips the columns that it drops.
    """
    frames = [data for data in arguments if is_frame(data)]
    if len(frames) < 2:
        return [data.optimize() if is_frame(data) else data for data in arguments]
    # Never run: it only gives the optimiser one root. Fusing would hide the frames inside it.
    root = frames[0].map_partitions(slice, *frames[1:], meta=frames[0]._meta)
    plans = iter(root.optimize(fuse=False).expr.dependencies())
    return [type(data)(next(plans)) if is_frame(data) else data for data in arguments]


def narrowed(frame: Any, labels: list[Any]) -> Any:
    """Select some columns, so that only they are read, where Dask can do so and keep its rows."""
    for step in frame.expr.walk():
        if type(step).__name__ == "Concat":
            # Dask drops a piece that has none of the selected columns, and its rows with it.
            pieces = [set(piece.columns) for piece in step.dependencies()]
            if any(piece.isdisjoint(labels) and piece != set(step.columns) for piece in pieces):
                return frame.optimize()
    try:
        frame[labels].optimize()
    except KeyError:  # Dask drops the key of a sort that `head` follows, and then misses it.
        return frame.optimize()
    # Not optimised yet, so that what is computed with the frame shares its reads and shuffles.
    return frame[labels]


def _pandas_pieces(data: Any) -> list[Any]:
    """Return the partitions that `from_pandas` cut for an array, which keeps no more of them."""
    graph = data.__dask_graph__() if library_of(data) == "dask" else {}
    keys = (key for key in graph if isinstance(key, tuple) and _FROM_PANDAS.match(str(key[0])))
    return [getattr(graph[key], "value", graph[key]) for key in keys]


def is_from_pandas(data: Any) -> bool:
    return bool(_pandas_pieces(data))


def may_be_sorted(data: Any) -> bool:
    """Say whether `from_pandas` moved the rows behind a frame, or may have for an array."""
    if is_frame(data):
        steps = (step for step in data.expr.walk() if type(step).__name__ == "FromPandas")
        return any(s.sort and not s.operand("frame").index.is_monotonic_increasing for s in steps)
    indexes = [piece.index for piece in _pandas_pieces(data) if hasattr(piece, "iloc")]
    is_numbered = all(type(index).__name__ == "RangeIndex" for index in indexes)
    return not is_numbered and all(index.is_monotonic_increasing for index in indexes)


def _steps(graph: dict[Any, Any]) -> Iterator[tuple[str, Any]]:
    """Yield the name and keywords of each call, and so of nothing that is persisted."""
    for key, task in graph.items():
        if hasattr(type(task), "func") or (type(task) is tuple and any(map(callable, task))):
            yield str(key[0] if isinstance(key, tuple) else key), getattr(task, "kwargs", {})
            for fused in getattr(task, "args", ()):
                if isinstance(fused, dict):
                    yield from _steps(fused)


def shuffles(data: Any) -> set[str]:
    """Name the steps behind `data` whose order of rows may differ in another run or selection."""
    if library_of(data) != "dask":
        return set()
    graph, _ = cull(dict(data.__dask_graph__()), list(flatten(data.__dask_keys__())))
    steps = dict(_steps(graph))
    found = set(filter(_SHUFFLE.match, steps))
    # These partitions depend on the columns selected, and only a left merge ignores their edges.
    if any(map(_CUT_BY_SIZE.match, steps)):
        found |= {name for name in filter(_MERGE.match, steps) if steps[name].get("how") != "left"}
    return found
