"""From a plan to a result."""

import time
from pathlib import Path

from msgspec.structs import replace

from dokimi import graders, places
from dokimi.gate.sheets import gated_comparisons
from dokimi.models.client import Models
from dokimi.records.base import problem_of
from dokimi.records.cells import Cell
from dokimi.records.plan import Plan
from dokimi.records.result import Result, empty_result
from dokimi.reports.progress import Progress
from dokimi.repository.git import Git
from dokimi.scheduler.agent import Agent
from dokimi.scheduler.contest import Contest
from dokimi.scheduler.drawing import Drawer
from dokimi.scheduler.loop import Loop
from dokimi.scheduler.store import Store


def run_plan(plan: Plan, git: Git, cache_dir: Path, traces: Path, fresh: bool) -> Result:
    """Whatever stops the run, the result holds every cell that was finished."""
    result, began, settings = empty_result(plan, places.origin()), time.monotonic(), plan.settings
    share = gated_comparisons(plan)
    with (
        Store(cache_dir, fresh) as store,
        Models(settings.max_usd, settings.concurrency) as models,
        traces.open("wb") as trace_file,
        Progress(plan.forecast.cells, settings.max_usd, live=True) as progress,
    ):
        agent = Agent(settings, git, models)
        contests = [
            Contest(subject, block, model, share, agent, store)
            for subject in plan.subjects
            for block in subject.blocks
            for model in settings.models
        ]
        loop = Loop(plan, models, Drawer(plan.arms, agent, store, trace_file), progress)
        loop.run(contests)
    return replace(
        result,
        status=loop.status,
        seconds=round(time.monotonic() - began, 3),
        spent=models.spent,
        cells=[cell for contest in contests for cell in sorted(contest.cells, key=_place)],
        harness_version=agent.version,
        grader_version=graders.VERSION,
        error=problem_of(loop.error) if loop.error else None,
    )


def _place(cell: Cell) -> tuple[str, str, bool, int]:
    return cell.task, cell.arm, cell.stored, cell.rep
