"""The rows that no peer has: each verb through each front door, at the usual size and at ten times that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.speed.bench import ANSWER, Script, bench
from benchmarks.speed.contenders import OURS, SKILL, git, repository, suite, through_nox, write
from tests.support.judge import is_judging, rule
from tests.support.model_server import Answer, Call

_FACTS = "skills/facts/SKILL.md"


def _catalog(skills: int, merges: int = 0) -> Callable[[Path], None]:
    def skill(number: int, note: str = "") -> dict[str, object]:
        header = f"---\nname: s{number}\ndescription: Handles topic{number} and area{number % 37}.\n---\n"
        return {f"skills/s{number}/SKILL.md": header + SKILL.split("---\n")[2] + note}

    def make(folder: Path) -> None:
        main: dict[str, object] = {}
        for number in range(skills):
            main |= skill(number) | {f"skills/s{number}/evals/evals.yaml": suite(["A", "B", "C", "D"])}
        repository(folder, main, skill(1, "Be brief.") | skill(2, "Be brief."))
        for number in range(merges):
            git(folder, "checkout", "-q", "main")
            write(folder, skill(number % skills, f"Note {number}."))
            git(folder, "commit", "-q", "-a", "-m", "Edit")

    return make


def _one_skill(tasks: int, check: str = "contains") -> Callable[[Path], None]:
    evals = {"skills/facts/evals/evals.yaml": suite([f"Question {n}" for n in range(tasks)], check)}
    return lambda folder: repository(folder, {_FACTS: SKILL, **evals}, {_FACTS: SKILL + "Be brief.\n"})


def _model(call: Call) -> Answer:
    if is_judging(call):
        return Answer(rule(call, lambda criterion, answer: True))
    steps = [("load_skill", {"name": "facts"}), ("bash", {"command": "echo done > notes.txt"})]
    return (
        Answer(calls=[steps[len(call.results)]]) if call.tools and len(call.results) < 2 else Answer(ANSWER)
    )


@dataclass(frozen=True)
class Case:
    title: str
    make: Callable[[Path], None]
    arguments: Sequence[str]
    before: Sequence[str] = ()
    """A command that leaves what the timed one reads."""
    script: Script = _model

    def seconds(self, door: str) -> float:
        arguments = through_nox(self.arguments) if door == "through nox" else self.arguments
        with bench(self.script) as at:
            self.make(at.folder)
            if self.before:
                at.time([OURS["dokimi"].path, *self.before])
            timings = [at.time([OURS[door].path, *arguments]) for _ in range(3)]
            if any(timing.code != 0 for timing in timings):
                raise RuntimeError(f"{self.title}: {at.log}")
        return median(timing.seconds for timing in timings)


_CHECK = ("pr-check", "--mode", "check")
_RUN = ("pr-check", "--fresh", "--reps", "2")
_AGENT = (*_RUN, "--harness", "builtin")
CASES = {
    "check": Case("Free check, 2 of 400 skills changed", _catalog(400), _CHECK),
    "check-large": Case("Free check, 2 of 4,000", _catalog(4000), _CHECK),
    "pr-check": Case("`pr-check`, 4 tasks", _one_skill(4), ("pr-check", "--fresh")),
    "judged": Case("100 judged cells", _one_skill(25, "llm-rubric"), _RUN),
    "judged-large": Case("1,000 judged cells", _one_skill(250, "llm-rubric"), _RUN),
    "agent": Case("100 agent cells: three calls and a sandboxed command each", _one_skill(25), _AGENT),
    "agent-large": Case("1,000 such cells", _one_skill(250), _AGENT),
    "gate": Case("`gate` on 10,000 cells", _one_skill(2500), ("gate",), _RUN),
    "report": Case("`report` on 10,000 cells", _one_skill(2500), ("report",), _RUN),
    "validate": Case("`validate`, 400 skills", _catalog(400), ("validate",)),
    "validate-large": Case("`validate`, 4,000 skills", _catalog(4000), ("validate",)),
    "assess": Case("`assess`, 400 skills", _catalog(400), ("assess",)),
    "assess-large": Case("`assess`, 4,000 skills", _catalog(4000), ("assess",)),
    "merges": Case("`assess --history 25`, 400 skills", _catalog(400, 25), ("assess", "--history", "25")),
    "merges-large": Case("`assess --history 250`", _catalog(400, 250), ("assess", "--history", "250")),
}
