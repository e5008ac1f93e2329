"""An animation that plays in a notebook, and saves as a small GIF with no other program."""

import base64
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.animation import FuncAnimation
from matplotlib.figure import Figure

from gradfit.plot._gif import LAST_FRAME_MS, GifWriter


class Movie(FuncAnimation):
    def __init__(self, figure: Figure, show: Callable[[int], Any], frames: int, fps: float) -> None:
        super().__init__(figure, show, frames, interval=1000 / fps, repeat_delay=LAST_FRAME_MS)
        self.figure = figure
        self.fps = fps
        # matplotlib stops an animation that nothing refers to, so the figure does.
        figure.canvas.mpl_connect("close_event", lambda _: self)
        if "inline" in plt.get_backend():  # A notebook would show a still of it too.
            plt.close(figure)

    def save(self, filename: Any, writer: Any = None, *args: Any, **options: Any) -> None:
        """As matplotlib's, which needs another program for any format but GIF."""
        if writer is None and not args and Path(filename).suffix.lower() == ".gif":
            fps: Any = options.pop("fps", None) or self.fps
            writer = GifWriter(fps)
        super().save(filename, writer, *args, **options)

    def _repr_html_(self) -> str:
        """A GIF plays where scripts are barred. `to_jshtml` gives a player with buttons."""
        with TemporaryDirectory() as folder:
            path = Path(folder, "descent.gif")
            self.save(path)
            data = base64.b64encode(path.read_bytes()).decode()
        return f'<img alt="The descent, step by step" src="data:image/gif;base64,{data}">'

    def __del__(self) -> None:
        """Unlike matplotlib's, it is no mistake to leave this one unplayed."""
