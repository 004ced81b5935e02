"""A user changes their own password."""

from fastapi import APIRouter, Request, Response

from boneage.console.fields import Typed
from boneage.console.guard import COOKIE, Sender
from boneage.console.rendering import page
from boneage.console.site import TheSite
from boneage.errors import InputError

pages = APIRouter()


@pages.get("/password")
def form(request: Request) -> Response:
    return page(request, "password", fault=None, changed=False)


@pages.post("/password")
def change(
    request: Request,
    site: TheSite,
    user: Sender,
    old: Typed = "",
    new: Typed = "",
    again: Typed = "",
) -> Response:
    """A try counts as a login does, or an open session would allow endless guessing."""
    attempts = request.app.state.attempts
    if new != again:
        return page(request, "password", 422, fault="the new passwords differ", changed=False)
    if not attempts.admit(user.login):
        return page(request, "password", 429, fault="too many tries; wait a minute", changed=False)
    try:
        site.accounts.change_password(user.login, old, new, request.cookies[COOKIE])
    except InputError as fault:
        return page(request, "password", 422, fault=str(fault), changed=False)
    attempts.forgive(user.login)
    return page(request, "password", fault=None, changed=True)
