"""What the console needs to draw a result, beyond the result itself. It is kept with the job."""

from dataclasses import dataclass, field

from boneage.clinical.assessment import Estimate
from boneage.clinical.subject import Sex

Line = list[tuple[float, float]]


@dataclass(frozen=True)
class Pose:
    """In the source's pixels. `degrees` is how far the hand leans clockwise."""

    landmarks: Line
    inverted: bool
    centre: tuple[float, float]
    side: float
    degrees: float


@dataclass(frozen=True)
class Scene:
    """`size` is the source's width and height. `distribution` pairs months with weights."""

    voi: str = "none"
    size: tuple[int, int] | None = None
    pose: Pose | None = None
    outlines: dict[str, Line] = field(default_factory=dict)
    distribution: Line = field(default_factory=list)
    by_sex: dict[Sex, Estimate] = field(default_factory=dict)
