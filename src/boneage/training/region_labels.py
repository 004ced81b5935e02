"""Landmarks for the locator, merged from two public sets of boxes on RSNA hands.

The bone boxes name all 21 epiphyses but have no carpals and no child under four. The joint boxes
have both. On the hands that are in both sets we fit each set's centres as weighted means of the
other's, and so complete every hand. Those completed points are model-labelled.
"""

import csv
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from boneage.clinical.anatomy import REGIONS
from boneage.errors import InputError
from boneage.models.geometry import CARPALS, Array

Boxes = dict[str, list[Array]]


@dataclass(frozen=True)
class RegionLabels:
    """Fractions of the image's width and height. A size that nobody drew is NaN."""

    centres: Array
    sizes: Array


def read_region_labels(bones: Path, joints: Path, ids: set[str]) -> dict[str, RegionLabels]:
    """The labels of those hands whose id is among `ids`."""
    by_bone = {
        hand: np.array([boxes[name][0] for name in REGIONS[:CARPALS]])
        for hand, boxes in boxes_in(bones, "bone", ids).items()
    }
    by_joint = {hand: in_order(boxes) for hand, boxes in boxes_in(joints, "region", ids).items()}
    both = sorted(by_bone.keys() & by_joint.keys())
    if not both:
        raise InputError(f"no hand of the manifest is in both {bones} and {joints}")
    bone_centres = np.array([by_bone[hand][:, 0] for hand in both])
    joint_centres = np.array([by_joint[hand][:, 0] for hand in both])
    to_bones = _weighted_means(joint_centres, bone_centres)
    to_carpals = _weighted_means(bone_centres, joint_centres[:, :1])
    labels = {}
    for hand in sorted(by_bone.keys() | by_joint.keys()):
        boxes = np.full((len(REGIONS), 2, 2), np.nan)
        if hand in by_bone:
            boxes[:CARPALS] = by_bone[hand]
            boxes[CARPALS, 0] = to_carpals @ by_bone[hand][:, 0]
        else:
            boxes[:CARPALS, 0] = to_bones @ by_joint[hand][:, 0]
        if hand in by_joint:
            boxes[CARPALS] = by_joint[hand][0]
        labels[hand] = RegionLabels(boxes[:, 0], boxes[:, 1])
    return labels


def boxes_in(path: Path, column: str, ids: set[str]) -> dict[str, Boxes]:
    """Each hand's boxes by name, as a centre and a size."""
    hands: dict[str, Boxes] = defaultdict(lambda: defaultdict(list))
    with path.open(newline="", encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            if row["id"] in ids:
                low, high = np.array([[row["x0"], row["y0"]], [row["x1"], row["y1"]]], float)
                hands[row["id"]][row[column]].append(np.array([(low + high) / 2, high - low]))
    return hands


def in_order(boxes: Boxes) -> Array:
    """The carpals, radius and ulna, then each row of joints from the thumb's side."""
    (wrist,), (radius,), (ulna,) = boxes["Wrist"], boxes["Radius"], boxes["Ulna"]
    up = complex(*(np.mean(boxes["MCP"], axis=0)[0] - wrist[0]))
    side = np.sign((complex(*(ulna[0] - radius[0])) / up).imag)

    def bearing(box: Array) -> float:
        return float(side * np.angle(complex(*(box[0] - wrist[0])) / up))

    fingers = [box for row in ("MCP", "PIP", "DIP") for box in sorted(boxes[row], key=bearing)]
    return np.array([wrist, radius, ulna, *fingers])


def _weighted_means(known: Array, wanted: Array) -> Array:
    """Ridge weights that sum to one, and so hold however a hand is moved, turned or mirrored."""
    middle = known.mean(axis=1, keepdims=True)
    inputs = (known - middle).transpose(0, 2, 1).reshape(-1, known.shape[1])
    outputs = (wanted - middle).transpose(0, 2, 1).reshape(-1, wanted.shape[1])
    ridge = 2e-3 * np.eye(known.shape[1])
    weights = np.linalg.solve(inputs.T @ inputs + ridge, inputs.T @ outputs).T
    return np.asarray(weights + 1 / known.shape[1])
