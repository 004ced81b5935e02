"""Try everything that the node depends on, and say how to mend what fails."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from boneage.clinical.subject import Subject
from boneage.delivery.registry import sender_for
from boneage.errors import InputError
from boneage.service import peers
from boneage.settings import Settings
from boneage.store.database import StoreAddress, ready_store
from boneage.worker.file_pool import FileWork, find_files
from boneage.worker.process import CrashError
from boneage.worker.work import Work

# The synthetic hand is the average of boys with this bone age.
_SYNTHETIC_MONTHS, _TOLERANCE_MONTHS = 120, 24
_FOLDERS = ("incoming", "images", "results")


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
    holding = settings.holding_destinations
    if not settings.all_destinations:
        raise InputError("results would go nowhere; set destinations, or give --destination")
    place = f"{listening.ae_title} on {listening.host}:{listening.port}{' with TLS' * settings.tls}"
    return place + f"; only verified reports go to {', '.join(holding)}" * bool(holding)


def _store(settings: Settings) -> str:
    store = ready_store(settings)
    folders = (each for each in settings.data_dir.iterdir() if each.name in _FOLDERS)
    for folder in (settings.data_dir, *folders):
        try:
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise InputError(
                f"cannot write in {folder}: {error.strerror}; give it to the node's user"
            ) from error
    if (free := store.free_bytes() // 2**20) < settings.min_free_mib:
        raise InputError(f"only {free} MiB are free; make room, or set retention_days")
    return f"{store.engine.name}, and {free:,} MiB free in {settings.data_dir}"


def _broker(settings: Settings) -> str:
    if settings.broker_url is None:
        return "none is set, so `boneage serve` does the work itself"
    from boneage.worker.celery_app import check_shared_store, ping

    url = settings.broker_url.get_secret_value()
    check_shared_store(url, StoreAddress.of(settings))
    ping(url)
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
    return sender_for(settings, address).check()
