"""Asks a judge for JSON of a given shape, and asks again until it gives that."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec

from dokimi.errors import CellLimitReached, InfraError
from dokimi.graders.excerpts import brief, quoted, size
from dokimi.models.base import Caller
from dokimi.records.chat import Message, Request

T = TypeVar("T")

ATTEMPTS = 3
REQUEST_BYTES = 56_000
"""For the system prompt and the question. The schema and the note of a retry come on top."""
_MOST_TOKENS = 20_000
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


@dataclass(frozen=True)
class Question(Generic[T]):
    system: str
    write: Callable[[int], str]
    """Gives the question in at most that many bytes."""
    shape: type[T]
    schema: dict[str, object]
    validate: Callable[[T], None]
    """Raises `ValueError` to say what is wrong with a reply of the right shape."""
    max_tokens: int


def ask(judge: Caller, question: Question[T]) -> T:
    """Raises `InfraError` rather than guess at a ruling."""
    room, tokens = REQUEST_BYTES - size(question.system), min(question.max_tokens, _MOST_TOKENS)
    note = ""
    for _ in range(ATTEMPTS):
        text = question.write(room)
        request = Request(question.system, [Message("user", text + note)], [], question.schema, tokens)
        try:
            reply = judge.ask(request)
        except CellLimitReached as limit:
            spent = "time" if limit.out_of_time else "cap (budget.cell_max_usd)"
            message = f"The judge {judge.model.id} could not rule within a cell's {spent}."
            raise InfraError("judge_cap", message) from None
        if reply.stop == "length":
            fault, tokens = f"it stopped at its limit of {tokens:,} tokens", min(tokens * 3, _MOST_TOKENS)
        elif reply.stop == "context":
            fault, room = f"{size(text):,} bytes did not fit its context", size(text) // 3
        elif reply.stop != "end":
            fault = "it refused" if reply.stop == "refusal" else "it tried to call a tool"
        else:
            try:
                return _parse(reply.message.text, question, text)
            except (ValueError, RecursionError, msgspec.MsgspecError) as error:
                fault = f"{brief(str(error))}, in {quoted(reply.message.text)}"
                note = "\n\nAn earlier reply could not be used. Send only the whole JSON object described."
    message = f"The judge {judge.model.id} gave no usable ruling in {ATTEMPTS} tries. On the last, {fault}."
    raise InfraError("judge_failed", message)


def _parse(reply: str, question: Question[T], asked: str) -> T:
    """The whole reply must be the JSON. None is picked out of prose, where it may be a quotation."""
    fenced = _FENCED.fullmatch(reply.strip())
    body = fenced[1] if fenced else reply
    try:
        parsed = json.loads(body, object_pairs_hook=_each_key_once)
    except json.JSONDecodeError:
        raise ValueError("the reply was not one JSON object") from None
    answer = msgspec.convert(parsed, question.shape)
    question.validate(answer)
    if "".join(body.split()) in "".join(asked.split()):
        raise ValueError("the reply was copied from the agent's text")
    return answer


def _each_key_once(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(keyed := dict(pairs)) < len(pairs):
        raise ValueError("a key was given twice")
    return keyed
