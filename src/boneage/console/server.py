"""Serve monitoring, the console and the API on one port."""

import logging
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import uvicorn

from boneage.console.admission import admitting_protocol
from boneage.console.app import console_app
from boneage.console.site import Site
from boneage.dicom_node.receiver import Receiver
from boneage.errors import InputError
from boneage.service.health import monitoring_routes
from boneage.service.periodic import PeriodicTask
from boneage.settings import Settings
from boneage.store.database import Store

log = logging.getLogger(__name__)

_DEFAULT_PORT = 8080
_MOST_CONNECTIONS = 256
_DRAIN_SECONDS = 10


@contextmanager
def serving_http(
    settings: Settings,
    store: Store,
    receiver: Receiver | None = None,
    announce: Callable[[], None] = lambda: None,
) -> Iterator[None]:
    with closing(Site(settings, store, announce)) as site, _listener(settings) as listener:
        app = console_app(site, monitoring_routes(store, receiver, settings.min_free_mib * 2**20))
        config = uvicorn.Config(
            app,
            http=admitting_protocol(),
            log_config=None,
            # A search names a patient in its address.
            access_log=False,
            lifespan="off",
            proxy_headers=False,
            server_header=False,
            limit_concurrency=_MOST_CONNECTIONS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
            ssl_certfile=settings.tls_certificate if settings.http_tls else None,
            ssl_keyfile=settings.tls_key if settings.http_tls else None,
            ssl_keyfile_password="",
        )
        _check_tls(settings, config)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
        thread.start()
        root = f"http{'s' * settings.http_tls}://{settings.http_host}:{listener.getsockname()[1]}"
        log.info("the console is at %s/ and health is at %s/health", root, root)
        upkeep = PeriodicTask("console", site.get_ready)
        try:
            yield
        finally:
            upkeep.ask_to_stop()
            server.should_exit = True
            thread.join()


def _listener(settings: Settings) -> socket.socket:
    host = settings.http_host
    port = _DEFAULT_PORT if settings.http_port is None else settings.http_port
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise InputError(f"cannot serve HTTP on {host}:{port}: {error.strerror}") from error
    # Accepted sockets inherit it. Without it, each answer waits about 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _check_tls(settings: Settings, config: uvicorn.Config) -> None:
    if settings.http_tls and not settings.tls_certificate:
        raise InputError("http_tls needs tls_certificate")
    try:
        config.load()
    except OSError as error:
        raise InputError(f"tls_certificate or tls_key cannot be used: {error.strerror}") from error
