"""Every acknowledged image ends with one SR and one overlay, or as a job that `retry` mends."""

import random
import resource
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.images import hand, hand_pixels, own_hand
from support.servers import eventually
from support.site import Site

both_ways = pytest.mark.parametrize("distributed", [False, True], ids=["embedded", "distributed"])

BAD_DECODER = """
import os, sys, time

if any("fork" in each or "worker.process" in each for each in sys.argv + sys.orig_argv):
    import boneage.imaging.decoding as pixels

    def decode(dataset, real=pixels.stored_values, **options):
        if os.path.exists(os.environ["BROKEN_WHILE"]):
            {"CRASH": os.abort, "HANG": lambda: time.sleep(999)}.get(dataset.PatientID, int)()
        return real(dataset, **options)

    pixels.stored_values = decode
"""


@both_ways
def test_nothing_is_lost_doubled_or_misfiled_while_every_part_fails(tmp_path, distributed):
    chance, images = random.Random(0), []
    with Site(tmp_path, distributed=distributed) as site, ThreadPoolExecutor(3) as senders:
        for fault in site.faults().values():
            burst = [own_hand(PatientID=f"P{len(images) + n}") for n in range(3)]
            images += burst
            sent = [senders.submit(eventually, lambda i=each: site.offer(i) == 0) for each in burst]
            time.sleep(chance.uniform(0, 0.7))
            fault()
            assert all(each.result() for each in sent)
        assert site.boneage("jobs", "retry").returncode == 0
        eventually(lambda: all(map(site.has_both_results, images)))
        jobs = eventually(
            lambda: (
                (found := site.jobs())
                and all(each["state"] == "sent" for job in found for each in job["deliveries"])
                and found
            )
        )
        assert [job["status"] for job in jobs] == ["assessed"] * len(images)
        assert all(map(site.has_both_results, images))


@both_ways
def test_a_decoder_that_crashes_or_hangs_fails_only_its_own_job(tmp_path, distributed):
    (tmp_path / "sitecustomize.py").write_text(BAD_DECODER)
    (broken := tmp_path / "broken").touch()
    env = {"PYTHONPATH": str(tmp_path), "BROKEN_WHILE": str(broken), "BONEAGE_JOB_SECONDS": "3"}
    images = [own_hand(PatientID=name) for name in ("WELL", "HANG", "CRASH")]
    with Site(tmp_path, distributed=distributed, env=env) as site:
        assert [site.offer(image) for image in images] == [0] * 3
        eventually(lambda: site.has_both_results(images[0]))
        logs = list(tmp_path.glob("[nw]*.log"))

        def gave_up(job):
            return any(f"job {job}: attempt 1: " in log.read_text() for log in logs)

        eventually(lambda: gave_up(2) and gave_up(3), 120)
        assert [site.pacs.holds(image.StudyInstanceUID) for image in images[1:]] == [[], []]
        broken.unlink()
        site.boneage("jobs", "retry")
        eventually(lambda: all(map(site.has_both_results, images)), 120)


@both_ways
def test_a_refused_sr_a_full_disk_and_sigterm_lose_nothing(tmp_path, distributed):
    with Site(tmp_path, distributed=distributed) as site:
        site.pacs.mood, refused = "refusing the SR", hand()
        site.offer(refused)
        eventually(lambda: site.pacs.holds(refused.StudyInstanceUID) == [("OT", refused.PatientID)])
        site.pacs.mood = "well"
        assert "1 refused object" in site.boneage("jobs", "retry").stdout
        eventually(lambda: site.has_both_results(refused))

        # No file may grow past 2 MiB: a large image does not fit, nor does any overlay.
        working = "worker" if distributed else "node"
        for pid in (site.processes["node"].pid, *site.children(working)):
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (2**21, resource.RLIM_INFINITY))
        large, small = hand(hand_pixels(1)), hand()
        assert (site.offer(large), site.offer(small)) == (0xA700, 0)
        eventually(lambda: "File too large" in (tmp_path / f"{working}.log").read_text())
        for name in {"node", working}:
            process = site.processes[name]
            site.stop(name)
            assert process.returncode == 0
            site.start(name)

        burst = [large, *(hand() for _ in range(4))]
        assert [site.offer(image) for image in burst] == [0] * 5
        site.stop(working)
        assert site.jobs("--status", "running") == []
        site.start(working)
        eventually(lambda: all(map(site.has_both_results, [small, *burst])))
    assert len(list((tmp_path / "data" / "images").rglob("*.dcm"))) == 7


def test_a_busy_worker_goes_on_after_redis_was_away(tmp_path):
    images = [hand() for _ in range(10)]
    with Site(tmp_path, distributed=True) as site:
        site.stop("worker")
        assert [site.offer(image) for image in images] == [0] * 10
        site.start("worker")
        eventually(lambda: "job 1: assessed" in (tmp_path / "worker.log").read_text())
        site.faults()["Redis restarted"]()
        eventually(lambda: all(map(site.has_both_results, images)), 25)
