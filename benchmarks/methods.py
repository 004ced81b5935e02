"""Score the two ways of finding regions that the papers bring.

Usage: python benchmarks/methods.py DATA, the folder that docs/development.md describes.
"""

import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

from boneage.errors import NotAssessableError
from boneage.imaging.pixels import renderings
from boneage.imaging.reading import read_file
from boneage.models.choice import ModelChoice
from boneage.models.geometry import RAYS, Array, hand_length, transform, upright_view
from boneage.models.method import identity, pictures
from boneage.models.methods.four_region.fingertips import silhouette
from boneage.models.methods.unet_transformer.method import BONE_ROWS, BONES, SIDES
from boneage.models.model import Model, load_model
from boneage.models.preprocessing import Prepared
from boneage.training.manifest import Case, read_manifest
from boneage.training.region_labels import boxes_in, in_order, read_region_labels

# In hand lengths, from the locator's landmark on the distal phalanx.
NEAR_A_TIP = 0.12


def overlap(one: Array, other: Array, sizes: Array) -> Array:
    """The IoU of boxes of the same sizes round two sets of centres."""
    shared = np.clip(sizes - np.abs(one - other), 0, None).prod(axis=1)
    return shared / (2 * sizes.prod(axis=1) - shared)


def unet(data: Path, hands: dict[Case, Prepared]) -> None:
    """As in the paper, the truth is a square round each drawn bone's centre."""
    model, by_id = load_model(ModelChoice("unet-transformer")), {c.id: p for c, p in hands.items()}
    labels = read_region_labels(data / "regions/bones.csv", data / "regions/joints.csv", set(by_id))
    right = {"the paper's squares": [], "the drawn boxes' sizes": []}
    taught = []
    for name, label in labels.items():
        if np.isfinite(label.sizes[BONE_ROWS]).all():
            hand, extent = by_id[name], np.array(by_id[name].image.shape[::-1])
            found = hand.in_image(model.method.find_bones(model.weights, hand.aligned))
            squares = np.outer(SIDES * hand_length(hand.hand.points), (1, 1))
            drawn = label.centres[BONE_ROWS] * extent - 0.5
            taught.append(overlap(found, hand.hand.points[BONE_ROWS], squares) > 0.5)
            for hits, sizes in zip(
                right.values(), (squares, label.sizes[BONE_ROWS] * extent), strict=True
            ):
                hits.append(overlap(found, drawn, sizes) > 0.5)
    for name, hits in (*right.items(), ("the paper's squares round the landmarks", taught)):
        precision, success = np.mean(hits), np.all(hits, axis=1).mean()
        print(f"U-Net, {len(hits)} hands, {name}: precision {precision:.1%}, all 13 {success:.1%}")


def best_possible(data: Path, model: Model) -> None:
    """What a faultless finder would score against the drawn boxes, whose centres scatter.

    Some hands also have boxes that others drew round the joints. Of three independent readings,
    each one's variance follows from the variances of their differences.
    """
    cases = {case.id: case for case in read_manifest(data / "rsna" / "train.csv")}
    bones, joints = (
        boxes_in(data / "regions" / f"{name}.csv", column, set(cases))
        for name, column in (("bones", "bone"), ("joints", "region"))
    )
    readings = []
    for name in sorted(bones.keys() & joints.keys()):
        hand = model.prepare(renderings(read_file(cases[name].image)))[1]
        points, extent = hand.hand.points, np.array(hand.image.shape[::-1])
        drawn = np.array([bones[name][bone][0][0] for bone in BONES]) * extent
        others = in_order(joints[name])[:, 0] * extent
        to_upright = upright_view(points).axes / hand_length(points)
        readings.append([each @ to_upright for each in (drawn, points[BONE_ROWS], others)])
    drawn, located, others = map(np.array, zip(*readings, strict=True))
    gaps = np.median(np.linalg.norm(drawn[:, :, None] - others[:, None], axis=-1), axis=0)
    others = others[:, gaps.argmin(axis=1)]
    pairs = ((drawn, located), (drawn, others), (located, others))
    first, second, third = (np.var(one - other, axis=0) for one, other in pairs)
    scatter = np.sqrt(((first + second - third) / 2).clip(0, first))
    misses = np.random.default_rng(0).normal(0, scatter, (5000, *scatter.shape))
    hits = np.array([overlap(each, 0, np.outer(SIDES, (1, 1))) > 0.5 for each in misses])
    share = (scatter**2).sum() / first.sum()
    print(f"In {len(drawn)} hands the drawing has {share:.0%} of the variance from the locator's")
    print(f"A faultless finder: precision {hits.mean():.1%}, all 13 {hits.all(axis=1).mean():.1%}")


def fingertips(hands: dict[Case, Prepared]) -> None:
    def finds(picture: Array, matrix: Array, points: Array) -> bool:
        with suppress(NotAssessableError):
            tips = transform(matrix, silhouette(picture).tips)
            gaps = np.linalg.norm(tips[:, None] - points[[ray[-1] for ray in RAYS]], axis=-1)
            return bool(gaps.min(axis=0).max() < NEAR_A_TIP * hand_length(points))
        return False

    raw, upright = [], []
    for hand in hands.values():
        view = upright_view(points := hand.aligned.points)
        raw.append(finds(hand.image, np.eye(2, 3), hand.hand.points))
        upright.append(
            finds(pictures(hand.aligned, [view], 256, identity)[0], view.matrix(256), points)
        )
    print(f"Five right fingertips: {np.mean(raw):.1%} as they come, {np.mean(upright):.1%} upright")


def main(data: Path) -> None:
    model, hands = load_model(ModelChoice()), {}
    for case in read_manifest(data / "rsna" / "val.csv"):
        with suppress(NotAssessableError):
            hands[case] = model.prepare(renderings(read_file(case.image)))[1]
    fingertips(hands)
    unet(data, hands)
    best_possible(data, model)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
