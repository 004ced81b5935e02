"""Write a model as a MONAI bundle, and the two components that its configuration names.

The networks are the bundle's own. Reading, locating and aligning stay in this package.
"""

import json
from importlib.metadata import version
from pathlib import Path

import torch
from torch import nn

from boneage.clinical.subject import Subject
from boneage.errors import InputError
from boneage.imaging.reading import read_file
from boneage.models.bundle import ARRAYS, LOCATOR, Bundle, Card, network_files, write_card
from boneage.models.choice import ModelChoice
from boneage.models.methods import method_of
from boneage.models.model import Model
from boneage.models.torch_engine import TorchNetwork, restored, untrained
from boneage.pipeline import assess_image

_INFERENCE = {
    "bundle_root": ".",
    "image": None,
    "sex": None,
    "device": "cpu",
    "models": "$@bundle_root + '/models'",
    "network_def": {"_target_": f"{__name__}.Networks", "folder": "@models"},
    "weights": "$torch.load(@models + '/model.pt', weights_only=True)",
    "assessor": {
        "_target_": f"{__name__}.Assessor",
        "folder": "@models",
        "networks": "@network_def",
        "device": "@device",
    },
    "initialize": ["$@network_def.load_state_dict(@weights)"],
    "run": ["$print(@assessor(@image, @sex))"],
}
_README = """# Bone age: {card.method} {card.version}

Greulich-Pyle bone age from a PA radiograph of a child's hand. This is no certified medical device.
It needs the package `boneage[torch]`, which finds and aligns the hand. From this folder:

    python -m monai.bundle run --config_file configs/inference.json --image hand.dcm --sex F

The last line of output is the record of `boneage assess --json`. `models/card.json` has the
model's data and scores.
"""


class Networks(nn.ModuleDict):
    """The locator and the method's networks, as the card in `folder` describes them."""

    def __init__(self, folder: str) -> None:
        card = Bundle.open(Path(folder)).card
        super().__init__({name: untrained(card, name) for name in _network_names(card)})


class Assessor:
    def __init__(self, folder: str, networks: Networks, device: str) -> None:
        choice = ModelChoice(folder=Path(folder), device=device)
        runners = {name: TorchNetwork(each, device) for name, each in networks.items()}
        self._model = Model(choice, runners)

    def __call__(self, image: str | None, sex: str | None) -> str:
        """The record, as JSON. Without a sex, the DICOM header's counts."""
        if image is None:
            raise InputError("name a radiograph with --image FILE")
        given = Subject.parse(sex, None, None, None)
        content = assess_image(read_file(Path(str(image))), self._model, given)
        return json.dumps(content.assessment.as_dict() | {"source": str(image)})


def export(bundle: Bundle, out: Path) -> None:
    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out} is not empty; choose another --out")
    card = bundle.card
    networks = nn.ModuleDict({name: restored(bundle, name) for name in _network_names(card)})
    for folder in ("configs", "docs", "models"):
        (out / folder).mkdir(parents=True)
    torch.save(networks.state_dict(), out / "models" / "model.pt")
    write_card(out / "models", card)
    if bundle.has_arrays:
        _, arrays = network_files(ARRAYS)
        (out / "models" / arrays).write_bytes(bundle.file(arrays))
    texts = {
        "configs/inference.json": json.dumps(_INFERENCE, indent=2) + "\n",
        "configs/metadata.json": json.dumps(_metadata(card), indent=2) + "\n",
        "docs/README.md": _README.format(card=card),
        "LICENSE": card.licence + "\n",
    }
    for name, text in texts.items():
        (out / name).write_text(text, encoding="utf-8")


def _network_names(card: Card) -> list[str]:
    return [LOCATOR, *method_of(card).network_names()]


def _metadata(card: Card) -> dict[str, object]:
    radiograph = {
        "type": "image",
        "format": "magnitude",
        "modality": "x-ray",
        "num_channels": 1,
        "spatial_shape": ["*", "*"],
        "dtype": "float32",
        "value_range": [],
        "is_patch_data": False,
        "channel_def": {"0": "a PA radiograph of a hand"},
    }
    age = {
        "type": "tuples",
        "format": "regression",
        "num_channels": 1,
        "spatial_shape": [],
        "dtype": "float32",
        "value_range": [0, 228],
        "is_patch_data": False,
        "channel_def": {"0": "bone age in months"},
    }
    return {
        "name": f"boneage {card.method}",
        "version": card.version,
        "monai_version": version("monai"),
        "pytorch_version": version("torch"),
        "numpy_version": version("numpy"),
        "required_packages_version": {"boneage": version("boneage")},
        "task": "Bone age regression",
        "description": "Greulich-Pyle bone age from a PA radiograph of a child's hand",
        "authors": "The boneage project",
        "copyright": card.licence,
        "intended_use": "Research. This is no certified medical device.",
        "network_data_format": {"inputs": {"image": radiograph}, "outputs": {"pred": age}},
    }
