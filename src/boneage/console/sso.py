"""Logging in by single sign-on."""

import hmac
from dataclasses import astuple
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from boneage.console.login import admitted, is_https, login_page
from boneage.console.site import Site, TheSite
from boneage.errors import InputError

if TYPE_CHECKING:
    from boneage.console.openid import Provider

pages = APIRouter(prefix="/login/sso")

_COOKIE = "boneage-sign-on"
_SECONDS_AT_THE_PROVIDER = 600
_LONGEST_NEXT = 1000


@pages.get("")
def begin(request: Request, site: TheSite, next: str = "/") -> Response:
    provider = _provider(request, site)
    from boneage.console.openid import Attempt

    attempt = Attempt.new()
    try:
        response = RedirectResponse(provider.authorization_url(attempt), 303)
    except InputError as error:
        return login_page(request, site, 502, next, f"Single sign-on failed: {error}.")
    kept = ".".join([*astuple(attempt), quote(next[:_LONGEST_NEXT], safe="")])
    secure = is_https(request, site)
    response.set_cookie(
        _COOKIE, kept, _SECONDS_AT_THE_PROVIDER, path=pages.prefix, secure=secure, httponly=True
    )
    return response


@pages.get("/callback")
def finish(request: Request, site: TheSite, code: str = "", state: str = "") -> Response:
    provider = _provider(request, site)
    from boneage.console.openid import Attempt

    *kept, next = request.cookies.get(_COOKIE, "").split(".", 3)
    next = unquote(next) or "/"
    # The answer must be to a request that this browser made.
    if len(kept) != 3 or not hmac.compare_digest(kept[0].encode(), state.encode()):
        return login_page(request, site, 400, "/", "That sign-on has expired. Try again.")
    try:
        if not code:
            raise InputError("the provider did not let you in")
        who = provider.identity(code, Attempt(*kept))
        secret = site.accounts.sign_on(who.subject, who.username, who.name, who.role)
    except InputError as error:
        return login_page(request, site, 401, next, f"Single sign-on failed: {error}.")
    if secret is None:
        return login_page(request, site, 403, next, "Your account has no role in boneage.")
    response = admitted(request, site, secret, next)
    response.delete_cookie(_COOKIE, pages.prefix)
    return response


def _provider(request: Request, site: Site) -> Provider:
    """Its libraries are loaded only at a site that uses them."""
    if not site.settings.oidc_issuer:
        raise HTTPException(404, "single sign-on is not set up")
    from boneage.console.openid import Provider

    scheme = "https" if is_https(request, site) else "http"
    return Provider(site.settings, f"{scheme}://{request.url.netloc}{pages.prefix}/callback")
