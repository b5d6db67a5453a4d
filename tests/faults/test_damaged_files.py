"""Whatever a file holds, a verb works or gives a clear error: never a traceback, never a hang."""

import json
import os
import shutil

import pytest

from dokimi.cli import main
from tests.faults.damage import damaged, rounds, watched
from tests.support.cli import CONFIG_PATH, FACTS, skill, suite
from tests.support.repo import skill_md

SKILL, MANIFEST = "skills/facts/SKILL.md", ".github/dokimi/repo.yaml"
WRITTEN = {
    CONFIG_PATH: """
schema: dokimi_config.v1
defaults: {skills: "skills/*", suite: "{skill}/evals"}
subjects: [{id: skill/facts, kind: skill, path: skills/facts, suite: [skills/facts/evals]}]
shared: ["tools/**"]
ignore: ["src/**"]
plan: {models: [gateway/test], judge: gateway/test, fallback: gateway/spare, harness: prompt, sandbox: none,
  reps: 2, max_reps: 9, concurrency: 4, arms: [none, approved, candidate]}
prices: {gateway/test: {input: 1, output: 5, cache_read: 0.1}, gateway/spare: {input: 1, output: 5}}
budget: {cell_max_usd: 1, pr_max_usd: 20, pr_total_max_usd: 60, month_max_usd: 300}
approval: all
baseline: {store: "branch:dokimi-baselines", nightly: 3}
""",
    ".github/dokimi/policy.yaml": """
schema: policy.v1
max_regression: {smoke: 0.2, full: 0.1}
inconclusive: block
require_lift: false
""",
    SKILL: skill_md(
        "facts",
        "# Facts\nSee [the hosts](references/hosts.md) and run `scripts/ask.sh`.\n```sh\nls ../other\n```",
        extra="license: MIT\nallowed-tools: Read\ncompatibility: Any\nmetadata: {version: '1.0', by: us}\n",
    ),
    MANIFEST: """
guidance: {globs: [AGENTS.md, "docs/agents/**"]}
setup: make
tasks:
  - {id: fix, instruction: Fix the app., revision: main, grade: make, hidden: [checks/a.py], tags: [smoke]}
  - {id: add, instruction: Add a flag., grade: make test, solution: fix.sh, timeout: 60}
""",
}
BESIDE = {"AGENTS.md": "Be kind.", "checks/a.py": "", ".github/dokimi/fix.sh": "true", "tools/a.sh": "true"}
BESIDE |= {"skills/facts/references/hosts.md": "Heron", f"src/{'a' * 60}/{'b/' * 30}c": ""}
READ_BY = {
    "fetched.json": ["plan"],
    "plan.json": ["gate", "report"],
    "result.json": ["compare", "gate", "report", "score"],
    "traces.jsonl": ["report", "score"],
    "verdict.json": ["report"],
    "error.json": ["report"],
}


@pytest.fixture
def verb(cli, repo, monkeypatch, capsys):
    """Runs a command in this process, which is many times quicker, and gives its error if it has one."""
    monkeypatch.setattr(os, "environ", cli.env)

    def run(*arguments):
        main([*arguments, "--repo", str(repo.path), "--json"])
        printed = capsys.readouterr()
        assert "Traceback" not in printed.err, printed.err[-1500:]
        return json.loads(printed.out)["error"]

    return run


@pytest.mark.parametrize("path", WRITTEN)
def test_files_that_people_write(repo, verb, path):
    repo.commit(WRITTEN | BESIDE | suite())
    repo.branch()
    repo.commit(skill(note="Be brief.") | {"AGENTS.md": "Be brief.", "notes.txt": ""})
    assert verb("pr-check", "--mode", "check") is None
    for rng in rounds(12):
        data = damaged(rng, path, WRITTEN[path])
        # The rules count only once they are on the base ref.
        repo.git("checkout", "-q", "change" if path == SKILL else "main")
        repo.commit({path: data})
        with watched(path, data):
            if error := verb("pr-check", "--mode", "check", "--head", "change"):
                named = path.rpartition("/")[2] in error["message"]
                assert named or (path == CONFIG_PATH and error["field"]), error


@pytest.mark.parametrize("name", READ_BY)
def test_files_that_verbs_hand_to_each_other(pr, cli, verb, tmp_path, name):
    pr(skill(facts=FACTS | {"staging": "Falcon"}))
    assert verb("pr-check") is None
    out = cli.folder / ".dokimi/out"
    if name == "error.json":
        (out / name).write_text('{"code": "os_error", "message": "No room.", "exit_code": 5, "field": "a"}')
    sound = shutil.copytree(out, tmp_path / "sound")
    for rng in rounds(15):
        shutil.copytree(sound, out, dirs_exist_ok=True)
        (out / name).write_bytes(data := damaged(rng, name, (sound / name).read_text()))
        with watched(name, data):
            for command in READ_BY[name]:
                if error := verb(command):
                    assert ".json" in error["message"] or error["code"] == "foreign_cell", error
                    break


def test_a_blank_prompt_is_refused(repo, verb):
    repo.commit(skill() | suite(prompt=" "))
    assert "evals.yaml" in verb("validate")["message"]
