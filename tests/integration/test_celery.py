"""Celery's own commands, and the broker's address."""

import os
import subprocess
import sys

import pytest
from support import servers
from support.images import hand
from support.servers import certify, eventually, free_port

from boneage.errors import InputError
from boneage.settings import Settings
from boneage.settings.address import Destination
from boneage.store.database import StoreAddress
from boneage.worker.celery_app import check_shared_store, ping

CELERY = [sys.executable, "-m", "celery", "-A", "boneage.worker.celery_app"]


def celery(*words, env):
    return subprocess.run([*CELERY, *words], env=env, capture_output=True, text=True, timeout=120)


@pytest.mark.servers
def test_celerys_own_worker_assesses_and_answers_a_ping_after_redis_restarts(tmp_path, pacs):
    redis_port, port, log = free_port(), free_port(), tmp_path / "worker.log"
    env = os.environ | {
        "BONEAGE_BROKER_URL": f"redis://127.0.0.1:{redis_port}/0",
        "BONEAGE_DATA_DIR": str(tmp_path / "data"),
    }
    with (
        servers.running([*CELERY, "worker"], log, env=env),
        servers.node(tmp_path, port, "--destination", pacs.address, env=env),
    ):
        for _ in range(2):
            with servers.redis(tmp_path, redis_port):
                assert pacs.send(hand(), Destination("BONEAGE", "127.0.0.1", port)).Status == 0
                assert {pacs.received.get(timeout=90).Modality for _ in "12"} == {"SR", "OT"}
        with servers.redis(tmp_path, redis_port):
            eventually(lambda: "pong" in celery("inspect", "ping", env=env).stdout)


@pytest.mark.servers
def test_celery_says_which_setting_it_lacks():
    finished = celery("inspect", "ping", env=os.environ)
    assert (finished.returncode, "Traceback" in finished.stderr) == (1, False)
    assert "BONEAGE_BROKER_URL" in finished.stderr


@pytest.mark.servers
def test_rediss_needs_a_trusted_certificate_for_that_host(tmp_path):
    certify(tmp_path, "ca")
    certify(tmp_path, "redis", "ca")
    port = free_port()
    tls = ["--tls-port", port, "--tls-cert-file", "redis.pem", "--tls-key-file", "redis.key"]

    def reach(host, query=""):
        ping(Settings(broker_url=f"rediss://{host}:{port}/0{query}").broker_url.get_secret_value())

    with servers.redis(tmp_path, free_port(), *tls, "--tls-auth-clients", "no"):
        trusting = f"?ssl_ca_certs={tmp_path / 'ca.pem'}"
        reach("127.0.0.1", trusting)
        with pytest.raises(InputError, match="certificate verify failed"):
            reach("127.0.0.1")
        with pytest.raises(InputError, match="mismatch"):
            reach("localhost", trusting)


def test_sqlite_is_refused_with_a_broker_on_another_host(tmp_path):
    sqlite, postgresql = StoreAddress(tmp_path), StoreAddress(tmp_path, "postgresql://db")
    with pytest.raises(InputError, match="SQLite cannot be shared"):
        check_shared_store("redis://queue.example.org", sqlite)
    check_shared_store("redis://queue.example.org", postgresql)
    for here in ("redis://localhost", "redis://[::1]:6379/0", "redis+socket:///run/redis.sock"):
        check_shared_store(here, sqlite)
