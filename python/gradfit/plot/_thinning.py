"""Which steps of a long or a diverging descent are drawn."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gradfit._inputs import Floats
from gradfit.plot._axes import MOST_POINTS

_MOST_GROWTH_DRAWN = 100  # Beyond it, a diverging descent would dwarf the rest of the picture.


def outline(*series: Floats) -> NDArray[np.intp]:
    """Pick a few thousand steps that draw like all of them: the extremes of ever longer spans."""
    count = len(series[0])
    if count <= MOST_POINTS:
        return np.arange(count)
    edges = np.unique(np.geomspace(1, count, MOST_POINTS).astype(np.intp))
    steps = {0, count - 1}
    for start, stop in pairwise(edges):
        for values in series:
            steps |= {start + values[start:stop].argmin(), start + values[start:stop].argmax()}
    return np.array(sorted(steps))


def count_in_view(losses: Floats) -> int:
    """Count a diverging descent's losses, up to the first that has grown a hundredfold."""
    count = int(np.cumprod(losses <= _MOST_GROWTH_DRAWN * losses[0]).sum())
    return max(1, count + int(count < len(losses) and np.isfinite(losses[count])))
