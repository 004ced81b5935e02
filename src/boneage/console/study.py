"""One study's page."""

from typing import Any, Literal

from fastapi import APIRouter, Request, Response

from boneage.console.fields import JobNumber, Serial
from boneage.console.filters import kept_filters
from boneage.console.guard import Viewer
from boneage.console.site import TheSite
from boneage.console.study_page import Arrival, job_numbered, progress_of, study_page
from boneage.console.unread import unread

pages = APIRouter(prefix="/studies/{number}")


@pages.get("")
def study(
    request: Request,
    site: TheSite,
    user: Viewer,
    number: JobNumber,
    then: Literal["next", "stay"] = "next",
    signed: Serial | None = None,
) -> Response:
    """`then` is where signing leads, and `signed` the job that her last signing made."""
    with site.store.reading() as session:
        left = unread(session, kept_filters(request), number)
    return study_page(request, site, user, number, Arrival(left, then, signed))


@pages.get("/progress")
def progress(site: TheSite, number: JobNumber) -> dict[str, Any]:
    """For a page that waits. It shows no patient, and so is not recorded."""
    with site.store.reading() as session:
        return progress_of(job_numbered(session, number))
