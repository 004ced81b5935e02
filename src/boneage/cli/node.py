"""`boneage serve`, `worker` and `console`."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from boneage.cli import options
from boneage.worker import process_tuning

if TYPE_CHECKING:
    from boneage.settings import Settings

log = logging.getLogger(__name__)


def serve(
    host: Annotated[
        str | None, Option(metavar="ADDRESS", help="Where to listen; loopback by default.")
    ] = None,
    port: Annotated[
        int | None, Option(metavar="N", help="The DICOM port; 11112 by default.")
    ] = None,
    ae_title: Annotated[str | None, Option(metavar="AET", help="BONEAGE by default.")] = None,
    allow: Annotated[
        list[str] | None,
        Option(metavar="AET", help="A caller to accept. May be repeated; needed off loopback."),
    ] = None,
    destination: options.Destinations = None,
    data_dir: options.DataDir = None,
    http_port: Annotated[
        int | None, Option(metavar="N", help="Serve the console, the API and /health here.")
    ] = None,
    workers: options.Workers = None,
    method: options.Method = None,
    model: options.Model = None,
    device: options.Device = None,
    config: options.Config = None,
) -> None:
    """Run the DICOM node: receive hands, assess them, and send the results back."""
    from boneage.settings import load_settings

    settings = load_settings(
        config,
        host=host,
        port=port,
        ae_title=ae_title,
        allowed_callers=allow,
        destinations=destination,
        data_dir=data_dir,
        http_port=http_port,
        workers=workers,
        method=method,
        model=model,
        device=device,
    )
    settings.logging.start()
    _until_stopped(_node(settings))


def console(
    http_port: Annotated[int | None, Option(metavar="N", help="8080 by default.")] = None,
    data_dir: options.DataDir = None,
    config: options.Config = None,
) -> None:
    """Serve the review console and the HTTP API alone, beside a node that runs elsewhere."""
    with process_tuning.starting():
        from boneage.console.server import serving_http
        from boneage.settings import load_settings
        from boneage.store.database import ready_store

    settings = load_settings(config, http_port=http_port, data_dir=data_dir)
    settings.logging.start()
    _until_stopped(serving_http(settings, ready_store(settings, create=False)))


@contextmanager
def _node(settings: Settings) -> Iterator[None]:
    with process_tuning.starting():
        from boneage.service.supervisor import serving

    with serving(settings) as node, ExitStack() as stack:
        if settings.http_port is not None:
            with process_tuning.starting():
                from boneage.console.server import serving_http
            stack.enter_context(serving_http(settings, node.store, node.receiver, node.announce))
        log.info("listening as %s on %s:%d", settings.ae_title, settings.host, node.receiver.port)
        yield


def _until_stopped(service: AbstractContextManager[object]) -> None:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    process_tuning.keep_one_heap()
    process_tuning.switch_promptly()
    with service:
        # With a timeout, since a signal that lands on another thread does not end a plain wait.
        while not stop.wait(0.5):
            pass


def worker(
    data_dir: options.DataDir = None,
    workers: options.Workers = None,
    method: options.Method = None,
    model: options.Model = None,
    device: options.Device = None,
    config: options.Config = None,
) -> None:
    """Take jobs through Celery, for a node that has BONEAGE_BROKER_URL set."""
    from boneage.settings import load_settings
    from boneage.worker.celery_app import run_celery_worker

    settings = load_settings(
        config, data_dir=data_dir, workers=workers, method=method, model=model, device=device
    )
    raise Exit(run_celery_worker(settings))
