"""A task of another tool's format, while its reader gathers it."""

import json
import math
import re

from msgspec.structs import replace

from dokimi import graders
from dokimi.documents import Node
from dokimi.records.files import File, Files
from dokimi.records.suite import MAX_SECONDS, MAX_TURNS
from dokimi.records.tasks import Assertion, Environment, Task
from dokimi.suites import inputs
from dokimi.suites.reading import Reading

_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(ms|s|m|h)")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


class Draft:
    def __init__(self, reading: Reading, node: Node, id: str, prompt: str) -> None:
        self.reading = reading
        self.source = node.origin.path
        self.id = id
        self.prompt = prompt
        self.assertions: list[Assertion] = []
        self.notes: list[str] = []
        self.files: Files = {}
        self.hidden: Files = {}
        self.solution: Files = {}
        self.environment = Environment()
        self.timeout: float | None = None
        self.max_turns: int | None = None
        self.tags = node["tags"].texts() if not node["tags"].is_mapping else []
        self.skills: list[str] = []
        self.trigger: bool | None = None
        self.problems: list[str] = []
        """Why it cannot be run at all."""
        self.unsupported: list[str] = []
        """The checks that cannot be run."""

    def check(self, assertion: Assertion) -> None:
        if problem := graders.problem(assertion):
            self.unsupported.append(f"a {assertion.type} check is malformed ({problem.rstrip('.')})")
        else:
            self.assertions.append(assertion)

    def each(self, kind: str, values: Node, negate: bool = False) -> None:
        for value in values.texts():
            self.check(Assertion(kind, value, negate=negate))

    def rubric(self, criteria: Node) -> None:
        for criterion in criteria.items():
            if criterion:
                self.check(Assertion("llm-rubric", prose(criterion)))

    def cannot_check(self, kind: str) -> None:
        self.unsupported.append(f"the `{kind}` check cannot be run")

    def expects(self, skill: str, loaded: bool = True) -> None:
        """A check that a skill is loaded. The subject's own would fail in the `none` arm, so it is routing."""
        if self.reading.is_subject(skill):
            self.trigger = loaded
        else:
            message = f"Checks on whether another skill, {skill}, is loaded are left to that skill's suite."
            self.reading.note("note", "other_skill", message, self.source)

    def limit(self, timeout: Node, turns: Node | None = None) -> None:
        """Keeps the earlier limit where a node is empty, so defaults go first."""
        self.timeout = seconds(timeout) or self.timeout
        if turns is not None and (count := turns.number() or 0) >= 1:
            self.max_turns = min(int(count), MAX_TURNS)

    def attach(self, names: list[str], roots: list[str]) -> None:
        if names:
            files, problems = inputs.listed_files(self.reading, names, roots, self.prompt, self.source)
            self.files |= files
            self.problems += problems

    def copy(self, name: str, roots: list[str], to: str) -> None:
        found = inputs.find(self.reading, name, roots)
        if not found:
            self.problems.append(f"the input file {name} does not exist")
        elif self._fits(to):
            to = inputs.clean(to)
            to = inputs.clean(name).rpartition("/")[2] if to == "." and "." in found else to
            self.files |= inputs.give(self.reading, found, to, self.source)

    def write(self, to: str, content: str) -> None:
        if self._fits(to if inputs.clean(to) != "." else "/"):
            self.files[inputs.clean(to)] = File(text=content)

    def _fits(self, to: str) -> bool:
        if outside := inputs.escapes(inputs.clean(to)):
            self.problems.append(f"the input file {to} would lie outside the workspace")
        return not outside

    def set_up(self, commands: list[str]) -> None:
        self.environment = replace(self.environment, setup=self.environment.setup + commands)

    def tasks(self) -> list[Task]:
        problems = self.problems if self.prompt.strip() else ["it has no prompt", *self.problems]
        task = Task(
            id=self.id,
            prompt=self.prompt,
            assertions=self.assertions,
            files=self.files,
            environment=self.environment,
            timeout=self.timeout,
            max_turns=self.max_turns,
            reference="\n\n".join(filter(None, self.notes)),
            hidden=self.hidden,
            solution=self.solution,
            tags=self.tags,
            skills=self.skills,
            not_run=_reason(problems + self.unsupported),
            source=self.source,
        )
        if self.trigger is None:
            return [task]
        query = replace(as_query(task, self.trigger), not_run=_reason(problems))
        graded = self.assertions or self.unsupported
        if graded and not self.trigger:
            message = (
                "A task that should not load the skill is run as a routing query, without its other checks."
            )
            self.reading.note("note", "negative_task", message, self.source)
        if self.trigger and (graded or task.reference):
            return [task, beside(query)]
        return [query]


def as_query(task: Task, trigger: bool) -> Task:
    return replace(
        task, trigger=trigger, assertions=[], reference="", hidden={}, solution={}, expect_fail=False
    )


def beside(query: Task) -> Task:
    """The routing query that is asked as well as the task of the same id."""
    return replace(query, id=query.id and f"{query.id}:trigger")


def _reason(problems: list[str]) -> str | None:
    return "; ".join(dict.fromkeys(problems)) or None


def prose(node: Node) -> str:
    """Any value, as text for the judge."""
    if node.is_list:
        return "\n".join(f"- {prose(item)}" for item in node.items())
    return json.dumps(node.plain(), ensure_ascii=False, default=str) if node.is_mapping else node.text()


def seconds(node: Node) -> float | None:
    """A number of seconds, or a duration such as `90s` or `1m30s`."""
    text = node.text().strip()
    if text and not _DURATION.sub("", text).strip():
        total = math.fsum(float(count) * _SECONDS[unit] for count, unit in _DURATION.findall(text))
    else:
        total = node.number() or 0
    return min(total, MAX_SECONDS) if total > 0 else None
