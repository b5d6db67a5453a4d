"""Checks that run a command over the saved workspace, each in a fresh sandbox."""

import codecs
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from dokimi.errors import InfraError
from dokimi.graders.base import Attempt, Seen
from dokimi.graders.excerpts import brief, ending, quoted
from dokimi.records.files import File, Files, Read
from dokimi.records.tasks import Assertion
from dokimi.sandboxes.base import Finished, Mount

if TYPE_CHECKING:
    from dokimi.sandboxes.workspace import Workspace

EXEC_SECONDS = 120.0
REWARD_SECONDS = 600.0
_ANSWER = "/dokimi-answer"
_COULD_NOT_RUN = (126, 127)
_REWARD_BYTES = 1 << 20


def execute(assertion: Assertion, attempt: Attempt) -> Seen:
    seconds = assertion.max or EXEC_SECONDS
    with restored(attempt) as workspace:
        done = _run(assertion.value, seconds, attempt, workspace)
    if done.timed_out:
        return Seen(None, f"it was still running after {seconds:g} s{_said(done)}")
    score = None if done.code in _COULD_NOT_RUN else done.code == 0
    return Seen(score, f"exit code {done.code}{_lacking(attempt) if done.code else ''}{_said(done)}")


def reward(assertion: Assertion, attempt: Attempt) -> Seen:
    seconds = assertion.max or REWARD_SECONDS
    with restored(attempt) as workspace:
        logs = workspace.scratch / "verifier"
        logs.mkdir()
        done = _run("/tests/test.sh", seconds, attempt, workspace, Mount(logs, "/logs/verifier", True))
        try:
            if done.timed_out:
                raise ValueError(f"it was still running after {seconds:g} s")
            amount = _read_reward(logs)
        except ValueError as error:
            message = f"The test.sh of task {attempt.task.id} gave no reward ({ending(str(error))})"
            raise InfraError("no_reward", message + _said(done)) from None
    return Seen(
        min(max(amount, 0.0), 1.0), f"reward {amount:g}{_lacking(attempt) if amount < 1 else ''}{_said(done)}"
    )


@contextmanager
def restored(attempt: Attempt) -> Iterator["Workspace"]:
    """A fresh workspace, as the agent left it."""
    from dokimi.sandboxes.workspace import open_workspace

    task = attempt.task
    with open_workspace(task.files, attempt.read, task.environment, attempt.sandbox) as workspace:
        workspace.apply(attempt.output)
        yield workspace


def mount(files: Files, read: Read, workspace: "Workspace", target: str) -> Mount:
    """A read-only copy of files. Shell scripts can be run, even if they were saved on Windows."""
    from dokimi.sandboxes.workspace import lay_out

    folder = workspace.scratch / Path(target).name
    lay_out(files, read, folder)
    for script in (folder / path for path in files if path.endswith(".sh")):
        script.chmod(0o755)
        script.write_bytes(script.read_bytes().removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n"))
    return Mount(folder, target)


def _run(script: str, seconds: float, attempt: Attempt, workspace: "Workspace", *more: Mount) -> Finished:
    from dokimi.sandboxes.workspace import shell

    answer = attempt.output.text.encode(errors="replace")
    mounts = [
        mount(attempt.task.hidden, attempt.read, workspace, "/tests"),
        mount({"answer.txt": File()}, lambda _: answer, workspace, _ANSWER),
        *more,
    ]
    return workspace.run(shell(script), seconds, mounts, {"DOKIMI_OUTPUT": f"{_ANSWER}/answer.txt"}, answer)


def _lacking(attempt: Attempt) -> str:
    names = brief(", ".join(attempt.output.omitted[:20]))
    return names and f" (it ran without files that were too many or too large to keep: {names})"


def _said(done: Finished) -> str:
    return f": {ending(done.output)}" if done.output.strip() else ""


def _read_reward(logs: Path) -> float:
    from dokimi.sandboxes import folders

    for name in ("reward.json", "reward.txt"):
        try:
            text = folders.read(logs, name, _REWARD_BYTES).decode("utf-8-sig", errors="replace")
            amount = _one_reward(json.loads(text)) if name == "reward.json" else float(text)
        except FileNotFoundError:
            continue
        except OSError as error:
            raise ValueError(f"{name} cannot be read: {error.strerror}") from None
        except (ValueError, OverflowError, RecursionError):
            amount = math.nan
        if not math.isfinite(amount):
            raise ValueError(f"{name} holds {quoted(text)}")
        return amount
    raise ValueError("it wrote neither reward.json nor reward.txt in /logs/verifier")


def _one_reward(rewards: object) -> float:
    """The one named `reward`, or the only one, or the mean of several that all lie from 0 to 1."""
    if isinstance(rewards, dict):
        amounts = [rewards["reward"]] if "reward" in rewards else list(rewards.values())
    else:
        amounts = [rewards]
    if not amounts or not all(isinstance(amount, int | float) for amount in amounts):
        return math.nan
    if len(amounts) > 1 and not all(0 <= amount <= 1 for amount in amounts):
        return math.nan
    return math.fsum(amounts) / len(amounts)
