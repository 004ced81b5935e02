"""The convolutional trunks that the locator and the methods start from."""

from typing import Any

import timm
from torch import Tensor, nn

from boneage.errors import InputError

# The backbones that are known to work here, and their ImageNet weights.
TAGS = {
    "resnet10t": "c3_in1k",
    "resnet18": "a1_in1k",
    "resnet34": "a1_in1k",
    "resnet50": "a1_in1k",
    "efficientnet_b0": "ra_in1k",
    "densenet121": "ra_in1k",
    "inception_v3": "tv_in1k",
    "inception_resnet_v2": "tf_in1k",
}
CHANNELS = (64, 128, 256)


class Trunk(nn.ModuleDict):
    """A timm network on one channel, giving its maps at strides 4, 8 and on up to `stride`.

    At 16 the last stage is left off: that holds most of the weights, and small pictures do not
    need it.
    """

    def __init__(self, backbone: str, *, pretrained: bool, stride: int = 16) -> None:
        if backbone not in TAGS:
            raise InputError(f"there is no backbone {backbone!r}; choose from: {', '.join(TAGS)}")
        # EfficientNet holds its stages one level down.
        nested: dict[str, Any] = {"feature_cfg": {"flatten_sequential": True}}
        network: Any = timm.create_model(
            f"{backbone}.{TAGS[backbone]}",
            pretrained=pretrained,
            in_chans=1,
            features_only=True,
            out_indices=range(1, stride.bit_length() - 1),
            feature_cls="list",
            **(nested if backbone.startswith("efficientnet") else {}),
        )
        super().__init__(network)
        self.backbone, self._taken = backbone, network.return_layers
        self.channels: int = network.feature_info.channels()[-1]

    def forward(self, pictures: Tensor) -> list[Tensor]:
        maps = []
        for name, layer in self.items():
            pictures = layer(pictures)
            if name in self._taken:
                maps.append(pictures)
        return maps
