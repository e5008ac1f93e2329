"""Paths on the contours of the loss."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from gradfit._inputs import Floats
from gradfit.plot._axes import add_legend, colours, labelled
from gradfit.plot._contours import clear_valley, draw_valley, frame
from gradfit.plot._models import read_call
from gradfit.plot._track import Track, tracks_of

_PATH = "gradfit-path"
# Two minima this close, as a share of the frame, are one mark.
_SAME_PLACE = 1e-3
_LEGEND_SHARE = np.array([0.6, 0.35])  # Of the width and the height, at a guess.
_MOST_BOLD_BATCHES = 200
_ABOVE: dict[str, Any] = {"xytext": (0, 5), "textcoords": "offset points", "ha": "center"}


def descent(
    model: Any,
    *more: Any,
    X: Any = None,
    y: Any = None,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the contours of the loss, and the path that each model's descent takes.

    The axes are the slope and the intercept, or else two features' slopes. The contours are then
    those at the intercept that suits the slopes. Each descent is run afresh, and the models are
    left alone. SGD's first 2,000 mini-batches are drawn one by one, with a dot for each epoch. A
    path that diverges is drawn until its loss has grown a hundredfold.

    Parameters
    ----------
    model, *more : Regressor, or a list or dict of them
        They need not be fitted. A dict's keys go in the legend. The contours and the constraints
        are the first one's, and a model with another minimum has a star of its own.
    X, y, sample_weight
        One or two features and one target, as `Regressor.score` takes them. X and y may follow
        the models by position.
    ax : Axes, optional
        As in `fit`. If it has an earlier descent, the paths are added to that.
    """
    call = read_call("plot.descent", (model, *more), X, y, sample_weight)
    tracks = tracks_of("plot.descent", call)
    ax = labelled(ax, tracks[0].valley.axis_labels[0], tracks[0].valley.axis_labels[1])
    for track, line in zip(tracks, draw_tracks(ax, tracks), strict=True):
        if track.diverges:  # The path runs back and forth over itself, so number its last steps.
            for row in track.drawn[1:][-2:]:
                if track.times[row].is_integer():
                    number = f"{track.times[row]:.0f}"
                    ax.annotate(number, track.points[row], color=line.get_color(), **_ABOVE)
    return ax


def draw_tracks(ax: Axes, tracks: list[Track]) -> list[Line2D]:
    """Draw the whole picture, and return each track's line."""
    valley = tracks[0].valley
    earlier = [line for line in ax.lines if line.get_gid() == _PATH] if clear_valley(ax) else []
    minima = np.array([track.valley.best[:2] for track in tracks])
    points = [track.points[track.drawn] for track in tracks]
    if len(tracks) > 1:  # A diverging path's last step may be so long as to dwarf the others.
        points = [
            own[: max(1, len(own) - t.diverges)] for own, t in zip(points, tracks, strict=True)
        ]
    corners = frame(valley, np.vstack([*points, minima, *(own.get_xydata() for own in earlier)]))
    is_apart = (abs(minima - minima[0]) > _SAME_PLACE * np.ptp(corners, axis=0)).any(axis=1)
    loss_name = "first model's loss" if is_apart.any() else "loss"
    if valley.hides_intercept:
        loss_name += ", at the best intercept,"
    constraints = draw_valley(ax, valley, corners, loss_name)

    palette = list(colours(len(earlier) + len(tracks)))
    for line, colour in zip(earlier, palette, strict=False):
        line.set_color(colour)
    own_colours = palette[len(earlier) :] if len(palette) > 1 else ["C3"]
    layers = np.linspace(0.9, 0.1, len(tracks))  # The first model lies on top.
    lines = [_draw_path(ax, *own) for own in zip(tracks, own_colours, layers, strict=True)]

    starts = np.unique([own[0] for own in points], axis=0)
    marks = ax.plot(*starts.T, "ko", markerfacecolor="white", zorder=4, label="start")
    star: dict[str, Any] = {"markersize": 13, "zorder": 4}
    marks += ax.plot(*minima[0], "k*", markerfacecolor="gold", label="minimum", **star)
    for j in np.flatnonzero(is_apart):
        label = f"minimum for {tracks[j].name}"
        marks += ax.plot(*minima[j], "k*", markerfacecolor=own_colours[j], label=label, **star)
    corner = _free_corner(points, minima, corners)
    add_legend(ax, [*earlier, *lines, *marks, *constraints], loc=corner, fontsize="small")
    return lines


def _draw_path(ax: Axes, track: Track, colour: Any, layer: float) -> Line2D:
    is_step = track.times[track.drawn] % 1 == 0
    (line,) = ax.plot(*track.points[track.drawn].T, ".-", color=colour, label=track.label)
    line.set(markevery=is_step, markersize=5, linewidth=1, zorder=3 + layer, gid=_PATH)
    if (~is_step).sum() > _MOST_BOLD_BATCHES:  # The zigzag would cover itself and the other paths.
        line.set(markersize=2.5, linewidth=0.5, zorder=2 + layer)
    return line


def _free_corner(paths: list[Floats], minima: Floats, corners: Floats) -> str:
    """Return the corner in which a legend hides least: the fewest marks, then the fewest steps."""
    marks = np.vstack([minima, *(path[:1] for path in paths)])
    steps = np.vstack(paths)

    def hidden(name: str) -> list[int]:
        corner = corners[[int("right" in name), int("upper" in name)], [0, 1]]
        reach = _LEGEND_SHARE * np.ptp(corners, axis=0)
        return [(abs(own - corner) < reach).all(axis=1).sum() for own in (marks, steps)]

    return min(["upper left", "upper right", "lower right", "lower left"], key=hidden)
