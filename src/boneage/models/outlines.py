"""Describe a located hand, and what a method saw in it, in the source's pixels."""

from dataclasses import replace

import numpy as np

from boneage.clinical.anatomy import REGIONS, REPORTED_REGIONS
from boneage.imaging.radiograph import Radiograph
from boneage.models.geometry import Array, View, hand_length, upright_view
from boneage.models.method import Prediction
from boneage.models.overlay_geometry import HeatMap, Line, OverlayGeometry, Pose
from boneage.models.preprocessing import Prepared


def overlay_geometry(
    radiograph: Radiograph, prepared: Prepared | None = None, prediction: Prediction | None = None
) -> OverlayGeometry:
    geometry = OverlayGeometry(radiograph.voi, radiograph.size, radiograph.pixel_aspect)
    if prepared is None:
        return geometry
    geometry = replace(geometry, pose=_pose(radiograph, prepared))
    if prediction is None:
        return geometry
    outlines = _outlines(prepared, prediction)
    heat = None
    if prediction.heat:
        corners = _in_source(radiograph, prepared.in_image(prediction.heat.view.corners))
        heat = HeatMap(prediction.heat.values.astype(float).round(3).tolist(), corners)
    return replace(
        geometry,
        outlines={name: _in_source(radiograph, each) for name, each in outlines.items()},
        bracketed=bool(prediction.region_months),
        heat=heat,
    )


def _pose(radiograph: Radiograph, prepared: Prepared) -> Pose:
    landmarks = _in_source(radiograph, prepared.hand.points)
    view = upright_view(np.array(landmarks) * (1, radiograph.pixel_aspect))
    x, y = view.centre.round(1).tolist()
    degrees = round(float(np.degrees(view.angle)), 1)
    return Pose(landmarks, prepared.hand.inverted, (x, y), round(view.side, 1), degrees)


def _outlines(prepared: Prepared, prediction: Prediction) -> dict[str, Array]:
    hand = prepared.hand
    angle, length = upright_view(hand.points).angle, hand_length(hand.points)
    outlines = {}
    for name in (each for each in REPORTED_REGIONS if each in prediction.region_months):
        row = REGIONS.index(name)
        width, height = hand.sizes[row]
        view = View(hand.points[row], height * length, angle, aspect=width / height)
        outlines[name] = view.corners
    return outlines | {area.name: prepared.in_image(area.view.corners) for area in prediction.areas}


def _in_source(radiograph: Radiograph, points: Array) -> Line:
    return [(round(x, 1), round(y, 1)) for x, y in radiograph.to_source(points).tolist()]
