"""DICOM over TLS 1.2 or later (PS3.15 B.12), where both ends show a certificate."""

import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from boneage.errors import InputError
from boneage.settings import Settings


@dataclass(frozen=True)
class Tls:
    """PEM files. The key may be in the certificate's file, and has no passphrase."""

    certificate: Path | None = None
    key: Path | None = None
    authorities: Path | None = None

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(settings.tls_certificate, settings.tls_key, settings.tls_authorities)

    def for_server(self) -> ssl.SSLContext:
        # The system's authorities would let in any holder of a public certificate.
        if not (self.certificate and self.authorities):
            raise InputError("to listen with TLS, set tls_certificate and tls_authorities")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.verify_mode = ssl.CERT_REQUIRED
        return self._loaded(context)

    def for_client(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if not self.authorities:
            context.load_default_certs()
        return self._loaded(context)

    def _loaded(self, context: ssl.SSLContext) -> ssl.SSLContext:
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        setting = "tls_authorities"
        try:
            if self.authorities:
                context.load_verify_locations(self.authorities)
            setting = "tls_certificate or tls_key"
            if self.certificate:
                context.load_cert_chain(self.certificate, self.key, password="")
        except OSError as error:
            raise InputError(f"{setting} cannot be used: {error.strerror}") from error
        return context
