"""Train the locator on boxes drawn on RSNA hands, and on radiographs of other body parts."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rich.progress import Progress

from boneage.imaging.pixels import renderings
from boneage.imaging.reading import read_file
from boneage.models.bundle import LOCATOR
from boneage.models.geometry import Array
from boneage.models.locator import SIZE
from boneage.models.networks.locator import LocatorNetwork
from boneage.models.networks.storage import store_graph, store_weights
from boneage.models.schedule import Schedule
from boneage.training.distributed import Process
from boneage.training.locator_loss import locator_loss
from boneage.training.locator_samples import LabelledHand, draw_sample
from boneage.training.loop import Run, fit
from boneage.training.manifest import Case
from boneage.training.region_labels import read_region_labels

_PICTURES_PER_STEP = 16
# Few of the labelled hands are this young, so each is shown more often.
_YOUNG_MONTHS, _YOUNG_REPEATS = 60, 5


def labelled_hands(cases: Sequence[Case], regions: Path) -> list[LabelledHand]:
    by_id = {case.id: case for case in cases}
    hands = []
    labels = read_region_labels(regions / "bones.csv", regions / "joints.csv", set(by_id))
    for name, label in labels.items():
        image = _image(by_id[name].image)
        extent = np.array(image.shape[::-1])
        hand = LabelledHand(image, label.centres * extent - 0.5, label.sizes * extent)
        hands += [hand] * (_YOUNG_REPEATS if by_id[name].months < _YOUNG_MONTHS else 1)
    return hands


def other_body_parts(table: Path) -> list[Array]:
    """The images of the table's `train` split."""
    with table.open(newline="", encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "train"]
    return [_image(table.parent / row["image"]) for row in rows]


def train_locator(
    hands: Sequence[LabelledHand],
    others: Sequence[Array],
    out: Path,
    *,
    steps: int,
    seed: int,
    device: str,
    pretrained: bool,
    progress: Progress,
) -> None:
    def sample(number: int) -> dict[str, Array]:
        return draw_sample(hands, others, np.random.default_rng([seed, number]))

    run = Run(
        identity=f"locator {len(hands)} {len(others)} {seed} {pretrained}",
        steps=steps,
        batch=_PICTURES_PER_STEP,
        schedule=Schedule(epochs=1, rate=2e-3, optimiser="adamw", weight_decay=0.05),
        seed=seed,
        process=Process(device),
        checkpoint=out / "checkpoint.pt",
    )
    network = fit(
        lambda: LocatorNetwork(pretrained=pretrained), sample, locator_loss, run, progress
    )
    store_weights(network, out, LOCATOR)
    store_graph(network, {"pictures": np.zeros((1, 1, SIZE, SIZE), np.float32)}, out, LOCATOR)
    run.checkpoint.unlink()


def _image(path: Path) -> Array:
    return next(renderings(read_file(path))).pixels
