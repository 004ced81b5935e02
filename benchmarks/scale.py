"""Time a node that is busy, or has a broker and several workers.

Usage: PYTHONPATH=tests python benchmarks/scale.py MANIFEST.csv [PART...]
The manifest lists full-size radiographs. PARTS, below, has the names of the parts.
"""

import os
import statistics
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import bench
import numpy as np
from bench import wrapped
from support import servers

from boneage.training.manifest import Case, read_manifest

BATCH, BACKLOG = 1000, 80


@contextmanager
def broker(folder: Path) -> Iterator[dict[str, str]]:
    with (
        servers.postgresql() as (url, up),
        up(),
        servers.redis(folder, servers.free_port()) as redis,
    ):
        yield {"BONEAGE_DATABASE_URL": f"{url}/postgres", "BONEAGE_BROKER_URL": redis}


@contextmanager
def workers_on(cores: list[int], folder: Path, env: dict[str, str]) -> Iterator[None]:
    """One on each core."""
    with ExitStack() as stack:
        logs = [folder / f"worker-{core}-of-{len(cores)}.log" for core in cores]
        for core, log in zip(cores, logs, strict=True):
            command = ["taskset", "-c", core, *servers.BONEAGE, "worker"]
            command += ["--data-dir", folder / "data"]
            stack.enter_context(servers.running(command, log, env=os.environ | env))
        servers.eventually(lambda: all("ready for jobs" in log.read_text() for log in logs))
        yield


def rate_of(node: bench.Node, studies: int) -> float:
    """Studies a second, as their results reach the PACS. The first ten are left out."""
    times = [node.stored.get(timeout=60) for _ in range(2 * studies)][21::2]
    return (len(times) - 1) / (times[-1] - times[0])


def workers(cases: list[Case], folder: Path) -> None:
    """The node, the servers and the PACS share the same cores."""
    images, rates = [*map(wrapped, cases)], []
    cores = sorted(os.sched_getaffinity(0))
    with broker(folder) as env, bench.node(folder, env) as node:
        for count in (1, 2):
            node.send(*bench.write_files(images, BACKLOG, folder / f"backlog-{count}"))
            os.sync()
            with workers_on(cores[:count], folder, env):
                rates.append(rate_of(node, BACKLOG))
            print(f"{count} worker(s): {rates[-1]:.1f} studies a second", flush=True)
    print(f"Two give {rates[1] / rates[0]:.2f} times as many")


def busy(cases: list[Case], folder: Path, env: dict[str, str] | None = None) -> None:
    images, log = [*map(wrapped, cases)], folder / "batch.log"
    bench.write_files(images, BATCH, folder / "files")
    with bench.node(folder, env) as node, ExitStack() as stack:
        if env:
            stack.enter_context(servers.celery_worker(folder, env))
        idle = statistics.median(node.round_trips(images[:16], 0.3))
        batch = [*servers.BONEAGE, "reprocess", folder / "files", "--data-dir", folder / "data"]
        with servers.running(batch, log, env=os.environ | (env or {})) as process:
            servers.eventually(lambda: "assessed" in log.read_text(), 120)
            times = node.round_trips(images[:30], 0.3)
            assert process.poll() is None, "the batch ended too soon"
    middle, most = np.percentile(times, (50, 95))
    print(
        f"{'With a broker' if env else 'Embedded'}: {1000 * idle:.0f} ms idle; during a batch of "
        f"{BATCH:,}, {middle / idle:.2f} times that, and {most / idle:.2f} at the 95th percentile"
    )


def busy_with_broker(cases: list[Case], folder: Path) -> None:
    with broker(folder) as env:
        busy(cases, folder, env)


PARTS = (workers, busy, busy_with_broker)

if __name__ == "__main__":
    for part in (each for each in PARTS if each.__name__ in (sys.argv[2:] or [each.__name__])):
        with tempfile.TemporaryDirectory() as name:
            part(read_manifest(Path(sys.argv[1])), Path(name))
