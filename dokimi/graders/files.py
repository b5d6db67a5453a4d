"""Checks on the workspace as the agent left it. They need neither a disk nor a sandbox."""

from dokimi.graders.base import Attempt, Seen
from dokimi.graders.excerpts import around, brief, quoted
from dokimi.graders.patterns import search
from dokimi.graders.text import plain
from dokimi.records.tasks import Assertion
from dokimi.repository.globs import matcher


def file_exists(assertion: Assertion, attempt: Attempt) -> Seen:
    paths = _matching(assertion.path, attempt)
    return Seen(True, f"found {brief(', '.join(paths))}") if paths else _missing(attempt)


def file_matches(assertion: Assertion, attempt: Attempt) -> Seen:
    """One matching file is enough."""
    seen = _missing(attempt)
    for path in _matching(assertion.path, attempt):
        written = attempt.output.written
        data = written[path] if path in written else attempt.read(attempt.task.files[path])
        text = plain(data.decode("utf-8-sig", errors="replace"))
        if (at := search(plain(assertion.value), text)) is not None:
            return Seen(True, f"found in {path}: {around(text, at)}")
        seen = Seen(False, f"not found in {path}: {quoted(text)}")
    return seen


def _matching(glob: str, attempt: Attempt) -> list[str]:
    task, output = attempt.task, attempt.output
    paths = (task.files.keys() - set(output.deleted)) | output.written.keys()
    glob = glob.removeprefix(task.environment.workdir.rstrip("/") + "/").removeprefix("./")
    return [glob] if glob in paths else sorted(filter(matcher([f"/{glob}"]), paths))


def _missing(attempt: Attempt) -> Seen:
    return Seen(False, f"no such file; it wrote {brief(', '.join(attempt.output.written)) or 'none'}")
