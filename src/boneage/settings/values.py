"""The kinds of value that a setting takes, read as people type them."""

import ipaddress
import re
import unicodedata
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import parse_qs, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr
from pydantic_settings import NoDecode

from boneage.settings.address import ae_title, parse_address


def _trimmed(value: Any) -> Any:
    """Full-width letters and no-break spaces become plain ones, too."""
    return unicodedata.normalize("NFKC", value).strip() if isinstance(value, str) else value


def _lower(value: Any) -> Any:
    return _trimmed(value).lower() if isinstance(value, str) else value


def _upper(value: Any) -> Any:
    return _trimmed(value).upper() if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    """Commas part the items, in a variable and in an option alike."""
    if isinstance(value, list | tuple) and all(isinstance(each, str) for each in value):
        value = ",".join(value)
    return [each for each in value.split(",") if each.strip()] if isinstance(value, str) else value


def _url(*schemes: str) -> AfterValidator:
    def check(secret: SecretStr) -> SecretStr:
        scheme, separator, rest = secret.get_secret_value().strip().partition("://")
        if not separator or scheme.lower() not in schemes:
            raise ValueError(f"must start with {schemes[0]}://")
        url = f"{scheme.lower()}://{rest}"
        try:
            _ = urlsplit(url).port
        except ValueError:
            raise ValueError("has a bad port, or a password that needs percent-encoding") from None
        return SecretStr(url)

    return AfterValidator(check)


def _verified(secret: SecretStr) -> SecretStr:
    """Unless its URL says otherwise, kombu trusts any certificate."""
    url = secret.get_secret_value()
    if not url.startswith("rediss://"):
        return secret
    stated = parse_qs(urlsplit(url).query)
    if "ssl_cert_reqs" not in stated:
        url += f"{'&' if '?' in url else '?'}ssl_cert_reqs=required"
    return SecretStr(url)


def _character_set(written: str) -> str:
    from pydicom.charset import python_encoding

    terms = [" ".join(term.upper().split()) for term in written.split("\\")]
    if not all(term in python_encoding for term in terms):
        raise ValueError(f"{written!r} is not a DICOM character set, such as 'ISO_IR 100'")
    # pydicom leaves out the escape sequence of each of these, which garbles a name.
    if {"ISO 2022 IR 58", "ISO 2022 58", "ISO 2022 GBK"}.intersection(terms):
        raise ValueError(f"{written!r} cannot be written; use 'GB18030', which holds all of it")
    return "\\".join(terms)


def _term(written: str) -> str:
    if not any(each.isalnum() for each in written):
        raise ValueError(f"{written!r} has no letter or digit")
    return written.strip()


def _uri(written: str) -> str:
    if not re.fullmatch(r"[a-z][\w+.-]*:\S+", written):
        raise ValueError("must be a URI, such as urn:oid:1.2.3 or https://example.org/mrn")
    return written


def _provider(url: str) -> str:
    parts = urlsplit(url)
    if not (
        parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))
    ):
        raise ValueError("must start with https://")
    return url


def _all_or_some(value: Any) -> Any:
    return {"true": ["all"], "false": []}.get(str(value).strip().lower(), value)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


Trimmed = BeforeValidator(_trimmed)
Lower = BeforeValidator(_lower)
Listed = BeforeValidator(_listed)

Flag = Annotated[bool, Trimmed]
Word = Annotated[str, Trimmed]
Words = Annotated[tuple[Word, ...], NoDecode, Listed]
AllOrSome = Annotated[Words, BeforeValidator(_all_or_some)]
Uri = Annotated[Word, AfterValidator(_uri)]
ProviderUrl = Annotated[Word, AfterValidator(_provider)]
PersonRole = Annotated[Literal["viewer", "radiologist", "administrator"], Lower]
Name = Annotated[str, Lower]
Place = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
Port = Annotated[int, Field(ge=0, le=65535)]
Positive = Annotated[int, Field(gt=0)]
Duration = Annotated[float, Field(gt=0, le=86_400)]

Title = Annotated[str, AfterValidator(ae_title)]
Titles = Annotated[tuple[Title, ...], NoDecode, Listed]
Address = Annotated[str, AfterValidator(lambda written: str(parse_address(written)))]
Addresses = Annotated[tuple[Address, ...], NoDecode, Listed]
Terms = Annotated[tuple[Annotated[str, AfterValidator(_term)], ...], NoDecode, Listed]
CharacterSet = Annotated[str, AfterValidator(_character_set)]
DatabaseUrl = Annotated[SecretStr, _url("postgresql", "postgresql+psycopg", "postgres")]
BrokerUrl = Annotated[SecretStr, _url("redis", "rediss", "redis+socket"), AfterValidator(_verified)]

Extras = Annotated[tuple[Annotated[Literal["pdf", "fhir", "hl7"], Lower], ...], NoDecode, Listed]
SrClass = Annotated[Literal["comprehensive", "comprehensive-3d"], Lower]
LogLevel = Annotated[Literal["INFO", "WARNING", "ERROR"], BeforeValidator(_upper)]
LogFormat = Annotated[Literal["text", "json"], Lower]
