"""Records on their way into and out of the database."""

import zlib
from typing import TypeVar

import msgspec

from dokimi.server.refusal import Refusal

T = TypeVar("T")


def checked(data: bytes, kind: type[T]) -> T:
    """Reads what a client sent."""
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Refusal(400, "bad_request", f"The request does not fit its schema: {error}") from error


def pack(data: bytes | msgspec.Raw) -> bytes:
    return zlib.compress(data, 3)


def unpack(packed: bytes, kind: type[T]) -> T:
    return msgspec.json.decode(zlib.decompress(packed), type=kind)
