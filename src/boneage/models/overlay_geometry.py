"""Where a model found things in an image, so that they can be drawn again without the model."""

from dataclasses import dataclass, field

Line = list[tuple[float, float]]


@dataclass(frozen=True)
class Pose:
    """`degrees` is how far the hand leans clockwise.

    `centre` and `side` frame the hand in the source as it is displayed, which is stretched to
    `pixel_aspect` times its height.
    """

    landmarks: Line
    inverted: bool
    centre: tuple[float, float]
    side: float
    degrees: float


@dataclass(frozen=True)
class HeatMap:
    """Rows of values from 0 to 1, over a rectangle whose corners run clockwise from top left."""

    values: list[list[float]]
    corners: Line


@dataclass(frozen=True)
class OverlayGeometry:
    """In the source's pixels, of which `size` is the width and height.

    `outlines` has each reported region. They are `bracketed` if they are the locator's bones.
    """

    voi: str = "none"
    size: tuple[int, int] | None = None
    pixel_aspect: float = 1.0
    pose: Pose | None = None
    outlines: dict[str, Line] = field(default_factory=dict)
    bracketed: bool = False
    heat: HeatMap | None = None
