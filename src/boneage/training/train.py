"""Train an age network on a manifest, calibrate it, and write its bundle."""

import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from rich.progress import Progress
from torch import nn

from boneage.clinical.errors import InputError
from boneage.clinical.subject import Sex
from boneage.models.alignment import TILE_REGIONS
from boneage.models.bundle import (
    Bundle,
    Card,
    Preprocessing,
    StoredNetwork,
    check_unused,
    checksum,
    network_files,
    version_of,
    write_card,
)
from boneage.models.choice import ModelChoice
from boneage.models.engine import Network, OnnxNetwork
from boneage.models.methods import Reading, method_named
from boneage.models.networks.regional import RegionalNetwork
from boneage.models.networks.storage import restore_network, store_network
from boneage.models.torch_engine import TorchNetwork
from boneage.training import regional
from boneage.training.calibration import fit_calibration
from boneage.training.examples import Example, load_examples
from boneage.training.loop import Plan, fit
from boneage.training.manifest import Case

_BACKBONE = "resnet18"
_PREPROCESSING = Preprocessing(hand_pixels=215, tile_pixels=64)
_LEARNING_RATE = 1e-3
_FINE_TUNING_RATE = 2e-4
_WEIGHT_DECAY = 0.1
_MOST_HELD_OUT = 800
_LICENCE = (
    "Non-commercial use only, as far as any network here learnt from the RSNA Pediatric Bone Age "
    "data set (Halabi et al., Radiology 2018;290(2):498-503), as the shipped ones did."
)


@dataclass(frozen=True)
class Recipe:
    """`start` is `imagenet`, `random`, `shipped` or a bundle's folder."""

    method: str
    preset: str
    epochs: int
    seed: int
    device: str
    start: str
    locator: Path | None


def train(
    cases: Sequence[Case],
    held_out: Sequence[Case] | None,
    out: Path,
    recipe: Recipe,
    progress: Progress,
) -> Card:
    """Run again with the same arguments, it resumes. The card is written last."""
    _check(recipe, out)
    cases, held_out = _split(cases, held_out, recipe.seed)
    parent = _parent(recipe)
    settings = parent.card.preprocessing if parent else _PREPROCESSING
    backbone = parent.card.backbone if parent else _BACKBONE
    locator_folder = recipe.locator or (parent or Bundle.chosen(ModelChoice())).folder
    locator_files = [(locator_folder / file).read_bytes() for file in network_files("locator")]
    locator = OnnxNetwork(StoredNetwork.parse(*locator_files), threads=1)
    scratch = out / "unfinished"

    def examples_of(chosen: Sequence[Case], role: str) -> tuple[list[Example], str]:
        key = _fingerprint(chosen, checksum(locator_files[1]), settings)
        found = load_examples(chosen, locator, settings, scratch / f"{key}.hands", progress)
        if not found:
            raise InputError(f"none of the {len(chosen)} {role} image(s) holds a usable hand")
        return found, key

    def build() -> nn.Module:
        network = RegionalNetwork(backbone, pretrained=recipe.start == "imagenet")
        return restore_network(network, parent.network("age")) if parent else network

    def readings_of(network: Network) -> list[tuple[Reading, Sex, float]]:
        read = partial(method_named(recipe.method), network, settings)
        return [(read(each.hand, each.sex), each.sex, each.months) for each in validation]

    def review(module: nn.Module) -> str:
        readings = readings_of(TorchNetwork(module, recipe.device))
        misses = [abs(reading.months - label) for reading, _, label in readings]
        return f"validation MAE {np.mean(misses):.2f} months"

    (validation, _), (examples, key) = (
        examples_of(held_out, "validation"),
        examples_of(cases, "training"),
    )
    plan = Plan(
        identity=f"{key} {recipe.method} {recipe.start} {recipe.seed}",
        steps=math.ceil(recipe.epochs * len(examples) / regional.HANDS_PER_STEP),
        learning_rate=_FINE_TUNING_RATE if parent else _LEARNING_RATE,
        weight_decay=_WEIGHT_DECAY,
        seed=recipe.seed,
        device=recipe.device,
        checkpoint=scratch / "checkpoint.safetensors",
    )
    batch = partial(regional.draw_batch, examples, settings.tile_pixels, recipe.seed)
    _store(fit(build, batch, regional.regional_loss, plan, progress, review), settings, out)
    for file, content in zip(network_files("locator"), locator_files, strict=True):
        (out / file).write_bytes(content)
    # Calibrated as it will be served: in half precision, through ONNX Runtime.
    stored = StoredNetwork.parse(*((out / file).read_bytes() for file in network_files("age")))
    youngest = float(np.percentile([each.months for each in examples], 1))
    calibration = fit_calibration(readings_of(OnnxNetwork(stored)), youngest, {})
    files = (*network_files("locator"), *network_files("age"))
    checksums = {file: checksum((out / file).read_bytes()) for file in files}
    card = Card(
        method=recipe.method,
        preset=recipe.preset,
        version=version_of(checksums, calibration),
        backbone=backbone,
        preprocessing=settings,
        calibration=calibration,
        data={
            "training_hands": len(examples),
            "validation_hands": len(validation),
            "images_set_aside": len(cases) + len(held_out) - len(examples) - len(validation),
        },
        training={
            "start": f"model {parent.card.version}" if parent else recipe.start,
            "epochs": recipe.epochs,
            "steps": plan.steps,
            "seed": recipe.seed,
            "device": recipe.device,
        },
        scores={},
        licence=_LICENCE,
        checksums=checksums,
    )
    write_card(out, card)
    shutil.rmtree(scratch)
    return card


def _check(recipe: Recipe, out: Path) -> None:
    method_named(recipe.method)
    if recipe.preset != "compact":
        raise InputError(f"the method {recipe.method} has one preset, compact")
    check_unused(out)


def _split(
    cases: Sequence[Case], held_out: Sequence[Case] | None, seed: int
) -> tuple[Sequence[Case], Sequence[Case]]:
    """Without a validation manifest, a tenth of the cases stands in for one."""
    if held_out is not None:
        if both := {each.image.resolve() for each in cases} & {
            each.image.resolve() for each in held_out
        }:
            raise InputError(f"{min(both)} is listed for both training and validation")
        return cases, held_out
    if len(cases) < 2:
        raise InputError("training needs at least two images, since some are held out")
    count = min(math.ceil(len(cases) / 10), _MOST_HELD_OUT)
    shuffled = [cases[at] for at in np.random.default_rng(seed).permutation(len(cases))]
    return shuffled[count:], shuffled[:count]


def _parent(recipe: Recipe) -> Bundle | None:
    if recipe.start in ("imagenet", "random"):
        return None
    folder = None if recipe.start == "shipped" else Path(recipe.start)
    return Bundle.chosen(ModelChoice(recipe.method, folder))


def _fingerprint(cases: Sequence[Case], *more: object) -> str:
    rows = [(each.image.name, each.image.stat().st_size, each.sex, each.months) for each in cases]
    return checksum(repr((rows, more)).encode())[:16]


def _store(network: nn.Module, settings: Preprocessing, out: Path) -> None:
    count, size = len(TILE_REGIONS), settings.tile_pixels
    example = {
        "tiles": torch.zeros(1, count, size, size),
        "places": torch.arange(count)[None],
        "male": torch.zeros(1, dtype=torch.int64),
    }
    store_network(network, example, out, "age")
