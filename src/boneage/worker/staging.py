"""Describe an outcome as a scene, and later draw the radiograph that lies under that scene."""

import cv2
import numpy as np

from boneage.clinical.anatomy import REGIONS, REPORTED_REGIONS
from boneage.clinical.errors import InputError, NotAssessableError
from boneage.dicom_node.header import quiet
from boneage.dicom_node.pixels import renderings
from boneage.dicom_node.reading import read_dicom
from boneage.models.alignment import hand_greys, to_eight_bits
from boneage.models.geometry import Array, View, hand_length, upright_view
from boneage.models.method import Reading
from boneage.models.preprocessing import Prepared
from boneage.worker.pipeline import Outcome
from boneage.worker.scene import Line, Pose, Scene

_LEAST_SHOWN = 0.002
_SHOWN_SIDE = 1600


def scene_of(outcome: Outcome, model_version: str) -> Scene:
    """A review may rest on another model than the one that has just run."""
    prepared, reading, result = outcome.prepared, outcome.reading, outcome.result
    months = result.model_bone_age_months if result.verified_by else result.bone_age_months
    same_model = model_version == result.model_version
    return Scene(
        voi=outcome.greys.voi if outcome.greys else "none",
        size=outcome.greys.size if outcome.greys else None,
        pose=_pose(prepared) if prepared else None,
        outlines=_outlines(prepared, reading) if prepared and reading else {},
        distribution=_distribution(reading, months) if reading and months and same_model else [],
        by_sex=dict(outcome.by_sex),
    )


def radiograph_under(scene: Scene, content: bytes) -> bytes:
    """A JPEG, with bright bones and the hand's own contrast."""
    try:
        with quiet():
            # Without a size to stretch it to, the picture must keep the source's own.
            every = list(renderings(read_dicom(content), _SHOWN_SIDE if scene.size else 2**16))
    except NotAssessableError as error:
        raise InputError(str(error)) from None
    greys = next((each for each in every if each.voi == scene.voi), every[0])
    image, factor = greys.pixels, greys.factor
    levels = image[::4, ::4]
    if pose := scene.pose:
        image = -image if pose.inverted else image
        levels = hand_greys(image, np.array(pose.landmarks) / factor - 0.5)
    jpeg = cv2.imencode(".jpg", to_eight_bits(image, levels), [cv2.IMWRITE_JPEG_QUALITY, 95])[1]
    return jpeg.tobytes()


def _pose(prepared: Prepared) -> Pose:
    view = upright_view(prepared.hand.points)
    return Pose(
        _in_source(prepared, prepared.hand.points),
        prepared.hand.inverted,
        _in_source(prepared, view.centre[None])[0],
        round(view.side * prepared.factor, 1),
        round(float(np.degrees(view.angle)), 1),
    )


def _outlines(prepared: Prepared, reading: Reading) -> dict[str, Line]:
    hand, outlines = prepared.hand, {}
    angle, length = upright_view(hand.points).angle, hand_length(hand.points)
    for name in (each for each in REPORTED_REGIONS if each in reading.region_months):
        centre, (width, height) = hand.points[row := REGIONS.index(name)], hand.sizes[row]
        outlines[name] = View(centre, height * length, angle, aspect=width / height).corners
    outlines |= {area.name: prepared.in_image(area.view.corners) for area in reading.areas}
    return {name: _in_source(prepared, corners) for name, corners in outlines.items()}


def _distribution(reading: Reading, calibrated_months: float) -> Line:
    if reading.distribution is None:
        return []
    ages, weights = reading.distribution
    shown = np.flatnonzero(weights > _LEAST_SHOWN * weights.max())
    pairs = np.column_stack([ages + calibrated_months - reading.months, weights / weights.max()])
    return [(round(age, 1), round(w, 3)) for age, w in pairs[shown[0] : shown[-1] + 1].tolist()]


def _in_source(prepared: Prepared, points: Array) -> Line:
    return [(round(x, 1), round(y, 1)) for x, y in ((points + 0.5) * prepared.factor).tolist()]
