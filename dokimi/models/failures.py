"""Why an attempt failed, in one vocabulary for every provider."""

import contextlib
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from email.utils import parsedate_to_datetime
from enum import StrEnum

import msgspec

from dokimi.redaction import scrub

MAX_REPLY_BYTES = 64 << 20


class Kind(StrEnum):
    """The value is the code of the error that a user sees."""

    DENIED = "provider_denied"
    BILLING = "provider_billing"
    REJECTED = "request_rejected"
    THROTTLED = "rate_limited"
    OVERLOADED = "provider_overloaded"
    BROKEN = "provider_error"
    UNREACHABLE = "provider_unreachable"
    STALLED = "provider_stalled"
    CONTEXT = "context_exceeded"
    FILTERED = "content_filtered"
    ALLOWANCE = "max_tokens_too_large"
    ADJUSTED = "request_adjusted"
    """The adapter has learnt what the server takes, and the next attempt will differ."""


class Failure(Exception):
    """`billed` says that the provider may have done the work, and charged for it."""

    def __init__(self, kind: Kind, message: str, *, billed: bool = False, wait: float | None = None) -> None:
        self.kind, self.billed, self.wait = kind, billed, wait
        self.message = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", scrub(message)).split())[:400]
        super().__init__(self.message)


def bounded(chunks: Iterable[bytes], deadline: float) -> Iterator[bytes]:
    """A body that must end. HTTP clients time each read alone, so keep-alive bytes would hold a call."""
    size = 0
    for chunk in chunks:
        size += len(chunk)
        if time.monotonic() > deadline:
            raise stalled()
        if size > MAX_REPLY_BYTES:
            raise Failure(Kind.BROKEN, f"the reply is over {MAX_REPLY_BYTES >> 20} MiB", billed=True)
        yield chunk


def stalled() -> Failure:
    return Failure(Kind.STALLED, "no reply came in time", billed=True)


_ANY_4XX = range(400, 500)
_BAD_REQUEST = (400, 413, 422)

# The first row that fits decides: the statuses, a pattern for the body, and the kind.
_MEANINGS = (
    (
        _ANY_4XX,
        r"insufficient_quota|credit.balance|billing_not_active|spend_limit|usage_limit_exceeded"
        r"|api usage limits|budget.(has been )?exceeded",
        Kind.BILLING,
    ),
    ((402,), "", Kind.BILLING),
    ((429,), r"request too large", Kind.REJECTED),
    ((429,), "", Kind.THROTTLED),
    (
        _BAD_REQUEST,
        r"max_?(\w+_)?tokens\W+(is too large|\d+ > \d+|must be (less|at most))|maximum tokens you requested"
        r"|(valid range of|or) .?max_(\w+_)?tokens|\d{4,} in the (completion|output)",
        Kind.ALLOWANCE,
    ),
    (
        (*_BAD_REQUEST, 500),
        r"context.(length|window|size|limit)|(prompt|input) is too long|too many (input )?tokens"
        r"|maximum model length",
        Kind.CONTEXT,
    ),
    ((413,), "", Kind.CONTEXT),
    ((400, 403), r"content.(filter|policy|management)|invalid_prompt|was flagged", Kind.FILTERED),
    ((401, 403, 404, 405, 407, *range(300, 400)), "", Kind.DENIED),
    ((503, 529), "", Kind.OVERLOADED),
    ((408, 409, 424, 425, *range(500, 600)), "", Kind.BROKEN),
)


def refusal(status: int, body: str, headers: Mapping[str, str]) -> Failure:
    """The meaning of an HTTP error. A proxy's time-out may hide a call that finished behind it."""
    fits = (
        kind for codes, words, kind in _MEANINGS if status in codes and re.search(words, body[:4000], re.I)
    )
    message = f"HTTP {status}: {_reason(body)}"
    return Failure(
        next(fits, Kind.REJECTED), message, billed=status in (504, 524), wait=_retry_after(headers)
    )


def sign_in_failure(status: int | None, cause: object) -> Failure:
    """`status` is that of the token service, if it answered."""
    passing = status is None or status == 429 or status >= 500
    return Failure(Kind.UNREACHABLE if passing else Kind.DENIED, f"sign-in failed: {cause}")


def unreadable(cause: object) -> Failure:
    return Failure(Kind.BROKEN, f"the reply is not in the API's format: {cause}", billed=True)


def _reason(body: str) -> str:
    try:
        found = msgspec.json.decode(body)
    except (msgspec.DecodeError, RecursionError):
        return body
    for key in ("error", "message"):
        found = found.get(key, found) if isinstance(found, dict) else found
    return found if isinstance(found, str) else body


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
