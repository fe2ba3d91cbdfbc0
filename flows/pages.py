"""What `serve` adds to Prefect's server: the reports, the fleet's present state and bells, behind the same password."""

import hmac
import resource
from base64 import b64encode
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from prefect.settings import get_current_settings
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from fleetvet.flows.bells import Bells
from fleetvet.model.config import load_config
from fleetvet.publish.report.kept import INDEX, folder_of, is_report
from fleetvet.publish.report.page import render
from fleetvet.publish.report.present import present_html
from fleetvet.support.advice import options_for
from fleetvet.support.errors import InputError, describe
from fleetvet.tasks.about import ABOUT, BELL, PAGES, About

_COOKIE = "fleetvet-reports"
# The UI keeps the password in the browser's storage. A sandbox gives a report an origin of its own, which has none.
_HEADERS = {"Content-Security-Policy": "sandbox allow-scripts allow-modals", "Cache-Control": "no-store"}


def add_pages(app: Starlette, config: Path) -> None:
    settings = get_current_settings()
    assert settings.server.api.auth_string
    password = settings.server.api.auth_string.get_secret_value().encode()
    basic = b"Basic " + b64encode(password)
    ticket = hmac.new(password, _COOKIE.encode(), "sha256").hexdigest()  # it opens the reports, and not the API

    def has_password(request: Request) -> bool:
        return hmac.compare_digest(request.headers.get("Authorization", "").encode(), basic)

    def sign_in(request: Request) -> Response:
        response = Response(status_code=204 if has_password(request) else 401)
        if has_password(request):
            response.set_cookie(_COOKIE, ticket, path=PAGES, httponly=True)
        return response

    def page(request: Request) -> Response:
        if not (
            has_password(request) or hmac.compare_digest(request.cookies.get(_COOKIE, "").encode(), ticket.encode())
        ):
            is_browser = "text/html" in request.headers.get("Accept", "")
            challenge = {} if is_browser else {"WWW-Authenticate": 'Basic realm="fleetvet"'}
            return HTMLResponse(render("sign-in.html.j2"), 401, challenge)
        try:
            return _page(config, request.path_params["name"] or INDEX)
        except (InputError, OSError) as error:
            return PlainTextResponse(f"fleetvet: {describe(error)}\n", 503)

    def about(request: Request) -> Response:
        if not has_password(request):
            return Response(status_code=401)
        try:
            folder = str(folder_of(load_config(config)))
        except InputError:
            folder = ""
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        return JSONResponse(About.of(settings, most_files, folder)._asdict())

    async def bell(request: Request) -> Response:
        return await bells.answer(request) if has_password(request) else Response(status_code=401)

    bells = Bells(settings.server.services.foreman.work_queue_last_polled_timeout_seconds / 2.5)
    routes = [
        Route(f"/api{ABOUT}", about),
        Route(f"/api{BELL}/{{queue}}", bell, methods=["GET", "POST"]),
        Route(PAGES, lambda _: RedirectResponse(f"{PAGES}/")),
        Route(f"{PAGES}/sign-in", sign_in, methods=["POST"]),
        Route(f"{PAGES}/{{name:path}}", page),
    ]
    # Outside Prefect's own middleware, which on SQLite lets in only so many requests.
    app.add_middleware(partial(_in_front, routes))


def _in_front(routes: list[Route], app: ASGIApp) -> ASGIApp:
    ours = Router(routes, redirect_slashes=False, default=app)

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        await (ours if scope["type"] == "http" else app)(scope, receive, send)

    return dispatch


def _page(path: Path, name: str) -> Response:
    config = load_config(path)
    if name == INDEX:
        return HTMLResponse(present_html(config, options_for(path, ""), datetime.now(UTC)), headers=_HEADERS)
    if is_report(name) and (file := folder_of(config) / name).is_file():
        return FileResponse(file, headers=_HEADERS)
    return PlainTextResponse(f"fleetvet: there is no such report in {folder_of(config)}\n", 404)
