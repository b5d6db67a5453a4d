"""Task ids that are unique, and that stay the same when other tasks are added or moved."""

import re
from collections import defaultdict

from msgspec.structs import replace

from dokimi.records.base import digest
from dokimi.records.tasks import Task


def with_ids(tasks: list[Task]) -> list[Task]:
    """A task without an id is named by its prompt. Of two files that use one id, the first keeps it."""
    tasks = [task if task.id.strip() else replace(task, id=_from_prompt(task)) for task in tasks]
    holders = defaultdict(list)
    for at, task in enumerate(tasks):
        holders[task.id].append(at)
    taken = set(holders)
    for places in holders.values():
        if len(places) == 1:
            continue
        keeps = tasks[places[0]].source != tasks[places[1]].source
        seen: dict[str, int] = defaultdict(int)
        for at in places[keeps:]:
            name = stem = f"{tasks[at].id}-{digest(tasks[at].prompt)[:6]}"
            while name in taken:
                seen[stem] += 1
                name = f"{stem}-{seen[stem] + 1}"
            taken.add(name)
            tasks[at] = replace(tasks[at], id=name)
    return tasks


def _from_prompt(task: Task) -> str:
    words = re.findall(r"\w+", task.prompt[:200].lower())[:5]
    name = "-".join(filter(None, ("-".join(words)[:40].rstrip("-"), digest(task.prompt)[:6])))
    return name if task.trigger is None else f"{name}:trigger"
