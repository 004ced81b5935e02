"""The convolutional trunk that the locator and the default model both start from."""

import timm
from torch import nn

CHANNELS = (64, 128, 256)


def resnet_trunk(backbone: str, *, pretrained: bool) -> nn.Module:
    """A ResNet-18 or -34 on one channel, giving the maps at strides 4, 8 and 16.

    Its last stage is left off: that holds most of the weights, and our pictures are too small
    to need it.
    """
    return timm.create_model(
        f"{backbone}.a1_in1k",
        pretrained=pretrained,
        in_chans=1,
        features_only=True,
        out_indices=(1, 2, 3),
    )
