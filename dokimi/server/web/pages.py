"""The pages. Each is rendered here from records, so nothing that was uploaded is ever served as markup."""

import re
from http import HTTPStatus
from typing import get_args
from urllib.parse import urlencode

import msgspec
from starlette.responses import HTMLResponse, RedirectResponse, Response

from dokimi.records.plan import Verdict
from dokimi.records.server import Pin
from dokimi.reports import html
from dokimi.reports.html.page import Frame, render_page
from dokimi.server import pins, runs, tokens
from dokimi.server.packing import checked
from dokimi.server.web.access import COOKIE, Call, Entry
from dokimi.server.web.api import asked_page


def frame(call: Call, project: str = "", tab: str = "runs") -> Frame:
    return Frame(call.service.root, call.scope, call.token.name if call.token else "", project, tab)


def refused(call: Call, status: int, message: str) -> Response:
    if status == 401:
        here = call.request.url
        wanted = f"{here.path}?{here.query}".strip("/?") if call.request.method == "GET" else ""
        return _sign_in_page(call, wanted, "")
    page = render_page("refused.html", frame=frame(call), title=HTTPStatus(status).phrase, message=message)
    return HTMLResponse(page, status)


def _back(call: Call) -> Response:
    """To the page that the form names, which can only be one of this server's."""
    wanted = call.field("next")
    return RedirectResponse(
        call.service.root + (wanted if re.fullmatch(r"[\w/]*(\?[!-~]*)?", wanted) else "").lstrip("/"), 303
    )


def _runs(call: Call) -> Response:
    wanted, number = asked_page(call)
    with call.service.database.reading() as db:
        projects = runs.projects(db)
        project = wanted.project or (projects[0] if len(projects) == 1 else "")
        found, branches, pin = (
            runs.page(db, wanted, number),
            runs.branches(db, project),
            pins.pin_of(db, project),
        )
    given = {name: value for name, value in wanted._asdict().items() if value}
    first = (number - 1) * runs.PAGE
    page = render_page(
        "runs.html",
        scripts=["filters.js"],
        frame=frame(call, project),
        address=call.service.public_url or str(call.request.base_url),
        wanted=wanted,
        projects=projects,
        branches=branches,
        verdicts=get_args(Verdict),
        pin=pin,
        pinned=runs.slug_of(project, pin.run_id) if pin.run_id else None,
        found=found,
        first=first + 1,
        here=f"?{urlencode(given)}",
        newer=number > 1 and f"?{urlencode(given | {'page': number - 1})}",
        older=first + runs.PAGE < found.total and f"?{urlencode(given | {'page': number + 1})}",
    )
    return HTMLResponse(page)


def _run(call: Call) -> Response:
    with call.service.database.reading() as db:
        run, report, traces = runs.read(db, call.request.path_params["slug"])
        pin = pins.pin_of(db, run.project)
    return HTMLResponse(html.render(report, traces, "run.html", frame(call, run.project), run=run, pin=pin))


def _pin(call: Call) -> Response:
    given = {name: call.field(name) or None for name in Pin.__struct_fields__}
    pins.move(call.service.database, checked(msgspec.json.encode(given), Pin))
    return _back(call)


def _sign_in_page(call: Call, wanted: str, trouble: str) -> Response:
    return HTMLResponse(render_page("sign_in.html", frame=frame(call), next=wanted, trouble=trouble), 401)


def _sign_in(call: Call) -> Response:
    """The token comes in the body of a form, and the cookie holds another secret."""
    service = call.service
    if (token := tokens.of_secret(service.database, call.field("token"))) is None:
        return _sign_in_page(call, call.field("next"), "That token is unknown or revoked.")
    response = _back(call)
    response.set_cookie(
        COOKIE,
        tokens.open_session(service.database, token),
        max_age=tokens.SESSION_SECONDS,
        path=service.root,
        secure=(service.public_url or str(call.request.url)).startswith("https:"),
        httponly=True,
        samesite="lax",
    )
    return response


def _sign_out(call: Call) -> Response:
    tokens.close_session(call.service.database, call.request.cookies.get(COOKIE, ""))
    response = _back(call)
    response.delete_cookie(COOKIE, call.service.root)
    return response


ENTRIES: list[Entry] = [
    ("GET", "/", "read", _runs),
    ("GET", "/runs/{slug}", "read", _run),
    ("POST", "/pin", "write", _pin),
    ("GET", "/sign-in", None, _back),
    ("POST", "/sign-in", None, _sign_in),
    ("POST", "/sign-out", None, _sign_out),
]
