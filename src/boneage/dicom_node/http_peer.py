"""Call a peer over HTTP, with the site's certificates and nothing from the environment."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Self

import requests

from boneage.dicom_node.peer import PeerError
from boneage.dicom_node.tls import Tls
from boneage.imaging.header import MALFORMED
from boneage.settings import Settings
from boneage.settings.address import WebService

HTTP_REMEDY = "check the URL, authorizations and tls_authorities"
_TRANSIENT_STATUSES = (408, 425, 429)
_CAUSES: dict[type[Exception], str] = {
    requests.exceptions.SSLError: "no connection: TLS failed",
    requests.Timeout: "no answer in time",
    requests.ConnectionError: "no connection",
    requests.TooManyRedirects: "the answer is a redirect, which is not followed",
}


@dataclass(frozen=True)
class HttpPeer:
    address: WebService
    timeout_seconds: float
    tls: Tls
    authorization: str | None = field(default=None, repr=False)

    @classmethod
    def of(cls, settings: Settings, address: WebService) -> Self:
        secret = settings.authorizations.get(str(address))
        authorization = secret.get_secret_value() if secret else None
        return cls(address, settings.network_timeout_seconds, Tls.of(settings), authorization)

    @contextmanager
    def session(self) -> Iterator[requests.Session]:
        """The errors of requests quote the URL, and so a query's patient; ours do not."""
        with requests.Session() as session:
            session.max_redirects = 0
            if self.authorization:
                session.headers["Authorization"] = self.authorization
            session.trust_env = False
            session.verify = str(self.tls.authorities) if self.tls.authorities else True
            if self.tls.certificate:
                key = self.tls.key or self.tls.certificate
                session.cert = (str(self.tls.certificate), str(key))
            try:
                yield session
            except requests.HTTPError as error:
                status = error.response.status_code if error.response is not None else 500
                permanent = status < 500 and status not in _TRANSIENT_STATUSES
                raise PeerError(f"HTTP status {status}", permanent=permanent) from None
            except MALFORMED as error:
                causes = (cause for kind, cause in _CAUSES.items() if isinstance(error, kind))
                raise PeerError(next(causes, "no usable answer")) from None
