"""Keeps cells in flight until every contest is decided, the cap is reached or something breaks."""

from collections import deque
from collections.abc import Sequence
from itertools import groupby
from typing import Literal

from dokimi.errors import DokimiError, FatalError, RunCapReached, interrupted
from dokimi.models.client import Models
from dokimi.records.cells import Cell
from dokimi.records.plan import Plan
from dokimi.redaction import scrub
from dokimi.reports.progress import Progress
from dokimi.scheduler.contest import Contest, Order
from dokimi.scheduler.drawing import Drawer
from dokimi.scheduler.workers import Workers

_HOPELESS = 12
"""This many lost cells, if they are most of all that came back, stop the run."""


class Loop:
    def __init__(self, plan: Plan, models: Models, drawer: Drawer, progress: Progress) -> None:
        self.status: Literal["complete", "capped", "unaffordable", "error"] = "complete"
        self.error: DokimiError | None = None
        self._plan, self._models, self._progress = plan, models, progress
        self._queue: deque[Order] = deque()
        self._workers = Workers(models.width, drawer.draw, models.stop)
        self._crash: Exception | None = None
        self._done = self._lost = self._paid = 0
        self._paid_usd = 0.0
        self._halted = self.interrupted = self._dropped = False

    @property
    def _left_usd(self) -> float:
        return self._plan.settings.max_usd - self._models.spent.usd

    def run(self, contests: Sequence[Contest]) -> None:
        with self._workers:
            if self._plan.forecast.usd <= self._left_usd:
                self._finish(contests, extras=contests)
            else:
                self._one_subject_at_a_time(contests)
        if self._crash:
            raise self._crash

    def _one_subject_at_a_time(self, contests: Sequence[Contest]) -> None:
        """Under a tight cap, whole verdicts on some subjects are worth more than parts of all."""
        begun: list[Contest] = []
        for _, group in groupby(contests, lambda contest: contest.subject.id):
            own = list(group)
            if self._halted:
                return
            if self._affordable(own):
                begun += own
                self._finish(own, extras=[contest for contest in own if contest.block.reps])
            else:
                self.status = "capped"
        if not begun and not self._halted:
            self.status = "unaffordable"
        self._finish([], extras=[contest for contest in begun if not contest.block.reps])

    def _affordable(self, contests: Sequence[Contest]) -> bool:
        forecast = contests[0].subject.forecast
        missing = forecast.least_cells - sum(contest.already_drawn() for contest in contests)
        return missing <= 0 or forecast.least_usd * missing / forecast.least_cells <= self._left_usd

    def _finish(self, gated: Sequence[Contest], extras: Sequence[Contest]) -> None:
        for contest in gated:
            self._order_wave(contest, contest.opening())
        for contest in extras:
            self._queue += contest.extras()
        self._drain()

    def _order_wave(self, contest: Contest, wave: list[Order]) -> None:
        contest.waiting = len(wave)
        self._queue += wave

    def _room(self) -> int:
        """No more cells are begun than the cap is likely to finish, since half a cell is worth nothing."""
        forecast = self._plan.forecast
        usual = (self._paid_usd + forecast.usd / max(1, forecast.cells)) / (self._paid + 1)
        width = 2 * self._models.width
        return max(1, min(width, int(self._left_usd / usual))) if usual else width

    def _drain(self) -> None:
        workers = self._workers
        while not self._dropped and (workers.flying or (self._queue and not self._halted)):
            while self._queue and not self._halted and workers.flying < self._room():
                workers.send(self._queue.popleft())
            match workers.receive():
                case None:
                    self._interrupt()
                case (order, Cell() as cell):
                    self._receive(order, cell)
                case (_, RunCapReached()):
                    # What the store holds is still free, so the other orders are tried.
                    self.status = self.status if self._halted else "capped"
                case (_, DokimiError() as error):
                    self._fail(error)
                case (_, Exception() as error):
                    # It is raised once the other cells in flight are in the store.
                    self._crash, self._halted = self._crash or error, True

    def _interrupt(self) -> None:
        self._dropped, self.interrupted = self.interrupted, True
        if not self._dropped:
            self._progress.note("Keeping the calls in flight, which are paid for. Ctrl-C again drops them.")
        self._fail(interrupted())

    def _receive(self, order: Order, cell: Cell) -> None:
        contest = order.contest
        contest.cells.append(cell)
        self._count(cell)
        if order.gating:
            contest.waiting -= 1
            if not contest.waiting and not self._halted:
                self._order_wave(contest, contest.next_wave())

    def _count(self, cell: Cell) -> None:
        self._done += 1
        if cell.error:
            self._lost += 1
            if self._lost >= _HOPELESS and 2 * self._lost > self._done:
                self._fail(FatalError(cell.error.code, f"Most cells fail: {cell.error.message}"))
        elif not cell.cached:
            self._paid += 1
            self._paid_usd += cell.usage.usd + cell.judge_usd
        known = self._done + self._workers.flying + len(self._queue)
        self._progress.update(self._done, max(known, self._plan.forecast.cells), self._models.spent.usd)

    def _fail(self, error: DokimiError) -> None:
        if not self._halted:
            error.message = scrub(error.message)
            self.status, self.error, self._halted = "error", error, True
            self._models.stop()
