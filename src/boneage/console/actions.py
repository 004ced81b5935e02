"""What can be done to a study, other than reviewing it."""

from typing import Annotated

from fastapi import APIRouter, Form, Response
from fastapi.responses import RedirectResponse

from boneage.console import audit
from boneage.console.fields import JobNumber, Serial, Typed
from boneage.console.guard import Sender, allow
from boneage.console.site import Site, TheSite
from boneage.console.study_page import job_numbered, near_matches
from boneage.errors import InputError
from boneage.store import priors, resending, withdrawal

pages = APIRouter(prefix="/studies/{number}")


@pages.post("/retry")
def retry(site: TheSite, user: Sender, number: JobNumber) -> Response:
    allow(user.role.operates)
    resending.retry(site.store, [number])
    audit.record(site.store, user.login, "retried", number)
    return _back_to(site, number)


@pages.post("/resend")
def resend(site: TheSite, user: Sender, number: JobNumber, to: Typed = "") -> Response:
    allow(user.role.operates)
    resending.resend(site.store, [number], [to] if to else [])
    audit.record(site.store, user.login, f"resent to {to or 'its destinations'}", number)
    return _back_to(site, number)


@pages.post("/withdraw")
def withdraw(site: TheSite, user: Sender, number: JobNumber, reason: Typed = "") -> Response:
    allow(user.role.operates)
    withdrawal.withdraw(site.store, number, reason, user.login)
    return _back_to(site, number)


@pages.post("/keep")
def keep(site: TheSite, user: Sender, number: JobNumber) -> Response:
    allow(user.role.operates)
    withdrawal.keep(site.store, number, user.login)
    return _back_to(site, number)


@pages.post("/link")
def link(
    site: TheSite,
    user: Sender,
    number: JobNumber,
    other: Annotated[Serial, Form()],
    same_child: Annotated[bool, Form()],
) -> Response:
    allow(user.role.verifies)
    with site.store.writing() as session:
        job, match = job_numbered(session, number), job_numbered(session, other)
        if match.image.original_id not in {e.original_id for e in near_matches(session, job)}:
            raise InputError(f"job {other} is no near match for this study")
        priors.link(session, job.image, match.image, same_child=same_child)
    action = f"{'linked' if same_child else 'ruled out'} job {other}"
    audit.record(site.store, user.login, action, number, [other])
    return _back_to(site, number)


def _back_to(site: Site, number: int) -> Response:
    site.announce()
    return RedirectResponse(f"/studies/{number}", 303)
