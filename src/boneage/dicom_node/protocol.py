"""What the node speaks, in both directions: SOP classes, transfer syntaxes and socket settings."""

import socket
from typing import TYPE_CHECKING

from pydicom import uid

if TYPE_CHECKING:
    from pynetdicom.ae import ApplicationEntity
    from pynetdicom.events import Event

IMAGE_CLASSES = (
    uid.ComputedRadiographyImageStorage,
    uid.DigitalXRayImageStorageForPresentation,
    uid.DigitalXRayImageStorageForProcessing,
    uid.SecondaryCaptureImageStorage,
)
REPORT_CLASSES = (
    uid.ComprehensiveSRStorage,
    uid.Comprehensive3DSRStorage,
    uid.EncapsulatedPDFStorage,
    uid.KeyObjectSelectionDocumentStorage,
)
# A key object selection may be a rejection note. Any other class is accepted and dropped.
READ_CLASSES = (*IMAGE_CLASSES, uid.KeyObjectSelectionDocumentStorage)
UNCOMPRESSED = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)
# The acceptor's order decides, so no sender is led to compress with loss for our sake.
IMAGE_SYNTAXES = (
    *UNCOMPRESSED,
    uid.JPEGLSLossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLossless,
    uid.JPEG2000Lossless,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.RLELossless,
    uid.DeflatedExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.JPEG2000,
    uid.HTJ2K,
    uid.JPEGLSNearLossless,
    uid.JPEGExtended12Bit,
    uid.JPEGBaseline8Bit,
)


def is_transient(status: int) -> bool:
    """Out of resources, processing failure and resource limitation (PS3.4 B.2.3, PS3.7 C)."""
    return status >> 8 == 0xA7 or status in (0x0110, 0x0213)


def set_timeouts(entity: ApplicationEntity, seconds: float) -> None:
    """All four: by default pynetdicom waits for ever to connect."""
    entity.connection_timeout = entity.acse_timeout = min(seconds, 15)
    entity.dimse_timeout = entity.network_timeout = seconds


def tune(event: Event) -> None:
    """Nagle's algorithm would hold each short message back for about 40 ms.

    And pynetdicom leaves the socket without a timeout, so a peer that stalls within a PDU would
    hold its association for ever.
    """
    connection(event).setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection(event).settimeout(event.assoc.network_timeout)


def acknowledge_promptly(event: Event) -> None:
    """A peer that leaves Nagle on waits for our ACK. Linux keeps forgetting this option."""
    if hasattr(socket, "TCP_QUICKACK"):
        connection(event).setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


def connection(event: Event) -> socket.socket:
    transport = event.assoc.dul.socket
    if transport is None or transport.socket is None:
        raise ConnectionError("the association has no open socket")
    return transport.socket
