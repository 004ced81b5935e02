"""`POST /api/v1/assess`, and the page that describes the API."""

from collections import Counter
from dataclasses import fields
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Form, Request, Response
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field

from boneage.console.decoding import OUTPUT_FORMATS, Output
from boneage.console.guard import Viewer
from boneage.console.record_schema import Record
from boneage.console.rendering import page
from boneage.console.site import TheSite
from boneage.console.upload_fields import UploadFields
from boneage.errors import InputError
from boneage.reports.formats import FORMATS

pages = APIRouter()
# The guard has checked the token by now. This puts it in the schema.
_TOKEN = HTTPBearer(auto_error=False, description="From `boneage users token LOGIN`")
api = APIRouter(prefix="/api/v1", dependencies=[Depends(_TOKEN)])

_MEDIA = {output: FORMATS[name].media_type for output, name in OUTPUT_FORMATS.items()}
_FIELDS = (*(each.name for each in fields(UploadFields)), "output")


class Failure(BaseModel):
    status: Literal["error"] = Field(description="Always error")
    reason: str = Field(description="The cause, in words")


async def _refuse_strays(request: Request) -> None:
    """What would be ignored might be the child's sex, or a second child."""
    if request.query_params:
        stray = next(iter(request.query_params))
        raise InputError(f"{stray[:40]!r} is in the address; send each field in the form")
    counts = Counter(name for name, _ in (await request.form()).multi_items())
    for name, count in counts.items():
        if name not in _FIELDS:
            raise InputError(f"there is no field {name[:40]!r}; there are {', '.join(_FIELDS)}")
        if count > 1:
            raise InputError(f"the field {name} is given {count} times; send one image a request")


def _header(name: str, description: str) -> dict[str, Any]:
    return {"headers": {name: {"description": description, "schema": {"type": "string"}}}}


def _failure(description: str) -> dict[str, Any]:
    return {"model": Failure, "description": description}


@api.post(
    "/assess",
    summary="Assess one image",
    response_model=Record,
    dependencies=[Depends(_refuse_strays)],
    responses={
        200: {
            "description": "The image was assessed or rejected: its record, or the chosen output",
            "content": {each: {} for each in _MEDIA.values()},
            **_header("Boneage-Status", "assessed or rejected, whatever the output"),
        },
        401: _failure("The token is missing or wrong") | _header("WWW-Authenticate", "Bearer"),
        411: _failure("The request does not state its Content-Length"),
        413: _failure("The file is over the node's max_object_mib"),
        422: _failure("The file cannot be read, or a field is wrong, unknown or repeated"),
        429: _failure("Too many images are waiting") | _header("Retry-After", "Seconds to wait"),
    },
)
def assess(
    site: TheSite,
    user: Viewer,
    upload: Annotated[UploadFields, Depends()],
    output: Annotated[
        Output, Form(description="What to answer with; sr and fhir need a DICOM image")
    ] = "json",
) -> Response:
    """Nothing is stored, and nothing is sent to a PACS."""
    found = upload.assess(site, user, () if output == "json" else (output,))
    status = {"Boneage-Status": found.assessment.status}
    if output == "json":
        return JSONResponse(found.assessment.as_dict(), headers=status)
    return Response(found.outputs[output], headers=status, media_type=_MEDIA[output])


@pages.get("/api/docs")
def documentation(request: Request) -> Response:
    return page(request, "api", schema=request.app.openapi())
