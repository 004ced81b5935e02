"""The worklist, and the way in from a PACS."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, BackgroundTasks, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse
from sqlalchemy import func, select

from boneage.console import audit
from boneage.console.accounts import User
from boneage.console.filters import Filters, Wanted, Words, keep_filters, kept_filters, stands
from boneage.console.guard import Viewer
from boneage.console.job_query import JobQuery
from boneage.console.leads import listed
from boneage.console.pictures import expect_picture
from boneage.console.rendering import page
from boneage.console.site import Site, TheSite
from boneage.console.study_page import just_signed
from boneage.console.unread import unread
from boneage.errors import InputError
from boneage.store.queries import disputed_reports
from boneage.store.states import DeliveryState, JobStatus
from boneage.store.tables import Image, Job

pages = APIRouter()

PAGE_SIZE = 50


@pages.get("/")
def worklist(
    request: Request,
    site: TheSite,
    user: Viewer,
    wanted: Annotated[Wanted, Query()],
    afterwards: BackgroundTasks,
) -> Response:
    """An address with no filter or search in it gets the filters that were last chosen."""
    given = set(request.query_params)
    if not given & {"q", "disputed", *Filters.model_fields}:
        wanted = wanted.model_copy(update=dict(kept_filters(request)))
    chooses = bool(given & set(Filters.model_fields))
    with site.store.reading() as session:
        found = wanted.query(session, site.names).newest(session, PAGE_SIZE + 1, wanted.before)
        left = unread(session, wanted if chooses else kept_filters(request))
        signed = just_signed(session, user, wanted.signed)
        disputed = session.scalar(select(func.count()).select_from(disputed_reports().subquery()))
        values = {"wanted": wanted, "left": left, "signed": signed, "disputed": disputed}
        response = _listing(request, found, **values)
    _record(site, user, "searched" if wanted.q else "listed", found)
    if chooses:
        keep_filters(request, response, wanted)
    if user.role.verifies:
        afterwards.add_task(expect_picture, site, left.following)
    return response


@pages.get("/studies")
def find(
    request: Request, site: TheSite, user: Viewer, accession: Words = "", study_uid: Words = ""
) -> Response:
    """For a PACS's link. Where the study has several images, the reader chooses."""
    asked = {Image.accession: accession.strip(), Image.study_uid: study_uid.strip()}
    conditions = [column == typed for column, typed in asked.items() if typed]
    if not conditions:
        raise InputError("the address must give an accession or a study_uid")
    with site.store.reading() as session:
        leads = [listed(session.scalars(select(Image.id).where(*conditions)))]
        standing = JobQuery([*conditions, Job.status != JobStatus.IGNORED, stands()], leads)
        wanted = standing.newest(session, PAGE_SIZE + 1)
        # The latest of the others says why there is no result.
        found = wanted or JobQuery(conditions, leads).newest(session, 1)
        if not found:
            raise HTTPException(404, "no image of that study has reached this node")
        if len(found) == 1:
            return RedirectResponse(f"/studies/{found[0].id}?then=stay", 303)
        response = _listing(request, found, wanted=None, left=None, signed=None, disputed=0)
    _record(site, user, "searched", found)
    return response


def _listing(request: Request, found: Sequence[Job], **values: Any) -> Response:
    jobs = found[:PAGE_SIZE]
    return page(
        request,
        "worklist",
        rows=[(job, Counter(each.state for each in job.deliveries)) for job in jobs],
        older=jobs[-1].id if len(found) > PAGE_SIZE else None,
        statuses=list(JobStatus),
        states=list(DeliveryState),
        **values,
    )


def _record(site: Site, user: User, verb: str, found: Sequence[Job]) -> None:
    shown = [job.id for job in found[:PAGE_SIZE]]
    audit.record(site.store, user.login, f"{verb} {len(shown)} job(s)", shown=shown)
