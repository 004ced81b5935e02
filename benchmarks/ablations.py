"""Take each paper's central idea out of its shipped model, and score what is left on val.csv.

Usage: python benchmarks/ablations.py DATA, the folder that docs/development.md describes.
No network is trained again. Where an arm needs a head, it is an SVR on the frozen features.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import nn

from boneage.errors import NotAssessableError
from boneage.imaging.pixels import renderings
from boneage.imaging.reading import read_file
from boneage.models.bundle import Bundle
from boneage.models.choice import ModelChoice
from boneage.models.geometry import Array, View
from boneage.models.method import identity, is_male
from boneage.models.methods import method_of
from boneage.models.methods.four_region.method import NAMES
from boneage.models.methods.maal.method import located_box, raw_view
from boneage.models.methods.maal.recipe import loosened
from boneage.models.methods.rbfcl.fitting import fit_components, fit_regressor
from boneage.models.methods.rbfcl.method import PLACES
from boneage.models.methods.rbfcl.regressors import components, predict
from boneage.models.model import load_model
from boneage.models.networks.storage import restore_network
from boneage.models.recipe import Example
from boneage.training.manifest import read_manifest

FITTED_HANDS = 1500
Hands = Sequence[Example]
# What is left out, and each validation hand's age with it and without.
Arms = Iterator[tuple[str, Array, Array]]


@cache
def network_of(name: str, **changes: object) -> nn.Module:
    bundle = Bundle.chosen(ModelChoice(name))
    network = method_of(bundle.card).model_copy(update=changes).build("age", pretrained=False)
    return restore_network(network, bundle.arrays("age")).eval()


def run(network: nn.Module, inputs: dict[str, Array]) -> object:
    return network(**{name: torch.tensor(each[None]) for name, each in inputs.items()})


def input_of(layer: str, name: str, hands: Hands) -> Array:
    """What a layer of the age network is given for each hand."""
    method, network, seen = load_model(ModelChoice(name)).method, network_of(name), []
    with network.get_submodule(layer).register_forward_pre_hook(lambda _, x: seen.append(x[0][0])):
        for each in hands:
            run(network, method.inputs(each.hand, each.sex, identity))
    return torch.stack(seen).numpy()


def by_new_head(features: Array, fitted: Hands, val: Hands) -> Array:
    """`features` has the rows of the one, and then those of the other."""
    count, male = len(fitted), np.array([is_male(each.sex) for each in (*fitted, *val)])
    arrays = fit_components(features[:count])
    points = components(arrays, features, male)
    arrays |= fit_regressor("svr", points[:count], np.array([each.months for each in fitted]))
    return np.array([predict("svr", arrays, each) for each in points[count:]])


def overlap(one: Array, other: Array) -> float:
    """The mean IoU of boxes."""
    low, high = np.maximum(one, other)[:, :2], np.minimum(one, other)[:, 2:]
    shared = (high - low).clip(0).prod(axis=1)
    areas = sum((each[..., 2:] - each[..., :2]).prod(axis=-1) for each in (one, other))
    return float(np.mean(shared / (areas - shared)))


def maal(fitted: Hands, val: Hands) -> Arms:
    method, rng = load_model(ModelChoice("maal")).method, np.random.default_rng(0)

    def seen(network: nn.Module, views: list[View]) -> tuple[Array, Array]:
        pairs = zip(val, views, strict=True)
        found = [run(network, method.inputs(e.hand, e.sex, lambda _, v=v: v)) for e, v in pairs]
        logits, boxes = (torch.cat([getattr(each, n) for each in found]) for n in ("hand", "crop"))
        return logits.softmax(-1).numpy() @ np.arange(241), boxes.numpy()

    framings: dict[str, Callable[[View], View]] = {
        "as served": identity,
        "loosely framed": lambda view: loosened(view, rng),
    }
    for framing, frame in framings.items():
        views = [frame(raw_view(each.hand)) for each in val]
        months, boxes = seen(network_of("maal"), views)
        located = np.array([located_box(e.hand, view) for e, view in zip(val, views, strict=True)])
        ours, fixed = overlap(boxes, located), overlap(located.mean(axis=0), located)
        print(
            f"maal, {framing}: IoU {ours:.2f} with the locator's box; a fixed box has {fixed:.2f}"
        )
        whole, _ = seen(network_of("maal", least_crop=1.0), views)
        yield f"the crop by the class map, {framing}", months, whole


def unet_transformer(fitted: Hands, val: Hands) -> Arms:
    hands, network = [*fitted, *val], network_of("unet-transformer")
    sexes = network.sex.weight.detach().numpy()[[int(is_male(each.sex)) for each in hands]]
    joint = input_of("hidden", "unet-transformer", hands) - sexes
    whole = joint[:, -network.trunk.channels :]
    yield "the 13 bones", by_new_head(joint, fitted, val), by_new_head(whole, fitted, val)


def rbfcl(fitted: Hands, val: Hands) -> Arms:
    model = load_model(ModelChoice("rbfcl"))
    read = model.method.extract_features
    every = np.array([read(model.weights, each.hand, each.sex)[0] for each in (*fitted, *val)])
    by_place = every.reshape(len(every), -1, len(PLACES), model.method.features)
    whole = by_place[:, :, -1].reshape(len(every), -1)
    yield "the five regions", by_new_head(every, fitted, val), by_new_head(whole, fitted, val)


def mscs(fitted: Hands, val: Hands) -> Arms:
    model = load_model(ModelChoice("mscs"))
    staged = np.array([model.method.read(model.weights, e.hand, e.sex).months for e in val])
    yield "the stages", staged, by_new_head(input_of("head", "mscs", [*fitted, *val]), fitted, val)


def four_region(fitted: Hands, val: Hands) -> Arms:
    model = load_model(ModelChoice("four-region"))
    found = [model.method.read(model.weights, each.hand, each.sex) for each in val]
    alone = np.array([[area.months for area in each.areas] for each in found]).T
    best = np.argmin([errors(each, val).mean() for each in alone])
    yield (
        f"all regions but the best, {NAMES[best]}",
        np.array([e.months for e in found]),
        alone[best],
    )


def errors(months: Array, val: Hands) -> Array:
    """Absolute, after an offset for each sex."""
    misses = months - [each.months for each in val]
    male = np.array([each.sex == "M" for each in val])
    return np.abs(misses - np.where(male, misses[male].mean(), misses[~male].mean()))


def report(ablation: Callable[[Hands, Hands], Arms], fitted: Hands, val: Hands) -> None:
    with torch.no_grad():
        for idea, *arms in ablation(fitted, val):
            having, lacking = (errors(each, val) for each in arms)
            draws = np.random.default_rng(0).choice(lacking - having, (2000, len(val))).mean(axis=1)
            low, high = np.percentile(draws, (2.5, 97.5))
            figures = f"{having.mean():.2f} | {lacking.mean():.2f} | {low:+.2f} to {high:+.2f}"
            print(f"| {ablation.__name__} | {idea} | {figures} |", flush=True)


def hands_of(manifest: Path, most: int | None = None) -> Hands:
    model, hands = load_model(ModelChoice()), []
    for case in read_manifest(manifest)[:most]:
        with suppress(NotAssessableError):
            _, prepared = model.prepare(renderings(read_file(case.image)))
            hands.append(Example(prepared.aligned, case.sex, case.months))
    return hands


if __name__ == "__main__":
    folder = Path(sys.argv[1], "rsna")
    sets = hands_of(folder / "train.csv", FITTED_HANDS), hands_of(folder / "val.csv")
    for each in (maal, unet_transformer, rbfcl, mscs, four_region):
        report(each, *sets)
