"""Reads back what a picture has drawn."""

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.contour import ContourSet

from reference import HOURS, SCORES

mpl.use("agg")


@pytest.fixture(autouse=True)
def render_and_close():
    """Some faults show only when a figure is rendered."""
    yield
    try:
        for number in plt.get_fignums():
            plt.figure(number).canvas.draw()
    finally:
        plt.close("all")


def drawn(ax):
    return {artist.get_label(): artist for artist in [*ax.lines, *ax.collections]}


def points(ax):
    return np.asarray(drawn(ax)["data"].get_offsets())


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def contours_of(ax):
    return next(c for c in ax.collections if isinstance(c, ContourSet) and not c.filled)


def in_frame(ax, xy):
    return all(ax.viewLim.contains(*point) for point in xy)


def textbook_path(rate, steps, X=HOURS, y=SCORES):
    design = np.column_stack([X, np.ones(len(y))])
    path = [np.zeros(design.shape[1])]
    for _ in range(steps):
        path.append(path[-1] - rate * design.T @ (design @ path[-1] - y) / len(y))
    return np.array(path)
