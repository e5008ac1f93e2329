"""The valley of the loss, for `plot.descent`."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from gradfit._inputs import Floats

_VALLEY = LinearSegmentedColormap.from_list("valley", ["#6aa5d4", "#f7fbff"])
# A path this short, beside the size of the coefficients, is only rounding.
_NO_MOVE = 1e-9


def frame(path: Floats, best: Floats, mean: float, sd: float) -> tuple[Floats, Floats]:
    """Corners that hold the path, and enough beyond the minimum to show that it is one."""
    points = np.vstack([path, best + (best - path[0]) / 2])
    span = np.ptp(points, axis=0)
    if span.max() <= _NO_MOVE * abs(best).max():  # The path starts at the minimum.
        span = 1 + abs(best)
    # If only one parameter moves, give the other a range that matters as much to the loss.
    margin = np.maximum(span / 10, span[::-1] * [1 / np.hypot(mean, sd), sd] / 6)
    return points.min(axis=0) - margin, points.max(axis=0) + margin


def rings(best: Floats, low: Floats, high: Floats, mean: float, sd: float, detail: int) -> Floats:
    """Lay (slope, intercept) points in rings, round for a standardised x, out to the corners.

    A square grid would step over the valley, which is very narrow when x is far from 0.
    """
    corners = np.array([low, high, [low[0], high[1]], [high[0], low[1]]]) - best
    reach = 1.02 * np.hypot(corners[:, 0] * sd, corners @ [mean, 1]).max()
    radii = np.append(0, np.geomspace(reach / 256, reach, 8 * detail + 1))[:, None]
    angles = np.linspace(0, 2 * np.pi, 40 * detail + 1)
    slopes = radii * np.cos(angles) / sd
    return np.asarray(best + np.dstack([slopes, radii * np.sin(angles) - mean * slopes]))


def draw_valley(ax: Axes, mesh: Floats, heights: Floats) -> None:
    grid = (mesh[..., 0], mesh[..., 1], heights - heights[0, 0])
    decade = 10 ** np.floor(np.log10(grid[2].max()))
    levels = decade * np.array([1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1])
    colors = _VALLEY(np.linspace(0, 1, len(levels) + 1))
    bands = ax.contourf(*grid, levels, colors=colors, extend="both")
    ax.contour(*grid, levels, colors="#3d6d96", linewidths=0.4)
    label = f"loss above the minimum of {heights[0, 0]:.4g}"
    ax.figure.colorbar(bands, ax=ax, ticks=levels, format="{x:g}", label=label)
