"""Images a second on a GPU and on the same machine's cores, and how far their ages differ.

Usage: PYTHONPATH=tests python benchmarks/gpu.py MANIFEST.csv [PART...]
The manifest lists full-size radiographs. PARTS, below, has the names of the parts.
"""

import sys
import tempfile
import timeit
from contextlib import suppress
from functools import partial
from pathlib import Path

import bench
import numpy as np
from bench import median, wrapped
from scale import broker, rate_of
from support import servers

import boneage
from boneage.errors import NotAssessableError
from boneage.imaging.pixels import renderings
from boneage.imaging.reading import read_file
from boneage.models.bundle import Bundle, shipped_methods
from boneage.models.choice import ModelChoice
from boneage.models.locator import SIZE
from boneage.models.method import identity
from boneage.models.model import load_model
from boneage.models.torch_engine import TorchNetwork
from boneage.training.manifest import Case, read_manifest

DEVICES = ("cpu", "cuda")
FILES, BACKLOG = 200, 80


def networks(cases: list[Case], folder: Path) -> None:
    model, bundle = load_model(ModelChoice()), Bundle.chosen(ModelChoice())
    hand = model.prepare(renderings(read_file(cases[0].image)))[1].aligned
    inputs = {
        "locator": {"pictures": np.ones((1, SIZE, SIZE), np.float32)},
        "age": model.method.inputs(hand, "M", identity),
    }
    for name, one in inputs.items():
        network = TorchNetwork.of(bundle, name, "cuda", half=name == "age")
        for count in (1, 8, 64):
            batch = {key: np.stack([each] * count) for key, each in one.items()}
            seconds = median([partial(network, **batch)] * 20)
            print(f"The network {name}, {count} at once: {count / seconds:.0f} a second")


def files(cases: list[Case], folder: Path) -> None:
    paths = bench.write_files([*map(wrapped, cases)], FILES, folder / "files")
    for device in DEVICES:
        one = median(partial(boneage.assess, each, device=device) for each in paths[:30])
        many = partial(boneage.assess_many, paths, device=device, progress=False)
        command = partial(servers.run, "assess", "--json", "--device", device, folder / "files")
        print(f"{device}, `boneage.assess`: {1 / one:.1f} a second")
        print(f"{device}, `assess_many`: {FILES / timeit.timeit(many, number=1):.1f} a second")
        start = timeit.default_timer()
        command().check_returncode()
        print(f"{device}, a folder: {FILES / (timeit.default_timer() - start):.1f} a second")


def worker(cases: list[Case], folder: Path) -> None:
    images = [*map(wrapped, cases)]
    with broker(folder) as env, bench.node(folder, env) as node:
        for device in DEVICES:
            node.send(*bench.write_files(images, BACKLOG, folder / device))
            with servers.celery_worker(folder, env | {"BONEAGE_DEVICE": device}):
                print(f"{device}, one worker: {rate_of(node, BACKLOG):.1f} studies a second")


def agreement(cases: list[Case], folder: Path) -> None:
    sources = [read_file(case.image) for case in cases]
    for name in shipped_methods():
        models, gaps = [load_model(ModelChoice(name, device=each)) for each in DEVICES], []
        for case, source in zip(cases, sources, strict=True):
            with suppress(NotAssessableError):
                cpu, gpu = (m.read(m.prepare(renderings(source))[1], case.sex) for m in models)
                gaps.append(abs(cpu.months - gpu.months))
        print(f"{name}: {len(gaps)} ages differ by {max(gaps):.3f} months at most")


PARTS = (networks, files, worker, agreement)

if __name__ == "__main__":
    for part in (each for each in PARTS if each.__name__ in (sys.argv[2:] or [each.__name__])):
        with tempfile.TemporaryDirectory() as name:
            part(read_manifest(Path(sys.argv[1])), Path(name))
