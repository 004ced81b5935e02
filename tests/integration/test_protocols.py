"""TLS, storage commitment, query and retrieve, and DICOMweb, against Orthanc and DCMTK."""

import base64
import csv
import json
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest
from support import servers
from support.images import encoded, hand, saved
from support.jobs import states
from support.needs import program
from support.servers import certify, eventually, free_port, records, run

from boneage.models.bundle import SHIPPED

pytestmark = pytest.mark.servers
DICOMWEB_PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")


def test_tls_in_and_out_needs_a_trusted_certificate_at_both_ends(tmp_path):
    for each in (
        ["ca"],
        ["node", "ca"],
        ["pacs", "ca"],
        ["stranger"],
        ["other", "ca", "DNS:other"],
    ):
        certify(tmp_path, *each)
    files = {"CERTIFICATE": "node.pem", "KEY": "node.key", "AUTHORITIES": "ca.pem"}
    env = {f"BONEAGE_TLS_{name}": str(tmp_path / file) for name, file in files.items()}
    port, pacs_port, image = free_port(), free_port(), saved(hand(), tmp_path / "hand.dcm")
    pacs, inbox = f"tls://PACS@127.0.0.1:{pacs_port}", tmp_path / "inbox"
    inbox.mkdir()

    def as_(name):
        return ["+tls", f"{name}.key", f"{name}.pem", "+cf", "ca.pem"]

    def storescp(name):
        command = [program("storescp", "dcmtk"), *as_(name), "-od", inbox, pacs_port]
        return servers.running(command, tmp_path / "scp.log", cwd=tmp_path)

    def stores(*options):
        command = [
            program("storescu", "dcmtk"),
            *options,
            "-aec",
            "BONEAGE",
            "127.0.0.1",
            str(port),
        ]
        return not subprocess.run([*command, image], cwd=tmp_path, capture_output=True).returncode

    with (
        servers.node(tmp_path, port, "--destination", pacs, env=env | {"BONEAGE_TLS": "true"}),
        socket.create_connection(("127.0.0.1", port)),  # A silent caller blocks nobody.
    ):
        with storescp("other"):
            attempts = [[], ["+tla", "+cf", "ca.pem"], as_("stranger"), as_("pacs")]
            assert [stores(*options) for options in attempts] == [False, False, False, True]
            eventually(lambda: "pending (no connection" in (tmp_path / "node.log").read_text())
        assert list(inbox.iterdir()) == []
        with storescp("pacs"):
            eventually(lambda: len(list(inbox.iterdir())) == 2)
    assert (tmp_path / "node.log").read_text().count("refused a TLS connection") >= 3


def test_orthanc_commits_to_keeping_both_objects(tmp_path):
    orthanc = servers.Orthanc(tmp_path, free_port())
    env, place = {"BONEAGE_STORAGE_COMMITMENT": "ORTHANC"}, ("--data-dir", tmp_path / "data")
    with (
        orthanc.up(),
        servers.node(tmp_path, orthanc.node_port, "--destination", orthanc.address, env=env),
    ):
        orthanc.ask("/instances", encoded(hand()))
        eventually(lambda: (tmp_path / "node.log").read_text().count(": committed") == 2)
        checked = run("check", "--destination", orthanc.address, *place, env=env)
    assert states(records(run("jobs", "--json", *place))[0]) == ["committed"] * 2
    assert (checked.returncode, "Storage Commitment" in checked.stdout) == (0, True)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    if not DICOMWEB_PLUGIN.exists():
        pytest.skip("needs Orthanc's DICOMweb plugin: apt-get install orthanc-dicomweb")
    folder = tmp_path_factory.mktemp("archive")
    orthanc = servers.Orthanc(folder, free_port(), LuaScripts=[], Plugins=[str(DICOMWEB_PLUGIN)])
    with orthanc.up():
        for image in (
            hand(StudyDate="20250301", AccessionNumber="MARCH"),
            hand(StudyDate="20250601", AccessionNumber="JUNE", PatientID="OTHER"),
            hand(StudyDate="20250602", BodyPartExamined="CHEST", StudyDescription="Chest"),
            hand(StudyDate="20260101", AccessionNumber="LATER"),
        ):
            orthanc.ask("/instances", encoded(image))
        orthanc.url = f"http://127.0.0.1:{orthanc.http_port}/dicom-web"
        yield orthanc


