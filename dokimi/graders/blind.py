"""An output as a judge may see it: the agent's work, without what the arm gave it to read."""

import json
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from dokimi.graders.excerpts import share, shorten, size
from dokimi.graders.tools import arguments, strings, tool_kind
from dokimi.records.base import digest
from dokimi.records.cells import Output
from dokimi.records.chat import ToolCall
from dokimi.records.tasks import Task
from dokimi.sandboxes.base import LIBRARY

_LIBRARY = rf"(?<![\w~/-]){LIBRARY}(?![\w.-])"
_INSTALLED = r"(?<![\w./-])[/~$][\w./{}-]{0,200}/\.(?:claude|codex|agents)/skills"
_GUIDANCE = ("SKILL.md", "AGENTS.md", "CLAUDE.md")
_LOOKS = re.compile(
    r"[\s(]*(?:do |then )?(?:\S*/)?(?:awk|cat|cd|cut|done|echo|fi|file|find|for|grep|head|if|less|ls|more|nl"
    r"|pwd|rg|sed|sort|stat|tail|test|tree|true|uniq|wc|xargs)(?![\w.-])|\s*$"
)
_LISTED = re.compile(rf"^\.?{LIBRARY}[/:].*\n?", re.MULTILINE)
"""A line of the library in the result of a wider search."""
_NOTHING = ("No files.", "No matches.")
"""Shown as an empty result, like a listing that held only guidance."""
_PRINTS = re.compile(r"[\s(]*(?:awk|cat|for|grep|head|less|more|nl|rg|sed|tail)\s")
_COMMANDS = re.compile(r"&&|\|\|?|;|\n")
_STEP_BYTES = 3_000
_MOST_FILES = 40


class Section(NamedTuple):
    name: str
    text: str
    weight: int = 1
    """Its claim on the room, where not everything fits."""


def fenced(sections: list[Section], room: int) -> str:
    """Sections within `room` bytes. No text can close its fence, whose tag is a hash of them all."""
    tag = "data-" + digest([section.text.encode(errors="replace") for section in sections])[:12]
    fences = [(f'<{tag} name="{section.name}">\n', f"\n</{tag}>\n\n") for section in sections]
    room -= sum(size(start + end) for start, end in fences)
    texts = share([section.text for section in sections], room, [section.weight for section in sections])
    return "".join(start + text + end for (start, end), text in zip(fences, texts, strict=True))


def task_sections(task: Task) -> list[Section]:
    sections = [Section("prompt", task.prompt, 3), Section("reference", task.reference, 3)]
    return [section for section in sections if section.text]


def work_sections(task: Task, output: Output, room: int) -> list[Section]:
    """What the agent did, the files that it wrote, and its answer."""
    blinder = _Blinder(task, output)
    sections = [
        Section("actions", blinder.unplace("\n".join(blinder.steps()))),
        Section("files", blinder.unplace(_files(output, room)), 3),
    ]
    answer = Section("answer", blinder.unplace(output.text), 5)
    return [*(section for section in sections if section.text), answer]


