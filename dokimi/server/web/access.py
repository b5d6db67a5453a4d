"""What stands between a request and its handler: who may ask, from where, and how much they may send."""

import ipaddress
import socket
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

import anyio
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from dokimi.records.server import Scope
from dokimi.server import tokens
from dokimi.server.database import Database
from dokimi.server.refusal import Refusal
from dokimi.server.tokens import Token

COOKIE = "dokimi_session"
_FORM_BYTES = 8192
_STALL_SECONDS = 60
_AT_ONCE = 4
"""Bodies that are unpacked and checked at one time, which bounds the memory that uploads take."""


@dataclass(frozen=True)
class Service:
    database: Database
    open: bool
    public_url: str | None
    max_bytes: int

    @property
    def root(self) -> str:
        """The path under which browsers see the server, ending with a slash."""
        return urlsplit(self.public_url or "/").path


@dataclass(frozen=True)
class Call:
    """A request that has been let in."""

    service: Service
    request: Request
    token: Token | None
    body: bytes = b""

    @property
    def scope(self) -> Scope | None:
        return "write" if self.service.open else self.token.scope if self.token else None

    def query(self, name: str) -> str:
        return self.request.query_params.get(name, "").strip()

    def field(self, name: str) -> str:
        return dict(parse_qsl(self.body.decode(errors="replace"))).get(name, "").strip()


Handler = Callable[[Call], Response]
Entry = tuple[str, str, Scope | None, Handler]
"""A method, a path, the scope that it needs, and its handler, which runs in a thread."""


def is_api(request: Request) -> bool:
    return str(request.scope["path"]).startswith("/api/")


def routes(service: Service, entries: list[Entry]) -> list[Route]:
    unpacking = anyio.CapacityLimiter(_AT_ONCE)

    def route(method: str, path: str, needs: Scope | None, handler: Handler) -> Route:
        async def endpoint(request: Request) -> Response:
            call = await run_in_threadpool(_admit, service, request, needs)
            if method == "GET":
                return await run_in_threadpool(handler, call)
            limit = service.max_bytes if is_api(request) else _FORM_BYTES
            sent = await _receive(request, limit)

            def handle() -> Response:
                return handler(Call(service, request, call.token, _inflate(request, sent, limit)))

            return await anyio.to_thread.run_sync(handle, limiter=unpacking)

        return Route(path, endpoint, methods=[method])

    return [route(*entry) for entry in entries]


def _admit(service: Service, request: Request, needs: Scope | None) -> Call:
    """The API takes only a bearer token, so a browser's cookie can never be used on it."""
    if service.open and not _own_host(service, request):
        message = "This open server answers only to its own name. Give it that name with --public-url."
        raise Refusal(403, "wrong_host", message)
    if request.method not in ("GET", "HEAD") and _from_another_site(service, request):
        raise Refusal(403, "cross_site", "Another site cannot change anything here.")
    kind, _, secret = request.headers.get("Authorization", "").partition(" ")
    token = None
    if kind.lower() == "bearer":
        token = tokens.of_secret(service.database, secret.strip())
    elif not is_api(request) and (session := request.cookies.get(COOKIE)):
        token = tokens.of_session(service.database, session)
    call = request.state.call = Call(service, request, token)
    if needs and not call.scope:
        cause = "The token is unknown or revoked." if secret else "A token is needed."
        raise Refusal(
            401, "unauthorised", f"{cause} Set DOKIMI_TOKEN to one from `dokimi serve --new-token`."
        )
    if needs == "write" and call.scope != "write":
        raise Refusal(403, "read_only", "The token may only read. This needs one made with `--scope write`.")
    return call


def _own_host(service: Service, request: Request) -> bool:
    """A site that points its own name at this machine would otherwise count as the same origin."""
    try:
        host = urlsplit(f"//{request.headers.get('Host', '')}").hostname or ""
        names = ("localhost", socket.gethostname().lower(), urlsplit(service.public_url or "").hostname)
        return host in names or bool(ipaddress.ip_address(host))
    except ValueError:
        return False


def _from_another_site(service: Service, request: Request) -> bool:
    """Browsers name a request's source in headers that no page can set. Other clients send neither."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("Origin")
    own = (request.headers.get("Host"), urlsplit(service.public_url or "").netloc or None)
    return origin is not None and origin.partition("://")[2] not in own


def _too_large(limit: int) -> Refusal:
    return Refusal(413, "too_large", f"The request is over the limit of {limit:,} bytes.")


async def _receive(request: Request, limit: int) -> bytes:
    if int(request.headers.get("Content-Length", 0)) > limit:
        raise _too_large(limit)
    body, stream = bytearray(), request.stream()
    while True:
        with anyio.move_on_after(_STALL_SECONDS) as wait:
            chunk = await anext(stream, None)
        if wait.cancelled_caught:
            raise Refusal(408, "stalled", "The request stopped halfway.")
        if chunk is None:
            return bytes(body)
        body += chunk
        if len(body) > limit:
            raise _too_large(limit)


def _inflate(request: Request, body: bytes, limit: int) -> bytes:
    if request.headers.get("Content-Encoding") != "gzip":
        return body
    try:
        body = zlib.decompressobj(wbits=31).decompress(body, limit + 1)
    except zlib.error as error:
        raise Refusal(400, "bad_request", f"The request is not gzip: {error}") from error
    if len(body) > limit:
        raise _too_large(limit)
    return body
