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
from boneage.models.method import Learnt, Method
from boneage.models.methods import method_named
from boneage.models.model import load_learnt
from boneage.models.networks.storage import store_graph, store_weights
from boneage.models.torch_engine import TorchNetwork
from boneage.training.batches import Batches
from boneage.training.calibration import fit_calibration
from boneage.training.examples import Example, load_examples, readings_of
from boneage.training.lesson import Stage
from boneage.training.lessons import lesson_for
from boneage.training.loop import Plan, fit
from boneage.training.manifest import Case
from boneage.training.split import split_by_patient
from boneage.training.start import Start
from boneage.training.team import Team

_FINE_TUNING_SHARE = 0.2
_LICENCE = (
    "Non-commercial use only, as far as any network here learnt from the RSNA Pediatric Bone Age "
    "data set (Halabi et al., Radiology 2018;290(2):498-503), as the shipped ones did."
)


@dataclass(frozen=True)
class Recipe:
    """What is None comes from the preset. `changes` are to the method's settings."""

    method: str
    preset: str = "compact"
    epochs: int | None = None
    rate: float | None = None
    seed: int = 0
    start: str = "imagenet"
    locator: Path | None = None
    changes: Mapping[str, str] = field(default_factory=dict)


def train(
    cases: Sequence[Case],
    held_out: Sequence[Case] | None,
    out: Path,
    recipe: Recipe,
    team: Team,
    progress: Progress,
) -> Card | None:
    """Run again with the same arguments, it resumes. The team's leader writes the card, last."""
    start = Start.named(recipe.start, recipe.method, recipe.preset)
    method = method_named(recipe.method, recipe.preset, {**start.settings, **recipe.changes})
    start.check(method)
    check_unused(out)
    cases, held_out = split_by_patient(cases, held_out, recipe.seed)
    locator = _locator_files(recipe.locator, start)
    scratch, lesson = out / "unfinished", lesson_for(recipe.method)

    def examples_of(chosen: Sequence[Case], role: str) -> tuple[list[Example], str]:
        key = _fingerprint(chosen, checksum(locator[1]), method.hand_pixels)
        network = OnnxNetwork(StoredNetwork.parse(*locator), threads=1)
        cache = scratch / f"{key}.hands"
        if found := load_examples(chosen, network, method.hand_pixels, cache, progress):
            return found, key
        raise InputError(f"none of the {len(chosen)} {role} image(s) holds a usable hand")

    def review(module: nn.Module) -> str:
        learnt = Learnt({"age": TorchNetwork(module, team.device)})
        misses = [abs(r.months - label) for r, _, label in readings_of(method, learnt, validation)]
        return f"validation MAE {np.mean(misses):.2f} months"

    with team.leader_first():
        validation, _ = examples_of(held_out, "validation")
        examples, key = examples_of(cases, "training")
    if lesson.check and not start.fine_tunes:
        lesson.check(examples)
    stages = lesson.stages(method, recipe.preset == "paper", len(examples[team.rank :: team.size]))
    # All are dealt first, so that one with too few hands is refused before any is trained.
    dealt = [(_adjusted(each, recipe, start), *_share(each, examples, team)) for each in stages]
    networks, steps = {}, 0
    for stage, share, most in dealt:
        schedule = stage.schedule
        plan = Plan(
            identity=f"{key} {method!r} {start.name} {recipe.seed} {team.size}",
            steps=schedule.steps or math.ceil(schedule.epochs * max(1, most / schedule.batch)),
            schedule=schedule,
            seed=recipe.seed,
            team=team,
            checkpoint=scratch / f"{stage.network}.checkpoint",
            # The checkpoint is the leader's, and the others remember other hands.
            memory=stage.memory if team.leads else {},
        )
        progress.log(f"Training the network {stage.network}")
        networks[stage.network] = fit(
            partial(start.build, method, stage.network),
            Batches(stage, share, recipe.seed, plan.steps),
            stage.loss,
            plan,
            progress,
            review if method.network_names() == ["age"] and not lesson.finish else None,
        )
        steps += plan.steps
    if not team.leads:
        return None
    learnt = Learnt({name: TorchNetwork(each, team.device) for name, each in networks.items()})
    contents = dict(zip(network_files(LOCATOR), locator, strict=True))
    if lesson.finish:
        learnt = replace(learnt, arrays=lesson.finish(method, learnt, examples))
        contents[network_files(ARRAYS)[1]] = save(dict(learnt.arrays))
    for file, content in contents.items():
        (out / file).write_bytes(content)
    files = [*contents, *(store_weights(each, out, name) for name, each in networks.items())]
    # A paper's networks are for a GPU, and some are too large or too dynamic for ONNX.
    if recipe.preset == "compact":
        shown = _inputs_shown(method, learnt, validation)
        files += [store_graph(networks[name], each, out, name) for name, each in shown.items()]
    card = Card(
        method=recipe.method,
        preset=recipe.preset,
        version="",
        backbone=method.backbone,
        preprocessing=method.model_dump(mode="json", exclude={"backbone"}),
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
            "rate": stage.schedule.rate,
            "steps": steps,
            "seed": recipe.seed,
            "device": team.device,
            "processes": team.size,
        },
        scores={},
        licence=_LICENCE,
        checksums={file: checksum((out / file).read_bytes()) for file in files},
    )
    # Calibrated as it will be served: from the stored weights, in half precision.
    served = load_learnt(Bundle(out, card), ModelChoice(device=team.device))
    youngest = float(np.percentile([each.months for each in examples], 1))
    calibration = fit_calibration(readings_of(method, served, validation), youngest, {})
    version = version_of(card.checksums, calibration)
    card = card.model_copy(update={"calibration": calibration, "version": version})
    write_card(out, card)
    shutil.rmtree(scratch)
    return card


