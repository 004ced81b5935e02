"""Send one image through a real node, and collect what comes back."""

import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset

from boneage.clinical.subject import Subject
from boneage.demo.pacs import StandInPacs
from boneage.demo.radiograph import SYNTHETIC_HAND, SYNTHETIC_SUBJECT, radiograph, write_subject
from boneage.errors import InputError
from boneage.imaging.header import why_unfileable
from boneage.imaging.reading import read_file
from boneage.service.supervisor import serving
from boneage.settings import Settings
from boneage.settings.address import Destination
from boneage.store import queries
from boneage.store.states import UNFINISHED


@dataclass(frozen=True)
class RoundTrip:
    sr: Dataset
    overlay: Dataset
    seconds: float


def demo_image(path: Path | None, given: Subject) -> Dataset:
    source = read_file(path or SYNTHETIC_HAND)
    if isinstance(source, Dataset):
        if fault := why_unfileable(source):
            raise InputError(f"{path} cannot be sent: {fault}")
        write_subject(source, given)
        return source
    return radiograph(source.pixels, given if path else SYNTHETIC_SUBJECT.overridden_by(given))


def round_trip(image: Dataset) -> RoundTrip:
    with tempfile.TemporaryDirectory() as folder, StandInPacs() as pacs:
        # Built past the environment, which may name a site's own database and PACS.
        settings = Settings.model_construct(
            port=0, destinations=(str(pacs.address),), data_dir=Path(folder), log_level="WARNING"
        )
        with serving(settings) as node:
            store, start = node.store, time.perf_counter()
            status = pacs.send(
                image, Destination(settings.ae_title, settings.host, node.receiver.port)
            )
            if status.get("Status") != 0:
                raise InputError(f"the node refused the image: {status.get('ErrorComment')}")
            while pacs.received.qsize() < 2:
                jobs = queries.list_jobs(store, None, 1)
                if not jobs or (jobs[0]["status"] not in UNFINISHED and not jobs[0]["files"]):
                    why = jobs[0]["reason"] if jobs else "it is one of our own reports"
                    raise InputError(f"the node sent nothing back, because {why}")
                time.sleep(0.02)
            seconds = time.perf_counter() - start
        store.engine.dispose()
        return RoundTrip(pacs.received.get(), pacs.received.get(), seconds)
