"""Time each interface beside the arithmetic of Deeplasia's three age networks, in one run.

Usage: PYTHONPATH=tests python benchmarks/speed.py MANIFEST.csv [PART...]
The manifest lists full-size radiographs. PARTS, below, has the names of the parts.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import bench
import numpy as np
import pydicom
import requests
from bench import median, show, wrapped
from playwright.sync_api import sync_playwright
from pydicom import uid
from support import console, servers
from support.compression import transcoded
from support.needs import program

import boneage
from boneage.clinical.subject import Subject
from boneage.imaging.header import encoded
from boneage.imaging.pixels import renderings
from boneage.models.bundle import shipped_methods
from boneage.models.choice import ModelChoice
from boneage.models.engine import OnnxNetwork
from boneage.models.model import load_model
from boneage.pipeline import assess_image
from boneage.reports.formats import PLAIN
from boneage.training.manifest import Case, read_manifest

DCMTK_SYNTAXES = {
    "Implicit VR": ("dcmconv", "+ti"),
    "lossless JPEG": ("dcmcjpeg", "+e1"),
    "baseline JPEG": ("dcmcjpeg", "+eb"),
    "JPEG-LS": ("dcmcjpls", "+el"),
    "RLE": ("dcmcrle",),
}
TIME_THE_NEXT_STUDY = """() => {
    const old = document.body;
    let start;
    addEventListener("keydown", () => start = performance.now(), {capture: true, once: true});
    window.took = new Promise(done => {
        const look = () => document.body !== old && document.querySelector("#sign:enabled")
            ? done(performance.now() - start) : requestAnimationFrame(look);
        look();
    });
}"""


def networks(cases: list[Case], folder: Path) -> None:
    """Every call that real images make, the locator's further looks included."""
    model, calls, call = load_model(ModelChoice()), [], OnnxNetwork.__call__
    OnnxNetwork.__call__ = lambda self, **inputs: (
        calls.append((self, inputs)) or call(self, **inputs)
    )
    for case in cases:
        model.read(model.prepare(renderings(wrapped(case)))[1], case.sex)
    OnnxNetwork.__call__ = call
    seconds = median([lambda: [network(**inputs) for network, inputs in calls]] * 4)
    show("Our networks", seconds / len(cases))


def files(cases: list[Case], folder: Path) -> None:
    paths = bench.write_files([*map(wrapped, cases)], 200, folder / "files")
    table = folder / "files" / "table.csv"
    os.sync()

    def assess(*words: object) -> None:
        assert servers.run("assess", "--json", *words).returncode == 0

    def for_each(call: Callable[[], object]) -> float:
        return timeit.timeit(call, number=1) / len(paths)

    show("`boneage.assess`", median(partial(boneage.assess, each) for each in paths[:40]))
    show("One file, whole process", median(partial(assess, each) for each in paths[:4]))
    show("`boneage --help`", median([partial(servers.run, "--help")] * 4))
    show("A folder of 200, for each", for_each(partial(assess, folder / "files")))
    show("With `--out`", for_each(partial(assess, folder / "files", "--out", folder / "out")))
    show("`assess_many`", for_each(partial(boneage.assess_many, paths, progress=False)))
    table.write_text("\n".join(["File,Height (cm)", *(f"{each.name},140" for each in paths)]))
    show("`--table`", for_each(partial(assess, "--table", table)))


def dicom(cases: list[Case], folder: Path) -> None:
    with bench.node(folder) as node:
        times = node.round_trips(map(wrapped, cases))
        show("Round trip", statistics.median(times))
        show("Its 95th percentile", np.percentile(times, 95))
        for size in (12, 30):
            times = node.round_trips(wrapped(case, size) for case in cases[:8])
            show(f"Round trip, {size} megapixels", statistics.median(times))


def outputs(cases: list[Case], folder: Path) -> None:
    """Each format alone, for a child with a height and so a growth chart."""
    model, given = load_model(ModelChoice()), Subject(height_cm=140, mother_cm=165, father_cm=178)
    for size, suffix in ((None, ""), (30, ", 30 megapixels")):
        contents = [assess_image(wrapped(case, size), model, given) for case in cases[:6]]
        for name in ("sr", "overlay", "pdf", "fhir", "hl7"):
            # Each copy draws its pictures anew.
            seconds = median(partial(PLAIN.write, name, replace(each)) for each in contents)
            show(f"Writing the {name}{suffix}", seconds)


