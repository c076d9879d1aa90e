"""The viewer and /api/.

Pages are rendered here, from the reports that the command line prints and /api/ serves; viewer.js only adds keys, the
theme and live updates. Endpoints are plain functions, so they run in threads and never hold up the relay's event loop.
Recorded text is untrusted: templates escape it, and the content security policy would stop whatever got past them.
"""

from collections.abc import Awaitable, Callable

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from proxy import __version__
from proxy.base.errors import NotFound, ShimtapError, StoreError
from proxy.base.settings import Settings
from proxy.store.database import Database
from proxy.web import api, downloads, pages, studies, usage, whatif
from proxy.web.templating import STATIC, content_policy

_HEADERS = {
    "content-security-policy": content_policy("'self'", "'self'")
    + "; connect-src 'self'; form-action 'self'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
}


def create_viewer(
    database: Database, settings: Settings, export: downloads.SessionExport, *, relays: bool = True
) -> FastAPI:
    """`relays` says whether the server that holds it also takes agents' calls."""
    # FastAPI's own documentation pages load scripts from another host.
    app = FastAPI(title="shimtap", version=__version__, openapi_url="/api/openapi.json", docs_url=None, redoc_url=None)
    app.state.database, app.state.settings, app.state.export = database, settings, export
    app.state.relays = relays
    app.include_router(api.router)
    app.include_router(pages.router)
    app.include_router(studies.router)
    app.include_router(usage.router)
    app.include_router(whatif.router)
    app.include_router(downloads.router)
    app.mount("/static", StaticFiles(directory=STATIC))
    app.middleware("http")(_add_headers)
    for kind in (ShimtapError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explain)
    return app


async def _add_headers(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
    response = await call_next(request)
    response.headers.update(_HEADERS)
    is_static = request.url.path.startswith("/static/") and response.status_code == 200
    response.headers["cache-control"] = "max-age=31536000, immutable" if is_static else "no-store"
    return response


def _explain(request: Request, error: Exception) -> Response:
    status, message = _status_and_message(request, error)
    if request.url.path.startswith("/api/") or request.method != "GET":
        return api.json_response({"error": {"message": message}}, status)
    return pages.page("error.html", status, message=message, code=status)


def _status_and_message(request: Request, error: Exception) -> tuple[int, str]:
    match error:
        case RequestValidationError():
            problem = error.errors()[0]
            return 400, f"{problem['loc'][-1]}: {problem['msg'].removeprefix('Value error, ')}"
        case HTTPException():
            return error.status_code, f"{error.detail}: {request.method} {request.url.path}"
        case NotFound():
            return 404, str(error)
        case StoreError():
            return 503, str(error)
    return 400, str(error)
