"""The line settling on the data, beside its point descending the contours."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from gradfit._equation import equation_of
from gradfit._inputs import Floats
from gradfit.plot._axes import MOST_POINTS, draw_points, labelled
from gradfit.plot._descent import draw_tracks
from gradfit.plot._models import read_call, step_names
from gradfit.plot._movie import Movie
from gradfit.plot._rows import Abscissa, read_rows
from gradfit.plot._track import Track, tracks_of

_TITLE: dict[str, Any] = {"loc": "left", "fontsize": "medium", "parse_math": False, "usetex": False}


def animate(
    model: Any,
    *more: Any,
    X: Any = None,
    y: Any = None,
    sample_weight: Any = None,
    frames: int = 50,
    fps: float = 8,
) -> FuncAnimation:
    """Show the fit settling on the data, beside its point descending the contours of the loss.

    The animation plays in a notebook, or in a window after ``plt.show()``, and
    ``.save("descent.gif")`` writes it. Two columns are shown as predicted against actual.

    Parameters
    ----------
    model, *more, X, y, sample_weight
        As in `descent`.
    frames : int
        The most frames. A longer descent shows its first steps one by one, and then ever fewer.
    fps : float
        Frames in a second.
    """
    if not isinstance(frames, Integral) or frames < 2:
        raise ValueError(f"frames must be a whole number of at least 2, got {frames!r:.60}")
    if not isinstance(fps, Real) or not 0 < fps <= 100:
        raise ValueError(f"fps must be a number above 0 and at most 100, got {fps!r:.60}")
    call = read_call("plot.animate", (model, *more), X, y, sample_weight)
    tracks = tracks_of("plot.animate", call)
    valley = tracks[0].valley
    times = _times(tracks, frames)
    rows = [np.searchsorted(track.times, times, side="right") - 1 for track in tracks]
    losses = valley.losses(tracks[0].lines[rows[0]])

    figure = plt.figure(figsize=(9, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[1, 1.1])
    paths = draw_tracks(labelled(right, valley.axis_labels[0], valley.axis_labels[1]), tracks)
    fits, heights_of = _draw_data(left, tracks, paths, call.X, call.y)
    heads = [right.plot([], [], "o", color=own.get_color(), mec="k", zorder=5)[0] for own in paths]

    def show(frame: int) -> None:
        for track, own, fit, path, head in zip(tracks, rows, fits, paths, heads, strict=True):
            row = own[frame]
            so_far = np.append(track.drawn[track.drawn < row], row)
            fit.set_ydata(heights_of(track.lines[row]))
            path.set(data=track.points[so_far].T, markevery=track.times[so_far] % 1 == 0)
            head.set_data(track.points[[row]].T)
        title = f"{step_names(call.models)} {times[frame]:,.2f}".removesuffix(".00")
        if len(tracks) == 1:
            line = tracks[0].lines[rows[0][frame]]
            left.set_title(equation_of(valley.y_name, valley.names, line), **_TITLE)
            title += f", loss {losses[frame]:.4g}"
        right.set_title(title, **_TITLE)

    # Laid out once, so that the axes hold still and a frame is quick.
    show(len(times) - 1)
    figure.draw_without_rendering()
    figure.set_layout_engine(None)
    return Movie(figure, show, len(times), float(fps))


def _times(tracks: list[Track], frames: int) -> Floats:
    times: Floats = np.unique(np.concatenate([track.times for track in tracks]))
    if len(times) <= frames:
        return times
    spaced = np.rint(np.geomspace(1, len(times), frames)).astype(np.intp) - 1
    return np.asarray(times[np.maximum(spaced, np.arange(frames))])


def _draw_data(
    ax: Axes, tracks: list[Track], paths: list[Line2D], X: Any, y: Any
) -> tuple[list[Line2D], Callable[[Floats], Floats]]:
    """Return what moves for each track, and the function that gives its heights for a line."""
    valley = tracks[0].valley
    best = valley.model.__sklearn_clone__()
    best._hold(valley.optimum, is_unread=False)
    rows = read_rows(best, X, y, None)
    if abscissa := Abscissa.of(rows):
        abscissa.labelled(ax, rows.y_name)
        colour = np.array([[0.25, 0.25, 0.25]])
        draw_points(ax, abscissa.drawn(abscissa.x), abscissa.rows.y, colour)
        grid, table = abscissa.grid(best, abscissa.x, {})
        across = abscissa.drawn(grid)
        features = valley.features(table)
        style = "-"
    else:
        labelled(ax, f"actual {rows.y_name}", f"predicted {rows.y_name}")
        ends = [rows.y.min(), rows.y.max()]
        ax.plot(ends, ends, "k", linewidth=1)
        sample = slice(None, None, -(-len(rows.y) // MOST_POINTS))
        across = rows.y[sample]
        features = valley.features(rows.table)[rows.places[sample]]
        style = "."

    def heights_of(line: Floats) -> Floats:
        return np.asarray(features @ line[:-1] + line[-1])

    # The view holds the data, each start and the best fit.
    fits = []
    for track, path in zip(tracks, paths, strict=True):
        fits += ax.plot(across, heights_of(track.lines[0]), style, color=path.get_color())
    ax.update_datalim(np.column_stack([across, heights_of(valley.best)]))
    ax.autoscale_view()
    ax.set_autoscale_on(False)
    return fits, heights_of
