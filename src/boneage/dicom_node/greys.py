"""An image's greys. This is light to import, as the receiver needs it to be."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

MAX_PIXELS = 100_000_000


@dataclass(frozen=True)
class Greys:
    """As a viewer shows them, `factor` times smaller. `voi` says how they were windowed."""

    pixels: Array
    voi: str = "none"
    warnings: tuple[str, ...] = ()
    factor: int = 1

    @property
    def size(self) -> tuple[int, int]:
        """The width and height that they cover in the source."""
        return self.pixels.shape[1] * self.factor, self.pixels.shape[0] * self.factor
