"""Logging in and out."""

import re
import threading
import time
from collections import deque
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from boneage.console import audit
from boneage.console.guard import COOKIE, Sender
from boneage.console.rendering import page
from boneage.console.site import Site, TheSite

pages = APIRouter()

_WINDOW_SECONDS = 60
_MOST_FOR_A_LOGIN, _MOST_FOR_ALL = 5, 120


class Attempts:
    """Those of the last minute that have not succeeded. One counts from before it is checked."""

    def __init__(self) -> None:
        self._recent: deque[tuple[float, str]] = deque()
        self._lock = threading.Lock()

    def admit(self, login: str) -> bool:
        with self._lock:
            while self._recent and self._recent[0][0] < time.monotonic() - _WINDOW_SECONDS:
                self._recent.popleft()
            own = sum(name == login for _, name in self._recent)
            if room := own < _MOST_FOR_A_LOGIN and len(self._recent) < _MOST_FOR_ALL:
                self._recent.append((time.monotonic(), login))
            return room

    def forgive(self, login: str) -> None:
        with self._lock:
            self._recent = deque(each for each in self._recent if each[1] != login)


@pages.get("/login")
def form(request: Request, site: TheSite, next: str = "/", unsaved: bool = False) -> Response:
    fault = "Your session had ended, so nothing was done. Log in and do it again." * unsaved
    return login_page(request, site, 200, next, fault)


def login_page(request: Request, site: Site, status: int, next: str, fault: str) -> Response:
    sso = bool(site.settings.oidc_issuer)
    nobody = not (sso or site.accounts.users())
    return page(request, "login", status, next=next, fault=fault, nobody=nobody, sso=sso)


def admitted(request: Request, site: Site, secret: str, next: str) -> Response:
    """On to the page that was asked for, if it is one of ours."""
    local = re.fullmatch(r"/(?![/\\])[!-~]*", next)
    response = RedirectResponse(next if local else "/", 303)
    response.set_cookie(
        COOKIE, secret, secure=is_https(request, site), httponly=True, samesite="lax"
    )
    return response


def is_https(request: Request, site: Site) -> bool:
    origin = request.headers.get("Origin")
    proxied = origin.startswith("https:") if origin else site.settings.http_proxied
    return site.settings.http_tls or proxied or request.headers.get("X-Forwarded-Proto") == "https"


@pages.post("/login")
def log_in(
    request: Request,
    site: TheSite,
    login: Annotated[str, Form()] = "",
    password: Annotated[str, Form()] = "",
    next: Annotated[str, Form()] = "/",
) -> Response:
    login, attempts = login.strip().lower(), request.app.state.attempts
    if not attempts.admit(login):
        return login_page(request, site, 429, next, "Too many attempts. Wait a minute.")
    secret = site.accounts.log_in(login, password)
    if secret is None:
        return login_page(request, site, 401, next, "The login or the password is wrong.")
    attempts.forgive(login)
    return admitted(request, site, secret, next)


@pages.post("/logout")
def log_out(request: Request, site: TheSite, user: Sender) -> Response:
    site.accounts.log_out(request.cookies[COOKIE])
    audit.record(site.store, user.login, "logged out")
    response = RedirectResponse("/login", 303)
    response.delete_cookie(COOKIE)
    return response
