"""`GET /health`, for a monitor. It tells counts and ages, and names nobody."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI
from fastapi.responses import JSONResponse
from sqlalchemy.exc import SQLAlchemyError

from boneage.clinical.errors import InputError
from boneage.dicom_node.receiver import Receiver
from boneage.settings import Settings
from boneage.worker import ledger
from boneage.worker.store import Store

log = logging.getLogger(__name__)

# A worker can look alive and take nothing; a study that waits is what shows it.
_LONGEST_WAIT_SECONDS = 300


@contextmanager
def serving_health(settings: Settings, store: Store, receiver: Receiver) -> Iterator[None]:
    app = FastAPI(openapi_url=None)

    @app.get("/health")
    def health() -> JSONResponse:
        try:
            figures = ledger.overview(store)
        except SQLAlchemyError:
            return JSONResponse({"status": "the database cannot be reached"}, 503)
        status = "ok"
        if store.free_bytes() < settings.min_free_mib * 2**20:
            status = "the disk is nearly full"
        elif figures["oldest_live_job_seconds"] > _LONGEST_WAIT_SECONDS:
            status = "studies are waiting for a worker"
        elif figures["oldest_live_delivery_seconds"] > _LONGEST_WAIT_SECONDS:
            status = "results are waiting for a destination"
        code = 200 if status == "ok" else 503
        if code == 200 and (figures["jobs_failed"] or figures["deliveries_refused"]):
            status = "some jobs or deliveries need `boneage jobs retry`"
        return JSONResponse(
            {"status": status, "associations": receiver.associations, **figures}, code
        )

    host, port = settings.http_host, settings.http_port
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"cannot serve HTTP on {host}:{port}: {error.strerror}") from error
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, lifespan="off"))
    thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
    thread.start()
    log.info("health is at http://%s:%d/health", host, listener.getsockname()[1])
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
        listener.close()