def _adjusted(stage: Stage, recipe: Recipe, start: Start) -> Stage:
    schedule = stage.schedule
    share = _FINE_TUNING_SHARE if start.fine_tunes else 1
    rate, steps = (
        recipe.rate or schedule.rate * share,
        schedule.steps and round(schedule.steps * share),
    )
    epochs = recipe.epochs or schedule.epochs
    return replace(stage, schedule=replace(schedule, epochs=epochs, rate=rate, steps=steps))


def _share(stage: Stage, examples: Sequence[Example], team: Team) -> tuple[list[Example], int]:
    """This process's examples, and the most that any has."""
    suited = list(filter(stage.suits, examples))
    if len(suited) < team.size:
        raise InputError(f"{len(suited)} hand(s) are too few to train the network {stage.network}")
    return suited[team.rank :: team.size], math.ceil(len(suited) / team.size)


def _inputs_shown(
    method: Method, learnt: Learnt, examples: Sequence[Example]
) -> dict[str, dict[str, Array]]:
    """What each network is given while the method reads a hand."""
    shown = {}

    def noting(name: str, /, **inputs: Array) -> dict[str, Array]:
        shown[name] = inputs
        return learnt.networks[name](**inputs)

    spies = {name: partial(noting, name) for name in learnt.networks}
    for each in examples:
        with suppress(NotAssessableError):
            method.read(replace(learnt, networks=spies), each.hand, each.sex)
            break
    return shown


def _locator_files(folder: Path | None, start: Start) -> list[bytes]:
    if folder:
        return [(folder / file).read_bytes() for file in network_files(LOCATOR)]
    return [*map((start.bundle or Bundle.chosen(ModelChoice())).file, network_files(LOCATOR))]


def _fingerprint(cases: Sequence[Case], *more: object) -> str:
    rows = [(each.image.name, each.image.stat().st_size, each.sex, each.months) for each in cases]
    return checksum(repr((rows, more)).encode())[:16]
