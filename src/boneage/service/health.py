"""`GET /health` and `GET /metrics`. Both read the database, and so speak for every worker."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from boneage.dicom_node.receiver import Receiver
from boneage.store import figures
from boneage.store.database import Store

# A worker can look alive and take nothing; a study that waits is what shows it.
_LONGEST_WAIT_SECONDS = 300


@dataclass(frozen=True)
class _Monitor:
    store: Store
    receiver: Receiver | None
    min_free_bytes: int

    def gauges(self) -> dict[str, float]:
        own = {"associations": self.receiver.associations} if self.receiver else {}
        return own | {"free_disk_bytes": self.store.free_bytes()} | figures.overview(self.store)

    def health(self) -> JSONResponse:
        now = self.gauges()
        troubles = {
            "images cannot be written to the data directory": not self._can_write(),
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
        if now["reports_disputed"] and not left_over:
            status = "some reports are disputed: see `boneage jobs withdrawn`"
        return JSONResponse({"status": status, **now})

    def _can_write(self) -> bool:
        folders = (self.store.path(name) for name in ("", "incoming", "images"))
        try:
            for folder in filter(Path.exists, folders):
                tempfile.TemporaryFile(dir=folder).close()
        except OSError:
            return False
        return True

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


def monitoring_routes(store: Store, receiver: Receiver | None, min_free_bytes: int) -> APIRouter:
    monitor, router = _Monitor(store, receiver, min_free_bytes), APIRouter(include_in_schema=False)
    router.get("/health")(monitor.health)
    router.get("/metrics")(monitor.metrics)
    return router
