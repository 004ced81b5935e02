"""Send an HL7 message over the Minimal Lower Layer Protocol, and wait for its acknowledgement."""

import socket
import ssl
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

from boneage.delivery.sender import Payload, Receipt, receipt_of
from boneage.dicom_node.peer import PeerError
from boneage.dicom_node.tls import Tls
from boneage.errors import InputError
from boneage.settings import Settings
from boneage.settings.address import Endpoint

_START, _END = b"\x0b", b"\x1c\r"
_MOST_ANSWER_BYTES = 2**20
_LONGEST_CONNECT_SECONDS = 15
_ACCEPTED = ("AA", "CA")
# These are about the message itself. AR and CE also stand for a system that is down (v2.5.1, 2.9).
_PERMANENT, _TRANSIENT = ("AE", "CR"), ("AR", "CE")


@dataclass(frozen=True)
class MllpSender:
    address: Endpoint
    timeout_seconds: float
    tls: ssl.SSLContext | None = None

    @classmethod
    def of(cls, settings: Settings, address: Endpoint) -> Self:
        context = Tls.of(settings).for_client() if address.tls else None
        return cls(address, settings.network_timeout_seconds, context)

    def send(self, payloads: Sequence[Payload]) -> Generator[Receipt]:
        """A connection for each, so that a late answer cannot be taken for the next one's."""
        for payload in payloads:
            yield receipt_of(self._transmit, payload)

    def check(self) -> str:
        try:
            with self._connection():
                return "accepts a connection; no message was sent"
        except PeerError as error:
            also = ", and both certificates" if self.tls else ""
            raise InputError(f"{error}; check the host, port and firewall{also}") from error

    def _transmit(self, payload: Payload) -> None:
        message = payload.content()
        control_id = _field(message, "MSH", 10)
        if not control_id:
            raise PeerError("the stored result is no HL7 message", permanent=True)
        with self._connection() as connection:
            connection.sendall(_START + message + _END)
            answer = self._answer(connection)
        code = _field(answer, "MSA", 1)
        if code not in (*_ACCEPTED, *_PERMANENT, *_TRANSIENT):
            raise PeerError("the answer is no HL7 acknowledgement")
        if _field(answer, "MSA", 2) != control_id:
            raise PeerError("the acknowledgement is for another message")
        # The receiver's own words are left out, since they may name the patient.
        if code not in _ACCEPTED:
            raise PeerError(f"acknowledgement code {code}", permanent=code in _PERMANENT)

    def _answer(self, connection: socket.socket) -> bytes:
        answer, deadline = b"", time.monotonic() + self.timeout_seconds
        while _END not in answer:
            connection.settimeout(max(0.001, deadline - time.monotonic()))
            more = connection.recv(2**16)
            answer += more
            if not more or len(answer) > _MOST_ANSWER_BYTES or time.monotonic() > deadline:
                raise PeerError("no acknowledgement")
        return answer.partition(_END)[0].rpartition(_START)[2]

    @contextmanager
    def _connection(self) -> Iterator[socket.socket]:
        host, seconds = self.address.host, min(self.timeout_seconds, _LONGEST_CONNECT_SECONDS)
        try:
            with socket.create_connection((host, self.address.port), seconds) as plain:
                link = self.tls.wrap_socket(plain, server_hostname=host) if self.tls else plain
                with link:
                    yield link
        except ssl.SSLError as error:
            raise PeerError("no connection: TLS failed") from error
        except TimeoutError as error:
            raise PeerError("no answer in time") from error
        except OSError as error:
            raise PeerError(f"no connection: {error.strerror}") from error


def _field(message: bytes, segment: str, number: int) -> str:
    """By the message's own separator, which is also MSH's first field."""
    separator = message[3:4] if message.startswith(b"MSH") else b""
    for line in message.splitlines() if separator else ():
        name, *fields = line.split(separator)
        fields = [separator, *fields] if name == b"MSH" else fields
        if name == segment.encode() and len(fields) >= number:
            return fields[number - 1].decode("latin-1").strip()
    return ""
