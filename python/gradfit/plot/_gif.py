"""Writes a GIF whose frames share one palette, so that each stores only what has changed."""

import io
from typing import Any

import numpy as np
from matplotlib.animation import AbstractMovieWriter
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image

LAST_FRAME_MS = 2000  # A pause shows where the loop ends.
# The commonest colours are kept exactly, and the others are spread over what remains.
_COMMON_COLOURS = 24
_SPREAD_COLOURS = 100


class GifWriter(AbstractMovieWriter):
    def setup(self, fig: Figure, outfile: Any, dpi: float | None = None) -> None:
        super().setup(fig, outfile, dpi)
        self._pictures: list[Image.Image] = []

    def grab_frame(self, **options: Any) -> None:
        pixels = io.BytesIO()
        self.fig.savefig(pixels, format="rgba", dpi=self.dpi, **options)
        self._pictures.append(Image.frombytes("RGBA", self.frame_size, pixels.getvalue()))

    def finish(self) -> None:
        if not self._pictures:  # The first frame failed, and its error is on its way.
            return
        palette = _palette(self._pictures[-1].convert("RGB"))
        first, *rest = (_indexed(picture, palette) for picture in self._pictures)
        durations = [1000 / self.fps] * len(rest) + [LAST_FRAME_MS]
        first.save(
            self.outfile, "GIF", save_all=True, append_images=rest, duration=durations, loop=0
        )


def _palette(picture: Image.Image) -> NDArray[np.uint8]:
    counted = sorted(picture.getcolors(picture.width * picture.height) or [], reverse=True)
    common = [colour for _, colour in counted[:_COMMON_COLOURS]]
    spread = picture.quantize(_SPREAD_COLOURS, Image.Quantize.MAXCOVERAGE).getpalette() or []
    colours = np.vstack([np.array(common), np.reshape(spread, (-1, 3))])
    return np.unique(colours.astype(np.uint8), axis=0)


def _indexed(picture: Image.Image, palette: NDArray[np.uint8]) -> Image.Image:
    """Pillow's own search for the nearest colour is rough, and turns white to grey."""
    words, places = np.unique(np.frombuffer(picture.tobytes(), np.uint32), return_inverse=True)
    colours = words.view(np.uint8).reshape(-1, 1, 4)[..., :3].astype(np.int32)
    nearest = ((colours - palette) ** 2).sum(axis=2).argmin(axis=1).astype(np.uint8)
    indexed = Image.frombytes("P", picture.size, nearest[places].tobytes())
    indexed.putpalette(palette.tobytes())
    return indexed
