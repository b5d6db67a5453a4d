"""Keeps cells in flight until every contest is decided, the cap is reached or something breaks."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import groupby
from queue import SimpleQueue
from typing import Literal

from dokimi.errors import DokimiError, FatalError, InfraError, RunCapReached
from dokimi.models.client import Models
from dokimi.records.cells import Cell
from dokimi.records.plan import Plan
from dokimi.redaction import scrub
from dokimi.reports.progress import Progress
from dokimi.scheduler.contest import Contest, Order
from dokimi.scheduler.drawing import Drawer

_HOPELESS = 12
"""This many lost cells, if they are most of all that came back, stop the run."""


class Loop:
    def __init__(self, plan: Plan, models: Models, drawer: Drawer, progress: Progress) -> None:
        self.status: Literal["complete", "capped", "unaffordable", "error"] = "complete"
        self.error: DokimiError | None = None
        self._plan, self._models, self._drawer, self._progress = plan, models, drawer, progress
        self._queue: deque[Order] = deque()
        self._back: SimpleQueue[Future[Cell]] = SimpleQueue()
        self._flying: dict[Future[Cell], Order] = {}
        self._done = self._lost = self._paid = 0
        self._paid_usd = 0.0
        self._halted = False

    @property
    def _left_usd(self) -> float:
        return self._plan.settings.max_usd - self._models.spent.usd

    @property
    def at_most_usd(self) -> float:
        """What was spent, with each cell that has not come back at its cap."""
        flying = sum(not future.done() for future in self._flying)
        settings = self._plan.settings
        return (
            min(settings.max_usd, self._models.spent.usd + flying * settings.cell_max_usd)
            if flying
            else self._models.spent.usd
        )

    def run(self, contests: Sequence[Contest]) -> None:
        with ThreadPoolExecutor(self._models.width) as self._pool:
            try:
                if self._plan.forecast.usd <= self._left_usd:
                    self._finish(contests, extras=contests)
                else:
                    self._one_subject_at_a_time(contests)
            except KeyboardInterrupt:
                self._progress.note(
                    "Keeping the calls in flight, which are paid for. Ctrl-C again drops them."
                )
                self._fail(InfraError("interrupted", "Interrupted. Run the same command again to go on."))
                self._drain()
            finally:
                self._models.stop()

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
        if not begun:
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
        while self._flying or (self._queue and not self._halted):
            while self._queue and not self._halted and len(self._flying) < self._room():
                order = self._queue.popleft()
                future = self._pool.submit(self._drawer.draw, order)
                self._flying[future] = order
                future.add_done_callback(self._back.put)
            self._receive(self._back.get())

    def _receive(self, future: Future[Cell]) -> None:
        order = self._flying.pop(future)
        try:
            cell = future.result()
        except RunCapReached:
            # What the store holds is still free, so the other orders are tried.
            self.status = self.status if self._halted else "capped"
            return
        except DokimiError as error:
            self._fail(error)
            return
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
        known = self._done + len(self._flying) + len(self._queue)
        self._progress.update(self._done, max(known, self._plan.forecast.cells), self._models.spent.usd)

    def _fail(self, error: DokimiError) -> None:
        if not self._halted:
            error.message = scrub(error.message)
            self.status, self.error, self._halted = "error", error, True
            self._models.stop()
