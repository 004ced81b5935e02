"""Training pictures for the locator: first looks, second looks, cut-off hands and no hands."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from boneage.clinical.anatomy import REGIONS
from boneage.models.augment import log_uniform, skew, vary_exposure
from boneage.models.geometry import (
    Array,
    View,
    edge_level,
    hand_length,
    invert,
    render,
    transform,
    upright_view,
    without_hand,
)
from boneage.models.locator import SIZE, even_contrast

Sample = dict[str, Array]


@dataclass(frozen=True)
class LabelledHand:
    """Points and box sizes in the image's pixels. An unknown size is NaN."""

    image: Array
    points: Array
    sizes: Array


def draw_sample(
    hands: Sequence[LabelledHand], others: Sequence[Array], rng: np.random.Generator
) -> Sample:
    hand = hands[int(rng.integers(len(hands)))]
    choice = rng.random()
    if choice < 0.11:
        return _no_hand(others[int(rng.integers(len(others)))], rng)
    if choice < 0.135:
        # Markers and a forearm alone, lest "hand" come to mean "from this hospital".
        return _no_hand(without_hand(hand.image, hand.points, rng.uniform(5, 40)), rng)
    return _hand(hand, rng, first_look=choice < 0.62)


def _hand(hand: LabelledHand, rng: np.random.Generator, *, first_look: bool) -> Sample:
    image = vary_exposure(hand.image, rng)
    visible = np.ones(len(REGIONS), bool)
    if rng.random() < 0.25:
        visible = _collimate(image, hand.points, rng)
    upright = upright_view(hand.points)
    if first_look:
        side = upright.side * log_uniform(rng, 0.85, 4.0 if rng.random() < 0.3 else 1.8)
        shift = rng.uniform(-1, 1, 2) * (side - 0.75 * upright.side) * 0.4
        angle = rng.uniform(-np.pi, np.pi) if rng.random() < 0.75 else rng.normal(0, 0.2)
        view = View(upright.centre + shift, side, angle, rng.random() < 0.5)
    else:
        view = View(
            upright.centre + rng.normal(0, 0.035, 2) * upright.side,
            upright.side * np.exp(rng.normal(0, 0.08)),
            upright.angle + rng.normal(0, 0.13),
            upright.mirrored != (rng.random() < 0.1),
        )
    matrix = skew(view.matrix(SIZE), SIZE, 0.06, rng)
    inverted = rng.random() < (0.3 if first_look else 0.15)
    points = transform(invert(matrix), hand.points)
    return _sample(
        _picture(image, matrix, rng, inverted=inverted),
        points=points,
        log_sizes=np.log(hand.sizes / hand_length(hand.points)),
        visible=visible,
        verdict=np.array([1, inverted]),
    )


def _no_hand(image: Array, rng: np.random.Generator) -> Sample:
    side = max(image.shape) * log_uniform(rng, 0.35, 1.4)
    centre = np.array(image.shape[::-1]) * (0.5 + rng.normal(0, 0.1, 2))
    view = View(centre, side, rng.uniform(-np.pi, np.pi), rng.random() < 0.5)
    matrix = skew(view.matrix(SIZE), SIZE, 0.06, rng)
    unknown = np.full((len(REGIONS), 2), np.nan)
    return _sample(
        _picture(vary_exposure(image, rng), matrix, rng, inverted=rng.random() < 0.3),
        points=unknown,
        log_sizes=unknown,
        visible=np.zeros(len(REGIONS)),
        verdict=np.zeros(2),
    )


def _sample(picture: Array, **targets: Array) -> Sample:
    return {name: each.astype(np.float32) for name, each in {"picture": picture, **targets}.items()}


def _picture(image: Array, matrix: Array, rng: np.random.Generator, *, inverted: bool) -> Array:
    fill = edge_level(image) if rng.random() < 0.7 else rng.choice([0, 1, rng.random()])
    picture = even_contrast(render(image, matrix, SIZE, float(fill)))[None]
    return -picture if inverted else picture


def _collimate(image: Array, points: Array, rng: np.random.Generator) -> Array:
    """Blank what lies past a line near or through the hand, and say which regions are left."""
    angle = upright_view(points).angle + rng.choice(4, p=[0.15, 0.35, 0.15, 0.35]) * np.pi / 2
    angle += rng.normal(0, 0.15)
    outward = np.array([np.cos(angle), np.sin(angle)])
    reach = points @ outward
    limit = reach.max() + rng.uniform(-0.3, 0.15) * hand_length(points)
    down, across = np.ogrid[: image.shape[0], : image.shape[1]]
    level = edge_level(image) if rng.random() < 0.6 else rng.choice([0, 1, rng.random()])
    image[across * outward[0] + down * outward[1] > limit] = level
    return np.asarray(reach < limit)
