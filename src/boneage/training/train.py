"""Train a method on labelled images, calibrate it, and write its bundle."""

import math
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
from rich.progress import Progress
from safetensors.numpy import save
from torch import nn

from boneage.clinical.subject import SEXES
from boneage.errors import InputError, NotAssessableError
from boneage.models.bundle import (
    ARRAYS,
    LOCATOR,
    Bundle,
    Calibration,
    Card,
    StoredNetwork,
    check_unused,
    checksum,
    network_files,
    version_of,
    write_card,
)
from boneage.models.choice import ModelChoice
from boneage.models.engine import OnnxNetwork
from boneage.models.geometry import Array
from boneage.models.method import Method, Weights
from boneage.models.methods import method_named, recipe_for
from boneage.models.model import load_weights
from boneage.models.networks.storage import store_graph, store_weights
from boneage.models.preprocessing import Preprocessor
from boneage.models.projection import load_classifier
from boneage.models.recipe import Example, Stage
from boneage.models.torch_engine import TorchNetwork
from boneage.training.calibration import fit_calibration
from boneage.training.distributed import Process
from boneage.training.examples import load_examples, predictions_of
from boneage.training.initial_weights import InitialWeights
from boneage.training.label_check import check_labels
from boneage.training.loop import Run, fit
from boneage.training.manifest import Case
from boneage.training.samples import StageSamples
from boneage.training.split import split_by_patient

_FINE_TUNING_SHARE = 0.2
_LICENCE = (
    "Non-commercial use only, as far as any network here was trained on the RSNA Pediatric Bone "
    "Age data set (Halabi et al., Radiology 2018;290(2):498-503), as the shipped ones were."
)


@dataclass(frozen=True)
class Options:
    """What is None comes from the preset. `changes` are to the method's settings."""

    method: str
    preset: str = "compact"
    epochs: int | None = None
    rate: float | None = None
    seed: int = 0
    start: str = "imagenet"
    locator: Path | None = None
    changes: Mapping[str, str] = field(default_factory=dict)
    batch: int | None = None


def train(
    cases: Sequence[Case],
    held_out: Sequence[Case] | None,
    out: Path,
    options: Options,
    process: Process,
    progress: Progress,
) -> Card | None:
    """Run again with the same arguments, it resumes. The main process writes the card, last."""
    start = InitialWeights.named(options.start, options.method, options.preset)
    method = _method_to_train(options, start)
    start.check(method)
    check_unused(out)
    check_labels(cases)
    check_labels(held_out or ())
    cases, held_out = split_by_patient(cases, held_out, options.seed)
    locator = _locator_files(options.locator, start)
    scratch, recipe = out / "unfinished", recipe_for(options.method)

    def examples_of(chosen: Sequence[Case], role: str) -> tuple[list[Example], str]:
        key = _fingerprint(chosen, checksum(locator[1]), method.hand_pixels)
        network = OnnxNetwork(StoredNetwork.parse(*locator), threads=1)
        preprocess = Preprocessor(network, load_classifier(1), method.hand_pixels)
        found = load_examples(chosen, preprocess, scratch / key, progress)
        if found:
            return found, key
        raise InputError(f"none of the {len(chosen)} {role} image(s) holds a usable hand")

    def validate(module: nn.Module) -> str:
        weights = Weights({"age": TorchNetwork(module, process.device)})
        misses = [
            abs(r.months - label) for r, _, label in predictions_of(method, weights, validation)
        ]
        return f"validation MAE {np.mean(misses):.2f} months"

    with process.main_first():
        validation, _ = examples_of(held_out, "validation")
        examples, key = examples_of(cases, "training")
    if recipe.check and not start.fine_tunes:
        recipe.check(examples)
    stages = recipe.stages(
        method, options.preset == "paper", len(examples[process.rank :: process.world_size])
    )
    # All are planned first, so that one with too few hands is refused before any is trained.
    planned = [
        (_adjusted(each, options, start), *_share(each, examples, process)) for each in stages
    ]
    networks, steps = {}, 0
    for stage, share, most in planned:
        schedule = stage.schedule
        run = Run(
            identity=f"{key} {method!r} {start.name} {options.seed} {process.world_size}"
            # A sample's number is its step times the batch.
            + (f" {options.batch}" if options.batch else ""),
            steps=schedule.steps or math.ceil(schedule.epochs * max(1, most / schedule.batch)),
            batch=min(schedule.batch, max(len(share), 2)),
            schedule=schedule,
            seed=options.seed,
            process=process,
            checkpoint=scratch / f"{stage.network}.pt",
            # The checkpoint is the main process's, and the others remember other hands.
            memory=stage.memory if process.is_main else {},
        )
        progress.log(f"Training the network {stage.network}")
        networks[stage.network] = fit(
            partial(start.build, method, stage.network),
            StageSamples(stage, share, options.seed, process.rank),
            stage.loss,
            run,
            progress,
            validate if method.network_names() == ["age"] and not recipe.finish else None,
        )
        steps += run.steps
    if not process.is_main:
        return None
    weights = Weights({name: TorchNetwork(each, process.device) for name, each in networks.items()})
    contents = dict(zip(network_files(LOCATOR), locator, strict=True))
    if recipe.finish:
        weights = replace(weights, arrays=recipe.finish(method, weights, examples))
        contents[network_files(ARRAYS)[1]] = save(dict(weights.arrays))
    for file, content in contents.items():
        (out / file).write_bytes(content)
    files = [*contents, *(store_weights(each, out, name) for name, each in networks.items())]
    # A paper's networks are for a GPU, and some are too large or too dynamic for ONNX.
    if options.preset == "compact":
        shown = _example_inputs(method, weights, validation)
        files += [store_graph(networks[name], each, out, name) for name, each in shown.items()]
    card = Card(
        method=options.method,
        preset=options.preset,
        version="",
        backbone=method.backbone,
        preprocessing=method.model_dump(mode="json", exclude={"backbone", *method.RETIRED}),
        calibration=Calibration(offsets_months={}, spread_factor=0, youngest_months=0),
        sexes=tuple(sex for sex in SEXES if sex in {each.sex for each in examples} | start.sexes),
        data={
            "training_hands": len(examples),
            "validation_hands": len(validation),
            "images_set_aside": len(cases) + len(held_out) - len(examples) - len(validation),
        },
        training={
            "start": start.name,
            "epochs": stage.schedule.epochs,
            "batch": run.batch,
            "rate": stage.schedule.rate,
            "steps": steps,
            "seed": options.seed,
            "device": process.device,
            "processes": process.world_size,
            "earlier": start.history,
        },
        scores={},
        licence=_LICENCE,
        checksums={file: checksum((out / file).read_bytes()) for file in files},
    )
    # Calibrated as it will be served: from the stored weights, in half precision.
    served = load_weights(Bundle(out, card), ModelChoice(device=process.device))
    youngest = float(np.percentile([each.months for each in examples], 1))
    calibration = fit_calibration(predictions_of(method, served, validation), youngest, {})
    version = version_of(card.checksums, calibration)
    card = card.model_copy(update={"calibration": calibration, "version": version})
    write_card(out, card)
    shutil.rmtree(scratch)
    return card


