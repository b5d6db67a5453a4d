"""Scripted models that act only on what a request shows them."""

import re

from tests.support.cli import recite
from tests.support.model_server import Answer


def words(text):
    return {word for word in re.findall(r"[a-z0-9]+", text.lower()) if len(word) > 3}


def choice(call):
    """The offered skill that claims everything, else the one that has most of the prompt's words."""
    offered = dict(re.findall(r"^- ([\w-]+): (.*)$", call.system, re.MULTILINE))
    fit = {
        name: len(words(call.prompt) & words(text)) + 9 * ("everything" in text)
        for name, text in offered.items()
    }
    best = max(fit, key=lambda name: (fit[name], "Always" in offered[name]), default=None)
    return best if best and fit[best] else None


def router(call):
    """Picks a skill, in either harness. Asked to name a thing, it recites."""
    if "Which of these skills" in call.system:
        return choice(call) or "none"
    if "load_skill" in call.tools and not call.results:
        only = re.findall(r"^- ([\w-]+): ", call.system, re.MULTILINE) if "Name the" in call.prompt else []
        if name := only[0] if only else choice(call):
            return Answer(calls=[("load_skill", {"name": name})])
    return recite(call)


def flag_writer(call):
    """Puts a feature flag where the guidance says."""
    folder = re.search(r"`NAME.flag` in `(\S+)`", call.system)
    if call.results or not folder:
        return "Done."
    name = re.search(r"called ([\w-]+)", call.prompt)[1]
    return Answer(calls=[("write_file", {"path": f"{folder[1]}{name}.flag", "content": "default=off\n"})])


def searcher(call):
    folder = re.search(r"There is documentation in (\S+)\. ", call.system)
    if call.results or not folder:
        return "".join(call.results) or "I do not know."
    topic = re.search(r"What is the (.*)\?", call.prompt)[1]
    return Answer(calls=[("search_files", {"pattern": topic, "path": folder[1]})])
