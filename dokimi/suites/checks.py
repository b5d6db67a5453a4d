"""Checks that several formats have, as our own assertions."""

import re
import shlex

from dokimi.records.tasks import Assertion

ANSWERED = Assertion("length", min=1)
"""What other tools call completing, or exiting with 0."""


def any_of(patterns: list[str]) -> str:
    return patterns[0] if len(patterns) == 1 else "|".join(map(grouped, patterns))


def grouped(pattern: str) -> str:
    """A pattern as one group, so that its leading flags apply to it alone."""
    flags = re.match(r"\(\?([ims]+)\)", pattern)
    return f"(?{flags[1]}:{pattern[flags.end() :]})" if flags else f"(?:{pattern})"


def file_has(path: str, text: str, negate: bool = False) -> Assertion:
    return Assertion("file-matches", re.escape(text), negate=negate, path=path)


def most_calls(count: float) -> Assertion:
    return Assertion("tool-call", "*", max=count)


def command(line: str, code: float | None, prints: list[str], seconds: float | None) -> Assertion:
    """A command that exits with `code`, if one is given. `prints` are grep's arguments for its output."""
    if not line.strip() or (code == 0 and not prints):
        return Assertion("exec", line, max=seconds)
    tests = [] if code is None else [f'[ "$code" -eq {code:.0f} ]']
    tests += [f'printf %s "$out" | grep -q {arguments}' for arguments in prints]
    script = f"out=$(sh -c {shlex.quote(line)}); code=$?; {' && '.join(tests) or '[ $code -lt 126 ]'}"
    return Assertion("exec", script, max=seconds)


def printed(text: str, any_case: bool = False) -> str:
    return f"-F{'i' * any_case} -e {shlex.quote(text)}"
