"""A DICOMweb client (PS3.18): QIDO-RS to find, WADO-RS to fetch and STOW-RS to send.

The same peer, at a FHIR address, posts transactions.
"""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import requests
from dicomweb_client.web import DICOMwebClient
from pydicom import Dataset

from boneage.delivery.sender import Payload, Receipt, receipt_of
from boneage.dicom_node.peer import PeerError
from boneage.dicom_node.tls import Tls
from boneage.imaging.header import MALFORMED, encoded, text
from boneage.reports.identity import Reference
from boneage.settings.address import WebService

_PAGE = 500
_LEVELS = {
    "STUDY": ("studies", "StudyInstanceUID"),
    "SERIES": ("series", "SeriesInstanceUID"),
    "IMAGE": ("instances", "SOPInstanceUID"),
}
_PASSING_STATUSES = (408, 425, 429)


@dataclass(frozen=True)
class WebPeer:
    address: WebService
    timeout_seconds: float
    tls: Tls
    authorization: str | None = field(default=None, repr=False)

    def send(self, payloads: Sequence[Payload]) -> Generator[Receipt]:
        """One request for each, so that a refused SR does not hold back the overlay."""
        for payload in payloads:
            yield receipt_of(self._transact if self.address.fhir else self._store, payload)

    def find(self, level: str, keys: Mapping[str, str], most: int | None = None) -> list[Dataset]:
        filters = {keyword: wanted for keyword, wanted in keys.items() if wanted}
        parents = [
            filters.pop(uid) for uid in ("StudyInstanceUID", "SeriesInstanceUID") if uid in filters
        ]
        with self._client() as client:
            search = getattr(client, f"search_for_{_LEVELS[level][0]}")
            found: dict[str, Dataset] = {}
            while page := search(
                *parents,
                search_filters=filters,
                fields=list(keys),
                limit=most or _PAGE,
                offset=len(found),
            ):
                known = len(found)
                for each in page:
                    match = Dataset.from_json(each, bulk_data_uri_handler=lambda *_: None)
                    found[text(match, _LEVELS[level][1])] = match
                if most or (len(found) == known and len(page) < _PAGE):
                    break
                if len(found) == known:
                    raise PeerError("the server repeats its first page; ask for a shorter period")
            return list(found.values())

    def fetch(self, image: Reference) -> bytes:
        with self._client() as client:
            uids = (image.study_uid, image.series_uid, image.sop_instance_uid)
            return encoded(client.retrieve_instance(*uids))

    def _store(self, payload: Payload) -> None:
        dataset = payload.read()
        with self._client() as client:
            answer = client.store_instances([dataset])
        stored = (
            text(each, "ReferencedSOPInstanceUID")
            for each in answer.get("ReferencedSOPSequence", ())
        )
        # A login page also answers 200.
        if dataset.SOPInstanceUID not in stored:
            raise PeerError("the STOW-RS answer does not list the object as stored", permanent=True)

    def fhir_version(self) -> str:
        return str(self._ask_fhir("GET", "/metadata").get("fhirVersion"))

    def _transact(self, payload: Payload) -> None:
        if self._ask_fhir("POST", "", payload.content()).get("type") != "transaction-response":
            raise PeerError("the answer is no FHIR transaction response", permanent=True)

    def _ask_fhir(self, method: str, path: str, body: bytes | None = None) -> dict[str, object]:
        headers = dict.fromkeys(("Accept", "Content-Type"), "application/fhir+json")
        with self._session() as session:
            url, seconds = self.address.url + path, self.timeout_seconds
            answer = session.request(method, url, data=body, headers=headers, timeout=seconds)
            answer.raise_for_status()
            return dict(answer.json())

    @contextmanager
    def _client(self) -> Iterator[DICOMwebClient]:
        if self.address.fhir:
            raise PeerError("a FHIR server holds no images", permanent=True)
        with self._session() as session:
            client = DICOMwebClient(self.address.url, session, timeout=self.timeout_seconds)
            client.set_http_retry_params(retry=False)
            yield client

    @contextmanager
    def _session(self) -> Iterator[requests.Session]:
        """The errors of requests quote the URL, and so a query's patient; ours do not."""
        with requests.Session() as session:
            session.max_redirects = 0
            if self.authorization:
                session.headers["Authorization"] = self.authorization
            # Proxies and certificates come from our settings alone.
            session.trust_env = False
            session.verify = str(self.tls.authorities) if self.tls.authorities else True
            if self.tls.certificate:
                session.cert = (
                    str(self.tls.certificate),
                    str(self.tls.key or self.tls.certificate),
                )
            try:
                yield session
            except requests.HTTPError as error:
                status = error.response.status_code if error.response is not None else 500
                permanent = status < 500 and status not in _PASSING_STATUSES
                raise PeerError(f"HTTP status {status}", permanent=permanent) from None
            except MALFORMED as error:
                raise PeerError(f"no usable answer ({type(error).__name__})") from None
