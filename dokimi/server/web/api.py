"""The JSON API. Its records are in dokimi/records/server.py."""

from urllib.parse import urlencode

import msgspec
from starlette.responses import Response

from dokimi import __version__
from dokimi.records.server import FORMATS, About, BaselineQuery, CellQuery, Pin, Receipt, SharedCells
from dokimi.server import cells, pins, runs
from dokimi.server.packing import checked
from dokimi.server.refusal import Refusal
from dokimi.server.web.access import Call, Entry


def answer(record: msgspec.Struct, status: int = 200) -> Response:
    return Response(msgspec.json.encode(record), status, media_type="application/json")


def asked_page(call: Call) -> tuple[runs.Filter, int]:
    number = call.query("page") or "1"
    if not number.isdecimal() or len(number) > 9 or not int(number):
        raise Refusal(400, "bad_request", "Pages are numbered from 1.")
    return runs.Filter(*map(call.query, runs.Filter._fields)), int(number)


def _receipt(call: Call, path: str, status: int = 200) -> Response:
    return answer(Receipt((call.service.public_url or "") + path), status)


def _about(call: Call) -> Response:
    return answer(About(__version__, FORMATS, call.service.max_bytes, call.scope))


def _upload(call: Call) -> Response:
    run, new = runs.keep(call.service.database, call.body)
    return _receipt(call, f"runs/{run.slug}", 201 if new else 200)


def _list(call: Call) -> Response:
    with call.service.database.reading() as db:
        return answer(runs.page(db, *asked_page(call)))


def _pin(call: Call) -> Response:
    pin = checked(call.body, Pin)
    pins.move(call.service.database, pin)
    return _receipt(call, f"?{urlencode({'project': pin.project})}")


def _baseline(call: Call) -> Response:
    with call.service.database.reading() as db:
        return answer(pins.resolve(db, checked(call.body, BaselineQuery)))


def _keep_cells(call: Call) -> Response:
    cells.keep(call.service.database, checked(call.body, SharedCells))
    return _receipt(call, "")


def _find_cells(call: Call) -> Response:
    with call.service.database.reading() as db:
        return answer(cells.find(db, checked(call.body, CellQuery)))


ENTRIES: list[Entry] = [
    ("GET", "/api/v1/meta", None, _about),
    ("POST", "/api/v1/runs", "write", _upload),
    ("GET", "/api/v1/runs", "read", _list),
    ("PUT", "/api/v1/pin", "write", _pin),
    ("POST", "/api/v1/baseline", "read", _baseline),
    ("POST", "/api/v1/cells", "write", _keep_cells),
    ("POST", "/api/v1/cells/find", "read", _find_cells),
]
