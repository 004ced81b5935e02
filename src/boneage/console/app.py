"""Put the pages and the API together."""

from importlib.metadata import version

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from sqlalchemy.exc import SQLAlchemyError
from starlette.exceptions import HTTPException

from boneage.console import (
    actions,
    assess_api,
    downloads,
    login,
    oversight,
    own_password,
    reports_api,
    review,
    sso,
    study,
    uploads,
    worklist,
)
from boneage.console.fields import in_plain_words
from boneage.console.guard import guard
from boneage.console.record_schema import DescribedApi
from boneage.console.rendering import failure
from boneage.console.site import Site
from boneage.errors import InputError
from boneage.worker.process import CrashError

PAGES = [
    each.pages
    for each in (
        login,
        sso,
        own_password,
        worklist,
        study,
        downloads,
        review,
        actions,
        oversight,
        uploads,
        assess_api,
    )
]


def console_app(site: Site, monitoring: APIRouter) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from another site.
    app = DescribedApi(title="boneage", version=version("boneage"), docs_url=None, redoc_url=None)
    app.state.site, app.state.attempts = site, login.Attempts()
    app.middleware("http")(guard)
    app.mount("/static", StaticFiles(packages=[("boneage.console", "static")]))
    app.include_router(assess_api.api)
    app.include_router(reports_api.api)
    for router in (monitoring, *PAGES):
        app.include_router(router, include_in_schema=False)

    @app.exception_handler(HTTPException)
    def refused(request: Request, error: HTTPException) -> Response:
        return failure(request, error.status_code, error.detail, error.headers)

    @app.exception_handler(InputError)
    @app.exception_handler(CrashError)
    def bad_input(request: Request, error: Exception) -> Response:
        return failure(request, 422, str(error))

    @app.exception_handler(RequestValidationError)
    def bad_field(request: Request, error: RequestValidationError) -> Response:
        return failure(request, 422, "; ".join(dict.fromkeys(map(in_plain_words, error.errors()))))

    @app.exception_handler(SQLAlchemyError)
    def no_database(request: Request, _error: Exception) -> Response:
        cause = "the database cannot be reached"
        if request.url.path == "/health":
            return JSONResponse({"status": cause}, 503)
        return failure(request, 503, cause)

    return app
