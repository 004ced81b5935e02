"""Real peers on loopback, each in a process of its own."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from urllib.request import Request, urlopen

import psycopg
import pydicom

from support.needs import ROOT, program

BONEAGE = [sys.executable, "-m", "boneage"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(probe, seconds=60):
    """The first true answer. A server that is not up yet counts as no answer."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError, psycopg.OperationalError):
            if answer := probe():
                return answer
        time.sleep(0.05)
    raise AssertionError(f"still false after {seconds} s: {probe}")


def is_open(port):
    socket.create_connection(("127.0.0.1", port), 1).close()
    return True


def certify(folder, name, by=None, host="IP:127.0.0.1"):
    command = [program("openssl", "openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
    command += ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
    if by:
        command += ["-CA", f"{by}.pem", "-CAkey", f"{by}.key", "-addext", f"subjectAltName={host}"]
        command += ["-addext", "basicConstraints=CA:FALSE"]
    else:
        command += ["-addext", "keyUsage=keyCertSign,digitalSignature"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def run(*arguments, env=None, cwd=None, typed=""):
    command = [*BONEAGE, *map(str, arguments)]
    environment = {**os.environ, **(env or {})}
    return subprocess.run(
        command, input=typed, capture_output=True, text=True, env=environment, cwd=cwd, timeout=600
    )


def records(finished):
    return [json.loads(line) for line in finished.stdout.splitlines()]


@contextmanager
def running(command, log, stop=signal.SIGTERM, **options):
    with log.open("ab") as output:
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=output, start_new_session=True, **options
        )
    try:
        yield process
    finally:
        process.send_signal(stop)
        try:
            process.wait(60)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def node(folder, port, *arguments, env=None):
    log = folder / "node.log"
    log.touch()
    starts = log.read_text().count("listening as")
    command = [*BONEAGE, "serve", "--port", port, "--data-dir", folder / "data", *arguments]
    with running(command, log, env={**os.environ, **(env or {})}) as process:
        eventually(
            lambda: process.poll() is not None or log.read_text().count("listening as") > starts
        )
        assert process.poll() is None, log.read_text()
        yield process


def celery_worker(folder, env):
    command = [*BONEAGE, "worker", "--data-dir", folder / "data"]
    return running(command, folder / "worker.log", env={**os.environ, **env})


@contextmanager
def redis(folder, port, *options):
    command = [program("redis-server", "redis-server"), "--port", port, "--bind", "127.0.0.1"]
    with running([*command, "--save", "", *options], folder / "redis.log", cwd=folder):
        eventually(lambda: is_open(port))
        yield f"redis://127.0.0.1:{port}/0"


@contextmanager
def postgresql(host="127.0.0.1"):
    """A new cluster's URL, and what runs its server."""
    initdb, postgres = (program(name, "postgresql") for name in ("initdb", "postgres"))
    # It refuses to run as root, and its own user cannot enter pytest's folders.
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        if user:
            shutil.chown(folder, user)
        setup = [initdb, "-D", "db", "-A", "trust", "-U", "test", "-E", "UTF8", "--no-sync"]
        subprocess.run(setup, check=True, capture_output=True, user=user, cwd=folder)
        (folder / "db" / "pg_hba.conf").write_text("host all all samenet trust")
        command = [postgres, "-D", "db", "-p", port, "-h", host, "-k", "", "-F"]
        url = f"postgresql://test@{host}:{port}"

        @contextmanager
        def up():
            with running(command, folder / "log", signal.SIGINT, user=user, cwd=folder):
                eventually(lambda: psycopg.connect(f"{url}/postgres")).close()
                yield

        yield url, up


class Orthanc:
    """Routes to the node with the script that we ship."""

    def __init__(self, folder, node_port, **settings):
        self.settings = settings
        self.folder, self.node_port = folder, node_port
        self.http_port, self.dicom_port = free_port(), free_port()
        self.address = f"ORTHANC@127.0.0.1:{self.dicom_port}"

    @contextmanager
    def up(self):
        settings = {
            "StorageDirectory": str(self.folder / "orthanc"),
            "HttpPort": self.http_port,
            "DicomPort": self.dicom_port,
            "DicomModalities": {"boneage": ["BONEAGE", "127.0.0.1", self.node_port]},
            "JobsHistorySize": 10000,
            "LuaScripts": [str(ROOT / "deploy" / "orthanc" / "route-hands.lua")],
        }
        file = self.folder / "orthanc.json"
        file.write_text(json.dumps(settings | self.settings))
        with running([program("Orthanc", "orthanc"), file], self.folder / "orthanc.log"):
            eventually(lambda: self.ask("/system"))
            yield self

    def fetch(self, path, body=None):
        with urlopen(
            Request(f"http://127.0.0.1:{self.http_port}{path}", body), timeout=60
        ) as reply:
            return reply.read()

    def ask(self, path, body=None):
        return json.loads(self.fetch(path, body))

    def study(self, name):
        instances = self.ask(f"/studies/{name}/instances")
        files = (self.fetch(f"/instances/{each['ID']}/file") for each in instances)
        return [pydicom.dcmread(BytesIO(file)) for file in files]
