"""The weights from which training starts."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from pydantic import JsonValue
from torch import nn

from boneage.clinical.subject import Sex
from boneage.errors import InputError
from boneage.models.bundle import Bundle
from boneage.models.choice import DEFAULT_METHOD, ModelChoice
from boneage.models.geometry import Array
from boneage.models.method import Method
from boneage.models.networks.trunk import TAGS, Trunk


@dataclass(frozen=True)
class InitialWeights:
    """A bundle of the same method and preset is fine-tuned. Another lends its trunk alone."""

    name: str
    bundle: Bundle | None = None
    fine_tunes: bool = False

    @classmethod
    def named(cls, name: str, method: str, preset: str) -> InitialWeights:
        """`imagenet`, `random`, `shipped`, `default` for that shipped model, or a folder."""
        if name in ("imagenet", "random"):
            return cls(name)
        choices = {"shipped": ModelChoice(method), DEFAULT_METHOD: ModelChoice()}
        bundle = Bundle.chosen(choices.get(name) or ModelChoice(folder=Path(name)))
        card = bundle.card
        same = (card.method, card.preset) == (method, preset)
        if not same and (preset, card.preset) != ("compact", "compact"):
            raise InputError(
                f"the {preset} preset cannot start from {card.method}'s {card.preset} one; "
                "use --start imagenet"
            )
        return cls(f"{card.method} {card.version}", bundle, same)

    def settings_for(self, preset: Method) -> dict[str, object]:
        """A bundle that lends its trunk also chooses the backbone, where a method has just one."""
        if self.bundle is None:
            return {}
        card = self.bundle.card
        if self.fine_tunes:
            return {**card.preprocessing, "backbone": card.backbone}
        return {"backbone": card.backbone} if {preset.backbone, card.backbone} <= {*TAGS} else {}

    @property
    def sexes(self) -> set[Sex]:
        return set(self.bundle.card.sexes) if self.bundle and self.fine_tunes else set()

    @property
    def history(self) -> list[JsonValue]:
        """Each run that these weights have been through, oldest first."""
        if self.bundle is None:
            return []
        last = dict(self.bundle.card.training)
        earlier = last.pop("earlier", [])
        return [*(earlier if isinstance(earlier, list) else [earlier]), last]

    def check(self, method: Method) -> None:
        """That there is something to start from."""
        if self.bundle is None:
            return
        ours, theirs = method.backbone, self.bundle.card.backbone
        if not (ours == theirs if self.fine_tunes else theirs in ours.split("+") and self._trunk):
            raise InputError(
                f"the backbone {ours} cannot start from {self.name}, whose backbone is {theirs}; "
                "use --start imagenet"
            )

    def build(self, method: Method, name: str) -> nn.Module:
        network = method.build(name, pretrained=self.name != "random" and not self.fine_tunes)
        if self.bundle and self.fine_tunes:
            _copy_weights(self.bundle.arrays(name), network)
        elif self.bundle:
            for trunk in network.modules():
                if isinstance(trunk, Trunk) and trunk.backbone == self.bundle.card.backbone:
                    _copy_weights(self._trunk, trunk)
        return network

    @cached_property
    def _trunk(self) -> dict[str, Array]:
        if not (self.bundle and self.bundle.has_graph("age")):
            return {}
        stored = self.bundle.arrays("age").items()
        return {key.partition("trunk.")[2]: each for key, each in stored if "trunk." in key}


def _copy_weights(stored: Mapping[str, Array], module: nn.Module) -> None:
    """A layer that new settings have added or enlarged keeps its fresh weights for the rest."""
    for key, weight in module.state_dict().items():
        if (old := stored.get(key)) is not None:
            shared = tuple(slice(min(sides)) for sides in zip(old.shape, weight.shape, strict=True))
            weight[shared] = torch.tensor(old[shared])
