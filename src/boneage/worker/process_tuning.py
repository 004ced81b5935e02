"""Settle a long-lived process for steady speed and memory."""

import ctypes
import gc
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# From glibc's malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def keep_one_heap() -> None:
    """glibc gives each thread a heap of its own, and each keeps the most that it ever held."""
    _mallopt(_ARENA_MAX, 1)


def reuse_memory() -> None:
    """Keep freed images' memory for the next, since the system is slow to hand it over anew."""
    _mallopt(_MMAP_THRESHOLD, 32 * 2**20)
    _mallopt(_TRIM_THRESHOLD, 128 * 2**20)


@contextmanager
def starting() -> Iterator[None]:
    """What is made meanwhile, such as modules, is never searched for garbage.

    That would take a tenth of the start, and tens of milliseconds at each full collection.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def switch_promptly() -> None:
    """A thread that writes or sends would otherwise wait 5 ms for Python after each call."""
    sys.setswitchinterval(0.0005)


def give_way(niceness: int) -> None:
    if hasattr(os, "nice"):
        os.nice(niceness)


def _mallopt(option: int, value: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(option, value)