@pytest.mark.parametrize("way", ["C-GET", "C-MOVE", "DICOMweb"])
def test_a_pacs_is_queried_and_gets_results_only_when_asked(archive, tmp_path, way):
    address = archive.url if way == "DICOMweb" else archive.address
    move = ("--move-port", archive.node_port) if way == "C-MOVE" else ()
    command = ("reprocess", "--from", address, *move, "--data-dir", tmp_path, "--json")
    held = len(archive.ask("/instances"))
    year = records(run(*command, "--since", "2025-01-01", "--until", "2025-12-31"))
    assert sorted((job["accession"], job["status"]) for job in year) == [
        ("JUNE", "assessed"),
        ("MARCH", "assessed"),
    ]
    assert len(archive.ask("/instances")) == held
    (job,) = records(run(*command, "--patient", "OTHER", "--send", "--destination", address))
    assert (job["accession"], job["change_months"], states(job)) == ("JUNE", 0, ["sent"] * 2)
    assert (len(archive.ask("/instances")), len(archive.ask("/studies"))) == (held + 2, 4)


def test_a_query_never_matches_more_than_was_typed_and_its_failure_is_named(archive, tmp_path):
    command = ("reprocess", "--data-dir", tmp_path, "--dry-run", "--from")
    assert "match other patients" in run(*command, archive.address, "--patient", "*").stderr
    assert run(*command, archive.url, "--accession", "LATER").stdout.count("selected") == 1
    lost = run(*command, f"{archive.url}/elsewhere", "--patient", "SECRET")
    assert (lost.returncode, "HTTP status 404" in lost.stderr, "SECRET" in lost.stderr) == (
        2,
        True,
        False,
    )


@pytest.mark.usefixtures("archive")
def test_check_says_how_to_mend_each_part(tmp_path):
    users = {"AuthenticationEnabled": True, "RegisteredUsers": {"me": "SECRET"}}
    orthanc = servers.Orthanc(
        tmp_path, free_port(), Plugins=[str(DICOMWEB_PLUGIN)], DicomCheckCalledAet=True, **users
    )
    orthanc.fetch = lambda *_: servers.is_open(orthanc.http_port) and b"1"
    url = f"http://127.0.0.1:{orthanc.http_port}/dicom-web"
    misnamed, down = orthanc.address.replace("ORTHANC", "WRONG"), f"X@127.0.0.1:{free_port()}"
    env = {
        "BONEAGE_DESTINATIONS": ",".join([orthanc.address, misnamed, down, url]),
        "BONEAGE_BROKER_URL": f"redis://127.0.0.1:{free_port()}",
    }
    password = f'{{"{url}": "Basic {base64.b64encode(b"me:SECRET").decode()}"}}'
    with orthanc.up():
        finished, allowed = (
            run("check", "--json", "--data-dir", tmp_path / "data", env=env | more)
            for more in ({}, {"BONEAGE_AUTHORIZATIONS": password})
        )
    failed = {each["part"]: each["detail"] for each in records(finished) if not each["ok"]}
    assert (finished.returncode, list(failed)) == (1, ["broker", misnamed, down, url])
    for detail, remedy in zip(
        failed.values(), ("broker_url", "title", "firewall", "401"), strict=True
    ):
        assert remedy in detail
    assert records(allowed)[-1]["ok"]


def test_an_interrupted_batch_resumes_at_its_rate_and_shows_how_results_moved(tmp_path):
    for number in range(4):
        saved(hand(AccessionNumber=f"=A{number}"), tmp_path / "in" / f"{number}.dcm")
    place, table = ("--data-dir", tmp_path / "data"), tmp_path / "moved.csv"
    slow = [*servers.BONEAGE, "reprocess", tmp_path / "in", "--rate", 0.1, *place]
    with servers.running(slow, tmp_path / "log") as process:
        eventually(lambda: "assessed" in run("jobs", *place).stdout)
        time.sleep(1)
        process.kill()
    assert len(records(run("jobs", "--json", *place))) == 1
    resumed = records(run("reprocess", tmp_path / "in", "--json", *place))
    assert sorted(job["id"] for job in resumed) == [1, 2, 3, 4]

    older = shutil.copytree(SHIPPED / "default", tmp_path / "older")
    card = json.loads((older / "card.json").read_text())
    card["calibration"]["offsets_months"]["M"] += 30
    (older / "card.json").write_text(json.dumps(card | {"version": "older"}))
    version = resumed[0]["result"]["model_version"]
    moved = run("reprocess", "--model-version", version, "--model", older, "--csv", table, *place)
    assert "moved by 30.0 months on average" in moved.stderr
    assert "4 conclusion(s) changed" in moved.stderr
    with table.open() as file:
        rows = sorted(
            (r["accession"], r["change_months"], r["earlier_model_version"])
            for r in csv.DictReader(file)
        )
    assert rows == [(f"'=A{number}", "30.0", version) for number in range(4)]
    assert "Nothing was selected" in run("reprocess", "--model-version", version, *place).stderr

    assert "Copied 8 job(s)" in run("backup", tmp_path / "backup", *place).stdout
    assert (
        "Copied 8 job(s)"
        in run("restore", tmp_path / "backup", "--data-dir", tmp_path / "new").stdout
    )
