"""Storage commitment as its user (PS3.4 J): ask a PACS to vouch that it has kept our objects."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from pydicom import Dataset
from pynetdicom import evt
from pynetdicom.events import Event

from boneage.dicom_node.peer import Peer, PeerError, require
from boneage.imaging.header import text, value

COMMITMENT_CLASS = "1.2.840.10008.1.20.1"
_WELL_KNOWN_INSTANCE = "1.2.840.10008.1.20.1.1"
# Some peers answer on the same association, if it is still open; most open their own.
_LINGER_SECONDS = 1.0
# The class is not supported, or the instance is held under another (PS3.3 C.14.1.1).
_PERMANENT = (0x0122, 0x0119)


@dataclass(frozen=True)
class Commitment:
    """A PACS's answer, as SOP Instance UIDs. Sending again mends `lost`, but not `refused`."""

    transaction: str
    kept: frozenset[str]
    lost: frozenset[str]
    refused: frozenset[str] = frozenset()


def request_commitment(
    peer: Peer,
    transaction: str,
    objects: Sequence[tuple[str, str]],
    record: Callable[[Commitment], None],
) -> None:
    """`objects` are pairs of class and instance UID. `record` gets an answer that comes at once."""
    request = Dataset()
    request.TransactionUID = transaction
    request.ReferencedSOPSequence = [_reference(*each) for each in objects]
    with peer.link([COMMITMENT_CLASS], on_report=partial(on_report, record)) as link:
        require(link, COMMITMENT_CLASS)
        status, _ = link.send_n_action(request, 1, COMMITMENT_CLASS, _WELL_KNOWN_INSTANCE)
        if status.get("Status") != 0:
            raise PeerError("the request for storage commitment failed")
        answered = threading.Event()
        link.bind(evt.EVT_DIMSE_SENT, lambda _: answered.set())
        answered.wait(_LINGER_SECONDS)


def on_report(record: Callable[[Commitment], None], event: Event) -> tuple[int, None]:
    answer = event.event_information
    kept = _instances(answer.get("ReferencedSOPSequence", ()))
    failed = answer.get("FailedSOPSequence", ())
    refused = _instances(each for each in failed if value(each, "FailureReason") in _PERMANENT)
    lost = _instances(failed) - refused
    record(Commitment(text(answer, "TransactionUID"), kept, lost, refused))
    return 0, None


def _instances(items: Iterable[Dataset]) -> frozenset[str]:
    return frozenset(text(item, "ReferencedSOPInstanceUID") for item in items)


def _reference(sop_class: str, instance: str) -> Dataset:
    item = Dataset()
    item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = sop_class, instance
    return item
