"""Turn a template into a page."""

import hashlib
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from boneage.clinical import wording

STATIC = Path(__file__).with_name("static")
_FOR_PROGRAMS = ("/api/v1/", "/health", "/metrics")


def _local(time: datetime) -> str:
    return f"{time.replace(tzinfo=UTC).astimezone():%Y-%m-%d %H:%M %Z}"


@cache
def static_address(name: str) -> str:
    content = (STATIC / name).read_bytes()
    return f"/static/{name}?v={hashlib.sha256(content).hexdigest()[:12]}"


_TEMPLATES = Environment(
    loader=PackageLoader("boneage.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals.update(wording=wording, static=static_address)
_TEMPLATES.filters.update(
    local=_local, age=wording.years_months, person=wording.person, sentence=wording.sentence
)


def page(request: Request, name: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    state = request.state
    known = {
        "left": None,
        "user": state.user,
        "form_key": state.user and getattr(state, "form_key", ""),
    }
    html = _TEMPLATES.get_template(f"{name}.html").render(known, url=request.url, **values)
    return HTMLResponse(html, status)


def failure(
    request: Request, status: int, cause: str, headers: Mapping[str, str] | None = None
) -> Response:
    response: Response
    if request.url.path.startswith(_FOR_PROGRAMS):
        response = JSONResponse({"status": "error", "reason": cause}, status)
    else:
        response = page(request, "failure", status, cause=cause)
    response.headers.update(headers or {})
    return response
