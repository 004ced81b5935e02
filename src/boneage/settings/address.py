"""A peer's address, as people write it."""

import re
from dataclasses import dataclass

_AE_TITLE = r"[ -\[\]-~]{1,16}"
_TLS = "tls://"
FHIR_PREFIX = "fhir+"
ADDRESS_FORMS = (
    "AET@HOST:PORT, tls://AET@HOST:PORT, a DICOMweb URL, fhir+URL or mllp[s]://HOST:PORT"
)
_HOST_AND_PORT = r"\[?(?P<host>[\w.:-]+?)\]?:(?P<port>\d{1,5})"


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

    @property
    def protocol(self) -> str:
        return "dimse"

    def __str__(self) -> str:
        return f"{_TLS * self.tls}{self.title}@{self.host}:{self.port}"


@dataclass(frozen=True)
class WebService:
    """The root of a peer's DICOMweb services, or of a FHIR server."""

    url: str
    fhir: bool = False

    @property
    def protocol(self) -> str:
        return "fhir" if self.fhir else "dicomweb"

    def __str__(self) -> str:
        return FHIR_PREFIX * self.fhir + self.url


@dataclass(frozen=True)
class Endpoint:
    """PROTOCOL://HOST:PORT, for any other protocol. A final s means TLS, as in https."""

    protocol: str
    host: str
    port: int
    tls: bool = False

    def __str__(self) -> str:
        return f"{self.protocol}{'s' * self.tls}://{self.host}:{self.port}"


def protocol_of(address: str) -> str:
    """Which formats a destination takes. DIMSE and DICOMweb take the same."""
    scheme, separator, _ = address.partition("://")
    if not separator or "@" in address or scheme in ("http", "https"):
        return "dicom"
    return "fhir" if address.startswith(FHIR_PREFIX) else scheme.removesuffix("s")


def title_of(address: str) -> str | None:
    parsed = parse_address(address)
    return parsed.title if isinstance(parsed, Destination) else None


def parse_address(text: str) -> Destination | WebService | Endpoint:
    text = re.sub(r"^[\w+]+://", lambda scheme: scheme[0].lower(), text.strip())
    url = text.removeprefix(FHIR_PREFIX)
    if url.startswith(("http://", "https://")):
        # An address is stored and logged, so it may hold no secret.
        if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[^\s@?#]*)?", url):
            raise ValueError("a URL takes no password or query; use `authorizations`")
        return WebService(url.rstrip("/"), url != text)
    dimse = re.fullmatch(rf"(?P<title>.+)@{_HOST_AND_PORT}", text.removeprefix(_TLS))
    other = re.fullmatch(
        rf"(?!tls:|dimse|dicom|fhir)(?P<protocol>\w+?)(?P<tls>s?)://{_HOST_AND_PORT}", text
    )
    parts = dimse or other
    if not parts or not 0 < int(parts["port"]) < 2**16:
        raise ValueError(f"write {ADDRESS_FORMS}, unlike {text!r}")
    host, port = parts["host"], int(parts["port"])
    if dimse:
        return Destination(ae_title(parts["title"]), host, port, text.startswith(_TLS))
    return Endpoint(parts["protocol"], host, port, bool(parts["tls"]))
