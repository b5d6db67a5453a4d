"""Which of an arm's files reached the model, and so which skills it loaded."""

import posixpath
import re
from collections import Counter
from collections.abc import Mapping
from functools import cached_property

from dokimi.harnesses.base import Job
from dokimi.harnesses.texts import body, text_of
from dokimi.records.subjects import Skill

_TELLING_CHARS = 12
# What grep, `cat -n` and `nl` put before a line.
_PREFIX = re.compile(r"^(?:\d+\t|[^\s:]+:\d+:|[^\s:]+:)")


def _lines(text: str) -> set[str]:
    return {line.strip() for line in text.splitlines()} - {""}


class Sightings:
    def __init__(self, job: Job, skills: Mapping[str, Skill]) -> None:
        self._job = job
        self._skills = skills
        self._shown: set[str] = set()
        self.read: set[str] = set()
        self.loaded: list[str] = []

    def opened(self, key: str) -> None:
        """The agent asked for this file of the arm, and got it."""
        self.read.add(key)
        if key in self._skills and self._skills[key].name not in self.loaded:
            self.loaded.append(self._skills[key].name)

    def printed(self, command: str, output: str) -> None:
        """Looks for the arm's files in what a command printed.

        A file was read if a line that only it has was printed, or if the command names it and any
        of its lines was. A skill was loaded if half of its body has been printed, or if the command
        names SKILL.md and printed some of the body as it stands. So a stray match of grep loads nothing.
        """
        plain = _lines(output)
        shown = plain | {_PREFIX.sub("", line).strip() for line in plain}
        if not shown:
            return
        self._shown |= shown
        for key, lines in self._contents.items():
            hits = lines & shown
            if not hits:
                continue
            own = any(self._holders[line] == 1 and len(line) >= _TELLING_CHARS for line in hits)
            name = posixpath.basename(key)
            if not (own or key in command or (name in command and self._names[name] == 1) or hits == lines):
                continue
            self.read.add(key)
            if key in self._skills:
                steps = _lines(body(text_of(self._job.arm.library[key], self._job.read) or ""))
                if (name in command and steps & plain) or 2 * len(steps & self._shown) >= len(steps):
                    self.opened(key)

    @cached_property
    def _contents(self) -> dict[str, set[str]]:
        files = self._job.arm.workspace | self._job.arm.library
        return {key: _lines(text_of(file, self._job.read) or "") for key, file in files.items()}

    @cached_property
    def _holders(self) -> Counter[str]:
        return Counter(line for lines in self._contents.values() for line in lines)

    @cached_property
    def _names(self) -> Counter[str]:
        return Counter(map(posixpath.basename, self._contents))
