"""A whole site on loopback, any part of which can be broken. Tests and benchmarks share it."""

import os
import signal
import threading
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import redis
from pynetdicom import AE, evt

from boneage.dicom_node import protocol
from boneage.settings.address import Destination
from support import servers
from support.servers import free_port, records, run

QUICK = {"BONEAGE_JOB_SECONDS": "6", "BONEAGE_NETWORK_TIMEOUT_SECONDS": "3"}


class MoodyPacs:
    """Notes which objects it was sent for each study, under which patient."""

    def __init__(self):
        self.address = Destination("PACS", "127.0.0.1", free_port())
        self.mood = "well"
        self.studies = defaultdict(set)
        self.lock = threading.Lock()

    def __enter__(self):
        self._entity = AE("PACS")
        self._entity.maximum_pdu_size = 2**20
        for sop_class in (*protocol.IMAGE_CLASSES, *protocol.REPORT_CLASSES):
            self._entity.add_supported_context(sop_class)
        handlers = [(evt.EVT_CONN_OPEN, protocol.tune), (evt.EVT_C_STORE, self._store)]
        self._entity.start_server(("127.0.0.1", self.address.port), False, evt_handlers=handlers)
        return self

    def __exit__(self, *_):
        self._entity.shutdown()

    def _store(self, event):
        got, mood = event.dataset, self.mood
        if mood == "refusing the SR" and got.Modality == "SR":
            return 0xA900
        if mood == "aborting":
            event.assoc.abort()
            return 0xA700
        with self.lock:
            self.studies[got.StudyInstanceUID].add(
                (got.Modality, got.PatientID, got.SOPInstanceUID)
            )
        if mood == "slow":
            time.sleep(4)
        return 0

    def holds(self, study):
        with self.lock:
            return sorted(each[:2] for each in self.studies.get(study, ()))


class Site:
    def __init__(self, folder, *, distributed, env=QUICK):
        self.folder, self.distributed, self.env = folder, distributed, dict(env)
        self.port, self.redis_port, self.pacs = free_port(), free_port(), MoodyPacs()
        self._whole, self._stacks, self.processes = ExitStack(), {}, {}
        self._starters = {"pacs": lambda: self.pacs}

    def __enter__(self):
        if self.distributed:
            url, self._starters["postgresql"] = self._whole.enter_context(servers.postgresql())
            self.env["BONEAGE_DATABASE_URL"] = f"{url}/postgres"
            self.env["BONEAGE_BROKER_URL"] = f"redis://127.0.0.1:{self.redis_port}/0"
            self._starters["redis"] = lambda: servers.redis(self.folder, self.redis_port)
            self._starters["worker"] = lambda: servers.celery_worker(self.folder, self.env)
        destination = ("--destination", self.pacs.address)
        self._starters["node"] = lambda: servers.node(
            self.folder, self.port, *destination, env=self.env
        )
        with self._whole:
            for name in self._starters:
                self._stacks[name] = self._whole.enter_context(ExitStack())
                self.start(name)
            self._whole = self._whole.pop_all()
        return self

    def __exit__(self, *_):
        self._whole.close()

    def start(self, name):
        self.processes[name] = self._stacks[name].enter_context(self._starters[name]())

    def stop(self, name):
        self._stacks[name].close()

    def faults(self):
        """By name. Each mends itself before it returns."""
        common = {
            "kill -9 of the receiver and sender": lambda: self._restart("node", os.kill),
            "kill -9 of the whole node": lambda: self._restart("node", os.killpg),
            "kill -9 of a worker's child": self._kill_child,
            "PACS down": lambda: self._restart("pacs"),
            "PACS slow": lambda: self._sulk("slow"),
            "PACS aborting": lambda: self._sulk("aborting"),
        }
        return common | (
            {
                "kill -9 of the worker": lambda: self._restart("worker", os.killpg),
                "Redis restarted": lambda: self._restart("redis"),
                "Redis flushed": lambda: redis.Redis("127.0.0.1", self.redis_port).flushall(),
                "PostgreSQL restarted": lambda: self._restart("postgresql"),
            }
            if self.distributed
            else {}
        )

    def children(self, name):
        tasks = Path(f"/proc/{self.processes[name].pid}/task")
        found = [int(pid) for task in tasks.glob("*/children") for pid in task.read_text().split()]
        lines = {pid: Path(f"/proc/{pid}/cmdline").read_bytes() for pid in found}
        return [
            p for p, line in lines.items() if b"spawn_main" in line or b"worker.process" in line
        ]

    def _kill_child(self):
        for pid in servers.eventually(
            lambda: self.children("worker" if self.distributed else "node")
        ):
            os.kill(pid, signal.SIGKILL)

    def _restart(self, name, kill=None):
        if kill:
            kill(self.processes[name].pid, signal.SIGKILL)
        self.stop(name)
        time.sleep(1)
        self.start(name)

    def _sulk(self, mood):
        self.pacs.mood = mood
        time.sleep(2)
        self.pacs.mood = "well"

    def offer(self, image):
        """The C-STORE's status, or None if there was no answer."""
        entity = AE("PACS")
        entity.add_requested_context(image.SOPClassUID, image.file_meta.TransferSyntaxUID)
        link = entity.associate("127.0.0.1", self.port, ae_title="BONEAGE")
        try:
            return link.send_c_store(image).get("Status")
        except RuntimeError:
            return None
        finally:
            link.release()

    def boneage(self, *words):
        return run(*words, "--data-dir", self.folder / "data", env=self.env)

    def jobs(self, *options):
        return records(self.boneage("jobs", "--json", *options))

    def has_both_results(self, image):
        return self.pacs.holds(image.StudyInstanceUID) == [
            ("OT", image.PatientID),
            ("SR", image.PatientID),
        ]
