"""Time boneage beside the arithmetic of Deeplasia's three age networks, in one run.

Usage: python benchmarks/speed.py MANIFEST.csv, where the manifest lists full-size radiographs.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import timm
import torch
from pydicom import Dataset

import boneage
from boneage.demo.pacs import StandInPacs
from boneage.demo.radiograph import SYNTHETIC_SUBJECT, radiograph
from boneage.dicom_node.address import Destination
from boneage.dicom_node.reading import read_file
from boneage.models.bundle import Bundle
from boneage.models.choice import ModelChoice, cores
from boneage.models.engine import OnnxNetwork
from boneage.training.manifest import Case, read_manifest

COMMAND = [sys.executable, "-m", "boneage"]
PEER = (("efficientnet_b0", 512), ("efficientnet_b0", 1024), ("efficientnet_b4", 512))
FOLDER_COPIES = 5


def seconds(calls: Iterable[Callable[[], object]]) -> float:
    """The median, leaving out the first call, which warms up."""
    times = []
    for call in calls:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def peer() -> float:
    """Weights do not change the time, so they are random."""
    networks = [(timm.create_model(name, in_chans=1).eval(), size) for name, size in PEER]

    @torch.inference_mode()
    def run() -> None:
        for network, size in networks:
            network(torch.zeros(1, 1, size, size))

    return seconds([run] * 11)


def our_networks() -> float:
    """Two looks by the locator, as a usual image takes, and the age network."""
    bundle = Bundle.chosen(ModelChoice())
    locator, age = (OnnxNetwork(bundle.network(name), cores()) for name in ("locator", "age"))
    size, rng = bundle.card.preprocessing.tile_pixels, np.random.default_rng(0)
    picture, tiles = rng.random((1, 1, 160, 160), "f"), rng.random((1, 25, size, size), "f")

    def run() -> None:
        locator(pictures=picture)
        locator(pictures=picture)
        age(tiles=tiles, places=np.arange(25)[None], male=np.array([1]))

    return seconds([run] * 41)


def wrapped(case: Case, megapixels: float | None = None) -> Dataset:
    pixels = read_file(case.image).pixels
    if megapixels:
        zoom = (megapixels * 1e6 / pixels.size) ** 0.5
        pixels = cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    return radiograph(pixels, replace(SYNTHETIC_SUBJECT, sex=case.sex))


def round_trips(sets: dict[str, list[Dataset]], folder: Path) -> dict[str, float]:
    """From opening the association until the PACS holds both results."""
    with StandInPacs() as pacs:
        options = ["--port", "0", "--data-dir", folder / "data", "--destination", str(pacs.address)]
        with subprocess.Popen([*COMMAND, "serve", *options], stderr=subprocess.PIPE) as node:
            port = int(node.stderr.readline().rsplit(b":", 1)[1])

            def trip(image: Dataset) -> None:
                pacs.send(image, Destination("BONEAGE", "127.0.0.1", port))
                pacs.received.get(timeout=60)
                pacs.received.get(timeout=60)

            try:
                return {
                    f"DICOM round trip, {name}": seconds(partial(trip, each) for each in images)
                    for name, images in sets.items()
                }
            finally:
                node.terminate()


def main(manifest: Path) -> None:
    cases = read_manifest(manifest)
    sets = {"full size": [wrapped(case) for case in cases]}
    sets |= {f"{size} megapixels": [wrapped(case, size) for case in cases[:8]] for size in (12, 30)}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = [folder / f"{number}.dcm" for number in range(FOLDER_COPIES * len(cases))]
        for file, image in zip(files, sets["full size"] * FOLDER_COPIES, strict=True):
            image.save_as(file, enforce_file_format=True)

        def assess(*paths: Path) -> None:
            subprocess.run([*COMMAND, "assess", "--json", *paths], check=True, capture_output=True)

        times = {"Deeplasia's three networks, in torch": (reference := peer())}
        times["Our networks"] = our_networks()
        times["`boneage.assess`"] = seconds(partial(boneage.assess, f) for f in files[: len(cases)])
        times[f"`boneage assess`, for each of {len(files)} files"] = seconds(
            [partial(assess, folder)] * 3
        ) / len(files)
        times["`boneage assess` on one file, whole process"] = seconds(
            partial(assess, file) for file in files[:6]
        )
        times |= round_trips(sets, folder)
    print("| Work | Milliseconds | Times faster |\n|---|---|---|")
    for work, taken in times.items():
        print(f"| {work} | {1000 * taken:.0f} | {reference / taken:.1f} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
