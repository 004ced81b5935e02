"""A synthetic hand: the mean of many real ones, each warped onto their mean landmarks."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from rich.progress import Progress

from boneage.clinical.standards import nearest_standard
from boneage.errors import InputError
from boneage.models.alignment import AlignedHand
from boneage.models.choice import ModelChoice
from boneage.models.geometry import Array, invert, transform, upright_view
from boneage.models.locator import even_contrast
from boneage.models.model import load_model
from boneage.training.atlas_landmarks import write_landmarks
from boneage.training.cases import each_case
from boneage.training.manifest import Case

# With fewer, one child's hand might show through.
LEAST_HANDS = 20
_ATLAS_HANDS = 48
_SIDE = 576
_ENLARGEMENT = 2.5
_ROUNDS = 3


def aligned_hands(cases: Sequence[Case], progress: Progress) -> list[AlignedHand]:
    model = load_model(ModelChoice(threads=1))
    found = each_case(lambda _, seen: model.prepare(seen)[1].aligned, cases, "Aligning", progress)
    return [each for each in found if isinstance(each, AlignedHand)]


def write_atlas(cases: Sequence[Case], out: Path, progress: Progress) -> int:
    """Each standard takes the hands that are nearest to it, the nearest first."""
    groups = defaultdict(list)
    for case in cases:
        groups[case.sex, nearest_standard(case.sex, case.months).months].append(case)
    out.mkdir(parents=True, exist_ok=True)
    written = 0
    for (sex, months), group in groups.items():
        nearest = sorted(group, key=lambda case: abs(case.months - months))[:_ATLAS_HANDS]
        if len(hands := aligned_hands(nearest, progress)) >= LEAST_HANDS:
            average_hand(hands).reduce(2).save(out / f"{sex}-{months}.webp", quality=85)
            written += 1
    write_landmarks(out)
    return written


def average_hand(hands: Sequence[AlignedHand]) -> Image.Image:
    if len(hands) < LEAST_HANDS:
        raise InputError(f"an average needs {LEAST_HANDS} hands, and only {len(hands)} match")
    shapes = [transform(invert(upright_view(h.points).matrix(_SIDE)), h.points) for h in hands]
    target = np.mean(shapes, axis=0)
    grid = np.dstack(np.meshgrid(np.arange(_SIDE), np.arange(_SIDE))).astype(np.float32)
    spline = _thin_plate(target, grid)
    warped = [_warp(hand.pixels, spline @ hand.points) for hand in hands]
    # Landmarks bring bones to within a few pixels; optical flow onto the mean does the rest.
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    matched = warped
    for _ in range(_ROUNDS):
        mean = _texture(np.mean(matched, axis=0))
        moves = (flow.calc(mean, _texture(each), np.zeros_like(grid)) for each in warped)
        matched = [_warp(each, grid + move) for each, move in zip(warped, moves, strict=True)]
    return _labelled(np.median(matched, axis=0))


def _thin_plate(points: Array, grid: Array) -> Array:
    """For each pixel, the weights by which a thin-plate spline mixes the landmarks' images."""

    def basis(at: Array) -> Array:
        squares = (((at[..., None, :] - points) / _SIDE) ** 2).sum(axis=-1)
        bends = squares * np.log(squares + 1e-12)
        return np.concatenate([bends, at / _SIDE, np.ones_like(at[..., :1])], axis=-1)

    top = basis(points)
    system = np.vstack([top, np.hstack([top[:, -3:].T, np.zeros((3, 3))])])
    return np.asarray(basis(grid) @ np.linalg.inv(system)[:, : len(points)])


def _warp(image: Array, source: Array) -> Array:
    across, down = source.astype(np.float32).transpose(2, 0, 1)
    return cv2.remap(image, across, down, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def _texture(image: Array) -> Array:
    return np.asarray(np.clip(128 + 50 * even_contrast(image.astype(np.float32)), 0, 255), np.uint8)


def _labelled(mean: Array) -> Image.Image:
    margin = _SIDE // 12
    picture = Image.fromarray(mean[:, margin:-margin].astype(np.uint8))
    size = (round(picture.width * _ENLARGEMENT), round(picture.height * _ENLARGEMENT))
    picture = picture.resize(size, Image.Resampling.BICUBIC)
    place = (0.76 * picture.width, 0.88 * picture.height)
    ImageDraw.Draw(picture).text(place, "SYNTHETIC", 230, ImageFont.load_default(40), "mm")
    return picture
