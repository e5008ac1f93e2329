"""The way that one model's descent takes through its valley."""

import numpy as np

from gradfit import _core
from gradfit.plot._models import Call, step_name
from gradfit.plot._thinning import count_in_view, outline
from gradfit.plot._valley import Valley


class Track:
    """A row of `lines` for each step, and for each of SGD's first mini-batches.

    `times` counts the steps, so a mini-batch's is a fraction. Only the `drawn` rows are joined.
    """

    def __init__(self, valley: Valley, name: str) -> None:
        self.valley = valley
        self.name = name
        descent = _core.Steps(valley.core, valley.batch)
        trajectory = descent.trajectory()
        steps = trajectory[:, 0].astype(np.intp)
        lines = trajectory[:, 1:]
        batches_done = np.arange(len(steps)) - np.searchsorted(steps, steps)
        batches_in_epoch = -(-valley.optimum.rows_seen // valley.model.batch_size)
        times = trajectory[:, 0] + batches_done / batches_in_epoch
        batches = np.flatnonzero(batches_done)
        drawn = np.union1d(outline(*lines.T[:2]), np.arange(batches.max(initial=-1) + 1))

        self.diverges = descent.has_diverged
        if self.diverges:
            drawn = drawn[: count_in_view(valley.losses(lines[drawn]))]
        self.drawn = drawn
        self.lines = lines[: drawn[-1] + 1]
        self.times = times[: drawn[-1] + 1]
        self.points = self.lines[:, :2]

    @property
    def label(self) -> str:
        end = f"{step_name(self.valley.model)} {int(np.ceil(self.times[-1])):,}"
        label = f"{'diverging ' if self.diverges else ''}path to {end}"
        return f"{self.name}: {label}" if self.name else label


def tracks_of(picture: str, call: Call) -> list[Track]:
    if call.X is None:
        raise TypeError(f"{picture} needs the rows too, as in {picture}(model, X, y)")
    valleys = [Valley(picture, model, call) for model in call.models]
    first = valleys[0]
    for other in valleys[1:]:
        if (other.names, other.y_name) != (first.names, first.y_name):
            raise ValueError(
                f"{picture} draws its models on the same axes, but one fits {first.y_name!r} to "
                f"{first.names} and another {other.y_name!r} to {other.names}; draw them apart"
            )
    return [Track(valley, name) for valley, name in zip(valleys, call.names, strict=True)]
