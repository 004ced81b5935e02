"""Make sure that a GPU can really run torch's kernels, and say why if it cannot."""

import warnings
from functools import cache

import torch

from boneage.errors import InputError

# NVIDIA's oldest driver for each major version of CUDA.
_LEAST_DRIVER = {"12": 525, "13": 580}


@cache
def usable_device(name: str) -> torch.device:
    device = torch.device(name)
    if device.type == "cuda":
        # torch warns of the same faults, at length.
        with warnings.catch_warnings(action="ignore"):
            cause = _fault(device)
        if cause:
            raise InputError(f"the device {name} {cause}; use --device cpu meanwhile")
    return device


def run_kernels(device: torch.device) -> None:
    """A convolution, an activation and a product: cuDNN's, torch's own and cuBLAS's."""
    ones = torch.ones(1, 1, 4, 4, device=device)
    features = torch.nn.functional.conv2d(ones, ones[..., :3, :3]).relu()[0, 0]
    if (features @ features).sum().item() != 648:
        raise RuntimeError("its arithmetic is wrong")


def _fault(device: torch.device) -> str | None:
    cuda = torch.version.cuda
    if cuda is None:
        return "is not there: this torch was built without CUDA"
    if not torch.cuda.is_available():
        driver = _LEAST_DRIVER.get(cuda.partition(".")[0])
        needed = f"NVIDIA's driver {driver} or later" if driver else "a driver that supports it"
        return f"is not there: torch sees no GPU, and its CUDA {cuda} needs {needed}"
    if (device.index or 0) >= torch.cuda.device_count():
        return f"is not there: torch sees {torch.cuda.device_count()} GPU(s)"
    try:
        run_kernels(device)
    except RuntimeError as error:
        return _kernel_fault(device, error)
    return None


def _kernel_fault(device: torch.device, error: RuntimeError) -> str:
    major, minor = torch.cuda.get_device_capability(device)
    built = torch.cuda.get_arch_list()
    if not any(each.startswith(f"sm_{major}") for each in built):
        return (
            f"is a {torch.cuda.get_device_name(device)} (sm_{major}{minor}), and this torch runs "
            f"only on {', '.join(built)}: install a torch that was built for it"
        )
    if isinstance(error, torch.OutOfMemoryError):
        return "has no free memory: another program may hold it"
    first_line, _, _ = str(error).partition("\n")
    return f"could not run a test kernel: {first_line}"
