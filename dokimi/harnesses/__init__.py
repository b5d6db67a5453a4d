"""The agents that do tasks, and what each can do."""

from dataclasses import dataclass
from importlib import import_module
from typing import cast

from dokimi import sandboxes
from dokimi.errors import InputError
from dokimi.harnesses.base import Harness
from dokimi.records.tasks import Task


@dataclass(frozen=True)
class Entry:
    module: str
    workspace: bool
    """Whether its agent has a workspace and, given a sandbox, a shell."""
    needs_sandbox: bool = False


HARNESSES = {
    "builtin": Entry("dokimi.harnesses.builtin", workspace=True),
    "prompt": Entry("dokimi.harnesses.prompt", workspace=False),
}

_CHECKS_BY_COMMAND = ("exec", "reward")
_CHECKS_OF_ACTIONS = (*_CHECKS_BY_COMMAND, "file-exists", "file-matches", "tool-call", "tool-order")


def _entry(name: str) -> Entry:
    if name not in HARNESSES:
        message = f"There is no harness {name!r}. Choose {', '.join(HARNESSES)}."
        raise InputError("unknown_harness", message, "--harness")
    return HARNESSES[name]


def load(name: str) -> Harness:
    return cast(Harness, import_module(_entry(name).module))


def unsupported(name: str, task: Task, sandbox: str) -> str | None:
    """Why a task cannot run in this harness and sandbox, with the remedy."""
    entry, environment = _entry(name), task.environment
    checks = {assertion.type for assertion in task.assertions}
    if not entry.workspace:
        needs = {
            "an image": environment.image,
            "set-up commands": environment.setup,
            "MCP servers": environment.mcp,
            "a checkout": task.checkout,
            **{f"a check of type {kind}": kind in checks for kind in _CHECKS_OF_ACTIONS},
        }
        need = next((what for what, present in needs.items() if present), None)
        return need and f"It has {need}, and the {name} harness has no tools. Pass `--harness builtin`."
    if sandbox == sandboxes.ABSENT:
        if entry.needs_sandbox:
            return f"The {name} harness needs a sandbox. {sandboxes.INSTALL}"
        if checks.intersection(_CHECKS_BY_COMMAND) and not environment.image:
            return f"It is graded by a command, which needs a sandbox. {sandboxes.INSTALL}"
    return sandboxes.unsupported(sandbox, environment)
