"""Measure how far the answer moves when the picture changes, and how well bones are found.

Usage: python benchmarks/robustness.py DATA, with the data folder of docs/development.md.
"""

import csv
import sys
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from rich.console import Console
from rich.progress import Progress

from boneage.clinical.anatomy import REGIONS, REPORTED_REGIONS
from boneage.imaging.pixels import Array, Radiograph, renderings
from boneage.imaging.reading import read_file
from boneage.models.choice import ModelChoice
from boneage.models.geometry import edge_level, hand_length, rows
from boneage.models.model import Model
from boneage.training.cases import each_case
from boneage.training.manifest import Case, read_manifest
from boneage.training.region_labels import read_region_labels

MODEL = Model(ModelChoice(threads=1))
QUIET = Progress(disable=True, console=Console(quiet=True))
RUS = rows(*(name for name in REPORTED_REGIONS if name != REGIONS[-1]))


def turned(pixels: Array, rng: np.random.Generator) -> Array:
    picture, fill = Image.fromarray(pixels), int(edge_level(pixels))
    angle = rng.uniform(0, 360)
    return np.asarray(picture.rotate(angle, Image.Resampling.BICUBIC, True, fillcolor=fill))


def marked(pixels: Array, _: np.random.Generator) -> Array:
    place = (pixels.shape[1] // 30, pixels.shape[0] * 9 // 10)
    return cv2.putText(pixels.copy(), "L", place, cv2.FONT_HERSHEY_SIMPLEX, 6, 255, 20)


def photographed(pixels: Array, rng: np.random.Generator) -> Array:
    """A screen seen from below, with moire, a patch of glare, the camera's noise and JPEG."""
    height, width = pixels.shape
    down, across = np.indices(pixels.shape, np.float32)
    angle, period = rng.uniform(0, np.pi), rng.uniform(16, 40)
    phase = 2 * np.pi / period * (across * np.cos(angle) + down * np.sin(angle))
    screen = 255 * (pixels / np.float32(255)) ** 0.8 * (1 + rng.uniform(0.03, 0.07) * np.sin(phase))
    x, y = rng.uniform(0.3, 0.7, 2)
    distance = np.hypot(across / width - x, down / height - y)
    screen += rng.uniform(20, 90) * np.exp(-((distance / 0.22) ** 2))
    lean, extent = rng.uniform(0, 0.14), (width, height)
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    seen = 0.08 + 0.84 * corners + [[lean, 0.03], [-lean, 0.03], [0, 0], [0, 0]]
    camera = cv2.getPerspectiveTransform(np.float32(corners * extent), np.float32(seen * extent))
    photo = cv2.warpPerspective(np.float32(screen), camera, extent, borderValue=140)
    photo = cv2.GaussianBlur(photo, (0, 0), 1.5) + rng.normal(0, 2, photo.shape)
    _, jpeg = cv2.imencode(".jpg", np.uint8(photo.clip(0, 255)), [cv2.IMWRITE_JPEG_QUALITY, 88])
    return cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE)


CHANGES: dict[str, Callable[[Array, np.random.Generator], Array]] = {
    "Turned by a random angle": turned,
    "Mirrored": lambda pixels, _: pixels[:, ::-1],
    "Inverted": lambda pixels, _: 255 - pixels,
    "Gamma of 0.7 or 1.4": lambda pixels, rng: (pixels / 255) ** rng.choice([0.7, 1.4]),
    "Half size": lambda pixels, _: np.asarray(Image.fromarray(pixels).reduce(2)),
    "A bright marker": marked,
    "Grain of 3% of the range": lambda pixels, rng: (
        pixels + rng.normal(0, 0.03 * np.ptp(pixels), pixels.shape)
    ),
    "Photographed from a screen": photographed,
    "A white collimation border": lambda pixels, _: np.pad(pixels, 150, constant_values=255),
    "An empty field twice as wide and high": lambda pixels, _: np.pad(
        pixels, [(side // 4, 3 * side // 4) for side in pixels.shape]
    ),
}


def ages(cases: list[Case], change: Callable[[Array, np.random.Generator], Array]) -> Array:
    def age(case: Case, _images) -> float:
        pixels = change(read_file(case.image).pixels, np.random.default_rng(cases.index(case)))
        return MODEL.estimate(MODEL.prepare(renderings(Radiograph(pixels)))[1], case.sex).months

    outcomes = each_case(age, cases, "", QUIET)
    return np.array([each if isinstance(each, float) else np.nan for each in outcomes])


def invariance(cases: list[Case]) -> None:
    plain = ages(cases, lambda pixels, _: pixels)
    print("| Change | Mean move, months | Largest | Over 4 | Rejected |\n|---|---|---|---|---|")
    for name, change in CHANGES.items():
        moves = np.abs(ages(cases, change) - plain)
        counts = f"{np.sum(moves > 4)} | {np.sum(np.isnan(moves) & np.isfinite(plain))}"
        print(f"| {name} | {np.nanmean(moves):.2f} | {np.nanmax(moves):.1f} | {counts} |")


def bones(data: Path) -> None:
    """Precision is the share of boxes with an IoU above 0.5. A rejected hand has none."""
    cases = read_manifest(data / "rsna" / "val.csv")
    known = {case.id for case in (*cases, *read_manifest(data / "rsna" / "train.csv"))}
    labels = read_region_labels(data / "regions/bones.csv", data / "regions/joints.csv", known)
    drawn = [c for c in cases if c.id in labels and np.isfinite(labels[c.id].sizes[RUS]).all()]

    def compare(case: Case, images) -> tuple[Array, float]:
        prepared = MODEL.prepare(images)[1]
        extent, label = prepared.image.shape[::-1], labels[case.id]
        centres, sizes = label.centres[RUS] * extent, label.sizes[RUS] * extent
        low, high = np.split(np.array(prepared.boxes())[RUS], 2, axis=1)
        common = np.minimum(high, centres + sizes / 2) - np.maximum(low, centres - sizes / 2)
        shared = common.clip(0).prod(axis=1)
        distance = np.linalg.norm(prepared.hand.points[RUS] + 0.5 - centres, axis=1).mean()
        overlap = shared / ((high - low).prod(axis=1) + sizes.prod(axis=1) - shared)
        return overlap > 0.5, distance / hand_length(prepared.hand.points)

    found = [each for each in each_case(compare, drawn, "", QUIET) if isinstance(each, tuple)]
    hits = np.array([each[0] for each in found])
    print(
        f"{len(drawn)} hands: precision {hits.sum() / len(drawn) / len(RUS):.1%}, all 13 found in "
        f"{hits.all(axis=1).sum() / len(drawn):.1%}, "
        f"centres off by {np.mean([each[1] for each in found]):.1%} of the hand's length"
    )


def other_body_parts(data: Path) -> None:
    with (data / "not_hands.csv").open() as file:
        unseen = [row for row in csv.DictReader(file) if row["split"] == "val"]
    cases = [Case(row["image"], data / row["image"], "F", 0) for row in unseen]
    aged = np.isfinite(ages(cases, lambda pixels, _: pixels)).sum()
    print(f"{aged} of {len(cases)} other body parts got a bone age")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    invariance(read_manifest(folder / "rsna" / "full_size.csv"))
    bones(folder)
    other_body_parts(folder)