class _Blinder:
    def __init__(self, task: Task, output: Output) -> None:
        self._output = output
        self._workdir = task.environment.workdir.rstrip("/") + "/"
        own = {name for path in (*task.files, *output.written) for name in (path, path.rpartition("/")[2])}
        paths = [path for path in (*_GUIDANCE, *output.read) if path not in own]
        self._read = [path for path in output.read if path not in own]
        self._given = re.compile("|".join([_LIBRARY, *(rf"(?<![\w.-]){re.escape(path)}" for path in paths)]))
        # A line of a listing ends with the path, and a line of a search starts with it.
        path = "|".join(map(re.escape, paths)) or "(?!)"
        self._listed = re.compile(
            rf"^(?:(?:\S*/)?(?:{path})(?::|-\d+-).*|(?:.*[ \t/])?(?:{path}))$\n?", re.MULTILINE
        )
        names = "|".join(map(re.escape, output.offered))
        folders = rf"(?:{_LIBRARY}|{_INSTALLED})(?:/[\w.-]+){{0,8}}?/(?:{names})/"
        self._folders = re.compile(folders) if names else None

    def unplace(self, text: str) -> str:
        """Makes the paths inside a skill relative, since its place shows that there was one."""
        return self._folders.sub("", text) if self._folders else text

    def steps(self) -> Iterator[str]:
        """User turns are left out: the prompt is shown apart, and some agents put a skill's text there."""
        shown: set[str] = set()
        for message in self._output.transcript:
            if message.role == "tool" and message.call_id in shown:
                result = self._listed.sub("", _LISTED.sub("", message.text)).rstrip("\n")
                result = "" if result in _NOTHING else shorten(result, _STEP_BYTES)
                yield f"[{'error' if message.failed else 'result'}] {result}"
            if message.role != "assistant":
                continue
            plain = [call for call in message.calls if not self._tells(call)]
            shown = (shown - {call.id for call in message.calls}) | {call.id for call in plain}
            said = message.text.strip()
            if said and said != self._output.text.strip() and plain == message.calls:
                yield f"[said] {said}"
            for call in message.calls:
                if shows := call.arguments if call in plain else _work_in(call):
                    yield f"[call {call.name}] {shorten(shows, _STEP_BYTES)}"

    def _tells(self, call: ToolCall) -> bool:
        """Whether a call, or its result, could show what the arm holds."""
        kind = tool_kind(call.name)
        if kind in ("write", "edit"):
            return False
        text = "\n".join(strings(arguments(call))) or call.arguments
        installed = any(not path.startswith(self._workdir) for path in re.findall(_INSTALLED, text))
        globbed = kind == "shell" and self._globs_guidance(text)
        return kind == "skill" or installed or globbed or bool(self._given.search(text))

    def _globs_guidance(self, command: str) -> bool:
        """`cat *.md` prints guidance, and neither the command nor its result names the file."""
        words = (word for part in _COMMANDS.split(command) if _PRINTS.match(part) for word in part.split())
        globs = [word.removeprefix(self._workdir).removeprefix("./") for word in words if "*" in word]
        return any(
            fnmatchcase(path, glob) and path.count("/") == glob.count("/")
            for glob in globs
            for path in self._read
        )


def _work_in(call: ToolCall) -> str:
    """The part of a shell command that does more than look, such as running one of a skill's scripts."""
    if tool_kind(call.name) != "shell":
        return ""
    words = list(strings(arguments(call).get("command")))
    command = words[-1] if words[1:2] in (["-c"], ["-lc"]) else " ".join(words)
    work = "; ".join(part.strip() for part in _COMMANDS.split(command) if not _LOOKS.match(part))
    work = re.sub(rf"(?:{_LIBRARY}|{_INSTALLED})(?:/[\w.-]+(?=/))*/?", "", work)
    return work and json.dumps({"command": work}, ensure_ascii=False)


def _files(output: Output, room: int) -> str:
    paths = sorted(output.written, key=lambda path: (path.count("/"), path))
    shown, rest = paths[:_MOST_FILES], paths[_MOST_FILES:]
    texts = [
        f"(binary, {len(data):,} bytes)" if b"\0" in data else data.decode(errors="replace")
        for data in map(output.written.__getitem__, shown)
    ]
    # The heading of each file survives, however many long ones there are.
    texts = share(texts, max(room - size(output.text), room // 2) * 3 // 4)
    lines = [f"[file {path}]\n{text}" for path, text in zip(shown, texts, strict=True)]
    unshown = {
        "also written, not shown": [*rest, *output.omitted],
        "symbolic links": [f"{path} -> {target}" for path, target in output.links.items()],
        "deleted": sorted(set(output.deleted) - set(output.omitted)),
    }
    for label, others in unshown.items():
        if others:
            lines.append(f"[{label}] {shorten(', '.join(others), _STEP_BYTES)}")
    return "\n".join(lines)
