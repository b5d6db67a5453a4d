"""Plays the judge in a scripted server: `rule(call, decide) if is_judging(call) else ...`."""

import json
import re

from dokimi.graders.judge import SYSTEM


def is_judging(call):
    return SYSTEM.splitlines()[0] in call.system


def section(call, name):
    """The text of one fenced section of the request, or "" if it is absent."""
    sections = re.finditer(r'<(data-\w+) name="(\w+)">\n(.*?)\n</\1>', _question(call), re.DOTALL)
    return next((found[3] for found in sections if found[2] == name), "")


def criteria(call):
    listed = _question(call).rpartition("\nCriteria:\n")[2]
    return [json.loads(text) for text in re.findall(r'^\d+\. (".*")$', listed, re.MULTILINE)]


def rule(call, decide):
    """The judge's JSON reply, in which `decide(criterion, answer)` rules on each criterion."""
    answer = section(call, "answer")
    rulings = [
        {"criterion": number, "evidence": f"It says: {answer[:80]}", "passed": bool(decide(text, answer))}
        for number, text in enumerate(criteria(call), 1)
    ]
    return json.dumps({"rulings": rulings})


def _question(call):
    return call.prompt
