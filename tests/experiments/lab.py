"""A small experiment, and a model that answers it and judges it."""

import json
import re
import shutil

import yaml

from dokimi.experiments.judging import SYSTEM
from tests.support.cli import FACTS, recite
from tests.support.judge import section

PATH = "experiments/facts/experiment.yaml"
KNOWN = dict(list(FACTS.items())[:2])
TASKS = [
    {"id": thing, "prompt": f"Name the {thing}.", "assert": [{"type": "contains", "value": word}]}
    for thing, word in KNOWN.items()
]
JUDGE = {"id": "fair", "model": "gateway/test", "rubric": "The better answer gives a name."}
MATRIX = {"model": "gateway/test", "guidance": {"none": None, "facts": "facts.md"}, "repetitions": 2}


def experiment(matrix=(), **keys):
    """Eight agents' cells and, with the one judge, eight rulings."""
    document = {"id": "facts", "question": "Do facts help?", "matrix": MATRIX | dict(matrix), "tasks": TASKS}
    return {
        PATH: yaml.safe_dump(document | {"judges": [JUDGE]} | keys, sort_keys=False),
        "experiments/facts/facts.md": "".join(
            f"The {key} is called {word}.\n" for key, word in KNOWN.items()
        ),
    }


def is_comparing(call):
    return SYSTEM.splitlines()[0] in call.system


def play(call):
    """The judge prefers an answer with a name in it, unless its rubric tells it to take the first."""
    if not is_comparing(call):
        return recite(call)
    a, b = (bool(re.match(r"It is \w+", section(call, f"answer_{letter}"))) for letter in "AB")
    winner = "A" if "Take the first" in call.prompt or a > b else "B" if b > a else "tie"
    return json.dumps({"reason": "I looked.", "winner": winner})


def files_of(folder):
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def download(target, source, *globs):
    """As an artifact is downloaded: no hidden files, and over whatever is there."""
    for path in (path for glob in globs for path in source.glob(glob)):
        place = target / path.relative_to(source)
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.copytree(path, place, dirs_exist_ok=True) if path.is_dir() else shutil.copy(path, place)
