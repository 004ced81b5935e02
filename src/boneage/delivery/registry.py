"""Each protocol's sender, under the `protocol` of its addresses."""

from collections.abc import Callable
from typing import Any

from boneage.delivery.dicomweb import DicomWebSender
from boneage.delivery.dimse import DimseSender
from boneage.delivery.fhir import FhirSender
from boneage.delivery.mllp import MllpSender
from boneage.delivery.sender import Sender
from boneage.errors import InputError
from boneage.settings import Settings
from boneage.settings.address import ADDRESS_FORMS, parse_address

SENDERS: dict[str, Callable[[Settings, Any], Sender]] = {
    "dimse": DimseSender.of,
    "dicomweb": DicomWebSender.of,
    "fhir": FhirSender.of,
    "mllp": MllpSender.of,
}


def sender_for(settings: Settings, destination: str) -> Sender:
    address = parse_address(destination)
    if address.protocol not in SENDERS:
        raise InputError(f"nothing can be sent to {destination}; write {ADDRESS_FORMS}")
    return SENDERS[address.protocol](settings, address)
