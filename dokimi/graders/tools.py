"""Checks on the agent's tool calls, under whichever names its harness has for them."""

import json
from collections.abc import Iterator

from dokimi.graders.base import Attempt, Seen, did_nothing, within
from dokimi.graders.excerpts import brief
from dokimi.graders.patterns import search
from dokimi.records.cells import Output
from dokimi.records.chat import ToolCall
from dokimi.records.tasks import Assertion

_SAME_TOOL = {
    "shell": "bash sh runshell execcommand shellcommand localshell runcommand runshellcommand terminal",
    "read": "readfile view viewfile",
    "write": "writefile create createfile",
    "edit": "editfile multiedit applypatch strreplace strreplaceeditor",
    "list": "ls glob listfiles listdir listdirectory",
    "grep": "rg searchfiles grepfiles",
    "skill": "loadskill useskill activateskill",
}
_TOOLS = {name: kind for kind, names in _SAME_TOOL.items() for name in names.split()}
_SAME_KEY = {"file_path": "path", "filePath": "path", "cmd": "command", "skill": "name"}


def tool_kind(name: str) -> str:
    """One name for a tool that agents name differently. An MCP tool keeps its `server__` prefix."""
    parts = name.casefold().removeprefix("mcp__").split("__")
    bare = "__".join(part.replace("_", "").replace("-", "") for part in parts)
    return _TOOLS.get(bare, bare)


def arguments(call: ToolCall) -> dict[str, object]:
    """Malformed arguments count as none."""
    try:
        parsed = json.loads(call.arguments)
    except (ValueError, RecursionError):
        return {}
    return _same_keys(parsed) if isinstance(parsed, dict) else {}


def strings(value: object) -> Iterator[str]:
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict | list):
            pending.extend(reversed(item.values() if isinstance(item, dict) else item))


def tool_call(assertion: Assertion, attempt: Attempt) -> Seen:
    if did_nothing(attempt.output):
        return Seen(None, "the agent did nothing")
    calls = _calls(attempt.output)
    named = [call for call in calls if _is(call, assertion.value)]
    fitting = [call for call in named if _fits(call, assertion)]
    least = 1 if assertion.min is None and assertion.max is None else assertion.min
    if fitting:
        evidence = f"{len(fitting)} such call(s), first {fitting[0].name} {brief(fitting[0].arguments)}"
    elif named:
        evidence = f"{named[0].name} was called only with other arguments: {brief(named[0].arguments)}"
    else:
        evidence = _listed(calls)
    return Seen(within(len(fitting), least, assertion.max), evidence)


def tool_order(assertion: Assertion, attempt: Attempt) -> Seen:
    """Other calls may come between the named ones."""
    calls = _calls(attempt.output)
    rest = iter(calls)
    return Seen(all(any(_is(call, name) for call in rest) for name in assertion.values), _listed(calls))


def _calls(output: Output) -> list[ToolCall]:
    return [call for message in output.transcript for call in message.calls]


def _listed(calls: list[ToolCall]) -> str:
    return f"it called {brief(', '.join(call.name for call in calls), 200) or 'no tool'}"


def _is(call: ToolCall, name: str) -> bool:
    made, wanted = tool_kind(call.name), tool_kind(name)
    return wanted in ("*", made, made.rpartition("__")[2])


def _fits(call: ToolCall, assertion: Assertion) -> bool:
    given = arguments(call)
    if assertion.args and not _subset(_same_keys(assertion.args), given):
        return False
    texts = (call.arguments, *strings(given))
    return not assertion.path or any(search(assertion.path, text) is not None for text in texts)


def _same_keys(given: dict[str, object]) -> dict[str, object]:
    return {_SAME_KEY.get(key, key): value for key, value in given.items()} | {
        key: value for key, value in given.items() if key not in _SAME_KEY
    }


def _subset(wanted: object, given: object) -> bool:
    if isinstance(wanted, dict) and isinstance(given, dict):
        return all(key in given and _subset(value, given[key]) for key, value in wanted.items())
    return wanted == given and isinstance(wanted, bool) == isinstance(given, bool)
