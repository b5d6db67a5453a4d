"""Checks that the answer is JSON, or holds some."""

import json
import re
from typing import NoReturn

from dokimi.graders.base import Attempt, Seen
from dokimi.graders.excerpts import around, quoted
from dokimi.records.tasks import Assertion

_OPENING = re.compile(r'\{\s*["}]|\[(?=\s*[-\d"\[\]{tfn])')
_PROSE = re.compile(r"\[\s*\d*\s*\]")
"""A checkbox or a footnote mark."""
_MOST_TRIES = 5_000


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON value")


_decoder = json.JSONDecoder(parse_constant=_refuse)


def is_json(assertion: Assertion, attempt: Attempt) -> Seen:
    answer = attempt.output.text.strip()
    try:
        value = _decoder.decode(answer)
    except ValueError as error:
        return Seen(False, f"not JSON ({error}): {quoted(answer)}")
    except RecursionError:
        return Seen(None, "the answer is nested too deeply to read")
    mismatch = _mismatch(value, assertion)
    return Seen(not mismatch, mismatch or f"the answer is JSON: {quoted(answer)}")


def contains_json(assertion: Assertion, attempt: Attempt) -> Seen:
    """Looks at each outermost object or array, inside a code fence or not."""
    answer = attempt.output.text.strip()
    at, first_mismatch = 0, None
    for _ in range(_MOST_TRIES):
        if not (opening := _OPENING.search(answer, at)):
            return Seen(False, first_mismatch or f"no JSON object or array in {quoted(answer)}")
        start = opening.start()
        try:
            value, at = _decoder.raw_decode(answer, start)
        except ValueError:
            at = start + 1
            continue
        except RecursionError:
            break
        alone = answer[start - 1 : start] in "\n" and answer[at : at + 1] in "\r\n"
        if _PROSE.fullmatch(answer, start, at) and not alone:
            continue
        if not (mismatch := _mismatch(value, assertion)):
            return Seen(True, f"found in {around(answer, start)}")
        first_mismatch = first_mismatch or mismatch
    return Seen(None, "the answer has too many brackets to search")


def _mismatch(value: object, assertion: Assertion) -> str | None:
    if assertion.schema is None:
        return None
    from dokimi.graders.json_schemas import mismatch

    return mismatch(value, assertion.schema)
