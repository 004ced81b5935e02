"""Preview a review, and sign it."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from pydantic import ValidationError

from boneage.console import audit
from boneage.console.accounts import User
from boneage.console.drafts import draft_of
from boneage.console.fields import JobNumber
from boneage.console.filters import kept_filters
from boneage.console.guard import Sender, allow
from boneage.console.rendering import page
from boneage.console.review_form import Entries, read_form
from boneage.console.site import Site, TheSite
from boneage.console.study_page import Arrival, Refusal, job_numbered, report_parts, study_page
from boneage.console.unread import unread
from boneage.errors import InputError
from boneage.store import reviews

pages = APIRouter(prefix="/studies/{number}")


async def _entries(request: Request) -> Entries:
    try:
        return Entries.model_validate(dict(await request.form()))
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None


Entered = Annotated[Entries, Depends(_entries)]


@pages.post("/preview")
def preview(
    request: Request, site: TheSite, user: Sender, number: JobNumber, entries: Entered
) -> Response:
    """The parts of the page that follow the form."""
    allow(user.role.verifies)
    audit.record_unless_open(site.store, user.login, number)
    with site.store.reading() as session:
        job = job_numbered(session, number)
        draft = draft_of(session, job, user.name, entries)
        why = reviews.why_unreviewable(session, job)
        parts = report_parts(session, job, draft, Refusal(why) if why else None, untouched=False)
        return page(request, "preview", **parts)


@pages.post("/review")
def review(
    request: Request, site: TheSite, user: Sender, number: JobNumber, entries: Entered
) -> Response:
    """A refusal is the study's page, with the form as she left it."""
    allow(user.role.verifies)
    try:
        issued = _sign(site, user, number, entries)
    except InputError as error:
        refusal = Refusal(str(error), 409 if isinstance(error, reviews.UnseenError) else 422)
        with site.store.reading() as session:
            left = unread(session, kept_filters(request), number)
        arrival = Arrival(left, entries.then, entries=entries, refusal=refusal)
        return study_page(request, site, user, number, arrival)
    site.announce()
    place = f"/studies/{issued}?then=stay&"
    if entries.then == "next":
        with site.store.reading() as session:
            following = unread(session, kept_filters(request), number).following
        place = f"/studies/{following}?" if following else "/?"
    address = f"{place}signed={issued}"
    # The page's script goes there itself, since it cannot read a redirect.
    if request.headers.get("Accept") == "application/json":
        return JSONResponse({"next": address})
    return RedirectResponse(address, 303)


def _sign(site: Site, user: User, number: int, entries: Entries) -> int:
    with site.store.reading() as session:
        form = read_form(session, job_numbered(session, number), user.name, entries)
    if not form.verdict:
        raise InputError("nothing was signed; first accept the age, or type another")
    if form.faults or form.review is None:
        raise InputError("nothing was signed")
    return reviews.add_review(site.store, number, form.review, user.login, entries.seen)
