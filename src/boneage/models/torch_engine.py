"""Run the torch modules themselves, as a GPU does."""

import torch
from torch import nn

from boneage.models.bundle import LOCATOR, Bundle, Card
from boneage.models.choice import ModelChoice
from boneage.models.cuda import usable_device
from boneage.models.geometry import Array
from boneage.models.methods import method_of
from boneage.models.networks.locator import LocatorNetwork
from boneage.models.networks.storage import restore_network


class TorchNetwork:
    """With `half`, convolutions run in float16; the heads keep float32."""

    def __init__(self, module: nn.Module, device: str, *, half: bool = False) -> None:
        self._half = half
        self._device = usable_device(device)
        self._module = module.to(self._device).eval()

    @classmethod
    def of(cls, bundle: Bundle, name: str, device: str, *, half: bool = False) -> TorchNetwork:
        return cls(restored(bundle, name), device, half=half)

    def __call__(self, **inputs: Array) -> dict[str, Array]:
        tensors = {name: torch.from_numpy(each).to(self._device) for name, each in inputs.items()}
        with torch.inference_mode(), torch.autocast(self._device.type, torch.float16, self._half):
            outputs = self._module(**tensors)
        return {name: each.float().cpu().numpy() for name, each in outputs._asdict().items()}


def untrained(card: Card, name: str) -> nn.Module:
    return LocatorNetwork() if name == LOCATOR else method_of(card).build(name, pretrained=False)


def restored(bundle: Bundle, name: str) -> nn.Module:
    return restore_network(untrained(bundle.card, name), bundle.arrays(name))


def training_device(name: str | None) -> str:
    choice = ModelChoice(device=name or ("cuda" if torch.cuda.is_available() else "cpu"))
    return str(usable_device(choice.device))
