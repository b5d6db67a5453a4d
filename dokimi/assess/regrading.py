"""Grades saved outputs with no model: again, or for the first time."""

import math
import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from msgspec.structs import replace

from dokimi import graders, sandboxes
from dokimi.errors import FatalError, InfraError
from dokimi.graders.assertions import assertions_of
from dokimi.records.base import Problem, problem_of
from dokimi.records.cells import Cell, Grade, Output, Trace
from dokimi.records.files import Read
from dokimi.records.plan import Plan
from dokimi.records.tasks import Task
from dokimi.repository.checkouts import Checkouts
from dokimi.repository.git import Git
from dokimi.sandboxes.base import Sandbox

_SAID = 400


class Regraded(NamedTuple):
    trace: Trace
    cell: Cell | None = None
    """None where the trace is passed on as it was."""
    problem: Problem | None = None


def regrade(
    task: Task, output: Output, earlier: Grade | None, read: Read, sandbox: Sandbox | None
) -> Grade | None:
    """Runs the exact checks, and keeps the judge's rulings. None if a ruling is needed and there is none."""
    assertions = assertions_of(task)
    checks = earlier.checks if earlier and len(earlier.checks) == len(assertions) else []
    if not checks and graders.needs_judge(task):
        return None
    ruled = {at: check for at, check in enumerate(checks) if check.judged}
    exact = [each for at, each in enumerate(assertions) if at not in ruled]
    if not exact:
        return earlier
    fresh = graders.grade(replace(task, assertions=exact), output, read=read, sandbox=sandbox, judge=None)
    if not (earlier and ruled):
        return fresh
    weights = [each.weight for each in assertions]
    weights = weights if any(weights) else [1.0] * len(weights)
    scores = [float(ruled[at].passed) if at in ruled else fresh.score for at in range(len(weights))]
    score = sum(each * weight for each, weight in zip(scores, weights, strict=True)) / sum(weights)
    rest = iter(fresh.checks)
    return Grade(
        earlier.score if math.isclose(score, earlier.score) else score,
        [ruled[at] if at in ruled else next(rest) for at in range(len(weights))],
        earlier.usage,
    )


def regrade_cells(plan: Plan, cells: Iterable[Cell], traces: Iterable[Trace], git: Git) -> Iterator[Regraded]:
    """Gives back every trace in order, regraded if it is that of one of `cells`. Few are held at a time."""
    tasks = {
        (subject.id, block.kind, task.id): task
        for subject in plan.subjects
        for block in subject.blocks
        for task in block.tasks
        if task.trigger is None
    }
    wanted = {cell.trace: cell for cell in cells if (cell.subject, cell.block, cell.task) in tasks}
    needed = any(graders.needs_tools(task) for task in tasks.values())
    sandbox = sandboxes.open_sandbox(plan.settings.sandbox) if needed and wanted else None
    checkouts = Checkouts(git)

    def work(trace: Trace) -> Regraded:
        if (cell := wanted.get(trace.id)) is None:
            return Regraded(trace)
        task = checkouts.expand(tasks[cell.subject, cell.block, cell.task])
        try:
            grade = regrade(task, trace.output, trace.grade, git.read, sandbox)
        except FatalError:
            raise
        except InfraError as error:
            return Regraded(trace, problem=problem_of(error))
        if grade is None:
            return Regraded(trace)
        failed = [check for check in grade.checks if not check.passed]
        said = trace.output.text[:_SAID] if failed else ""
        graded = replace(cell, score=grade.score, error=None, failed=failed, said=said)
        return Regraded(replace(trace, grade=grade), graded)

    width = min(plan.settings.concurrency or 8, os.cpu_count() or 1)
    with ThreadPoolExecutor(width) as pool:
        flying: deque[Future[Regraded]] = deque()
        for trace in traces:
            flying.append(pool.submit(work, trace))
            if len(flying) > 2 * width:
                yield flying.popleft().result()
        yield from (future.result() for future in flying)
