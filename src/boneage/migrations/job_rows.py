"""What one job's row of revision 0002 held of its image, its model's result and its report."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydicom import dcmread

from boneage.clinical.assessment import Findings, Review
from boneage.clinical.interpretation import assessment_of
from boneage.clinical.patients import search_text
from boneage.clinical.subject import Subject
from boneage.imaging.header import MALFORMED, quiet
from boneage.imaging.subject import subject_of
from boneage.store.intake import distinguishing_facts
from boneage.store.tables import as_json

Job = Any
Json = dict[str, Any]

_STATED = (
    *("standing", "sop_instance_uid", "study_uid", "accession", "study_date", "patient_id"),
    *("issuer", "patient_name", "birth_date", "device", "decoded"),
)
# That revision kept these facts only as words.
_RELABELLED = ("it is a lateral or oblique view", "the header names another body part")
_ABOUT_THE_PIXELS = ("of two hands", "the header contradicts itself")
_YOUNG = "the hand is younger than the model's training covers"
_IMPRESSION = "121073"


def image_of(job: Job, data_dir: Path) -> Json:
    ignored = job.reason if job.status == "ignored" else None
    return {
        "id": job.id,
        "file": job.image_file,
        **{name: getattr(job, name) for name in _STATED},
        "search_text": search_text(job.patient_name, job.patient_id, job.accession),
        "subject_json": _subject(job),
        **_unrecorded(data_dir / job.image_file if job.image_file else None),
        "ignored_because": ignored,
        "relabelled": ignored in _RELABELLED,
        "checksum": job.pixel_print,
        "decoded": True if job.review else job.decoded,
        "compared": True,
    }


def _subject(job: Job) -> Json:
    days = {name: getattr(job, name) for name in ("birth_date", "study_date")}
    iso = {name: day and day.isoformat() for name, day in days.items()}
    return {"sex": job.sex, **iso, "height_cm": job.height_cm}


def _unrecorded(path: Path | None) -> Json:
    """What that revision did not record, from the header if the image is still there."""
    with suppress(*MALFORMED), quiet():
        if path:
            header = dcmread(path, stop_before_pixels=True)
            return {**distinguishing_facts(header), "subject_json": as_json(subject_of(header))}
    return {"universal_issuer": None, "side": None, "view": "", "lossy": False}


def findings_of(job: Job, reviewed: list[Job]) -> Json:
    """A review rests on what the radiologist was shown, whichever model drew its pictures."""
    chain = [job, *reviewed]
    scene: Json = next((each.scene for each in chain if each.scene), {})
    result: Json = next((each.result for each in chain if each.result), {})
    estimates: Json = {}
    for each in reversed(chain):
        estimates |= (each.scene or {}).get("by_sex", {})
    if job.review and job.review["estimate"]:
        estimates[job.review["sex"]] = job.review["estimate"]
    elif not job.review and job.status == "assessed":
        estimates[result["sex"]] = {
            "months": result["bone_age_months"],
            "interval_months": result["interval_months"],
            "regions": result["regions"],
            "younger_than_training": _YOUNG in result["warnings"],
        }
    model = job.review or result
    return {
        "method": model.get("method"),
        "model_version": model.get("model_version"),
        "estimates": estimates,
        "reason": None if estimates else chain[-1].reason or "the model gave no age",
        "warnings": [w for w in result.get("warnings", ()) if w.startswith(_ABOUT_THE_PIXELS)],
        "distribution": scene.get("distribution", []),
        "geometry": _geometry(scene, result),
    }


def _geometry(scene: Json, result: Json) -> Json:
    boxes = {region["name"]: region["box"] for region in result.get("regions", ())}
    outlines = {name: [(a, b), (c, b), (c, d), (a, d)] for name, (a, b, c, d) in boxes.items()}
    return {
        **{name: scene[name] for name in ("voi", "size", "pose") if name in scene},
        "outlines": scene.get("outlines") or outlines,
        "bracketed": result.get("method") == "default" and bool(scene.get("outlines")),
    }


def assessment_of_job(job: Job, findings: Json, sr: Path | None, *, held: bool) -> Json:
    if job.status in ("assessed", "rejected"):
        day = job.study_date and job.study_date.isoformat()
        assessment: Json = {"study_date": day, "impression": _impression(sr)} | job.result
        return assessment
    # A review that had not been issued yet. It cites no prior, since none was fixed for it.
    issued = assessment_of(
        TypeAdapter(Findings).validate_python(findings),
        TypeAdapter(Subject).validate_python(_subject(job)),
        None if held else TypeAdapter(Review).validate_python(job.review),
    )
    return as_json(issued)


def _impression(sr: Path | None) -> str:
    with suppress(*MALFORMED), quiet():
        for item in dcmread(sr).ContentSequence[-1].ContentSequence if sr else ():
            if item.ConceptNameCodeSequence[0].CodeValue == _IMPRESSION:
                return str(item.TextValue)
    return ""
