"""A transformer encoder block. MONAI's own also carries the weights of a cross-attention."""

from monai.networks.blocks.mlp import MLPBlock
from monai.networks.blocks.selfattention import SABlock
from torch import Tensor, nn

_HEAD_WIDTH = 32


class EncoderBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attend = nn.Sequential(nn.LayerNorm(width), SABlock(width, width // _HEAD_WIDTH))
        self.digest = nn.Sequential(nn.LayerNorm(width), MLPBlock(width, 2 * width))

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.attend(tokens)
        mixed: Tensor = tokens + self.digest(tokens)
        return mixed
