"""Which model to run, and where. This is light to import, and can be sent to another process."""

import os
import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from boneage.errors import InputError

if TYPE_CHECKING:
    from boneage.settings import Settings

DEFAULT_METHOD = "default"


@dataclass(frozen=True)
class ModelChoice:
    """With neither method nor folder, the shipped default. Zero threads means one for each core."""

    method: str | None = None
    folder: Path | None = None
    device: str = "cpu"
    threads: int = 0

    @classmethod
    def of(cls, settings: Settings, processes: int = 1) -> ModelChoice:
        """For one of so many processes that share the cores."""
        return cls(settings.method, settings.model, settings.device, max(1, cores() // processes))

    def __post_init__(self) -> None:
        if not re.fullmatch(r"cpu|cuda(:\d+)?", self.device):
            raise InputError(f"the device must be cpu, cuda or cuda:N, not {self.device!r}")
        if self.device != "cpu":
            require_torch("running on a GPU")


def require_torch(purpose: str) -> None:
    if not all(map(find_spec, ("torch", "monai", "timm", "onnxscript", "sklearn"))):
        raise InputError(
            f"{purpose} needs torch and MONAI: in boneage's folder, run pip install '.[torch]'"
        )


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
