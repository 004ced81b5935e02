"""`boneage serve` as a process."""

import json
import subprocess
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pydicom
import pytest
from prometheus_client.parser import text_string_to_metric_families
from pydicom import uid
from support import servers
from support.compression import transcoded
from support.images import hand, hand_pixels, saved
from support.needs import program
from support.reports import number
from support.servers import eventually, free_port, records, run

from boneage.demo.pacs import StandInPacs
from boneage.settings.address import Destination


@pytest.fixture
def to():
    return Destination("BONEAGE", "127.0.0.1", free_port())


def bone_age(pacs):
    sr, _ = pacs.received.get(timeout=60), pacs.received.get(timeout=60)
    return number(sr, "85151-9")


def by_dcmtk(folder, tool, option, image):
    source = saved(image, folder / "source.dcm")
    subprocess.run([program(tool, "dcmtk"), option, source, folder / "packed.dcm"], check=True)
    return pydicom.dcmread(folder / "packed.dcm")


def test_every_class_and_syntax_gives_the_same_age(tmp_path, pacs, to):
    eight_bits = hand()
    eight_bits.set_pixel_data(hand_pixels(), "MONOCHROME2", 8)
    inverted = hand(255 - hand_pixels(), PhotometricInterpretation="MONOCHROME1")
    images = [
        hand(),
        hand(SOPClassUID=uid.DigitalXRayImageStorageForPresentation, Modality="DX"),
        hand(SOPClassUID=uid.DigitalXRayImageStorageForProcessing, Modality="DX"),
        hand(SOPClassUID=uid.SecondaryCaptureImageStorage, Modality="OT"),
        by_dcmtk(tmp_path, "dcmconv", "+ti", inverted),
        by_dcmtk(tmp_path, "dcmconv", "+tb", hand()),
        by_dcmtk(tmp_path, "dcmcjpeg", "+e1", hand()),
        by_dcmtk(tmp_path, "dcmcjpeg", "+el", hand()),
        by_dcmtk(tmp_path, "dcmcjpeg", "+eb", eight_bits),
        by_dcmtk(tmp_path, "dcmcjpls", "+el", hand()),
        by_dcmtk(tmp_path, "dcmcjpls", "+en", hand()),
        by_dcmtk(tmp_path, "dcmcrle", "-q", hand()),
        transcoded(hand(), uid.JPEG2000Lossless),
        transcoded(hand(), uid.JPEG2000),
    ]
    assert len({image.file_meta.TransferSyntaxUID for image in images}) == 11
    with servers.node(tmp_path, to.port, "--destination", pacs.address):
        ages = [bone_age(pacs) for image in images if pacs.send(image, to).Status == 0]
    assert len(ages) == len(images)
    assert np.ptp(ages) < 1.5


def test_what_was_acknowledged_survives_a_kill_and_a_pacs_that_is_down(tmp_path, pacs, to):
    late = Destination("PACS", "127.0.0.1", free_port())
    # A broker that is not there keeps the job waiting, and must not fail the C-STORE.
    no_broker = {"BONEAGE_BROKER_URL": f"redis://127.0.0.1:{free_port()}"}
    destinations = ("--destination", late, "--destination", pacs.address)
    with servers.node(tmp_path, to.port, *destinations, env=no_broker) as process:
        assert pacs.send(hand(), to).Status == 0
        process.kill()
    with servers.node(tmp_path, to.port, *destinations) as process:
        age = bone_age(pacs)
        with StandInPacs(late.port) as recovered:
            classes = {recovered.received.get(timeout=60).SOPClassUID for _ in range(2)}
            process.terminate()
            assert process.wait(60) == 0
    assert len(classes) == 2
    (job,) = records(run("jobs", "--json", "--data-dir", tmp_path / "data"))
    assert job["result"]["bone_age_months"] == age
    assert [each["state"] for each in job["deliveries"]] == ["sent"] * 4


def test_work_goes_on_after_redis_loses_everything(tmp_path, pacs, to, database_url):
    port = free_port()
    env = {"BONEAGE_BROKER_URL": f"redis://127.0.0.1:{port}", "BONEAGE_DATABASE_URL": database_url}
    with (
        servers.node(tmp_path, to.port, "--destination", pacs.address, env=env),
        servers.celery_worker(tmp_path, env),
    ):
        ages = []
        for _ in range(2):
            assert pacs.send(hand(), to).Status == 0
            with servers.redis(tmp_path, port):
                ages.append(bone_age(pacs))
    assert ages[0] == ages[1]


def test_health_and_metrics_are_served_and_the_receiver_loads_no_model(tmp_path, pacs, to):
    port = free_port()
    with servers.node(
        tmp_path,
        to.port,
        "--destination",
        pacs.address,
        "--http-port",
        port,
        env={"BONEAGE_LOG_FORMAT": "json"},
    ) as process:
        pacs.send(hand(), to)
        bone_age(pacs)
        health = eventually(lambda: json.load(urlopen(f"http://127.0.0.1:{port}/health")))
        with urlopen(f"http://127.0.0.1:{port}/metrics") as page:
            families = text_string_to_metric_families(page.read().decode())
        metrics = {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}
        maps = Path(f"/proc/{process.pid}/maps")
        libraries = maps.read_text() if maps.exists() else ""
    assert (health["status"], health["jobs_waiting"]) == ("ok", 0)
    assert metrics["boneage_jobs_total", "assessed"] == 1
    assert (
        metrics["boneage_jobs_total", "rejected"]
        == metrics[("boneage_oldest_live_job_seconds",)]
        == 0
    )
    assert 0 < metrics["boneage_latency_seconds", "50"] < 60
    lines = [json.loads(line) for line in (tmp_path / "node.log").read_text().splitlines()]
    assert {line["job"] for line in lines} == {None, 1}
    assert [name for name in ("libtorch", "onnxruntime") if name in libraries] == []
