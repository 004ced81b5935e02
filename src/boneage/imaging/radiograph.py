"""A radiograph at our working size. This is light to import, as the receiver needs it to be."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Radiograph:
    """Square pixels, `factor` times smaller than the source. `voi` says how they were windowed.

    A source with oblong pixels was first made `squeeze` times narrower and shorter.
    """

    pixels: Array
    voi: str = "none"
    warnings: tuple[str, ...] = ()
    factor: int = 1
    squeeze: tuple[float, float] = (1.0, 1.0)

    @property
    def size(self) -> tuple[int, int]:
        """The width and height that they cover in the source."""
        width, height = (self._scale * self.pixels.shape[::-1]).tolist()
        return round(width), round(height)

    @property
    def pixel_aspect(self) -> float:
        """A source pixel's height over its width."""
        return self.squeeze[0] / self.squeeze[1]

    def to_source(self, points: Array) -> Array:
        """Ours have pixel centres on whole numbers; the source's, as in DICOM, pixel corners."""
        return np.asarray((points + 0.5) * self._scale)

    def from_source(self, points: Array) -> Array:
        return np.asarray(points / self._scale - 0.5)

    @property
    def _scale(self) -> Array:
        return np.multiply(self.squeeze, self.factor)