def syntaxes(cases: list[Case], folder: Path) -> None:
    images = [*map(wrapped, cases[:6])]

    def by_dcmtk(tool: str, *options: str, path: Path) -> pydicom.Dataset:
        subprocess.run([program(tool, "dcmtk"), *options, path, folder / "out"], check=True)
        return pydicom.dcmread(folder / "out")

    def by_imagecodecs(syntax: uid.UID, *, path: Path) -> pydicom.Dataset:
        return transcoded(pydicom.dcmread(path), syntax)

    makers = {name: partial(by_dcmtk, *words) for name, words in DCMTK_SYNTAXES.items()}
    makers["JPEG 2000 lossless"] = partial(by_imagecodecs, uid.JPEG2000Lossless)
    with bench.node(folder) as node:
        for name, make in makers.items():
            paths = bench.write_files(images, 6, folder / name)
            times = node.round_trips([make(path=each) for each in paths])
            show(f"Round trip, {name}", statistics.median(times))


def methods(cases: list[Case], folder: Path) -> None:
    images = [*map(wrapped, cases[:10])]
    for name in shipped_methods():
        seconds = median(partial(boneage.assess, each, method=name) for each in images)
        show(f"`boneage.assess` with `{name}`", seconds)


def http(cases: list[Case], folder: Path) -> None:
    data = ("--data-dir", folder / "data")
    servers.run("users", "add", "bench", "--role", "program", *data)
    with bench.node(folder) as node, requests.Session() as session:
        token = servers.run("users", "token", "bench", *data).stdout.strip()
        session.trust_env, session.headers["Authorization"] = False, f"Bearer {token}"

        def post(content: bytes) -> None:
            session.post(f"{node.url}/api/v1/assess", files={"file": content}).raise_for_status()

        for size, name in ((None, ""), (12, ", 12 megapixels"), (30, ", 30 megapixels")):
            contents = [encoded(wrapped(case, size)) for case in cases[:10]]
            show(f"HTTP API{name}", median(partial(post, each) for each in contents))


def reading(cases: list[Case], folder: Path) -> None:
    """From the key that signs until the next study is painted, while the node issues the last."""
    with console.clinic(folder) as clinic, sync_playwright() as playwright:
        for case in cases[:10]:
            clinic.pacs.send(wrapped(case), clinic.node)
            clinic.results()
        browser = console.chromium(playwright, back_forward_cache=True)
        page, times = browser.new_page(viewport={"width": 1366, "height": 768}), []
        console.log_in(page, clinic.url, "radiologist")
        page.goto(f"{clinic.url}/studies/1")
        for _ in range(8):
            page.locator("#sign:enabled").wait_for()
            page.keyboard.press("a")
            page.wait_for_timeout(1500)
            page.evaluate(TIME_THE_NEXT_STUDY)
            page.keyboard.press("Enter")
            times.append(page.evaluate("window.took") / 1000)
    show("The console, from signing to the next study", statistics.median(times[1:]))


def receiving(cases: list[Case], folder: Path) -> None:
    """DCMTK's storescu sends to each, and both of its tools are at their quickest."""
    quick, port = {**os.environ, "TCP_NODELAY": "1"}, servers.free_port()
    images, pdu = [*map(wrapped, cases)], ("--max-pdu", "131072")

    def rate(title: str, port: int, name: str) -> float:
        sets = [bench.write_files(images, 60, folder / f"{name}{turn}") for turn in range(4)]
        os.sync()
        command = [program("storescu", "dcmtk"), *pdu, "-aec", title, "127.0.0.1", str(port)]
        return (
            median(partial(subprocess.run, command + each, env=quick, check=True) for each in sets)
            / 60
        )

    storescp = [program("storescp", "dcmtk"), *pdu, "+B", "-od", folder, port]
    with servers.running(storescp, folder / "storescp.log", env=quick):
        servers.eventually(lambda: servers.is_open(port))
        show("Receiving, by DCMTK's `storescp`", rate("ANY", port, "theirs"))

    def keep(content: bytes, number: int) -> None:
        with (folder / f"synced{number}").open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())

    show(
        "Only writing and syncing it",
        median(partial(keep, encoded(each), n) for n, each in enumerate(images)),
    )
    with bench.node(folder) as node:
        show("Receiving, by the node while it assesses", rate("BONEAGE", node.port, "ours"))


PARTS = (networks, files, dicom, outputs, syntaxes, methods, http, reading, receiving)

if __name__ == "__main__":
    bench.peer()
    for part in (each for each in PARTS if each.__name__ in (sys.argv[2:] or [each.__name__])):
        with tempfile.TemporaryDirectory() as name:
            part(read_manifest(Path(sys.argv[1])), Path(name))
