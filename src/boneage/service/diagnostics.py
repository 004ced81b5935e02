"""Try everything that the node depends on, and say how to mend what fails."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydicom import uid

from boneage.clinical.subject import Subject
from boneage.dicom_node.commitment import COMMITMENT_CLASS
from boneage.dicom_node.peer import Peer, PeerError, require
from boneage.errors import InputError
from boneage.reports.formats import Formats
from boneage.service import peers
from boneage.settings import Settings
from boneage.store.database import ready_store
from boneage.worker.file_pool import FileWork, find_files
from boneage.worker.process import CrashError
from boneage.worker.work import Work

# The synthetic hand is the average of boys with this bone age.
_SYNTHETIC_MONTHS, _TOLERANCE_MONTHS = 120, 24


@dataclass(frozen=True)
class Finding:
    part: str
    ok: bool
    detail: str


def check_all(settings: Settings, hand: Path, subject: Subject) -> Iterator[Finding]:
    """`hand` is the synthetic hand, on which the model is tried."""
    checks: dict[str, Callable[[], str]] = {
        "settings": partial(_settings, settings),
        "store": partial(_store, settings),
        "broker": partial(_broker, settings),
        "model": partial(_model, settings, hand, subject),
        **{each: partial(_destination, settings, each) for each in settings.all_destinations},
    }
    for part, check in checks.items():
        try:
            yield Finding(part, True, check())
        except (InputError, CrashError) as error:
            yield Finding(part, False, " ".join(str(error).split()))


def _settings(settings: Settings) -> str:
    listening = peers.listening(settings)
    peers.check_titles(settings)
    if not settings.all_destinations:
        raise InputError("results would go nowhere; set destinations, or give --destination")
    return f"{listening.ae_title} on {listening.host}:{listening.port}{' with TLS' * settings.tls}"


def _store(settings: Settings) -> str:
    store = ready_store(settings)
    try:
        tempfile.TemporaryFile(dir=settings.data_dir).close()
    except OSError as error:
        raise InputError(
            f"cannot write in {settings.data_dir}: {error.strerror}; give it to the node's user"
        ) from error
    if (free := store.free_bytes() // 2**20) < settings.min_free_mib:
        raise InputError(f"only {free} MiB are free; make room, or set retention_days")
    return f"{store.engine.name}, and {free:,} MiB free in {settings.data_dir}"


def _broker(settings: Settings) -> str:
    if settings.broker_url is None:
        return "none is set, so `boneage serve` does the work itself"
    from boneage.worker.celery_app import ping

    ping(settings.broker_url.get_secret_value())
    return "Redis answers"


def _model(settings: Settings, hand: Path, subject: Subject) -> str:
    work = FileWork(Work.of(settings).model, subject)
    (result,) = work.run(find_files([hand]))
    months = result.bone_age_months
    if months is None or abs(months - _SYNTHETIC_MONTHS) > _TOLERANCE_MONTHS:
        raise InputError(
            f"for a synthetic hand of {_SYNTHETIC_MONTHS} months it answers "
            f"{result.reason or months}; score it with `boneage evaluate` before you use it"
        )
    return f"{result.method} {result.model_version} reads a test hand on {settings.device}"


def _destination(settings: Settings, address: str) -> str:
    """Nothing is stored, so a PACS that takes the classes may still refuse our title's objects."""
    peer = peers.peer_at(settings, address)
    if not isinstance(peer, Peer):
        try:
            if peer.address.fhir:
                return f"answers as FHIR {peer.fhir_version()}"
            peer.find("STUDY", {"AccessionNumber": "BONEAGE-CHECK"}, most=1)
        except PeerError as error:
            raise InputError(
                f"{error}; check the URL, authorizations and tls_authorities"
            ) from error
        return "answers QIDO-RS"
    report = (
        uid.Comprehensive3DSRStorage if Formats.of(settings).three_d else uid.ComprehensiveSRStorage
    )
    remedies = {
        report: "enable that class in the PACS, or try the other sr_class",
        uid.SecondaryCaptureImageStorage: "enable that class in the PACS",
    }
    if "pdf" in settings.extra_outputs:
        remedies[uid.EncapsulatedPDFStorage] = "enable that class, or take pdf off extra_outputs"
    if peer.address.title in settings.storage_commitment:
        remedies[uid.UID(COMMITMENT_CLASS)] = "enable it, or take the PACS off storage_commitment"
    remedy = f"have the PACS allow the title {settings.ae_title}, and check its own title"
    try:
        with peer.link(list(remedies)) as link:
            for sop_class, remedy in remedies.items():  # noqa: B007 (for the message below)
                require(link, sop_class)
    except PeerError as error:
        if not error.permanent:
            remedy = (
                f"check the host, port and firewall{', and both certificates' * peer.address.tls}"
            )
        raise InputError(f"{error}; {remedy}") from error
    return f"accepts {', '.join(sop_class.name for sop_class in remedies)}"
