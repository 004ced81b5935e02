"""Open an association with a DIMSE peer."""

import ssl
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

from pydicom.uid import UID
from pynetdicom import AE, evt
from pynetdicom.association import Association
from pynetdicom.events import Event
from pynetdicom.pdu import A_ASSOCIATE_RJ
from pynetdicom.presentation import build_context, build_role

from boneage.dicom_node import protocol
from boneage.dicom_node.tls import Tls
from boneage.settings import Settings
from boneage.settings.address import Destination


class PeerError(Exception):
    """The message is safe to log. A permanent error will not pass until someone acts."""

    def __init__(self, cause: str, *, permanent: bool = False) -> None:
        super().__init__(cause)
        self.permanent = permanent


@dataclass(frozen=True)
class Peer:
    calling_title: str
    address: Destination
    timeout_seconds: float
    tls: ssl.SSLContext | None = None

    @classmethod
    def of(cls, settings: Settings, address: Destination) -> Self:
        context = Tls.of(settings).for_client() if address.tls else None
        return cls(settings.ae_title, address, settings.network_timeout_seconds, context)

    @contextmanager
    def link(
        self,
        sop_classes: Sequence[str],
        on_store: Callable[[Event], object] | None = None,
        on_report: Callable[[Event], object] | None = None,
    ) -> Iterator[Association]:
        """Always released. With `on_store`, the peer may send images back on it, as for C-GET."""
        entity, to = AE(self.calling_title), self.address
        protocol.set_timeouts(entity, self.timeout_seconds)
        contexts = [build_context(each, list(protocol.UNCOMPRESSED)) for each in sop_classes]
        images = protocol.IMAGE_CLASSES if on_store else ()
        contexts += [build_context(each, s) for each in images for s in protocol.IMAGE_SYNTAXES]
        rejections: list[A_ASSOCIATE_RJ] = []

        def note_rejection(event: Event) -> None:
            """pynetdicom overlooks one if the peer hangs up before it has begun to wait."""
            if isinstance(event.pdu, A_ASSOCIATE_RJ):
                rejections.append(event.pdu)

        handlers = [
            (evt.EVT_PDU_RECV, note_rejection),
            (evt.EVT_CONN_OPEN, protocol.tune),
            (evt.EVT_DATA_SENT, protocol.acknowledge_promptly),
            (evt.EVT_C_STORE, on_store),
            (evt.EVT_N_EVENT_REPORT, on_report),
        ]
        try:
            link = entity.associate(
                to.host,
                to.port,
                contexts,
                to.title,
                max_pdu=2**20,
                ext_neg=[build_role(each, scp_role=True) for each in images],
                tls_args=(self.tls, to.host) if self.tls else None,
                evt_handlers=[pair for pair in handlers if pair[1]],  # type: ignore[misc]
            )
        except OSError as error:
            raise PeerError(f"no connection: {error.strerror}") from error
        for answer in rejections:
            cause = f"association rejected: {answer.reason_str}"
            raise PeerError(cause, permanent=answer.result == 1)
        try:
            yield link
        finally:
            link.release()


def require(link: Association, sop_class: str) -> None:
    """That the association is up, and that the peer took this class."""
    if any(each.abstract_syntax == sop_class for each in link.rejected_contexts):
        raise PeerError(f"the destination does not accept {UID(sop_class).name}", permanent=True)
    if not link.is_established:
        raise PeerError("no connection, or it was aborted")
