"""Checks on the files of the workspace, as the agent left it."""

import stat
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial

from dokimi.errors import InputError
from dokimi.graders.base import Attempt, Seen
from dokimi.graders.commands import restored
from dokimi.graders.excerpts import around, brief, quoted
from dokimi.graders.patterns import search
from dokimi.graders.text import plain
from dokimi.records.tasks import Assertion
from dokimi.repository.globs import matcher


def file_exists(assertion: Assertion, attempt: Attempt) -> Seen:
    with closing(_matching(assertion.path, attempt)) as files:
        return next((Seen(True, f"found {path}") for path, _ in files), _missing(attempt))


def file_matches(assertion: Assertion, attempt: Attempt) -> Seen:
    """One matching file is enough."""
    seen = _missing(attempt)
    with closing(_matching(assertion.path, attempt)) as files:
        for path, content in files:
            text = plain(content().decode("utf-8-sig", errors="replace"))
            if (at := search(plain(assertion.value), text)) is not None:
                return Seen(True, f"found in {path}: {around(text, at)}")
            seen = Seen(False, f"not found in {path}: {quoted(text)}")
    return seen


def _matching(glob: str, attempt: Attempt) -> Generator[tuple[str, Callable[[], bytes]], None, None]:
    """The workspace is built again only to look among files that an image or a set-up command made."""
    task, output = attempt.task, attempt.output
    glob = glob.removeprefix(task.environment.workdir.rstrip("/") + "/").removeprefix("./")
    by_glob = matcher([f"/{glob}"])

    def fits(path: str) -> bool:
        try:
            return path == glob or by_glob(path)
        except InputError:  # As in a shell, what is no valid glob is a plain name: pages/[user-id].tsx.
            return False

    for path in filter(fits, output.written):
        yield path, partial(output.written.__getitem__, path)
    if glob in output.written:
        return
    if not (task.environment.setup or task.environment.image):
        for path in sorted(filter(fits, task.files.keys() - output.written.keys() - set(output.deleted))):
            yield path, partial(attempt.read, task.files[path])
        return
    from dokimi.sandboxes import folders

    with restored(attempt) as workspace:
        for path, status in folders.walk(workspace.root):
            if stat.S_ISREG(status.st_mode) and path not in output.written and fits(path):
                yield path, (workspace.root / path).read_bytes


def _missing(attempt: Attempt) -> Seen:
    return Seen(False, f"no such file; it wrote {brief(', '.join(attempt.output.written)) or 'none'}")
