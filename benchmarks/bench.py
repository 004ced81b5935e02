"""What the speed benchmarks share: the peer, the images, a running node, and the table."""

import os
import queue
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from subprocess import DEVNULL, PIPE

import cv2
from pydicom import Dataset, uid
from pydicom.filereader import read_file_meta_info
from support import servers
from support.images import marked
from support.needs import program

from boneage.demo.radiograph import SYNTHETIC_SUBJECT, radiograph
from boneage.imaging.reading import read_file
from boneage.reports.identity import new_uid
from boneage.training.manifest import Case

PEER = (("efficientnet_b0", 512), ("efficientnet_b0", 1024), ("efficientnet_b4", 512))
# What makes storescu offer a file as it is.
PROPOSALS = {
    uid.ExplicitVRLittleEndian: "-xe",
    uid.ImplicitVRLittleEndian: "-xi",
    uid.JPEGLosslessSV1: "-xs",
    uid.JPEGBaseline8Bit: "-xy",
    uid.JPEGLSLossless: "-xt",
    uid.JPEG2000Lossless: "-xv",
    uid.RLELossless: "-xr",
}


def timed(calls: Iterable[Callable[[], object]]) -> list[float]:
    """Seconds, leaving out the first call, which warms up."""
    times = []
    for call in calls:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times[1:]


def median(calls: Iterable[Callable[[], object]]) -> float:
    return statistics.median(timed(calls))


@cache
def peer() -> float:
    """The arithmetic of Deeplasia's three age networks. Weights do not change the time."""
    import timm
    import torch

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
    """Between DCMTK's storescu and storescp. `stored` has the time at which each object came."""

    folder: Path
    port: int
    url: str
    stored: queue.Queue[float]

    def send(self, *files: Path) -> None:
        syntax = read_file_meta_info(files[0]).TransferSyntaxUID
        command = [program("storescu", "dcmtk"), "-R", PROPOSALS[syntax], "-aec", "BONEAGE"]
        subprocess.run([*command, "127.0.0.1", str(self.port), *files], check=True)

    def round_trips(self, images: Iterable[Dataset], rest: float = 0.1) -> list[float]:
        """From the start of storescu until storescp has both results. The first is left out."""
        file, times = self.folder / "sent.dcm", []
        for image in images:
            renewed(image).save_as(file, enforce_file_format=True)
            os.sync()
            time.sleep(rest)
            start = time.perf_counter()
            self.send(file)
            times.append(max(self.stored.get(timeout=60) for _ in range(2)) - start)
        return times[1:]


@contextmanager
def node(folder: Path, env: dict[str, str] | None = None) -> Iterator[Node]:
    port, http_port, pacs_port = (servers.free_port() for _ in range(3))
    received = folder / "pacs"
    received.mkdir(parents=True)
    storescp = [program("storescp", "dcmtk"), "-v", "-od", received, str(pacs_port)]
    options = ("--destination", f"PACS@127.0.0.1:{pacs_port}", "--http-port", http_port)
    with subprocess.Popen(storescp, stdout=DEVNULL, stderr=PIPE, text=True) as pacs:
        stored: queue.Queue[float] = queue.Queue()
        threading.Thread(target=_note_arrivals, args=(pacs.stderr, stored), daemon=True).start()
        try:
            with servers.node(folder, port, *options, env=env):
                yield Node(folder, port, f"http://127.0.0.1:{http_port}", stored)
        finally:
            pacs.terminate()


def _note_arrivals(log: Iterable[str], stored: queue.Queue[float]) -> None:
    for line in log:
        if "storing DICOM file" in line:
            stored.put(time.perf_counter())