def _method_to_train(options: Options, start: InitialWeights) -> Method:
    preset = method_named(options.method, options.preset)
    retired, settings = preset.RETIRED, start.settings_for(preset)
    inherited = {key: each for key, each in settings.items() if key not in retired}
    method = method_named(options.method, options.preset, {**inherited, **options.changes})
    for key in sorted(retired):
        if getattr(method, key):
            raise InputError(f"{key} gave no gain, and can no longer be trained; leave it out")
    return method


def _adjusted(stage: Stage, options: Options, start: InitialWeights) -> Stage:
    schedule = stage.schedule
    share = _FINE_TUNING_SHARE if start.fine_tunes else 1
    schedule = replace(schedule, rate=options.rate or schedule.rate * share)
    if schedule.steps:
        return replace(stage, schedule=replace(schedule, steps=round(schedule.steps * share)))
    epochs, batch = options.epochs or schedule.epochs, options.batch or schedule.batch
    return replace(stage, schedule=replace(schedule, epochs=epochs, batch=batch))


def _share(
    stage: Stage, examples: Sequence[Example], process: Process
) -> tuple[list[Example], int]:
    """This process's examples, and the most that any has."""
    accepted = list(filter(stage.accepts, examples))
    if len(accepted) < process.world_size:
        raise InputError(
            f"{len(accepted)} hand(s) are too few to train the network {stage.network}"
        )
    return accepted[process.rank :: process.world_size], math.ceil(
        len(accepted) / process.world_size
    )


def _example_inputs(
    method: Method, weights: Weights, examples: Sequence[Example]
) -> dict[str, dict[str, Array]]:
    """What each network is given while the method reads a hand."""
    shown = {}

    def recording(name: str, /, **inputs: Array) -> dict[str, Array]:
        shown[name] = inputs
        return weights.networks[name](**inputs)

    recorders = {name: partial(recording, name) for name in weights.networks}
    for each in examples:
        with suppress(NotAssessableError):
            method.read(replace(weights, networks=recorders), each.hand, each.sex)
            break
    return shown


def _locator_files(folder: Path | None, start: InitialWeights) -> list[bytes]:
    if folder:
        return [(folder / file).read_bytes() for file in network_files(LOCATOR)]
    return [*map((start.bundle or Bundle.chosen(ModelChoice())).file, network_files(LOCATOR))]


def _fingerprint(cases: Sequence[Case], *more: object) -> str:
    rows = [(each.image.name, each.image.stat().st_size, each.sex, each.months) for each in cases]
    return checksum(repr((rows, more)).encode())[:16]
