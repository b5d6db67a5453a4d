"""What harnesses and graders may ask of a model."""

from collections.abc import Callable
from typing import Protocol

from dokimi.records.chat import ModelSpec, Reply, Request, Usage


class Caller(Protocol):
    """One cell's line to one model. It retries, meters, and holds the cell and the run to their caps."""

    @property
    def model(self) -> ModelSpec: ...

    @property
    def spent(self) -> Usage:
        """Everything that went through this caller, retries included."""

    @property
    def seconds(self) -> float:
        """Time in calls that were answered. Queueing, failed attempts and back-off do not count."""

    def ask(self, request: Request) -> Reply:
        """Raises `CellLimitReached`, `RunCapReached`, `FatalError`, or `InfraError` after its retries."""

    def meter(
        self, send: Callable[[int, float], Reply], prompt_tokens: int, max_tokens: int, topic: int = 0
    ) -> Reply:
        """As `ask`, for a request that someone else wrote. `send(max_tokens, timeout)` makes one attempt."""
