"""What all the pictures share."""

from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgba_array
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from gradfit._inputs import Floats

MOST_POINTS = 2_000  # More would merge into a blot.
CATEGORY = "text or categories"
_MOST_IN_FULL_SIZE = 4  # Entries of a legend.
# The density starts well clear of white, so that a lone outlier shows.
_DENSITY = LinearSegmentedColormap.from_list("density", ["#a6cbe8", "#08306b"])


def labelled(ax: Axes | None, x_label: str, y_label: str, height: float | None = None) -> Axes:
    """`height` is in inches, for a new figure."""
    if ax is None:
        ax = plt.figure(layout="constrained").add_subplot()
        if height:
            plt.gcf().set_figheight(height)
    # A column's name is text, even with dollar signs in it.
    ax.set_xlabel(x_label, parse_math=False, usetex=False)
    ax.set_ylabel(y_label, parse_math=False, usetex=False)
    return ax


def mark_dates(ax: Axes) -> None:
    ax.xaxis.set_major_locator(ticks := AutoDateLocator())  # type: ignore[no-untyped-call]
    ax.xaxis.set_major_formatter(ConciseDateFormatter(ticks))  # type: ignore[no-untyped-call]


def add_legend(
    ax: Axes, artists: Sequence[Artist], labels: Iterable[str] | None = None, **options: Any
) -> None:
    """By default the labels are the artists' own. Their dollar signs are no mathematics."""
    size = "small" if len(artists) > _MOST_IN_FULL_SIZE else None
    # matplotlib would drop a label that begins with an underscore, so they are set afterwards.
    legend = ax.legend(artists, ["-"] * len(artists), **{"fontsize": size, **options})
    labels = labels or (str(artist.get_label()) for artist in artists)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False, usetex=False)


def colours(count: int) -> Floats:
    """Return so many different colours: the style's own, if it has enough."""
    own = plt.rcParams["axes.prop_cycle"].by_key().get("color", [])
    if count <= len(own):
        return np.asarray(to_rgba_array(own[:count]))
    return np.asarray(plt.get_cmap("turbo")(np.linspace(0, 1, count)))


def draw_points(ax: Axes, x: Floats, y: Floats, colour: Floats | None = None) -> Artist:
    """Return what stands for them in a legend. Too many are drawn as a density, in one colour."""
    if len(x) <= MOST_POINTS:
        size = min(30, 250 / len(x) ** 0.5)
        return ax.scatter(x, y, s=size, c=colour, linewidths=0, zorder=2.1, label="data")
    ax.hexbin(x, y, gridsize=(80, 36), bins="log", mincnt=1, cmap=_DENSITY, linewidths=0.2)
    label = f"{len(x):,} rows (darker is denser)"
    return ax.plot([], [], "h", color=_DENSITY(0.6), label=label)[0]
