"""`GET /health` and `GET /metrics`. Both read the database, and so speak for every worker."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from sqlalchemy.exc import SQLAlchemyError

from boneage.clinical.errors import InputError
from boneage.dicom_node.receiver import Receiver
from boneage.settings import Settings
from boneage.worker import figures
from boneage.worker.store import Store

log = logging.getLogger(__name__)

# A worker can look alive and take nothing; a study that waits is what shows it.
_LONGEST_WAIT_SECONDS = 300


@dataclass(frozen=True)
class _Monitor:
    store: Store
    receiver: Receiver
    min_free_bytes: int

    def gauges(self) -> dict[str, float]:
        own = {
            "associations": self.receiver.associations,
            "free_disk_bytes": self.store.free_bytes(),
        }
        return own | figures.overview(self.store)

    def health(self) -> JSONResponse:
        now = self.gauges()
        troubles = {
            "the disk is nearly full": now["free_disk_bytes"] < self.min_free_bytes,
            "studies are waiting for a worker": now["oldest_live_job_seconds"]
            > _LONGEST_WAIT_SECONDS,
            "results are waiting for a destination": now["oldest_live_delivery_seconds"]
            > _LONGEST_WAIT_SECONDS,
        }
        if trouble := next(filter(troubles.get, troubles), None):
            return JSONResponse({"status": trouble, **now}, 503)
        left_over = now["jobs_failed"] or now["deliveries_refused"]
        status = "some jobs or deliveries need `boneage jobs retry`" if left_over else "ok"
        return JSONResponse({"status": status, **now})

    def metrics(self) -> Response:
        return Response(generate_latest(self), media_type=CONTENT_TYPE_LATEST)

    def collect(self) -> Iterator[Metric]:
        for name, value in self.gauges().items():
            yield GaugeMetricFamily(f"boneage_{name}", name.replace("_", " ").capitalize(), value)
        ended = CounterMetricFamily("boneage_jobs", "Jobs that have ended", labels=["status"])
        for status, count in figures.outcomes(self.store).items():
            ended.add_metric([status], count)
        yield ended
        about = "From arrival to delivery, over the latest live results"
        latency = GaugeMetricFamily("boneage_latency_seconds", about, labels=["percentile"])
        if seconds := figures.latencies(self.store):
            for percentile in (50, 95):
                latency.add_metric([str(percentile)], seconds[len(seconds) * percentile // 100])
        yield latency


@contextmanager
def serving_http(settings: Settings, store: Store, receiver: Receiver) -> Iterator[None]:
    monitor = _Monitor(store, receiver, settings.min_free_mib * 2**20)
    app = FastAPI(openapi_url=None)
    app.get("/health")(monitor.health)
    app.get("/metrics")(monitor.metrics)

    @app.exception_handler(SQLAlchemyError)
    def no_database(_request: Request, _error: Exception) -> JSONResponse:
        return JSONResponse({"status": "the database cannot be reached"}, 503)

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
