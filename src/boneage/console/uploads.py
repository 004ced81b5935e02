"""The page that assesses one uploaded image."""

import base64
from datetime import date
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response

from boneage.clinical import wording
from boneage.console.decoding import Assessed
from boneage.console.guard import Sender
from boneage.console.rendering import page
from boneage.console.site import TheSite
from boneage.console.upload_fields import UploadFields
from boneage.errors import InputError
from boneage.models.bundle import shipped_methods
from boneage.worker.process import CrashError

pages = APIRouter()

_OVERRIDABLE = {
    "sex": "sex",
    "birth_date": "birth date",
    "study_date": "study date",
    "height_cm": "height",
    "weight_kg": "weight",
}


@pages.get("/upload")
def form(request: Request) -> Response:
    return _upload_page(request, {})


@pages.post("/upload")
def upload(
    request: Request, site: TheSite, user: Sender, fields: Annotated[UploadFields, Depends()]
) -> Response:
    today = date.today()
    try:
        found = fields.assess(site, user, ("overlay", "pdf"), today)
        if found.subject.sex is None:
            lacking = "the header" if found.stated else "a picture"
            raise InputError(f"choose the child's sex, which {lacking} does not give")
    except (InputError, CrashError) as fault:
        return _upload_page(request, vars(fields), 422, fault=str(fault))
    files = {name: base64.b64encode(content).decode() for name, content in found.outputs.items()}
    notes = _conflicts(found)
    if not (fields.study_date or (found.stated and found.stated.study_date)):
        notes.append(f"The study date is taken to be today, {today}.")
    return _upload_page(request, vars(fields), found=found, files=files, notes=notes)


def _upload_page(
    request: Request, typed: dict[str, Any], status: int = 200, **values: Any
) -> Response:
    known = {"found": None, "fault": None, "methods": shipped_methods(), "typed": typed}
    return page(request, "upload", status, **known | values)


def _conflicts(found: Assessed) -> list[str]:
    notes = []
    for name, label in _OVERRIDABLE.items():
        stated, used = getattr(found.stated, name, None), getattr(found.subject, name)
        if stated and stated != used:
            stated, used = (wording.SEXES.get(each, each) for each in (stated, used))
            notes.append(
                f"The header gives the {label} as {stated}, but you entered {used}, which was "
                "used. Check that this is the right child."
            )
    return notes
