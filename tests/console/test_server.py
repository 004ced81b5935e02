"""The HTTP port: silent connections, HTTPS, and nginx in front."""

import re
import socket
import time
from contextlib import ExitStack, contextmanager

import pytest
import requests
from support import servers
from support.needs import ROOT, program
from support.servers import certify, eventually, free_port

from boneage.console.accounts import Accounts
from boneage.console.roles import Role
from boneage.console.server import serving_http
from boneage.settings import Settings
from boneage.store.database import ready_store

LOGIN = {"login": "ada", "password": "a long enough password"}


@contextmanager
def console(folder, **changes):
    settings = Settings(data_dir=folder / "data", http_port=free_port(), min_free_mib=0, **changes)
    store = ready_store(settings)
    Accounts(store).add("ada", Role.ADMINISTRATOR, "Ada", lambda: LOGIN["password"])
    with serving_http(settings, store), requests.Session() as session:
        session.trust_env = False
        yield settings.http_port, session


@pytest.fixture
def certified(tmp_path):
    certify(tmp_path, "ca")
    certify(tmp_path, "console", "ca")
    return tmp_path


def check_login(session, url, folder):
    session.verify = str(folder / "ca.pem")
    foreign = session.post(f"{url}/login", LOGIN, headers={"Origin": "https://127.0.0.1:1"})
    assert foreign.status_code == 403
    answer = session.post(f"{url}/login", LOGIN, headers={"Origin": url})
    assert (answer.status_code, answer.url) == (200, f"{url}/")
    assert [cookie.secure for cookie in session.cookies] == [True]


def test_silent_connections_leave_room_for_a_monitor(tmp_path):
    with console(tmp_path) as (port, session), ExitStack() as stack:
        url = f"http://127.0.0.1:{port}/health"
        assert session.get(url, headers={"Connection": "close"}).ok
        silent = [socket.create_connection(("127.0.0.1", port), 20) for _ in range(600)]
        for connection in silent:
            stack.enter_context(connection)
        for connection in silent[-300:]:
            connection.sendall(b"GET /health HTTP/1.1\r\n")
        start = time.monotonic()
        assert session.get(url).status_code == 200
        assert time.monotonic() - start < 2
        assert silent[0].recv(1) == b""
        silent[-1].sendall(b"Host: a\r\n\r\n")
        assert silent[-1].recv(12) == b"HTTP/1.1 200"


def test_every_metric_that_an_alert_uses_is_served(tmp_path):
    alerts = (ROOT / "deploy" / "prometheus" / "alerts.yaml").read_text()
    with console(tmp_path) as (port, session):
        served = session.get(f"http://127.0.0.1:{port}/metrics").text
    used = set(re.findall(r"boneage_\w+", alerts))
    assert used
    assert used <= set(re.findall(r"^boneage_\w+", served, re.MULTILINE))


@pytest.mark.servers
def test_the_console_speaks_https_and_nothing_else(certified):
    files = {"tls_certificate": certified / "console.pem", "tls_key": certified / "console.key"}
    with (
        console(certified, http_tls=True, **files) as (port, session),
        socket.create_connection(("127.0.0.1", port)),
    ):
        with pytest.raises(requests.ConnectionError):
            session.get(f"http://127.0.0.1:{port}/health")
        check_login(session, f"https://127.0.0.1:{port}", certified)


@pytest.mark.servers
def test_the_console_works_behind_the_nginx_that_we_ship(certified):
    outer = free_port()
    with console(certified) as (port, session):
        site = (ROOT / "deploy" / "nginx" / "boneage.conf").read_text()
        site = site.replace("443", f"127.0.0.1:{outer}").replace(":8080", f":{port}")
        site = site.replace("/etc/boneage", str(certified))
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        folders = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
        whole = f"daemon off; pid pid; events {{}} http {{ {folders}\n{site} }}"
        (certified / "nginx.conf").write_text(whole)
        command = [
            program("nginx", "nginx-light"),
            "-e",
            "stderr",
            "-p",
            certified,
            "-c",
            "nginx.conf",
        ]
        with servers.running(command, certified / "nginx.log"):
            eventually(lambda: servers.is_open(outer), 10)
            url = f"https://127.0.0.1:{outer}"
            check_login(session, url, certified)
            assert session.get(f"{url}/metrics").status_code == 404
            # Past nginx's own default limit, so it is the node that answers.
            upload = session.post(
                f"{url}/upload", files={"file": bytes(2**21)}, headers={"Origin": url}
            )
            assert "Content-Security-Policy" in upload.headers
