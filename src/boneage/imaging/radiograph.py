"""A radiograph at our working size. This is light to import, as the receiver needs it to be."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

MAX_PIXELS = 100_000_000


@dataclass(frozen=True)
class Radiograph:
    """As a viewer shows them, `factor` times smaller. `voi` says how they were windowed."""

    pixels: Array
    voi: str = "none"
    warnings: tuple[str, ...] = ()
    factor: int = 1

    @property
    def size(self) -> tuple[int, int]:
        """The width and height that they cover in the source."""
        return self.pixels.shape[1] * self.factor, self.pixels.shape[0] * self.factor

    @property
    def pixel_aspect(self) -> float:
        """A source pixel's height over its width. These pixels are square."""
        return 1.0

    def to_source(self, points: Array) -> Array:
        """Ours have pixel centres on whole numbers; the source's, as in DICOM, pixel corners."""
        return np.asarray((points + 0.5) * self.factor)

    def from_source(self, points: Array) -> Array:
        return np.asarray(points / self.factor - 0.5)
