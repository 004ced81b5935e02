"""The Verification and Storage SCP. It reads headers and never decodes pixels."""

import logging
import ssl
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pydicom import Dataset
from pynetdicom import AE, _config, evt
from pynetdicom.events import Event

from boneage.dicom_node import negotiation, protocol
from boneage.dicom_node.commitment import Commitment, on_report
from boneage.dicom_node.pdu_reader import PduReader
from boneage.dicom_node.server import Server
from boneage.dicom_node.spool import Spool
from boneage.errors import InputError

log = logging.getLogger(__name__)

# PS3.4 B.2.3.
_SUCCESS = 0x0000
_OUT_OF_RESOURCES = 0xA700
_CANNOT_UNDERSTAND = 0xC000
_DRAIN_SECONDS = 10
_STOP_POLL_SECONDS = 0.1


class NoRoomError(Exception):
    """The image cannot be kept now, and the sender should keep its own copy."""


@dataclass(frozen=True)
class Listening:
    host: str
    port: int
    ae_title: str
    allowed_callers: Sequence[str]
    max_associations: int
    max_object_bytes: int
    max_pdu_bytes: int
    timeout_seconds: float
    spool: Path
    other_titles: Sequence[str] = ()
    tls: ssl.SSLContext | None = None


class Receiver:
    """`keep` takes a closed Part 10 file, which it may move, and the calling and called titles.

    Success is answered when it returns. `record` takes answers about storage commitment.
    """

    def __init__(
        self,
        listening: Listening,
        keep: Callable[[Path, str, str], object],
        record: Callable[[Commitment], None] = lambda _: None,
    ) -> None:
        self._listening, self._keep = listening, keep
        listening.spool.mkdir(mode=0o700, exist_ok=True)
        # A documented option. Those handlers would describe each message for a log that is off.
        _config.LOG_HANDLER_LEVEL = "none"
        self._entity = _entity(listening)
        handlers: list[Any] = [
            (evt.EVT_CONN_OPEN, protocol.tune),
            (evt.EVT_REQUESTED, self._answer_to_other_titles),
            (evt.EVT_REQUESTED, negotiation.choose_contexts),
            (evt.EVT_SOP_COMMON, negotiation.assign_to_storage),
            (evt.EVT_ACCEPTED, negotiation.log_refused_syntaxes),
            (evt.EVT_REJECTED, _log_rejection),
            (evt.EVT_N_EVENT_REPORT, partial(on_report, record)),
            (evt.EVT_DATA_SENT, protocol.acknowledge_promptly),
        ]
        new_reader = partial(
            PduReader,
            folder=listening.spool,
            object_limit=listening.max_object_bytes,
            timeout_seconds=listening.timeout_seconds,
        )
        try:
            self._server = self._entity.make_server(
                (listening.host, listening.port),
                ssl_context=listening.tls,
                evt_handlers=handlers,
                server_class=Server,
                new_reader=new_reader,
                on_store=self._store,
            )
        except OSError as error:
            raise InputError(
                f"cannot listen on {listening.host}:{listening.port}: {error.strerror}"
            ) from error
        self.port: int = self._server.server_address[1]
        threading.Thread(
            target=self._server.serve_forever, args=[_STOP_POLL_SECONDS], name="dicom", daemon=True
        ).start()

    @property
    def associations(self) -> int:
        return len(self._entity.active_associations)

    def close(self, drain_seconds: float = _DRAIN_SECONDS) -> None:
        """Take no new association, and give those that are open a little time to end."""
        self._server.shutdown()
        deadline = time.monotonic() + drain_seconds
        for association in self._entity.active_associations:
            association.join(max(0, deadline - time.monotonic()))
        self._entity.shutdown()

    def _answer_to_other_titles(self, event: Event) -> None:
        request = event.assoc.requestor.primitive
        if request and request.called_ae_title in self._listening.other_titles:
            event.assoc.acceptor.ae_title = request.called_ae_title

    def _store(self, event: Event, reader: PduReader) -> Dataset | int:
        caller = event.assoc.requestor.ae_title
        sop_class = event.context.abstract_syntax
        if sop_class not in protocol.READ_CLASSES:
            log.info("dropped an object from %r: we do not read %r", caller, sop_class.name)
            return _SUCCESS
        spool = reader.take(event.encoded_dataset(include_meta=False))
        if spool is None:
            return _refusal(_CANNOT_UNDERSTAND, "the request has no data set", caller)
        try:
            return self._hand_over(spool, caller, event.assoc.acceptor.ae_title)
        finally:
            spool.discard()

    def _hand_over(self, spool: Spool, caller: str, called: str) -> Dataset | int:
        if spool.fault:
            return _refusal(_OUT_OF_RESOURCES, spool.fault, caller)
        try:
            self._keep(spool.path, caller, called)
        except InputError as error:
            return _refusal(_CANNOT_UNDERSTAND, str(error), caller)
        except NoRoomError as error:
            return _refusal(_OUT_OF_RESOURCES, str(error), caller)
        except Exception as error:  # noqa: BLE001 (the boundary of the association's thread)
            cause = f"the image could not be kept ({type(error).__name__})"
            return _refusal(_OUT_OF_RESOURCES, cause, caller)
        return _SUCCESS


def _entity(listening: Listening) -> AE:
    entity = AE(listening.ae_title)
    entity.require_called_aet = True
    entity.require_calling_aet = list(listening.allowed_callers)
    entity.maximum_associations = listening.max_associations
    entity.maximum_pdu_size = listening.max_pdu_bytes
    protocol.set_timeouts(entity, listening.timeout_seconds)
    # The others are chosen for each caller, since pynetdicom copies these for each.
    entity.add_supported_context(negotiation.VERIFICATION_CLASS, list(protocol.UNCOMPRESSED))
    return entity


def _refusal(status: int, cause: str, caller: str) -> Dataset:
    log.warning("refused an object from %r: %s", caller, cause)
    response = Dataset()
    response.Status = status
    response.ErrorComment = cause[:64]
    return response


def _log_rejection(event: Event) -> None:
    request, answer = event.assoc.requestor.primitive, event.assoc.acceptor.primitive
    if request and answer:
        titles = (request.calling_ae_title, request.called_ae_title)
        log.warning("refused an association from %r to %r: %s", *titles, answer.reason_str)
