"""Send many full-size studies over 32 associations while every part of a site fails in turn.

Usage: PYTHONPATH=tests python benchmarks/soak.py MANIFEST.csv STUDIES embedded|distributed [calm]
With `calm` nothing fails, so that memory is read in unbroken processes.
"""

import itertools
import random
import re
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydicom import Dataset
from support.images import marked
from support.servers import eventually
from support.site import Site

from boneage.demo.radiograph import SYNTHETIC_SUBJECT, radiograph
from boneage.imaging.reading import read_file
from boneage.reports.identity import new_uid
from boneage.training.manifest import read_manifest

ASSOCIATIONS = 32
SECONDS_BETWEEN_FAULTS = (4, 12)
# Shorter than the defaults, so that less of the run is spent waiting for leases to end.
SETTINGS = {
    "BONEAGE_JOB_SECONDS": "20",
    "BONEAGE_NETWORK_TIMEOUT_SECONDS": "15",
    "BONEAGE_HTTP_PORT": "0",
}


def send(site: Site, hands: list[Dataset], number: int) -> tuple[str, str]:
    """As a PACS does: until the node has answered success."""
    image = hands[number % len(hands)][:]
    image.file_meta = hands[0].file_meta
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "PatientID"):
        del image[keyword]
        setattr(image, keyword, f"P{number}" if keyword == "PatientID" else new_uid())
    pixels = marked(image.PixelData, number)
    del image.PixelData
    image.add_new("PixelData", "OW", pixels)
    while site.offer(image) != 0:
        time.sleep(1)
    return image.StudyInstanceUID, image.PatientID


def break_things(site: Site, stop: threading.Event) -> int:
    chance = random.Random(0)
    for count, fault in enumerate(itertools.cycle(site.faults().values())):
        if stop.wait(chance.uniform(*SECONDS_BETWEEN_FAULTS)):
            return count
        fault()
    raise AssertionError


def memory(site: Site, kind: str = "VmRSS") -> list[int]:
    """Resident MB, now or at their most (VmHWM), of the receiver and the worker."""
    pids = [site.processes["node"].pid, *site.children("worker" if site.distributed else "node")]
    states = (Path(f"/proc/{pid}/status").read_text() for pid in pids)
    return [int(re.search(rf"{kind}:\s+(\d+)", state)[1]) * 1024 // 10**6 for state in states]


def strays(site: Site, jobs: list[dict]) -> int:
    """Files beyond one image for each job, and the outputs that the jobs name."""
    kinds = ("images", "results", "incoming")
    found = [each for kind in kinds for each in (site.folder / "data" / kind).rglob("*")]
    return sum(map(Path.is_file, found)) - sum(1 + len(job["files"]) for job in jobs)


def main(manifest: Path, count: int, way: str, calm: str = "") -> None:
    hands = [
        radiograph(read_file(case.image).pixels, replace(SYNTHETIC_SUBJECT, sex=case.sex))
        for case in read_manifest(manifest)
    ]
    start, stop = time.monotonic(), threading.Event()
    with (
        tempfile.TemporaryDirectory() as folder,
        Site(Path(folder), distributed=way == "distributed", env=SETTINGS) as site,
        ThreadPoolExecutor(ASSOCIATIONS) as senders,
        ThreadPoolExecutor(1) as saboteur,
    ):
        faults = saboteur.submit(int if calm else partial(break_things, site, stop))
        try:
            studies = []
            for study in senders.map(partial(send, site, hands), range(count)):
                studies.append(study)
                if calm and len(studies) % (count // 4) == 0:
                    print(f"With {len(studies)} received, receiver and worker MB: {memory(site)}")
            # The last part runs without faults, so that memory is watched in unbroken processes.
            eventually(lambda: len(site.pacs.studies) >= count // 2, 3600)
        finally:
            stop.set()
        print(f"{faults.result()} faults; {site.boneage('jobs', 'retry').stdout.strip()}")
        for share in (0.6, 0.7, 0.8, 0.9, 1.0):
            eventually(lambda share=share: len(site.pacs.studies) >= share * count, 3600)
            print(f"At {len(site.pacs.studies)} studies, receiver and worker MB: {memory(site)}")
        print(f"At their most, since each last started: {memory(site, 'VmHWM')}")
        eventually(lambda: all(len(site.pacs.holds(study)) >= 2 for study, _ in studies), 300)
        held = [(site.pacs.holds(study), patient) for study, patient in studies]
        jobs = site.jobs("--limit", 10 * count)
        with suppress(AssertionError):
            eventually(lambda: time.sleep(2) or not strays(site, jobs), 600)
        stray = strays(site, jobs)
    lost = sum({kind for kind, _ in got} != {"OT", "SR"} for got, _ in held)
    doubled = sum(len(got) > 2 for got, _ in held) + len(jobs) - count
    misfiled = sum(any(name != patient for _, name in got) for got, patient in held)
    print(
        f"{count} studies in {time.monotonic() - start:.0f} s: "
        f"{lost} lost, {doubled} duplicated, {misfiled} misfiled, {stray} stray files"
    )
    sys.exit(lost + doubled + misfiled + stray > 0)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), *sys.argv[3:])
