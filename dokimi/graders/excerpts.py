"""Cuts text down to size. Secrets are scrubbed first, so that no cut leaves half of one."""

from collections.abc import Sequence

from dokimi.redaction import scrub

_MARK = "\n[... {} bytes left out ...]\n"


def brief(text: str, limit: int = 120) -> str:
    """The start of a text, on one line."""
    line = " ".join(scrub(text).lstrip()[: limit * 8].split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def ending(text: str, limit: int = 300) -> str:
    """The end of a text, on one line."""
    return brief(scrub(text)[::-1], limit)[::-1]


def quoted(text: str, limit: int = 120) -> str:
    return f'"{brief(text, limit)}"'


def around(text: str, at: int) -> str:
    """Quotes a text from a little before a place in it."""
    start = text.rfind(" ", 0, max(at - 20, 0)) + 1
    if at - start > 60:
        # No word starts nearby, so the cut could fall inside a secret.
        return quoted("…" + scrub(text)[max(len(scrub(text[:at])) - 20, 0) :])
    return quoted(("…" if start else "") + text[start:])


def size(text: str) -> int:
    return len(text.encode(errors="replace"))


def shorten(text: str, room: int) -> str:
    """Keeps the start and end of a text within `room` bytes, and says how much is missing."""
    data = scrub(text).encode(errors="replace")
    if len(data) <= room:
        return data.decode()
    kept = max(room - len(_MARK.format(len(data))), 0)
    head, tail = data[: kept - kept // 3], data[len(data) - kept // 3 :]
    return head.decode(errors="ignore") + _MARK.format(len(data) - kept) + tail.decode(errors="ignore")


def share(texts: Sequence[str], room: int, weights: Sequence[int] = ()) -> list[str]:
    """Fits texts into `room` bytes together. Short ones stay whole, and long ones split the rest."""
    weights = weights or [1] * len(texts)
    fitted, left = list(texts), sum(weights)
    for index in sorted(range(len(texts)), key=lambda index: size(texts[index]) / weights[index]):
        fitted[index] = shorten(texts[index], room * weights[index] // left)
        room -= size(fitted[index])
        left -= weights[index]
    return fitted
