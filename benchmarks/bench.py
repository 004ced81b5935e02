"""What the speed benchmarks share: the peer, the images, a running node, and the table."""

import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import cv2
import timm
import torch
from pydicom import Dataset
from support import servers
from support.images import marked

from boneage.demo.pacs import StandInPacs
from boneage.demo.radiograph import SYNTHETIC_SUBJECT, radiograph
from boneage.imaging.reading import read_file
from boneage.reports.identity import new_uid
from boneage.settings.address import Destination
from boneage.training.manifest import Case

PEER = (("efficientnet_b0", 512), ("efficientnet_b0", 1024), ("efficientnet_b4", 512))


def timed(calls: Iterable[Callable[[], object]], rest: float = 0) -> list[float]:
    """Seconds, leaving out the first call, which warms up."""
    times = []
    for call in calls:
        time.sleep(rest)
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times[1:]


def median(calls: Iterable[Callable[[], object]]) -> float:
    return statistics.median(timed(calls))


@cache
def peer() -> float:
    """The arithmetic of Deeplasia's three age networks. Weights do not change the time."""
    networks = [(timm.create_model(name, in_chans=1).eval(), size) for name, size in PEER]

    @torch.inference_mode()
    def run() -> None:
        for network, size in networks:
            network(torch.zeros(1, 1, size, size))

    seconds = median([run] * 9)
    print("| Work | Milliseconds | Times faster |\n|---|---|---|")
    print(f"| Deeplasia's three networks, in torch | {1000 * seconds:.0f} | 1.0 |")
    return seconds


def show(work: str, seconds: float) -> None:
    print(f"| {work} | {1000 * seconds:.0f} | {peer() / seconds:.1f} |", flush=True)


def wrapped(case: Case, megapixels: float | None = None) -> Dataset:
    """As a 12-bit CR image of a patient of its own."""
    pixels = read_file(case.image).pixels
    if megapixels:
        zoom = (megapixels * 1e6 / pixels.size) ** 0.5
        pixels = cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    return renewed(radiograph(pixels, replace(SYNTHETIC_SUBJECT, sex=case.sex)))


def renewed(image: Dataset) -> Dataset:
    """As a study that the node has not seen. Compressed pixels stay as they are."""
    image.SOPInstanceUID, image.StudyInstanceUID = new_uid(), new_uid()
    image.PatientID = image.SOPInstanceUID[-12:]
    if not image.file_meta.TransferSyntaxUID.is_compressed:
        image.PixelData = marked(image.PixelData, int(image.PatientID))
    return image


def write_files(images: list[Dataset], count: int, folder: Path) -> list[Path]:
    folder.mkdir()
    files = [folder / f"{number}.dcm" for number in range(count)]
    for number, file in enumerate(files):
        renewed(images[number % len(images)]).save_as(file, enforce_file_format=True)
    return files


@dataclass(frozen=True)
class Node:
    address: Destination
    url: str
    pacs: StandInPacs
    pid: int

    def round_trips(self, images: Iterable[Dataset], rest: float = 0.05) -> list[float]:
        """From opening the association until the PACS holds both results."""

        def trip(image: Dataset) -> None:
            self.pacs.send(image, self.address)
            self.pacs.received.get(timeout=60)
            self.pacs.received.get(timeout=60)

        return timed((partial(trip, renewed(each)) for each in images), rest)


@contextmanager
def node(folder: Path, env: dict[str, str] | None = None) -> Iterator[Node]:
    folder.mkdir(exist_ok=True)
    port, http_port = servers.free_port(), servers.free_port()
    with StandInPacs() as pacs:
        options = ("--destination", pacs.address, "--http-port", http_port)
        with servers.node(folder, port, *options, env=env) as process:
            address = Destination("BONEAGE", "127.0.0.1", port)
            yield Node(address, f"http://127.0.0.1:{http_port}", pacs, process.pid)
