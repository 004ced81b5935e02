"""Run the node and two workers in network namespaces of their own, and cut a link in mid-job.

Usage, as root: PYTHONPATH=tests unshare --net python benchmarks/cut_link.py
Redis, PostgreSQL and the PACS stay in the first namespace, which `unshare` cuts off from all else.
"""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
from support import servers
from support.images import own_hand, saved
from support.needs import program
from support.servers import eventually

HUB, NODE, STUDIES = "10.9.0.1", "10.9.0.2", 12


def ip(words: str, inside: int | None = None) -> None:
    enter = ["nsenter", "--net", "--target", str(inside)] if inside else []
    subprocess.run([*enter, "ip", *words.split()], check=True)


@contextmanager
def host(name: str, address: str, words: list[object], folder: Path) -> Iterator[None]:
    """Run boneage in a namespace that a cable called `name` joins to the hub."""
    with servers.running(["unshare", "--net", "sleep", "inf"], folder / "hosts.log") as holder:
        own = Path("/proc/self/ns/net").readlink()
        eventually(lambda: Path(f"/proc/{holder.pid}/ns/net").readlink() != own)
        ip(f"link add {name} type veth peer name eth0 netns {holder.pid}")
        ip(f"link set {name} master hub up")
        for step in (f"address add {address}/24 dev eth0", "link set eth0 up", "link set lo up"):
            ip(step, holder.pid)
        command = ["nsenter", "--net", "--target", holder.pid, *servers.BONEAGE, *words]
        log = folder / f"{name}.log"
        with servers.running([*command, "--data-dir", folder / "data"], log):
            eventually(lambda: "listening as" in log.read_text() or "ready for" in log.read_text())
            yield


def cut_in_mid_job(folder: Path, database: psycopg.Connection) -> None:
    def assessed(worker: str) -> int:
        return (folder / f"{worker}.log").read_text().count("assessed by")

    def send(first: int) -> None:
        images = (own_hand(1, PatientID=f"P{first + n}") for n in range(STUDIES))
        files = [saved(each, folder / each.PatientID) for each in images]
        storescu = [program("storescu", "dcmtk"), "-aet", "PACS", "-aec", "BONEAGE", NODE, "11112"]
        subprocess.run([*storescu, *files], check=True)

    def wait_for(studies: int) -> None:
        eventually(lambda: len(list((folder / "pacs").iterdir())) >= 2 * studies, 180)

    send(0)
    with host("one", "10.9.0.3", ["worker"], folder):
        running = "SELECT id FROM jobs WHERE status = 'running' AND id > 1"
        (job,) = eventually(lambda: database.execute(running).fetchone())
        ip("link set one down")
        start = time.monotonic()
        with host("two", "10.9.0.4", ["worker"], folder):
            wait_for(STUDIES)
            print(f"All results were in {time.monotonic() - start:.0f} s after the cut")
        before = assessed("one")
        ip("link set one up")
        start = time.monotonic()
        send(STUDIES)
        wait_for(2 * STUDIES)
        print(f"Joined again, it did {assessed('one') - before} more in ", end="")
        print(f"{time.monotonic() - start:.0f} s")
    history = "SELECT text FROM events WHERE job_id = %s ORDER BY id"
    print(*(text for (text,) in database.execute(history, [job])), sep="\n")
    reports = database.execute("SELECT count(*), count(DISTINCT image_id) FROM reports").fetchone()
    assert reports == (2 * STUDIES, 2 * STUDIES)
    assert len(list((folder / "pacs").iterdir())) == 4 * STUDIES


def main(folder: Path) -> None:
    ip("link add hub type bridge")
    for step in (f"address add {HUB}/24 dev hub", "link set hub up", "link set lo up"):
        ip(step)
    (folder / "pacs").mkdir()
    with ExitStack() as stack:
        url, up = stack.enter_context(servers.postgresql(HUB))
        stack.enter_context(up())
        options = ("--bind", "127.0.0.1", HUB, "--protected-mode", "no")
        stack.enter_context(servers.redis(folder, 6379, *options))
        storescp = [program("storescp", "dcmtk"), "-od", folder / "pacs", 104]
        stack.enter_context(servers.running(storescp, folder / "pacs.log", signal.SIGKILL))
        os.environ["BONEAGE_DATABASE_URL"] = f"{url}/postgres"
        os.environ["BONEAGE_BROKER_URL"] = f"redis://{HUB}:6379/0"
        os.environ["BONEAGE_JOB_SECONDS"] = "20"
        serve = ["serve", "--host", NODE, "--allow", "PACS", "--destination", f"PACS@{HUB}:104"]
        stack.enter_context(host("node", NODE, serve, folder))
        database = stack.enter_context(psycopg.connect(f"{url}/postgres", autocommit=True))
        cut_in_mid_job(folder, database)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
