"""Shows, with no model, that a task's checks can fail and can pass."""

from msgspec.structs import replace

from dokimi.errors import DokimiError
from dokimi.graders.assertions import looks_at, needs_shell
from dokimi.graders.commands import REWARD_SECONDS, mount
from dokimi.graders.excerpts import ending
from dokimi.graders.grading import grade
from dokimi.records.base import Finding
from dokimi.records.cells import Output
from dokimi.records.files import Read
from dokimi.records.tasks import Task
from dokimi.sandboxes import INSTALL
from dokimi.sandboxes.base import Sandbox
from dokimi.sandboxes.workspace import open_workspace, shell


def self_check(task: Task, read: Read, sandbox: Sandbox | None) -> list[Finding]:
    """On the exec, reward and file checks, an untouched workspace must fail and the solution must pass."""
    task = replace(task, assertions=[a for a in task.assertions if looks_at(a) in ("files", "shell")])
    if task.not_run or not task.assertions:
        return []
    if sandbox is None and (needs_shell(task) or task.solution or task.environment.setup):
        message = f"Task {task.id} was not self-checked, since that needs a sandbox. {INSTALL}"
        return [Finding("warning", "self_check_skipped", message, task.source)]
    findings = []
    for trial in (_untouched, _solved):
        try:
            findings += trial(task, read, sandbox)
        except DokimiError as error:
            findings.append(Finding("error", error.code, error.message, task.source))
    return list(dict.fromkeys(findings))


def _untouched(task: Task, read: Read, sandbox: Sandbox | None) -> list[Finding]:
    if grade(task, Output(""), read=read, sandbox=sandbox, judge=None).score < 1:
        return []
    message = f"Task {task.id}: an untouched workspace passes all its file and command checks."
    return [Finding("error", "passes_untouched", message, task.source)]


def _solved(task: Task, read: Read, sandbox: Sandbox | None) -> list[Finding]:
    """The solution is saved and graded as an agent's work is. What it prints stands for the answer."""
    if not task.solution:
        return []
    with open_workspace(task.files, read, task.environment, sandbox) as workspace:
        mounts = [mount(task.solution, read, workspace, "/solution")]
        done = workspace.run(shell("/solution/solve.sh"), task.timeout or REWARD_SECONDS, mounts)
        changes = workspace.changes()
    output = changes.into(Output(done.output))
    graded = grade(task, output, read=read, sandbox=sandbox, judge=None)
    failed = [f"{check.criterion} ({check.evidence})" for check in graded.checks if not check.passed]
    if not failed:
        return []
    message = f"Task {task.id}: its known solution fails {'; '.join(failed)}."
    if done.timed_out:
        message += " solve.sh ran out of time."
    elif done.code:
        message += f" solve.sh exited with {done.code}: {ending(done.output)}"
    return [Finding("error", "solution_fails", message, task.source)]
