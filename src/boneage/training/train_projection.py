"""Fit the projection classifier to real films, and to children's hands with drawn faults.

The real obliques and casts are few, mostly of adults, and from one hospital. That hospital's PA
hands and other body parts stand against them, and so do children's hands with and without a cast.
"""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import torch
from rich.progress import Progress
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.preprocessing import StandardScaler

from boneage.errors import InputError
from boneage.imaging.pixels import renderings
from boneage.imaging.reading import read_file
from boneage.models.alignment import align
from boneage.models.augment import vary_exposure
from boneage.models.bundle import LOCATOR, Bundle
from boneage.models.choice import ModelChoice
from boneage.models.engine import Network, OnnxNetwork
from boneage.models.geometry import Array, upright_view
from boneage.models.locator import Hand, first_views, search
from boneage.models.networks.projection import ProjectionNetwork
from boneage.models.networks.storage import store_graph, store_weights
from boneage.models.projection import CLASSES, NAME, SIZE, film_picture, hand_picture
from boneage.models.torch_engine import TorchNetwork
from boneage.training.manifest import Case
from boneage.training.synthetic_cast import with_cast

_CLASS_OF_VIEW = {"PA": "pa", "oblique": "turned", "lateral": "turned", "cast": "cast"}
_HAND_PIXELS = 215
_PICTURES_PER_FILM = 16
_REGULARISATION = 0.01
_FOLDS = 10


@dataclass(frozen=True)
class Sample:
    """All the samples of one `source` stay in one fold. A `plain` one is a real film as it is."""

    picture: Array
    label: str
    source: str
    plain: bool = False


def samples_of(
    cases: Sequence[Case], films: Path, not_hands: Iterable[Array], hands: int, seed: int
) -> Iterator[Sample]:
    """`films` is a table of `image` and `view`."""
    rng = np.random.default_rng(seed)
    locator = OnnxNetwork(Bundle.chosen(ModelChoice()).network(LOCATOR))
    with films.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        if row.get("view") not in _CLASS_OF_VIEW:
            raise InputError(f"each view in {films} must be one of: {', '.join(_CLASS_OF_VIEW)}")
        image, label = _image(films.parent / row["image"]), _CLASS_OF_VIEW[row["view"]]
        yield Sample(film_picture(image), label, row["image"], plain=True)
        for picture in _film_pictures(image, label, locator, rng):
            yield Sample(picture, label, row["image"])
    for at in rng.permutation(len(cases))[:hands].tolist():
        for picture, label in _child_pictures(_image(cases[at].image), locator, rng):
            yield Sample(picture, label, cases[at].id)
    for number, image in enumerate(not_hands):
        yield Sample(_varied_film(image, rng), "no_hand", f"other {number}")
        if number % 8 == 0:
            yield Sample(film_picture(_blotches(rng)), "no_hand", f"blotches {number}")


def train_projection(
    samples: Iterable[Sample], out: Path, progress: Progress, *, pretrained: bool = True
) -> dict[tuple[str, str], int]:
    """Write the network, and count the real films by their label and their out-of-fold class."""
    network = ProjectionNetwork(pretrained=pretrained)
    extract = TorchNetwork(network, "cpu")
    rows, kept = [], []
    for sample in progress.track(samples, description="Extracting features"):
        rows.append(extract(pictures=sample.picture[None, None])["features"][0])
        kept.append(replace(sample, picture=np.empty(0)))
    scaler = StandardScaler().fit(rows)
    features = scaler.transform(rows)
    labels = np.array([CLASSES.index(each.label) for each in kept])
    head = LogisticRegression(C=_REGULARISATION, max_iter=1000).fit(features, labels)
    state = {
        "standardise.running_mean": scaler.mean_,
        "standardise.running_var": scaler.var_,
        "head.weight": head.coef_,
        "head.bias": head.intercept_,
    }
    network.load_state_dict({key: torch.tensor(each) for key, each in state.items()}, strict=False)
    store_weights(network, out, NAME)
    store_graph(network, {"pictures": np.zeros((1, 1, SIZE, SIZE), np.float32)}, out, NAME)
    sources = [each.source for each in kept]
    unseen = cross_val_predict(head, features, labels, groups=sources, cv=GroupKFold(_FOLDS))
    pairs = zip(kept, unseen, strict=True)
    return Counter((each.label, CLASSES[found]) for each, found in pairs if each.plain)


def _film_pictures(
    image: Array, label: str, locator: Network, rng: np.random.Generator
) -> Iterator[Array]:
    # A wide film may hold an oblique view beside its PA one.
    is_mixed = label == "pa" and image.shape[1] > image.shape[0]
    hand = None if is_mixed else search(image, locator, first_views(image))
    for number in range(_PICTURES_PER_FILM):
        if hand and number % 2:
            yield _varied_hand(image, hand, rng)
        else:
            yield _varied_film(image, rng)


def _child_pictures(
    image: Array, locator: Network, rng: np.random.Generator
) -> Iterator[tuple[Array, str]]:
    hand = search(image, locator, first_views(image)[:1])
    if hand is None or hand.inverted:
        return
    yield _varied_hand(image, hand, rng), "pa"
    choice = rng.random()
    if choice < 0.5:
        yield _varied_hand(with_cast(image, hand.points, rng), hand, rng), "cast"
    elif choice < 0.6:
        yield _varied_film(with_cast(image, hand.points, rng), rng), "cast"
    elif choice < 0.8:
        yield _varied_film(image, rng), "pa"
    elif choice < 0.9:
        # A hand that is cut off is still PA, and has a reason of its own.
        cut = int(hand.points[:, 1].mean() + rng.choice([-0.25, 0.3]) * np.ptp(hand.points[:, 1]))
        yield (
            _varied_film(image[cut:] if cut < hand.points[:, 1].mean() else image[:cut], rng),
            "pa",
        )
    elif abs(upright_view(hand.points).angle) < 0.3:
        # Turned about its long axis by 45 to 65 degrees, a flat hand is this much narrower.
        narrowed = cv2.resize(image, None, fx=rng.uniform(0.42, 0.7), fy=1)
        yield _varied_film(narrowed, rng), "turned"


def _varied_hand(image: Array, hand: Hand, rng: np.random.Generator) -> Array:
    points = hand.points + rng.normal(0, 0.008, hand.points.shape) * np.ptp(hand.points)
    return hand_picture(
        align(vary_exposure(image, rng), replace(hand, points=points), _HAND_PIXELS)
    )


def _varied_film(image: Array, rng: np.random.Generator) -> Array:
    top, bottom, left, right = (rng.uniform(0, 0.1, 4) * np.repeat(image.shape, 2)).astype(int)
    cropped = image[top : image.shape[0] - bottom, left : image.shape[1] - right]
    turned = np.rot90(cropped, rng.choice(4, p=[0.7, 0.1, 0.1, 0.1]))
    mirrored = np.ascontiguousarray(turned[:, :: rng.choice([-1, 1])])
    return film_picture(vary_exposure(mirrored, rng))


def _blotches(rng: np.random.Generator) -> Array:
    """An image that is no radiograph at all."""
    cells = rng.random((2 ** rng.integers(2, 9, 2)).tolist(), np.float32)
    return np.asarray(cv2.resize(cells, (300, 400), interpolation=cv2.INTER_CUBIC))


def _image(path: Path) -> Array:
    return np.asarray(next(renderings(read_file(path))).pixels, np.float32)
