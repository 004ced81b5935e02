"""The pages on quality and on access, and the export of corrections."""

import re

from fastapi import APIRouter, Request, Response

from boneage.clinical.subject import parse_date
from boneage.console import audit
from boneage.console.fields import Serial
from boneage.console.guard import Viewer, allow
from boneage.console.rendering import page
from boneage.console.site import TheSite
from boneage.console.worklist import PAGE_SIZE
from boneage.errors import InputError
from boneage.store.corrections import corrections, manifest, record_export

pages = APIRouter()


@pages.get("/quality")
def quality_page(request: Request, site: TheSite) -> Response:
    return page(request, "quality", quality=site.quality.get())


@pages.get("/corrections.csv")
def export(site: TheSite, user: Viewer, accepted: bool = False) -> Response:
    allow(user.role.operates)
    rows = corrections(site.store, accepted=accepted)
    record_export(site.store, user.login, rows)
    saved = {"Content-Disposition": 'attachment; filename="corrections.csv"'}
    return Response(manifest(rows), headers=saved, media_type="text/csv")


@pages.get("/audit")
def audit_page(
    request: Request,
    site: TheSite,
    user: Viewer,
    login: str = "",
    job: str = "",
    patient: str = "",
    accession: str = "",
    since: str = "",
    until: str = "",
    before: Serial | None = None,
) -> Response:
    allow(user.role.audits)
    try:
        first = parse_date(since or None, "the first day")
        last = parse_date(until or None, "the last day")
        question = audit.Question(login, _job_number(job), patient, accession, first, last)
    except InputError as fault:
        return page(request, "audit", 422, asked=request.query_params, fault=str(fault))
    found = audit.answer(site.store, question, PAGE_SIZE + 1, before)
    readers = [] if question.jobs is None else audit.readers(site.store, question)
    audit.record(site.store, user.login, "read the audit")
    return page(
        request,
        "audit",
        asked=request.query_params,
        fault=None,
        readers=readers,
        accesses=found[:PAGE_SIZE],
        older=found[-2].id if len(found) > PAGE_SIZE else None,
    )


def _job_number(typed: str) -> int | None:
    if not re.fullmatch(r"([1-9][0-9]{0,8})?", typed.strip()):
        raise InputError("a job is a number, such as 12; a patient ID has a field of its own")
    return int(typed) if typed.strip() else None
