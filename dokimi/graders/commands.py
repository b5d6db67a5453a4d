"""Checks that run a command over the saved workspace, each in a fresh sandbox."""

import codecs
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from dokimi.errors import InfraError, InputError
from dokimi.graders.base import Attempt, Seen
from dokimi.graders.excerpts import ending, quoted
from dokimi.records.files import Files, Read
from dokimi.records.tasks import Assertion
from dokimi.sandboxes.base import Finished, Mount

EXEC_SECONDS = 120.0
REWARD_SECONDS = 600.0
_ANSWER = "/dokimi-answer"
_COULD_NOT_RUN = (126, 127)
_REWARD_BYTES = 1 << 20


def execute(assertion: Assertion, attempt: Attempt) -> Seen:
    seconds = assertion.max or EXEC_SECONDS
    done = _run(assertion.value, seconds, attempt)
    if done.timed_out:
        return Seen(None, f"it was still running after {seconds:g} s{_said(done)}")
    score = None if done.code in _COULD_NOT_RUN else done.code == 0
    return Seen(score, f"exit code {done.code}{_said(done)}")


def reward(assertion: Assertion, attempt: Attempt) -> Seen:
    seconds = assertion.max or REWARD_SECONDS
    with _scratch() as logs:
        done = _run("/tests/test.sh", seconds, attempt, [Mount(logs, "/logs/verifier", writable=True)])
        try:
            if done.timed_out:
                raise ValueError(f"it was still running after {seconds:g} s")
            amount = _read_reward(logs)
        except (ValueError, OSError, OverflowError, RecursionError) as error:
            message = f"The test.sh of task {attempt.task.id} gave no reward ({ending(str(error))})"
            raise InfraError("no_reward", message + _said(done)) from None
    return Seen(min(max(amount, 0.0), 1.0), f"reward {amount:g}{_said(done)}")


@contextmanager
def mounted(files: Files, read: Read, target: str) -> Iterator[Mount]:
    """A read-only copy of files. Shell scripts can be run, even if they were saved on Windows."""
    from dokimi.sandboxes.workspace import lay_out

    with _scratch() as folder:
        lay_out(files, read, folder)
        for script in (folder / path for path in files if path.endswith(".sh")):
            script.chmod(0o755)
            script.write_bytes(script.read_bytes().removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n"))
        yield Mount(folder, target)


@contextmanager
def _scratch() -> Iterator[Path]:
    with TemporaryDirectory(prefix="dokimi-check-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def _run(command: str, seconds: float, attempt: Attempt, mounts: Sequence[Mount] = ()) -> Finished:
    from dokimi.sandboxes.workspace import open_workspace

    task = attempt.task
    if attempt.sandbox is None:
        message = f"Task {task.id} is graded by a command, and this machine has no sandbox to run it in."
        raise InputError("no_sandbox", message, "--sandbox")
    answer = attempt.output.text.encode(errors="replace")
    with (
        mounted(task.hidden, attempt.read, "/tests") as tests,
        _scratch() as folder,
        open_workspace(task.files, attempt.read, task.environment, attempt.sandbox) as workspace,
    ):
        (folder / "answer.txt").write_bytes(answer)
        workspace.apply(attempt.output)
        return workspace.run(
            ["sh", "-c", command],
            seconds,
            mounts=[tests, Mount(folder, _ANSWER), *mounts],
            env={"DOKIMI_OUTPUT": f"{_ANSWER}/answer.txt"},
            stdin=answer,
        )


def _said(done: Finished) -> str:
    return f": {ending(done.output)}" if done.output.strip() else ""


def _read_reward(logs: Path) -> float:
    for path in (logs / "reward.json", logs / "reward.txt"):
        # A link made in the sandbox would be followed out here, on the host.
        if path.is_symlink() or not path.is_file():
            continue
        with path.open("rb") as file:
            text = file.read(_REWARD_BYTES).decode("utf-8-sig", errors="replace")
        try:
            amount = _one_reward(json.loads(text)) if path.suffix == ".json" else float(text)
        except ValueError:
            amount = math.nan
        if not math.isfinite(amount):
            raise ValueError(f"{path.name} holds {quoted(text)}")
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
