"""The state of an unfinished run.

MONAI's CheckpointSaver writes in place, so a run that was killed meanwhile could not resume.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from boneage.errors import InputError
from boneage.paths import file_exists


@dataclass(frozen=True)
class Checkpoint:
    """`identity` names the run's data and settings. `memory` is what its loss carries along."""

    path: Path
    identity: str
    parts: Sequence[nn.Module | torch.optim.Optimizer]
    memory: Mapping[str, Tensor]

    def save(self, steps_done: int) -> None:
        state = {
            "identity": self.identity,
            "steps_done": steps_done,
            "parts": [each.state_dict() for each in self.parts],
            "memory": dict(self.memory),
        }
        partial = self.path.with_suffix(".partial")
        partial.parent.mkdir(parents=True, exist_ok=True)
        torch.save(state, partial)
        partial.replace(self.path)

    def restore(self) -> int:
        """The number of steps that were done, which is 0 without a file."""
        if not file_exists(self.path):
            return 0
        state = torch.load(self.path, "cpu", weights_only=True)
        if state["identity"] != self.identity:
            raise InputError(
                f"{self.path} belongs to a run with other data or settings; "
                "choose another --out, or delete that file to start again"
            )
        for part, saved in zip(self.parts, state["parts"], strict=True):
            part.load_state_dict(saved)
        for name, tensor in self.memory.items():
            tensor.copy_(state["memory"][name])
        return int(state["steps_done"])
