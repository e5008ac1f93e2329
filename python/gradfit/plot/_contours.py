"""Draws a valley: its contours, and where its slopes may not go."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.contour import ContourSet
from matplotlib.ticker import MaxNLocator

from gradfit import _core
from gradfit._inputs import Floats
from gradfit.plot._valley import Valley

_SHADES = LinearSegmentedColormap.from_list("valley", ["#8fbde0", "#f7fbff"])
# A path this short, beside the size of the coefficients, is only rounding.
_NO_MOVE = 1e-9
_MOST_ROWS_IN_DETAIL = 10_000  # A robust loss costs a pass for each point of the mesh.
# Marks what a later picture on the same Axes replaces.
_MARK = "gradfit-valley"


def frame(valley: Valley, points: Floats) -> Floats:
    """Return corners that hold the points, and enough beyond the minimum to show that it is one."""
    best = valley.best[:2]
    points = np.vstack([points, best + (best - points[0]) / 2])
    span = np.ptp(points, axis=0)
    if span.max() <= _NO_MOVE * abs(best).max():  # The path starts at the minimum.
        span = 1 + abs(best)
    # If only one parameter moves, give the other a range that matters as much to the loss.
    norms = np.hypot(*valley.shape)
    matching = span[::-1] * abs(np.diag(valley.shape) / norms[:, None]).prod(axis=1)
    margin = np.maximum(span / 10, matching / 6)
    return np.array([points.min(axis=0) - margin, points.max(axis=0) + margin])


def clear_valley(ax: Axes) -> bool:
    """Remove an earlier valley, and say whether there was one."""
    earlier = [artist for artist in ax.get_children() if artist.get_gid() == _MARK]
    for artist in earlier:
        if isinstance(artist, ContourSet) and artist.colorbar:
            artist.colorbar.remove()
        artist.remove()
    return bool(earlier)


def draw_valley(ax: Axes, valley: Valley, corners: Floats, loss_name: str) -> list[Artist]:
    """Fill the frame, and return what belongs in the legend."""
    is_costly = valley.model.loss != "squared" and valley.batch.x.shape[0] > _MOST_ROWS_IN_DETAIL
    mesh = _rings(valley, corners, detail=1 if is_costly else 3)
    heights = valley.heights(mesh.reshape(-1, 2)).reshape(mesh.shape[:2])
    grid = (mesh[..., 0], mesh[..., 1], heights - heights[0, 0])
    decade = 10 ** np.floor(np.log10(grid[2].max(where=np.isfinite(grid[2]), initial=0) or 1))
    levels = decade * np.array([1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1])
    colors = _SHADES(np.linspace(0, 1, len(levels) + 1))
    bands = ax.contourf(*grid, levels, colors=colors, extend="both")
    edges = ax.contour(*grid, levels, colors="#3d6d96", linewidths=0.4)
    bar = ax.figure.colorbar(bands, ax=ax, ticks=levels, format="{x:g}")
    label = f"{loss_name} above the minimum of {heights[0, 0]:.4g}"
    bar.set_label(label, parse_math=False, usetex=False)
    constraints = _draw_constraints(ax, valley, corners)
    for artist in [bands, edges, *constraints]:
        artist.set_gid(_MARK)
    ax.set(xlim=corners[:, 0], ylim=corners[:, 1])
    ax.xaxis.set_major_locator(MaxNLocator(5))
    return list({artist.get_label(): artist for artist in constraints}.values())


def _rings(valley: Valley, corners: Floats, detail: int) -> Floats:
    """Lay points in rings about the minimum, along the squared loss's contours, out to the corners.

    A square grid would step over the valley, which is very narrow when x is far from 0.
    """
    best = valley.best[:2]
    offsets = np.array([(a, b) for a in corners[:, 0] for b in corners[:, 1]]) - best
    reach = 1.02 * np.hypot(*(valley.shape @ offsets.T)).max()
    radii = np.append(0, np.geomspace(reach / 256, reach, 8 * detail + 1))
    angles = np.linspace(0, 2 * np.pi, 40 * detail + 1)
    ring = np.linalg.solve(valley.shape, [np.cos(angles), np.sin(angles)]).T
    return np.asarray(best + radii[:, None, None] * ring)


def _draw_constraints(ax: Axes, valley: Valley, corners: Floats) -> list[Artist]:
    drawn: list[Artist] = []
    for j, (least, most) in enumerate(_core.limits(valley.optimum)):
        shade = ax.axhspan if j else ax.axvspan
        for start, stop in ((corners[0, j], least), (most, corners[1, j])):
            if start < stop:
                drawn.append(shade(start, stop, color="0.85", zorder=2, label="not allowed"))
    if (total := valley.model.sum_to) is not None:
        across = corners[:, 0]
        line = (across, total - across) if len(valley.names) == 2 else ([total] * 2, corners[:, 1])
        drawn += ax.plot(*line, "k--", linewidth=1, label=f"sum_to={total:g}")
    return drawn
