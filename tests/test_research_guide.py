import csv
import re
import shlex
from datetime import date
from pathlib import Path

import pytest
from PIL import Image
from support.images import hand_pixels
from support.tables import values, workbook
from typer.testing import CliRunner

from boneage.cli import app

GUIDE = (Path(__file__).parents[1] / "docs" / "research.md").read_text()
HEADINGS = re.search(r"^\| (File name.*) \|$", GUIDE, re.MULTILINE)[1].split(" | ")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL)


def children(numbers):
    """Each is read here as a year or so older than the model finds it."""
    for n in numbers:
        Image.fromarray(hand_pixels(4)).save(f"images/{n}.png")
        days = date(2016, 3, 14), date(2026, 5, 2)
        yield [f"{n}.png", "boy", *days, 138.5, 11 + n % 3 / 4, ("Old", "New")[n % 2]]


def test_the_guide_runs_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("images").mkdir()
    workbook("later.xlsx", [HEADINGS, *children(range(30, 32))])
    ran = []
    for command in blocks("sh"):
        # Only fitting needs so many.
        workbook("cohort.xlsx", [HEADINGS, *children(range(30 if "calibrate" in command else 3))])
        ran.append(CliRunner().invoke(app, shlex.split(command)[1:]))
    assert [(each.exit_code, each.exception) for each in ran] == [(0, None)] * 4

    headings, first, *_ = values("results.xlsx")
    result = dict(zip(headings, first, strict=True))
    with Path("errors.csv").open(newline="") as file:
        error = next(csv.DictReader(file))
    assert (result["Scanner"], result["chronological_age_months"]) == ("Old", 121.6)
    assert float(error["error_months"]) == pytest.approx(result["bone_age_months"] - 132, abs=0.1)
    assert re.search(r"^New +1 ", ran[1].stdout, re.MULTILINE)
    assert float(ran[3].stdout.splitlines()[-1].split()[5]) < -1

    names = {}
    exec(*blocks("python"), names)
    assert list(names["records"].bone_age_months) == [result["bone_age_months"]] * 2
    assert names["regions"].shares.sum() == pytest.approx(1)
    assert Image.open("overlay.png").height >= 900
