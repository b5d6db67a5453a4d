"""What each provider's adapter offers, and what the adapters share."""

from typing import Literal, Protocol

from dokimi.records.chat import Message, Reply, Request, ToolCall, Usage

Stop = Literal["end", "tools", "length", "refusal", "context"]
Json = dict[str, object]


class Adapter(Protocol):
    """Shared by all threads. It neither retries nor prices."""

    def send(self, request: Request, max_tokens: int, timeout: float) -> Reply:
        """Makes one attempt, or raises `Failure`. `usage.usd` is set only if the provider states the cost."""

    def close(self) -> None: ...


class Paused(Reply):
    """A turn that the provider will go on with when it is sent back. Its `native` is a list of blocks."""


def turn(text: str, calls: list[ToolCall], native: object, stop: Stop | None, usage: Usage | None) -> Reply:
    """`stop` is set for a turn that was cut short, whose tool calls must be neither run nor sent back."""
    if stop:
        return Reply(Message("assistant", text), stop, usage)
    return Reply(Message("assistant", text, calls, native=native), "tools" if calls else "end", usage)


def alternate(turns: list[tuple[str, list[object]]]) -> list[tuple[str, list[object]]]:
    """Joins neighbours of one role, for APIs that want all results of a turn in one user message."""
    joined: list[tuple[str, list[object]]] = []
    for role, blocks in turns:
        if joined and joined[-1][0] == role:
            joined[-1][1].extend(blocks)
        else:
            joined.append((role, list(blocks)))
    return joined
