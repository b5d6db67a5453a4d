"""The scores of a block task by task, with what deserves a reader's attention."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from dokimi.records.base import ArmName
from dokimi.records.cells import Cell
from dokimi.records.plan import Block
from dokimi.records.verdict import Example, Flag, Tally, TaskRow
from dokimi.stats import Decision

_WORSE_BY = 0.1


def tallies(graded: Iterable[Cell]) -> dict[ArmName, Tally]:
    """Each arm's mean, tasks weighted equally. A task's stored cells count only if it has no live one."""
    groups: dict[ArmName, dict[str, list[Cell]]] = defaultdict(lambda: defaultdict(list))
    for cell in graded:
        groups[cell.arm][cell.task].append(cell)
    return {arm: _tally(tasks.values()) for arm, tasks in groups.items()}


def _tally(tasks: Iterable[list[Cell]]) -> Tally:
    rows = [[cell for cell in row if not cell.stored] or row for row in tasks]
    cells = [cell for row in rows for cell in row]
    return Tally(
        cells=len(cells),
        mean=round(fmean([fmean([cell.score or 0.0 for cell in row]) for row in rows]), 4),
        usd=round(fmean([cell.usage.usd for cell in cells]), 6),
        turns=round(fmean([cell.turns for cell in cells]), 2),
    )


def task_rows(block: Block, graded: Sequence[Cell], decision: Decision | None) -> list[TaskRow]:
    by_task: dict[str, list[Cell]] = {task.id: [] for task in block.tasks}
    for cell in graded:
        by_task[cell.task].append(cell)
    flags: dict[int, Flag] = {}
    if decision:
        flags |= dict.fromkeys(decision.suspects, "suspect")
        flags |= dict.fromkeys(decision.collapsed, "collapsed")
    rows = []
    for number, (task, cells) in enumerate(by_task.items()):
        arms = tallies(cells)
        rows.append(TaskRow(task, arms, flags.get(number) or _flag(block, arms), _example(cells)))
    return rows


def _flag(block: Block, arms: dict[ArmName, Tally]) -> Flag | None:
    candidate, reference = arms.get("candidate"), arms.get(block.reference or "approved")
    if candidate is None:
        return None
    if block.kind == "expected_failures":
        return "unexpected_pass" if candidate.mean == 1 else None
    if reference and round(reference.mean - candidate.mean, 4) >= _WORSE_BY:
        return "worse"
    return "saturated" if "none" in arms and all(tally.mean == 1 for tally in arms.values()) else None


def _example(cells: Sequence[Cell]) -> Example | None:
    """The worst candidate cell, by a criterion that the other arms seldom fail."""
    failing = [cell for cell in cells if cell.arm == "candidate" and cell.failed]
    if not failing:
        return None
    worst = min(failing, key=lambda cell: (cell.score, cell.rep))
    usual = [check.criterion for cell in cells if cell.arm == "approved" for check in cell.failed]
    check = min(worst.failed, key=lambda each: usual.count(each.criterion))
    return Example(check.criterion, check.evidence, worst.said, worst.trace)
