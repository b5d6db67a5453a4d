"""Checks on the text of the answer."""

import unicodedata

from dokimi.graders.base import Attempt, Seen, within
from dokimi.graders.excerpts import around, quoted
from dokimi.graders.patterns import search
from dokimi.records.tasks import Assertion


def plain(text: str) -> str:
    """Text that looks the same compares the same, whatever its line ends or composition of accents."""
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n"))


def contains(assertion: Assertion, attempt: Attempt) -> Seen:
    answer = plain(attempt.output.text)
    return _found(answer, answer.find(plain(assertion.value)))


def icontains(assertion: Assertion, attempt: Attempt) -> Seen:
    return _any_case([assertion.value], attempt)


def icontains_any(assertion: Assertion, attempt: Attempt) -> Seen:
    return _any_case(assertion.values, attempt)


def matches(assertion: Assertion, attempt: Attempt) -> Seen:
    answer = plain(attempt.output.text)
    at = search(plain(assertion.value), answer)
    return _found(answer, -1 if at is None else at)


def equals(assertion: Assertion, attempt: Attempt) -> Seen:
    answer = plain(attempt.output.text).strip()
    return Seen(answer == plain(assertion.value).strip(), f"the answer is {quoted(answer)}")


def starts_with(assertion: Assertion, attempt: Attempt) -> Seen:
    answer = plain(attempt.output.text).lstrip()
    return Seen(answer.startswith(plain(assertion.value).lstrip()), f"the answer starts {quoted(answer)}")


def length(assertion: Assertion, attempt: Attempt) -> Seen:
    count = len(plain(attempt.output.text).strip())
    return Seen(within(count, assertion.min, assertion.max), f"the answer has {count:,} characters")


def _any_case(wanted: list[str], attempt: Attempt) -> Seen:
    answer = plain(attempt.output.text)
    folded = answer.casefold()
    return _found(answer, max(folded.find(plain(value).casefold()) for value in wanted))


def _found(answer: str, at: int) -> Seen:
    if at >= 0:
        return Seen(True, f"found in {around(answer, at)}")
    return Seen(False, f"not found in {quoted(answer)}" if answer.strip() else "the answer is empty")
