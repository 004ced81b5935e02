"""The Verification and Storage SCP. It reads headers and never decodes pixels."""

import logging
import socket
import ssl
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pydicom import Dataset
from pynetdicom import AE, evt
from pynetdicom.dimse_messages import C_STORE_RQ
from pynetdicom.dsutils import create_file_meta, encode_file_meta
from pynetdicom.events import Event
from pynetdicom.presentation import PresentationContext
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from boneage.dicom_node import protocol
from boneage.dicom_node.commitment import COMMITMENT_CLASS, Commitment, on_report
from boneage.dicom_node.spool import Spool, clear_spools
from boneage.errors import InputError

log = logging.getLogger(__name__)

# PS3.4 B.2.3.
_OUT_OF_RESOURCES = 0xA700
_CANNOT_UNDERSTAND = 0xC000
_DRAIN_SECONDS = 10
_PREAMBLE = bytes(128) + b"DICM"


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


class _Shared(list[PresentationContext]):
    def __deepcopy__(self, _memo: object) -> list[PresentationContext]:
        return list(self)


class Receiver:
    """`keep` takes a Part 10 file, which it may move, and the calling and called titles.

    Success is answered when it returns. `record` takes answers about storage commitment.
    """

    def __init__(
        self,
        listening: Listening,
        keep: Callable[[Path, str, str], object],
        record: Callable[[Commitment], None] = lambda _: None,
    ) -> None:
        self._listening, self._keep = listening, keep
        clear_spools(listening.spool)
        self._entity = _entity(listening)
        handlers: list[Any] = [
            (evt.EVT_CONN_OPEN, self._open),
            (evt.EVT_REQUESTED, self._answer_to_other_titles),
            (evt.EVT_N_EVENT_REPORT, partial(on_report, record)),
            (evt.EVT_DATA_SENT, protocol.acknowledge_promptly),
            (evt.EVT_PDU_RECV, self._spool),
            (evt.EVT_CONN_CLOSE, _drop_spool),
            (evt.EVT_REJECTED, _log_rejection),
            (evt.EVT_ACCEPTED, _log_refused_syntaxes),
            (evt.EVT_C_STORE, self._store),
        ]
        address = (listening.host, listening.port)
        try:
            server = self._entity.start_server(
                address, block=False, ssl_context=listening.tls, evt_handlers=handlers
            )
        except OSError as error:
            raise InputError(
                f"cannot listen on {listening.host}:{listening.port}: {error.strerror}"
            ) from error
        assert server is not None
        server.request_queue_size = socket.SOMAXCONN
        server.server_activate()
        # pynetdicom copies these for each association, a UID at a time, and never changes them.
        server.contexts = _Shared(server.contexts)
        self._server = server
        self.port: int = server.server_address[1]

    @property
    def associations(self) -> int:
        return len(self._entity.active_associations)

    def close(self) -> None:
        """Take no new association, and give those that are open a little time to end."""
        self._server.shutdown()
        deadline = time.monotonic() + _DRAIN_SECONDS
        for link in self._entity.active_associations:
            link.join(max(0, deadline - time.monotonic()))
        self._entity.shutdown()

    def _open(self, event: Event) -> None:
        protocol.tune(event)
        connection, transport = protocol.connection(event), event.assoc.dul.socket
        assert transport is not None
        # pynetdicom reads 4 KiB at a time, and as much as a PDU claims to hold.
        transport.recv = partial(_read, connection, self._listening.max_object_bytes)  # type: ignore[method-assign]
        if isinstance(connection, ssl.SSLSocket):
            try:
                connection.do_handshake()
            except OSError as error:
                log.warning(
                    "refused a TLS connection from %s: %s", event.assoc.requestor.address, error
                )
                connection.shutdown(socket.SHUT_RDWR)

    def _answer_to_other_titles(self, event: Event) -> None:
        request = event.assoc.requestor.primitive
        if request and request.called_ae_title in self._listening.other_titles:
            event.assoc.acceptor.ae_title = request.called_ae_title

    def _spool(self, event: Event) -> None:
        """Once a C-STORE's command has come, its data goes to disk."""
        message = event.assoc.dimse.message
        if message is None or message.data_set is None or isinstance(message.data_set, Spool):
            return
        if isinstance(message, C_STORE_RQ):
            command, contexts = message.command_set, event.assoc.accepted_contexts
            syntax = next(c for c in contexts if c.context_id == message.context_id).transfer_syntax
            meta = create_file_meta(
                sop_class_uid=command.AffectedSOPClassUID,
                sop_instance_uid=command.AffectedSOPInstanceUID,
                transfer_syntax=syntax[0],
            )
            start = _PREAMBLE + encode_file_meta(meta) + message.data_set.getvalue()
            message.data_set = self._new_spool(start)
        elif message.data_set.tell() > self._listening.max_object_bytes:
            # Nothing else is this large, and cut short it will not parse.
            message.data_set.seek(0)
            message.data_set.truncate()

    def _new_spool(self, start: bytes) -> Spool:
        return Spool(self._listening.spool, self._listening.max_object_bytes, start)

    def _store(self, event: Event) -> Dataset:
        caller, spool = event.assoc.requestor.ae_title, event.request.DataSet  # type: ignore[union-attr]
        # A small object can come whole in its command's PDU.
        spool = spool if isinstance(spool, Spool) else self._new_spool(event.encoded_dataset())
        try:
            if spool.fault:
                raise NoRoomError(spool.fault)
            self._keep(spool.path, caller, event.assoc.acceptor.ae_title)
        except InputError as error:
            return _refusal(_CANNOT_UNDERSTAND, str(error), caller)
        except NoRoomError as error:
            return _refusal(_OUT_OF_RESOURCES, str(error), caller)
        except Exception as error:  # noqa: BLE001 (the boundary of the association's thread)
            cause = f"the image could not be kept ({type(error).__name__})"
            return _refusal(_OUT_OF_RESOURCES, cause, caller)
        finally:
            spool.discard()
        success = Dataset()
        success.Status = 0
        return success


