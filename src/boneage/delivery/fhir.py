"""Post a bundle to a FHIR server, as a transaction."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from boneage.delivery.sender import Payload, Receipt, receipt_of
from boneage.dicom_node.http_peer import HTTP_REMEDY, HttpPeer
from boneage.dicom_node.peer import PeerError
from boneage.errors import InputError
from boneage.settings import Settings
from boneage.settings.address import WebService

_HEADERS = dict.fromkeys(("Accept", "Content-Type"), "application/fhir+json")


@dataclass(frozen=True)
class FhirSender:
    peer: HttpPeer

    @classmethod
    def of(cls, settings: Settings, address: WebService) -> Self:
        return cls(HttpPeer.of(settings, address))

    def send(self, payloads: Sequence[Payload]) -> Generator[Receipt]:
        for payload in payloads:
            yield receipt_of(self._transact, payload)

    def check(self) -> str:
        try:
            capabilities = self._ask("GET", "/metadata")
        except PeerError as error:
            raise InputError(f"{error}; {HTTP_REMEDY}") from error
        return f"answers as FHIR {capabilities.get('fhirVersion')}"

    def _transact(self, payload: Payload) -> None:
        answer = self._ask("POST", "", payload.content())
        if answer.get("type") != "transaction-response":
            raise PeerError("the answer is no FHIR transaction response", permanent=True)
        # A server without transactions answers 200, and gives each entry's fate apart.
        for entry in answer.get("entry", ()):
            status = str(entry.get("response", {}).get("status", "200"))[:3]
            if status.isdigit() and status >= "300":
                raise PeerError(f"a resource got status {status}", permanent=status < "500")

    def _ask(self, method: str, path: str, body: bytes | None = None) -> dict[str, Any]:
        url = self.peer.address.url + path
        with self.peer.session() as session:
            answer = session.request(
                method, url, data=body, headers=_HEADERS, timeout=self.peer.timeout_seconds
            )
            answer.raise_for_status()
            return dict(answer.json())
