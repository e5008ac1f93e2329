"""What all the pictures share."""

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.legend import Legend

MOST_POINTS = 2_000  # More would merge into a blot.
CATEGORY = "text or categories"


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


def keep_as_text(legend: Legend) -> None:
    """Its labels hold names and settings, whose dollar signs are no mathematics."""
    for text in legend.get_texts():
        text.set(parse_math=False, usetex=False)