def _entity(listening: Listening) -> AE:
    entity = AE(listening.ae_title)
    entity.require_called_aet = True
    entity.require_calling_aet = list(listening.allowed_callers)
    entity.maximum_associations = listening.max_associations
    entity.maximum_pdu_size = listening.max_pdu_bytes
    protocol.set_timeouts(entity, listening.timeout_seconds)
    for sop_class in (Verification, *protocol.REPORT_CLASSES):
        entity.add_supported_context(sop_class, list(protocol.UNCOMPRESSED))
    for sop_class in protocol.IMAGE_CLASSES:
        entity.add_supported_context(sop_class, list(protocol.IMAGE_SYNTAXES))
    entity.add_supported_context(
        COMMITMENT_CLASS, list(protocol.UNCOMPRESSED), scu_role=False, scp_role=True
    )
    return entity


def _read(connection: socket.socket, limit: int, nr_bytes: int) -> bytearray:
    """Shorter than asked if the connection ends."""
    if nr_bytes > limit:
        raise ConnectionAbortedError("a PDU is larger than any object may be")
    data = bytearray()
    while len(data) < nr_bytes and (chunk := connection.recv(min(nr_bytes - len(data), 2**20))):
        data += chunk
    return data


def _drop_spool(event: Event) -> None:
    """Of an object that was broken off."""
    if (message := event.assoc.dimse.message) and isinstance(message.data_set, Spool):
        message.data_set.discard()


def _refusal(status: int, cause: str, caller: str) -> Dataset:
    log.warning("refused an object from %r: %s", caller, cause)
    response = Dataset()
    response.Status = status
    response.ErrorComment = cause[:64]
    return response


def _log_refused_syntaxes(event: Event) -> None:
    """Without this, an image that the caller cannot send would leave no trace here."""
    link = event.assoc
    accepted = {context.abstract_syntax for context in link.accepted_contexts}
    for context in link.requestor.requested_contexts:
        if (sop_class := context.abstract_syntax) in set(protocol.IMAGE_CLASSES) - accepted:
            offered = ", ".join(syntax.name for syntax in context.transfer_syntax)
            log.warning("%r offered %s only in %r", link.requestor.ae_title, sop_class, offered)


def _log_rejection(event: Event) -> None:
    request, answer = event.assoc.requestor.primitive, event.assoc.acceptor.primitive
    if request and answer:
        titles = (request.calling_ae_title, request.called_ae_title)
        log.warning("refused an association from %r to %r: %s", *titles, answer.reason_str)
