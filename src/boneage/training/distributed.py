"""The processes that torchrun starts, one for each GPU. Without it, there is only one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import distributed

# The others wait while the main process finds the hands of a whole archive.
_TIMEOUT = timedelta(days=1)


@dataclass(frozen=True)
class Process:
    device: str
    rank: int = 0
    world_size: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    @contextmanager
    def main_first(self) -> Iterator[None]:
        """For work that leaves its result on disk, where the others then find it."""
        if self.world_size > 1 and not self.is_main:
            distributed.barrier()
        yield
        if self.world_size > 1 and self.is_main:
            distributed.barrier()


@contextmanager
def process_group(device: str) -> Iterator[Process]:
    if not distributed.is_torchelastic_launched():
        yield Process(device)
        return
    if device != "cpu":
        device = f"cuda:{os.environ['LOCAL_RANK']}"
        torch.cuda.set_device(device)
    distributed.init_process_group("gloo" if device == "cpu" else "nccl", timeout=_TIMEOUT)
    try:
        yield Process(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
