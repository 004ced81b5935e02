"""Send by STOW-RS."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Self

from boneage.delivery.sender import Payload, Receipt, receipt_of
from boneage.dicom_node.http_peer import HTTP_REMEDY
from boneage.dicom_node.peer import PeerError
from boneage.dicom_node.web import WebPeer
from boneage.errors import InputError
from boneage.imaging.header import text
from boneage.settings import Settings
from boneage.settings.address import WebService


@dataclass(frozen=True)
class DicomWebSender:
    peer: WebPeer

    @classmethod
    def of(cls, settings: Settings, address: WebService) -> Self:
        return cls(WebPeer.of(settings, address))

    def send(self, payloads: Sequence[Payload]) -> Generator[Receipt]:
        """One request for each, so that a refused SR does not hold back the overlay."""
        for payload in payloads:
            yield receipt_of(self._store, payload)

    def check(self) -> str:
        try:
            self.peer.find("STUDY", {"AccessionNumber": "BONEAGE-CHECK"}, most=1)
        except PeerError as error:
            raise InputError(f"{error}; {HTTP_REMEDY}") from error
        return "answers QIDO-RS"

    def _store(self, payload: Payload) -> None:
        self.peer.store(payload.content(), text(payload.read(), "SOPInstanceUID"))
