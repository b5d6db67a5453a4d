"""Writes a file so that no reader, and no crash, ever finds half of it."""

import os
from pathlib import Path


def write_whole(path: Path, data: bytes) -> None:
    """The half-written file is hidden, and has a short name since `path` may have the longest there is."""
    partial = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
