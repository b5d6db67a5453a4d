"""Regular expressions that a suite supplies, under a time limit."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

from dokimi.errors import InputError
from dokimi.graders.excerpts import quoted

if TYPE_CHECKING:
    import regex

SECONDS = 2.0
_MOST_PARTS = 200_000
_PART = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]?|\{(\d{1,12})(?:,\d*)?\}|.", re.DOTALL)


@lru_cache(maxsize=1024)
def compiled(pattern: str) -> "regex.Pattern[str]":
    import regex

    try:
        if _unrolled(pattern) > _MOST_PARTS:
            raise ValueError(f"its counted repeats come to more than {_MOST_PARTS:,} parts")
        return regex.compile(pattern)
    except (regex.error, ValueError, RecursionError, OverflowError) as error:
        message = f"{quoted(pattern)} is not a usable regular expression: {error}"
        raise InputError("bad_regex", message) from None


def search(pattern: str, text: str) -> int | None:
    """Where the first match starts."""
    try:
        match = compiled(pattern).search(text, timeout=SECONDS)
    except (TimeoutError, MemoryError):
        raise InputError(
            "runaway_regex",
            f"The regular expression {quoted(pattern)} did not finish in {SECONDS:g} s on {len(text):,} "
            "characters. Rewrite it so that no repeat can match the same text in two ways.",
        ) from None
    return match.start() if match else None


def _unrolled(pattern: str) -> int:
    """Its size once `{n}` is written out n times, which the compiler does with no time limit."""
    groups, last = [0], 0
    for part in _PART.finditer(pattern):
        if part[0] == "(":
            groups.append(0)
            last = 0
            continue
        if part[1]:
            last *= max(int(part[1]) - 1, 0)
        else:
            last = groups.pop() if part[0] == ")" and len(groups) > 1 else 1
        groups[-1] += last
    return sum(groups)
