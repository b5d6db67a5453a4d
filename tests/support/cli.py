"""Runs the real commands, as a user would, in a clean environment."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.support.repo import GIT_ENV, skill_md

ROOT = Path(__file__).resolve().parents[2]
_KEPT = re.compile(r"PATH|HOME|TMPDIR|XDG_\w+|(UV|PIP|HF|SSL)_\w+|\w+_CA_BUNDLE|DOKIMI_(TEST|ENV)_\w+")
DOORS = {
    "dokimi": lambda command: [sys.executable, "-P", "-m", "dokimi", command],
    "nox": lambda command: [
        sys.executable,
        "-P",
        "-m",
        "nox",
        "-f",
        ROOT / "noxfile.py",
        "-s",
        command,
        "--",
    ],
    "invoke": lambda command: [sys.executable, "-P", "-m", "invoke", "--search-root", ROOT, command],
}

FACTS = {"staging": "Heron", "billing": "Walnut", "robot": "Pepper", "release": "Maple"}
CONFIG = {
    "plan": {"models": ["gateway/test"], "harness": "prompt"},
    "prices": {"gateway/test": {"input": 1, "output": 5}},
    "budget": {"pr_max_usd": 5},
}
CONFIG_PATH = ".github/dokimi/config.yaml"


def config(**sections):
    """The usual config, with these keys added to its sections."""
    merged = {
        name: {**CONFIG.get(name, {}), **value} if isinstance(value, dict) else value
        for name, value in sections.items()
    }
    return {CONFIG_PATH: yaml.safe_dump({**CONFIG, **merged})}


def skill(name="facts", facts=FACTS, note="", **header):
    body = "".join(f"The {thing} is called {word}.\n" for thing, word in facts.items()) + note
    return {f"skills/{name}/SKILL.md": skill_md(name, body, **header)}


def suite(name="facts", facts=FACTS, more=(), **keys):
    tasks = [
        {"id": thing, "prompt": f"Name the {thing}.", "assert": [{"type": "contains", "value": word}], **keys}
        for thing, word in facts.items()
    ]
    text = yaml.safe_dump({"schema": "suite.v1", "tasks": [*tasks, *more]})
    return {f"skills/{name}/evals/evals.yaml": text}


def recite(call):
    """A model that knows only what it has been shown."""
    asked = re.search(r"Name the (\w+)\.", call.prompt)
    known = asked and re.search(rf"The {asked[1]} is called (\w+)", call.text)
    return f"It is {known[1]}." if known else "I do not know."


@dataclass
class Ran:
    code: int
    stdout: str
    stderr: str
    out: Path

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def subjects(self):
        return {subject["id"]: subject for subject in self.json["subjects"]}

    @property
    def summary(self):
        return (self.out / "summary.md").read_text()

    def file(self, name):
        return json.loads((self.out / f"{name}.json").read_text())

    def expect(self, code, verdict=None):
        assert self.code == code, self.stdout + self.stderr
        assert verdict is None or self.json["verdict"] == verdict, self.stdout
        return self


class Cli:
    """`cli("pr-check", "--plan", "full")` adds --json, unless told otherwise."""

    def __init__(self, folder, cache, env=None):
        self.folder = Path(folder)
        self.env = {name: value for name, value in os.environ.items() if _KEPT.fullmatch(name)}
        self.env |= (
            GIT_ENV | {"DOKIMI_CACHE_DIR": str(cache), "AWS_EC2_METADATA_DISABLED": "true"} | (env or {})
        )

    def start(self, command, *args, door="dokimi", json=True, env=None, **popen):
        argv = [*DOORS[door](command), *map(str, args), *(["--json"] if json else [])]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            argv, cwd=self.folder, env=self.env | (env or {}), text=True, **pipes, **popen
        )

    def __call__(self, command, *args, **how):
        with self.start(command, *args, **how) as process:
            try:
                stdout, stderr = process.communicate(timeout=400)
            finally:
                process.kill()
        out = Path(args[args.index("--out-dir") + 1]) if "--out-dir" in args else ".dokimi/out"
        return Ran(process.returncode, stdout, stderr, self.folder / out)
