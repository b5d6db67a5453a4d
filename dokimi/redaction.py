"""Keeps this process's secrets out of everything that it stores or prints."""

import os
import re
from functools import cache
from typing import AnyStr

_SECRET_NAME = re.compile(r"(^|_)(API_?KEY|KEY|KEY_ID|TOKEN|SECRET|PASSWORD)($|_BEDROCK$)")
_SHORTEST = 8
MASK = "[redacted]"


@cache
def _secrets() -> list[str]:
    values = {value.strip() for name, value in os.environ.items() if _SECRET_NAME.search(name)}
    return sorted((value for value in values if len(value) >= _SHORTEST), key=len, reverse=True)


def add_secret(value: str) -> None:
    """Registers a secret that is not in the environment, such as a token that was just minted."""
    if len(value) >= _SHORTEST:
        _secrets().insert(0, value)


def scrub(text: AnyStr) -> AnyStr:
    for secret in _secrets():
        if isinstance(text, str):
            text = text.replace(secret, MASK)
        else:
            text = text.replace(os.fsencode(secret), MASK.encode())
    return text
