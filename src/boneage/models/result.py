"""What one model read from one image. It is plain data, and light to import."""

from dataclasses import dataclass, field

from boneage.clinical.assessment import Findings
from boneage.models.overlay_geometry import Line, OverlayGeometry


@dataclass(frozen=True)
class ModelResult(Findings):
    """`distribution` pairs months with weights of up to 1."""

    # It looks like a right hand.
    mirrored: bool | None = None
    distribution: Line = field(default_factory=list)
    geometry: OverlayGeometry = field(default_factory=OverlayGeometry)
