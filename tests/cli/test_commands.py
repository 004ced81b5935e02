import csv
import json
import socket

import pydicom
import pytest
from PIL import Image
from support.images import hand, hand_pixels, saved
from support.reports import number
from support.servers import free_port, records, run


def test_the_demo_prints_the_report_and_saves_the_overlay(tmp_path):
    site = {"BONEAGE_DATABASE_URL": f"postgresql://127.0.0.1:{free_port()}/never_used"}
    finished = run("demo", cwd=tmp_path, env=site)
    assert (finished.returncode, finished.stderr) == (0, "")
    assert "synthetic" in finished.stdout
    assert "must confirm" in finished.stdout
    assert "within the normal range" in " ".join(finished.stdout.split())
    assert Image.open(tmp_path / "boneage-demo" / "hand-overlay.png").size == (1200, 900)


def test_the_demo_takes_the_users_image(tmp_path):
    Image.fromarray(hand_pixels()).save(tmp_path / "mine.jpg", quality=95)
    assert run("demo", "mine.jpg", "--sex", "F", cwd=tmp_path).returncode == 0
    sr = pydicom.dcmread(tmp_path / "boneage-demo" / "hand-sr.dcm")
    assert (sr.PatientSex, sr.PatientBirthDate) == ("F", "")
    assert 80 < number(sr, "85151-9") < 115
    saved(hand(ViewPosition="LL"), tmp_path / "side.dcm")
    assert "lateral or oblique" in run("demo", "side.dcm", cwd=tmp_path).stderr


def test_an_archive_is_reprocessed_and_sent_only_when_asked(tmp_path, pacs):
    archive, place = tmp_path / "archive", ("--data-dir", tmp_path / "data")
    saved(hand(), archive / "1.dcm")
    saved(hand(Modality="CT"), archive / "2.dcm")
    (archive / "3.dcm").write_text("junk")
    site = {"BONEAGE_DESTINATIONS": str(pacs.address)}

    def statuses(*words):
        finished = run(*words, "--json", *place, env=site)
        return sorted(each["status"] for each in records(finished)), finished.returncode

    assert statuses("reprocess", archive, "--dry-run") == (["error", "ignored", "selected"], 1)
    assert not (tmp_path / "data").exists()
    assert statuses("reprocess", archive) == (["assessed", "error", "ignored"], 1)
    assert pacs.received.empty()
    assert statuses("reprocess", "--status", "rejected") == ([], 0)
    assert statuses("reprocess", "--all", "--send") == (["assessed"], 0)
    assert pacs.received.qsize() == 2

    assert "2 sent" in run("jobs", *place).stdout
    assert json.loads(run("jobs", *place, "show", 2).stdout)["result"]["conclusion"] == "normal"
    assert "last started with: none" in run("jobs", "resend", 1, *place).stderr
    assert run("jobs", "withdrawn", *place).stdout.split()[:2] == ["Job", "Why"]
    assert "no job 9" in run("jobs", "retry", 9, *place).stderr
    down = run(
        "reprocess", "--job", 1, "--send", "--destination", f"X@127.0.0.1:{free_port()}", *place
    )
    assert (down.returncode, "2 object(s) did not get through" in down.stderr) == (1, True)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["serve", "--host", "0.0.0.0"], "--allow"),
        (["serve", "--destination", "pacs:104"], "AET@HOST:PORT"),
        (["serve", "--port", "70000"], "port"),
        (["serve", "--model", "nowhere"], "not a model bundle"),
        (["worker"], "BONEAGE_BROKER_URL"),
        (["jobs"], "no jobs in"),
        (["reprocess"], "say what to reprocess"),
        (["reprocess", "--all", "--send"], "needs a --destination"),
    ],
)
def test_a_command_that_cannot_work_says_why(tmp_path, words, cause):
    finished = run(*words, "--data-dir", tmp_path)
    assert finished.returncode == 2
    assert cause in finished.stderr
    assert "Traceback" not in finished.stderr


def test_a_batch_that_was_sent_in_part_is_not_sent_twice(tmp_path, pacs):
    saved(hand(), tmp_path / "in" / "1.dcm")
    (tmp_path / "in" / "2.dcm").write_text("a copy that went wrong")
    command = ("reprocess", "in", "--send", "--destination", pacs.address, "--csv", "table.csv")
    assert run(*command, "--data-dir", "data", cwd=tmp_path).returncode == 1
    saved(hand(), tmp_path / "in" / "2.dcm")
    assert run(*command, "--data-dir", "data", cwd=tmp_path).returncode == 0
    assert pacs.received.qsize() == 4
    assert run(*command, "--model", "nowhere", "--data-dir", "data", cwd=tmp_path).returncode == 2
    with (tmp_path / "table.csv").open(newline="") as table:
        assert len(list(csv.DictReader(table))) == 2


def test_a_port_in_use_and_a_database_that_is_down_are_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = run("serve", "--port", taken.getsockname()[1], "--data-dir", tmp_path)
    assert (busy.returncode, "already in use" in busy.stderr) == (2, True)
    url = f"postgresql://me:SECRET@127.0.0.1:{free_port()}/db?password=SECRET"
    down = run("serve", "--data-dir", tmp_path, env={"BONEAGE_DATABASE_URL": url})
    assert "cannot use the database" in down.stderr
    assert "SECRET" not in down.stderr
