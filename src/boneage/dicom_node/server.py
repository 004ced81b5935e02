"""The listening port. A connection becomes an association only once it has asked for one.

Until then it is only a sleeping thread, so probes and silent callers take no sender's place.
"""

import logging
import selectors
import socket
import socketserver
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pynetdicom import evt
from pynetdicom.association import Association
from pynetdicom.events import Event
from pynetdicom.transport import ThreadedAssociationServer

from boneage.dicom_node import protocol
from boneage.dicom_node.pdu_reader import PduReader, ProtocolError

log = logging.getLogger(__name__)

# pynetdicom polls with select(), which fails once a process has 1,024 files open.
_MOST_WAITING = 200


class _Connection(socket.socket):
    """A socket that is read through a `PduReader`."""

    reader: PduReader | None = None
    association: Association | None = None

    def recv(self, size: int = 1024, flags: int = 0, /) -> bytes:
        return self.reader.read(size) if self.reader else super().recv(size, flags)


class _TlsConnection(_Connection, ssl.SSLSocket):
    pass


class Server(ThreadedAssociationServer):
    """For `AE.make_server`. `on_store` handles EVT_C_STORE, and gets the association's reader."""

    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(
        self,
        *arguments: Any,
        new_reader: Callable[[socket.socket], PduReader],
        on_store: Callable[[Event, PduReader], object],
        **options: Any,
    ) -> None:
        super().__init__(*arguments, **options)
        self._new_reader = new_reader
        self._on_store = on_store
        self._waiting: list[socket.socket] = []
        self._waiting_lock = threading.Lock()
        if self.ssl_context:
            self.ssl_context.sslsocket_class = _TlsConnection
        self.bind(evt.EVT_CONN_OPEN, self._pair)

    def get_request(self) -> tuple[socket.socket, tuple[str, int]]:
        """Without the handshake of TLS, in which one silent caller would block all others."""
        assert self.socket is not None
        accepted, address = self.socket.accept()
        if not self.ssl_context:
            return _Connection(fileno=accepted.detach()), address
        secure = self.ssl_context.wrap_socket(
            accepted, server_side=True, do_handshake_on_connect=False
        )
        return secure, address

    def finish_request(self, request: Any, client_address: Any) -> None:
        """In the connection's own thread, until its association has ended."""
        connection: _Connection = request
        with connection:
            reader = self._admit(connection, client_address[0])
            if reader is None:
                return
            connection.reader = reader
            try:
                super().finish_request(connection, client_address)
                if connection.association:
                    connection.association.join()
            finally:
                reader.discard_spools()

    def service_actions(self) -> None:
        """pynetdicom's would collect all garbage at every sixtieth caller. Ours holds no image."""

    def shutdown(self) -> None:
        """pynetdicom's is only for a server that `AE.start_server` made."""
        socketserver.BaseServer.shutdown(self)
        self.server_close()
        with self._waiting_lock:
            for connection in self._waiting:
                _hang_up(connection)

    def _admit(self, connection: _Connection, host: str) -> PduReader | None:
        reader = self._new_reader(connection)
        try:
            with self._among_the_waiting(connection):
                connection.settimeout(self.ae.acse_timeout)
                # Nagle's algorithm is off before the handshake, too.
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if isinstance(connection, ssl.SSLSocket):
                    connection.do_handshake()
                reader.await_request()
                _await_more(connection)
        except ssl.SSLEOFError:
            return None
        except (ssl.SSLError, ProtocolError) as error:
            kind = "a TLS connection" if self.ssl_context else "a connection"
            log.warning("refused %s from %s: %s", kind, host, error)
            return None
        except OSError:  # A probe, or a silent caller.
            return None
        return reader

    @contextmanager
    def _among_the_waiting(self, connection: socket.socket) -> Iterator[None]:
        """Past the limit, the one that has waited longest goes. A sender speaks at once."""
        with self._waiting_lock:
            self._waiting.append(connection)
            if len(self._waiting) > _MOST_WAITING:
                _hang_up(self._waiting.pop(0))
        try:
            yield
        finally:
            with self._waiting_lock, suppress(ValueError):
                self._waiting.remove(connection)

    def _pair(self, event: Event) -> None:
        association, connection = event.assoc, protocol.connection(event)
        assert isinstance(connection, _Connection)
        assert connection.reader is not None
        connection.association = association
        connection.reader.contexts = lambda: association.accepted_contexts
        association.bind(evt.EVT_C_STORE, self._on_store, [connection.reader])


def _await_more(connection: socket.socket) -> None:
    if isinstance(connection, ssl.SSLSocket) and connection.pending():
        return
    with selectors.DefaultSelector() as selector:
        selector.register(connection, selectors.EVENT_READ)
        if not selector.select(connection.gettimeout()):
            raise TimeoutError


def _hang_up(connection: socket.socket) -> None:
    """Wakes the thread that reads it. TLS's own `shutdown` would pull its state from under that."""
    with suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)
