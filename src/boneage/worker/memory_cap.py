"""A last bound on memory, for what a file's stated sizes do not show."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from boneage.errors import InputError

# With a loaded model beside it, this stays under 1 GB.
_MOST_BYTES = 700 * 10**6


@contextmanager
def memory_cap() -> Iterator[None]:
    """It holds for the whole process, so it is for a `WorkerProcess` alone. Only Linux has it."""
    if sys.platform != "linux":
        yield
        return
    import resource

    before, hard = resource.getrlimit(resource.RLIMIT_DATA)
    data_pages = int(Path("/proc/self/statm").read_text().split()[5])
    cap = data_pages * os.sysconf("SC_PAGE_SIZE") + _MOST_BYTES
    if before != resource.RLIM_INFINITY:
        cap = min(cap, before)
    resource.setrlimit(resource.RLIMIT_DATA, (cap, hard))
    try:
        yield
    except MemoryError:
        limit = _MOST_BYTES // 10**6
        raise InputError(f"reading the file takes over the limit of {limit} MB of memory") from None
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (before, hard))
