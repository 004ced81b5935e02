"""Which model to run, and where. This is light to import, and can be sent to another process."""

import os
import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from boneage.clinical.errors import InputError

DEFAULT_METHOD = "default"


@dataclass(frozen=True)
class ModelChoice:
    """With neither method nor folder, the shipped default. Zero threads means one for each core."""

    method: str | None = None
    folder: Path | None = None
    device: str = "cpu"
    threads: int = 0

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
