"""The hands that the viewer shows, described for its script."""

import json
from functools import cache
from typing import Any

from sqlalchemy.orm import Session

from boneage.clinical.anatomy import REGIONS
from boneage.clinical.standards import STANDARD_MONTHS
from boneage.clinical.wording import years_months
from boneage.console.rendering import STATIC, static_address
from boneage.console.site import Site
from boneage.models.overlay_geometry import Line, OverlayGeometry
from boneage.store.reviews import kept_copy
from boneage.store.tables import Job

Picture = dict[str, Any]
# A synthetic hand is drawn upright, and fills its picture as a child's fills its pose's frame.
_REFERENCE_SIZE = 600, 720


def geometry_of(job: Job) -> OverlayGeometry:
    return job.report.result.findings.geometry if job.report else OverlayGeometry()


def file_of(session: Session, job: Job) -> str | None:
    """If it is kept, and is known to decode."""
    kept = kept_copy(session, job.image)
    return kept.file if kept and kept.decoded else None


def picture_of(session: Session, job: Job) -> Picture | None:
    """In the source's pixels, stretched until they are square."""
    if file_of(session, job) is None:
        return None
    geometry = geometry_of(job)
    size, pose = geometry.size, geometry.pose

    def stretched(line: Line) -> Line:
        return [(x, round(y * geometry.pixel_aspect, 1)) for x, y in line]

    return {
        "address": f"/studies/{job.id}/image",
        "size": size and stretched([size])[0],
        "pose": pose and {"centre": pose.centre, "side": pose.side, "degrees": pose.degrees},
        "bones": pose and dict(zip(REGIONS, stretched(pose.landmarks), strict=True)),
        "mirrored": bool(job.report and job.report.result.mirrored),
        "outlines": {name: stretched(each) for name, each in geometry.outlines.items()},
    }


def expect_picture(site: Site, number: int | None) -> None:
    """So that the next study is there at once. Nobody is shown it yet."""
    if number is None:
        return
    with site.store.reading() as session:
        job = session.get_one(Job, number)
        file, geometry = file_of(session, job), geometry_of(job)
    if file:
        site.expect(file, geometry)


@cache
def references(sex: str) -> list[Picture]:
    """The synthetic hands, youngest first."""
    landmarks = json.loads((STATIC / "atlas" / "landmarks.json").read_text(encoding="utf-8"))
    width, height = _REFERENCE_SIZE
    return [
        {
            "address": static_address(f"atlas/{sex}-{months}.webp"),
            "months": months,
            "title": years_months(months),
            "size": _REFERENCE_SIZE,
            "pose": {"centre": (width / 2, height / 2), "side": height, "degrees": 0},
            "bones": dict(zip(REGIONS, landmarks[f"{sex}-{months}"], strict=True)),
        }
        for each, ages in STANDARD_MONTHS.items()
        for months in ages
        if each == sex and f"{sex}-{months}" in landmarks
    ]
