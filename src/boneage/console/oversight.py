"""The pages on quality and on access, and the export of corrections."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from boneage.console import audit
from boneage.console.guard import Viewer, allow
from boneage.console.quality import quality
from boneage.console.rendering import page
from boneage.console.site import TheSite
from boneage.console.worklist import PAGE_SIZE, Blank, Serial
from boneage.store.corrections import corrections, manifest

pages = APIRouter()


@pages.get("/quality")
def quality_page(request: Request, site: TheSite) -> Response:
    return page(request, "quality", quality=quality(site.store))


@pages.get("/corrections.csv")
def export(site: TheSite, user: Viewer, accepted: bool = False) -> Response:
    allow(user.role.operates)
    rows = corrections(site.store, accepted=accepted)
    audit.record(site.store, user.login, f"exported {len(rows)} correction(s)")
    saved = {"Content-Disposition": 'attachment; filename="corrections.csv"'}
    return Response(manifest(rows), headers=saved, media_type="text/csv")


@pages.get("/audit")
def audit_page(
    request: Request,
    site: TheSite,
    user: Viewer,
    login: Annotated[str, Query(pattern=r"^[ -~]{0,64}$")] = "",
    job: Annotated[Serial | None, Blank] = None,
    before: Serial | None = None,
) -> Response:
    allow(user.role.audits)
    found = audit.accesses(site.store, PAGE_SIZE + 1, login=login, job=job, before=before)
    older = found[-2].id if len(found) > PAGE_SIZE else None
    return page(request, "audit", accesses=found[:PAGE_SIZE], older=older, login=login, job=job)
