"""A peer's address, as people write it."""

import re
from dataclasses import dataclass

_AE_TITLE = r"[ -\[\]-~]{1,16}"
_TLS = "tls://"
FHIR_PREFIX = "fhir+"


def ae_title(text: str) -> str:
    if not re.fullmatch(_AE_TITLE, text.strip()):
        raise ValueError(
            f"an AE title has 1 to 16 ASCII characters and no backslash, unlike {text!r}"
        )
    return text.strip()


@dataclass(frozen=True)
class Destination:
    """A peer that speaks DIMSE."""

    title: str
    host: str
    port: int
    tls: bool = False

    def __str__(self) -> str:
        return f"{_TLS * self.tls}{self.title}@{self.host}:{self.port}"


@dataclass(frozen=True)
class WebService:
    """The root of a peer's DICOMweb services, or of a FHIR server."""

    url: str
    fhir: bool = False

    def __str__(self) -> str:
        return FHIR_PREFIX * self.fhir + self.url


def protocol_of(address: str) -> str:
    """Which formats a destination takes. DIMSE and DICOMweb take the same."""
    return "fhir" if address.startswith(FHIR_PREFIX) else "dicom"


def parse_address(text: str) -> Destination | WebService:
    text = text.strip()
    if (url := text.removeprefix(FHIR_PREFIX)).startswith(("http://", "https://")):
        # An address is stored and logged, so it may hold no secret.
        if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[^\s@?#]*)?", url):
            raise ValueError("a URL takes no password or query; use `authorizations`")
        return WebService(url.rstrip("/"), url != text)
    parts = re.fullmatch(r"(.+)@\[?([\w.:-]+?)\]?:(\d{1,5})", text.removeprefix(_TLS))
    if not parts or not 0 < int(parts[3]) < 2**16:
        raise ValueError(
            f"write AET@HOST:PORT, tls://AET@HOST:PORT, a DICOMweb URL or fhir+URL, unlike {text!r}"
        )
    return Destination(ae_title(parts[1]), parts[2], int(parts[3]), text.startswith(_TLS))
