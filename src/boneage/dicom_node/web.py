"""A DICOMweb client (PS3.18): QIDO-RS to find, WADO-RS to fetch and STOW-RS to send."""

import json
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from dicomweb_client.web import DICOMwebClient
from pydicom import Dataset

from boneage.dicom_node.http_peer import HttpPeer
from boneage.dicom_node.peer import PeerError
from boneage.dicom_node.protocol import is_transient
from boneage.imaging.header import MALFORMED, encoded, text
from boneage.reports.identity import Reference

# Some servers refuse to give more than 200 at once.
_PAGE = 100
_LEVELS = {
    "STUDY": ("studies", "StudyInstanceUID"),
    "SERIES": ("series", "SeriesInstanceUID"),
    "IMAGE": ("instances", "SOPInstanceUID"),
}


class WebPeer(HttpPeer):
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
                # If it ignores the offset, a round number is most likely a list cut short.
                if most or (len(found) == known and len(page) % _PAGE):
                    break
                if len(found) == known:
                    raise PeerError("the server repeats its first page; ask for a shorter period")
            return list(found.values())

    def fetch(self, image: Reference) -> bytes:
        with self._client() as client:
            uids = (image.study_uid, image.series_uid, image.sop_instance_uid)
            return encoded(client.retrieve_instance(*uids))

    def store(self, content: bytes, instance_uid: str) -> None:
        """Of one Part 10 file, as it is. dicomweb-client would hide why a store failed."""
        boundary = uuid.uuid4().hex
        headers = {
            "Accept": "application/dicom+json",
            "Content-Type": f'multipart/related; type="application/dicom"; boundary={boundary}',
        }
        opening = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode()
        body = opening + content + f"\r\n--{boundary}--\r\n".encode()
        with self.session() as session:
            answer = session.post(
                f"{self.address.url}/studies", body, headers=headers, timeout=self.timeout_seconds
            )
            stored, reasons = _read_store_answer(answer.content)
            if reasons and answer.status_code < 500:
                cause = f"STOW-RS failure reason 0x{reasons[0]:04X}"
                raise PeerError(cause, permanent=not is_transient(reasons[0]))
            answer.raise_for_status()
        # A login page also answers 200.
        if instance_uid not in stored:
            raise PeerError("the STOW-RS answer does not list the object as stored", permanent=True)

    @contextmanager
    def _client(self) -> Iterator[DICOMwebClient]:
        if self.address.fhir:
            raise PeerError("a FHIR server holds no images", permanent=True)
        with self.session() as session:
            client = DICOMwebClient(self.address.url, session, timeout=self.timeout_seconds)
            client.set_http_retry_params(retry=False)
            yield client


def _read_store_answer(content: bytes) -> tuple[list[str], list[int]]:
    """The UIDs that were stored, and the reasons for failure. A malformed answer has neither."""
    try:
        parsed = json.loads(content)
        # Some servers put the one data set in an array.
        (module,) = parsed if isinstance(parsed, list) else [parsed]
        answer = Dataset.from_json(module, bulk_data_uri_handler=lambda *_: None)
        stored = answer.get("ReferencedSOPSequence", ())
        failed = [*answer.get("FailedSOPSequence", ()), *answer.get("OtherFailuresSequence", ())]
        reasons = [int(each.FailureReason) for each in failed]
        return [text(each, "ReferencedSOPInstanceUID") for each in stored], reasons
    except MALFORMED:
        return [], []
