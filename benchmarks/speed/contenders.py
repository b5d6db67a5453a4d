"""Each tool, and how it is given the same job: one call a cell, a 1.8 KB skill and one `contains` check."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from dokimi.cli.environments import LOCK

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".nox/bench"
SKILL = (
    "---\nname: facts\ndescription: Facts about our servers.\n---\n" + "The server is called Heron.\n" * 62
)
CONFIG = {
    "plan": {"models": ["gateway/m"], "harness": "prompt", "arms": ["approved", "candidate"]},
    "prices": {"gateway/m": {"input": 0.15, "output": 0.6}},
    "budget": {"pr_max_usd": 100},
}
_INSPECT_TASK = """
from pathlib import Path
from inspect_ai import Task, task
from inspect_ai.dataset import json_dataset
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, system_message

@task
def facts():
    solver = [system_message(Path("SKILL.md").read_text()), generate(cache=CACHE)]
    return Task(dataset=json_dataset("cases.json"), solver=solver, scorer=includes())
"""


@dataclass(frozen=True)
class Job:
    cells: int
    url: str
    concurrency: int | None = 32
    cached: bool = False

    def flag(self, name: str) -> list[str]:
        return [name, str(self.concurrency)] if self.concurrency else []

    @property
    def questions(self) -> list[str]:
        return [f"Question {number}" for number in range(self.cells)]


def write(folder: Path, files: Mapping[str, object]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else yaml.dump(content, Dumper=yaml.CSafeDumper)
        (folder / name).write_text(text)


def git(folder: Path, *args: str) -> None:
    identity = ("-c", "user.name=bench", "-c", "user.email=bench@example.invalid")
    subprocess.run(["git", *identity, *args], cwd=folder, check=True, capture_output=True)


def repository(folder: Path, main: Mapping[str, object], edits: Mapping[str, object]) -> None:
    """A repository as a user has it, on a branch with these edits."""
    doors = {"noxfile.py": "from dokimi.sessions import *", "tasks.py": "from dokimi.sessions.tasks import *"}
    git(folder, "init", "-q", "-b", "main")
    for branch, files in (("main", {".github/dokimi/config.yaml": CONFIG, **doors, **main}), ("edit", edits)):
        git(folder, "checkout", "-q", "-b", branch)
        write(folder, files)
        git(folder, "add", "-A")
        git(folder, "commit", "-q", "-m", "Change")


def suite(questions: Sequence[str], check: str = "contains") -> object:
    tasks = [
        {"id": each, "prompt": each, "assert": [{"type": check, "value": "Heron"}]} for each in questions
    ]
    return {"schema": "suite.v1", "tasks": tasks}


def _dokimi(folder: Path, job: Job) -> list[str]:
    """Half as many tasks, each on two arms; planning, the gate and all reports are in the time."""
    main = {"skills/facts/SKILL.md": SKILL, "skills/facts/evals/evals.yaml": suite(job.questions[::2])}
    repository(folder, main, {"skills/facts/SKILL.md": SKILL + "Be brief.\n"})
    return ["pr-check", "--max-reps", "1", *job.flag("--concurrency")]


def through_nox(arguments: Sequence[str]) -> list[str]:
    return ["-s", arguments[0], "--", *arguments[1:]]


def through_invoke(arguments: Sequence[str]) -> list[str]:
    """invoke takes as a flag what the other doors take as a bare word after the command."""
    command, *rest = arguments
    return [command, *["--target"] * any(not word.startswith("-") for word in rest[:1]), *rest]


def _promptfoo(folder: Path, job: Job) -> list[str]:
    chat = [{"role": "system", "content": SKILL}, {"role": "user", "content": "{{question}}"}]
    check = [{"type": "contains", "value": "Heron"}]
    tests = [{"vars": {"question": each}, "assert": json.loads(json.dumps(check))} for each in job.questions]
    config = {"prompts": ["file://chat.json"], "providers": ["openai:chat:gpt-4o-mini"], "tests": tests}
    write(folder, {"chat.json": json.dumps(chat), "promptfooconfig.yaml": config})
    return ["eval", "-o", "out.json", *([] if job.cached else ["--no-cache"]), *job.flag("-j")]


def _inspect(folder: Path, job: Job) -> list[str]:
    cases = json.dumps([{"input": each, "target": "Heron"} for each in job.questions])
    task = _INSPECT_TASK.replace("CACHE", str(job.cached))
    write(folder, {"SKILL.md": SKILL, "cases.json": cases, "task.py": task})
    model = ["--model", "openai/gpt-4o-mini", "-M", "responses_api=false"]
    return ["eval", "task.py", *model, "--display", "plain", *job.flag("--max-connections")]


def _skill_lens(folder: Path, job: Job) -> list[str]:
    cases = [
        {"name": each, "task": each, "assertions": [{"kind": "contains", "value": "Heron"}]}
        for each in job.questions
    ]
    write(folder, {"skills/facts/SKILL.md": SKILL, "skills/facts/evals/facts.eval.yaml": {"cases": cases}})
    model = ["--runner", "pydantic-ai", "--model", "openai-chat:gpt-4o-mini", "--base-url", job.url]
    return ["run", "skills", *model, "--json-output", "out.json", *job.flag("--concurrency")]


def _floor(folder: Path, job: Job) -> list[str]:
    write(folder, {"SKILL.md": SKILL})
    return [str(Path(__file__).with_name("floor.py")), str(job.cells)]


@dataclass(frozen=True)
class Contender:
    home: str
    """Its installation, under TOOLS."""
    program: str
    prepare: Callable[[Path, Job], list[str]]
    """Writes its files, and gives its arguments."""

    @property
    def path(self) -> Path:
        return TOOLS / self.home / self.program


OURS = {
    "dokimi": Contender("dokimi", "bin/dokimi", _dokimi),
    "through nox": Contender("dokimi", "bin/nox", lambda folder, job: through_nox(_dokimi(folder, job))),
    "through invoke": Contender("dokimi", "bin/invoke", _dokimi),
}
PEERS = {
    "promptfoo": Contender("promptfoo", "node_modules/.bin/promptfoo", _promptfoo),
    "Inspect": Contender("inspect", "bin/inspect", _inspect),
    "skill-lens": Contender("skill-lens", "bin/skill-lens", _skill_lens),
}
FLOOR = {"bare SDK": Contender("dokimi", "bin/python", _floor)}
_PACKAGES = {
    "dokimi": ["--reinstall-package", "dokimi-ci", "--constraints", LOCK.as_uri(), f"{ROOT}[openai]"],
    "dokimi-free": ["--reinstall-package", "dokimi-ci", "--constraints", LOCK.as_uri(), str(ROOT)],
}
_PEER_PACKAGES = {
    "inspect": ["inspect-ai~=0.3.299", "openai"],
    "skill-lens": ["skill-lens[pydantic-ai]~=0.25.0"],
}


def install(peers: bool) -> None:
    """dokimi is installed from a wheel, like the others. promptfoo needs Node 22.22 or newer on the path."""
    for home, packages in (_PACKAGES | _PEER_PACKAGES if peers else _PACKAGES).items():
        uv = [sys.executable, "-m", "uv", "-q"]
        subprocess.run(
            [*uv, "venv", "--allow-existing", "--python", sys.executable, TOOLS / home], check=True
        )
        python = TOOLS / home / "bin/python"
        subprocess.run(
            [*uv, "pip", "install", "--compile-bytecode", "--python", python, *packages], check=True
        )
    if peers and shutil.which("npm") and not PEERS["promptfoo"].path.exists():
        write(TOOLS / "promptfoo", {"package.json": "{}"})
        subprocess.run(
            ["npm", "install", "--no-audit", "promptfoo@0.126"], cwd=TOOLS / "promptfoo", check=True
        )
