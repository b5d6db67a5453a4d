"""The threads that fill orders, and the one queue on which the loop hears from them and from the user."""

import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Generic, NamedTuple, Self, TypeVar

from dokimi.errors import RunCapReached
from dokimi.records.cells import Cell

T = TypeVar("T")

_ECHO_SECONDS = 0.1
"""A signal to a process group arrives twice: directly, and passed on by the verb's runner."""
_WAKE_SECONDS = 0.05
"""A signal that lands on another thread, or just before a wait, is handled only when the main one wakes."""


class Filled(NamedTuple, Generic[T]):
    order: T
    outcome: Cell | Exception


class Workers(Generic[T]):
    """Daemons, unlike those of concurrent.futures, so that a run can end without a stalled call.

    Ctrl-C and SIGTERM, which CI sends when it cancels a job, arrive in the queue. As exceptions they
    could strike between any two lines of the loop, and lose a cell that it would then wait for.
    """

    def __init__(self, width: int, draw: Callable[[T], Cell], stop: Callable[[], None]) -> None:
        self.flying = 0
        """Orders that were sent and not yet received."""
        self._width, self._draw, self._stop = width, draw, stop
        self._orders: SimpleQueue[T | None] = SimpleQueue()
        self._back: SimpleQueue[Filled[T] | None] = SimpleQueue()
        self._threads = 0
        self._deaf_until = 0.0

    def __enter__(self) -> Self:
        main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if main else ()
        self._handlers = {number: signal.signal(number, self._interrupt) for number in numbers}
        return self

    def __exit__(self, *error: object) -> None:
        self._stop()
        for _ in range(self._threads):
            self._orders.put(None)
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def send(self, order: T) -> None:
        self.flying += 1
        self._orders.put(order)
        if self._threads < min(self.flying, self._width):
            self._threads += 1
            threading.Thread(target=self._work, daemon=True).start()

    def receive(self) -> Filled[T] | None:
        """Waits for an order to come back. None is a request to stop."""
        while True:
            with suppress(Empty):
                filled = self._back.get(timeout=_WAKE_SECONDS)
                self.flying -= filled is not None
                return filled

    def _interrupt(self, *_: object) -> None:
        if (now := time.monotonic()) > self._deaf_until:
            self._deaf_until = now + _ECHO_SECONDS
            self._back.put(None)

    def _work(self) -> None:
        while order := self._orders.get():
            try:
                self._back.put(Filled(order, self._draw(order)))
            except Exception as error:
                self._back.put(Filled(order, error))
                if not isinstance(error, RunCapReached):
                    # With a store that has failed, the next order would be paid for and lost too.
                    self._stop()
