"""Decide who is asking, and whether they may, before any body is read."""

import hashlib
import hmac
import logging
import re
from collections.abc import Awaitable, Callable
from typing import Annotated
from urllib.parse import quote, urlsplit

from fastapi import Depends, Form, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from boneage.console import audit
from boneage.console.accounts import User
from boneage.console.rendering import failure
from boneage.console.site import Site
from boneage.errors import type_and_place
from boneage.settings import is_loopback

log = logging.getLogger(__name__)

COOKIE = "boneage-session"
API, UPLOADS = "/api/v1/", ("/upload", "/api/v1/assess")
_MONITORING = ("/health", "/metrics")
_PUBLIC = ("/login", "/login/sso", "/login/sso/callback", "/api/docs", "/openapi.json")
_STATIC = "/static/"
_UNAUDITED = ("/preview", "/progress")
_MOST_FORM_BYTES = 65_536
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; "
    "form-action 'self'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


async def guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
    request.state.user = None
    try:
        site = request.app.state.site
        response = await _admitted(request, site) or await proceed(request)
        if request.state.user and 400 <= response.status_code < 500:
            await run_in_threadpool(_record_refusal, request, site, response.status_code)
    except HTTPException as refusal:
        response = failure(request, refusal.status_code, refusal.detail, refusal.headers)
    except Exception as error:  # noqa: BLE001 (the boundary of a request; its text may name a patient)
        log.warning("a request failed: %s", type_and_place(error))
        response = failure(request, 503, "the request failed; the node's log says where")
    response.headers.update(_HEADERS)
    response.headers["Cache-Control"] = _caching(request, response)
    return response


def _caching(request: Request, response: Response) -> str:
    """Nothing of a patient stays in a browser. A static file's address changes with its bytes."""
    if not request.url.path.startswith(_STATIC):
        return "no-store"
    versioned = "v" in request.query_params and response.status_code == 200
    return "max-age=31536000, immutable" if versioned else "no-cache"


def _record_refusal(request: Request, site: Site, status: int) -> None:
    """A try counts too. What was asked is named by its route, since its text may name a patient."""
    route = getattr(request.scope.get("route"), "path", "")
    if not route or route.endswith(_UNAUDITED):
        return
    typed = str(request.path_params.get("number", ""))
    number = int(typed) if re.fullmatch(r"[0-9]{1,9}", typed) else None
    asked = f"{request.method} {route.replace('{number}', 'N')}"
    audit.record(site.store, request.state.user.login, f"was refused {asked} ({status})", number)


async def _admitted(request: Request, site: Site) -> Response | None:
    """Raises a refusal, gives the way to the login page, or lets the request pass."""
    path, settings = request.scope["path"], site.settings
    if path in _MONITORING or path.startswith(_STATIC):
        return None
    local = request.client is not None and is_loopback(request.client.host)
    if not (local or settings.http_tls or settings.http_proxied):
        raise HTTPException(403, "off loopback, the console needs http_tls or http_proxied set")
    if path.startswith(API):
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        secret = token.strip() if scheme.lower() == "bearer" else ""
        request.state.user = await run_in_threadpool(site.accounts.holder, secret, token=True)
        if request.state.user is None:
            raise HTTPException(401, "a valid token is needed", {"WWW-Authenticate": "Bearer"})
    elif secret := request.cookies.get(COOKIE, ""):
        request.state.user = await run_in_threadpool(site.accounts.holder, secret, token=False)
        request.state.form_key = hmac.new(secret.encode(), b"form", hashlib.sha256).hexdigest()
    if request.state.user is None and path not in _PUBLIC:
        if request.method == "GET" or path == "/logout":
            query = request.url.query
            asked = path.removesuffix("logout") + (f"?{query}" if query else "")
            return RedirectResponse(f"/login?next={quote(asked)}", 303)
        # A form's address is that of its page, or lies just below it.
        back = path.rpartition("/")[0] or path
        return RedirectResponse(f"/login?next={quote(back)}&unsaved=true", 303)
    if request.method not in ("GET", "HEAD"):
        _check_origin(request)
        _check_size(request, settings.max_object_mib * 2**20 * (path in UPLOADS))
    return None


def _check_origin(request: Request) -> None:
    """Another port of the same host is another site too, though it shares our cookies."""
    stated, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    ours = origin is None or urlsplit(origin).netloc == request.headers.get("Host")
    if not (stated == "same-origin" if stated else ours):
        raise HTTPException(403, "the request came from another site")


def _check_size(request: Request, most_file_bytes: int) -> None:
    length = request.headers.get("Content-Length", "")
    if not length.isdecimal() or "Transfer-Encoding" in request.headers:
        raise HTTPException(411, "the request must state its Content-Length")
    if int(length) > most_file_bytes + _MOST_FORM_BYTES:
        limit = (
            f"{most_file_bytes // 2**20} MiB"
            if most_file_bytes
            else f"{_MOST_FORM_BYTES // 2**10} KiB"
        )
        raise HTTPException(413, f"the request is over the limit of {limit}")


async def _user(request: Request) -> User:
    user: User = request.state.user
    return user


async def _sender(request: Request, form_key: Annotated[str, Form()] = "") -> User:
    if not hmac.compare_digest(form_key.encode(), request.state.form_key.encode()):
        raise HTTPException(403, "the form is from another session; load the page again")
    return await _user(request)


Viewer = Annotated[User, Depends(_user)]
# Whoever posted one of our own forms.
Sender = Annotated[User, Depends(_sender)]


def allow(may: bool) -> None:
    if not may:
        raise HTTPException(403, "your account's role may not do this")
