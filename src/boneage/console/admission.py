"""Keep silent connections from using up the HTTP server's places."""

import asyncio
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

_MOST_WAITING = 200
_MOST_HEAD_BYTES = 2**16
_HEAD_SECONDS = 5


def admitting_protocol() -> type[asyncio.Protocol]:
    """For uvicorn's `http`. uvicorn hears of a connection once a request's head has come."""
    waiting: dict[asyncio.Transport, None] = {}

    class Admitting(asyncio.Protocol):
        def __init__(self, **options: Any) -> None:
            self._options = options
            self._received = bytearray()

        def connection_made(self, transport: Any) -> None:
            self._transport: asyncio.Transport = transport
            self._timer = asyncio.get_running_loop().call_later(_HEAD_SECONDS, transport.abort)
            waiting[transport] = None
            if len(waiting) > _MOST_WAITING:
                oldest = next(iter(waiting))
                del waiting[oldest]
                oldest.abort()

        def data_received(self, data: bytes) -> None:
            self._received += data
            whole = b"\n\r\n" in self._received or b"\n\n" in self._received
            if whole or len(self._received) > _MOST_HEAD_BYTES:
                self._stop_waiting()
                http = H11Protocol(**self._options)
                self._transport.set_protocol(http)
                http.connection_made(self._transport)
                http.data_received(bytes(self._received))

        def connection_lost(self, _error: Exception | None) -> None:
            self._stop_waiting()

        def _stop_waiting(self) -> None:
            self._timer.cancel()
            waiting.pop(self._transport, None)

    return Admitting
