"""Assess one uploaded image, from the console or through the API. Nothing of it is kept."""

import base64
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, File, Form, Request, Response, UploadFile
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel

from boneage.clinical.assessment import Assessment
from boneage.clinical.subject import Subject
from boneage.console import audit
from boneage.console.accounts import User
from boneage.console.decoding import OUTPUT_FORMATS, Output, Upload
from boneage.console.guard import Sender, Viewer
from boneage.console.rendering import page
from boneage.console.site import Site, TheSite
from boneage.errors import InputError
from boneage.models.bundle import shipped_methods
from boneage.models.choice import ModelChoice
from boneage.reports.formats import FORMATS, Formats
from boneage.worker.process import CrashError

pages = APIRouter()
# The guard has checked the token by now. This puts it in the schema.
api = APIRouter(prefix="/api/v1", dependencies=[Depends(HTTPBearer(auto_error=False))])

_MEDIA = {output: FORMATS[name].media_type for output, name in OUTPUT_FORMATS.items()}


@dataclass(frozen=True)
class Image:
    """The fields of the form. Each overrides the image's header."""

    file: Annotated[UploadFile, File(description="A DICOM, PNG or JPEG file")]
    sex: Annotated[str | None, Form(description="M or F")] = None
    birth_date: Annotated[str | None, Form(description="YYYY-MM-DD")] = None
    study_date: Annotated[str | None, Form(description="YYYY-MM-DD")] = None
    height_cm: Annotated[str | None, Form(description="For the adult height")] = None
    method: Annotated[str | None, Form(description="A shipped method; else the node's")] = None

    def assess(self, site: Site, user: User, output: Output) -> tuple[Assessment, bytes]:
        given = Subject.parse(self.sex, self.birth_date, self.study_date, self.height_cm)
        model = ModelChoice.of(site.settings)
        model = replace(model, method=self.method, folder=None) if self.method else model
        upload = Upload(self.file.file.read(), given, model, Formats.of(site.settings), output)
        audit.record(site.store, user.login, "assessed an upload")
        result, content = site.in_child(upload.assess)
        return replace(result, source=self.file.filename), content


@dataclass(frozen=True)
class Record(Assessment):
    """The record that `boneage assess --json` prints. What is unknown is null."""


class Failure(BaseModel):
    status: Literal["error"]
    reason: str


@api.post(
    "/assess",
    summary="Assess one image",
    response_model=Record,
    responses={
        200: {
            "description": "The image was assessed or rejected: its record, or the chosen output",
            "content": {each: {} for each in _MEDIA.values()},
        },
        **{
            status: {"model": Failure, "description": why}
            for status, why in {
                401: "The token is missing or wrong",
                413: "The file is over the node's max_object_mib",
                422: "The file cannot be read, or a field is wrong",
                429: "Too many images are waiting; try again in a second",
            }.items()
        },
    },
)
def assess(
    site: TheSite,
    user: Viewer,
    image: Annotated[Image, Depends()],
    output: Annotated[Output, Form(description="sr and fhir need a DICOM image")] = "json",
) -> Response:
    """Nothing is stored, and nothing is sent to a PACS."""
    result, content = image.assess(site, user, output)
    if output == "json":
        return JSONResponse(result.as_dict())
    return Response(content, headers={"Boneage-Status": result.status}, media_type=_MEDIA[output])


@pages.get("/upload")
def form(request: Request) -> Response:
    return page(request, "upload", methods=shipped_methods(), result=None, fault=None)


@pages.post("/upload")
def upload(
    request: Request, site: TheSite, user: Sender, image: Annotated[Image, Depends()]
) -> Response:
    known = {"methods": shipped_methods()}
    try:
        result, png = image.assess(site, user, "overlay")
    except (InputError, CrashError) as fault:
        return page(request, "upload", 422, **known, result=None, fault=str(fault))
    overlay = base64.b64encode(png).decode()
    return page(request, "upload", **known, result=result, fault=None, overlay=overlay)


@pages.get("/api/docs")
def documentation(request: Request) -> Response:
    return page(request, "api", schema=request.app.openapi())
