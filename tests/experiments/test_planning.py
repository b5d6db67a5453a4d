"""From experiment.yaml to cells, hashes and shards."""

import json
import shutil

import jsonschema
import pytest
import yaml

from dokimi.experiments.cells import Cells
from dokimi.experiments.folder import Folder
from tests.experiments.lab import JUDGE, PATH, TASKS, experiment
from tests.support.cli import ROOT, config, skill, suite

DIGEST = "sha256:" + "a" * 64


@pytest.fixture
def cells(call):
    def plan(*flags):
        return Cells(Folder(call("plan", PATH, *flags).expect(0).out).plan())

    return plan


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (
            "repetitions",
            "repetitons",
            "matrix.repetitons: unknown key `repetitons`. Did you mean `repetitions`?",
        ),
        ("rubric:", "rubrik:", "Did you mean `rubric`?"),
        ("facts.md", "fact.md", "fact.md does not exist in experiments/facts"),
        ("repetitions: 2", "harness: promt", "Did you mean `prompt`?"),
        ("repetitions: 2", "thinking: hihg", "hihg"),
        ("repetitions: 2", "effort: [low, low]", "`low` is there twice"),
        ("repetitions: 2", "repetitions: 0", "matrix.repetitions"),
        ("  model: gateway/test\n  guidance", "  model: nowhere/x\n  guidance", "no provider 'nowhere'"),
        ("question:", "independent_variables: [model]\nquestion:", "fewer than two levels of `model`"),
        ("question:", "container: {image: x, digest: latest}\nquestion:", "container.digest"),
        ("question:", f"container: {{image: x, digest: '{DIGEST}'}}\nquestion:", "nothing in a container"),
        ("id: facts", "id: ../facts", "id"),
    ],
)
def test_a_mistake_names_its_file_and_line(lab, repo, call, old, new, said):
    text = experiment()[PATH].replace(old, new, 1)
    lab({PATH: text})
    line = text[: text.index(new)].count("\n") + 1
    message = call("validate", PATH).expect(2).json["error"]["message"]
    assert message.startswith(f"{PATH}:{line}: ") and said in message


def test_what_cannot_be_planned_is_refused(lab, call):
    lab(matrix={"repetitions": 10_000, "effort": ["low", "high"]})
    assert "the limit is 100,000" in call("plan", PATH).expect(2).json["error"]["message"]
    lab(matrix={"model": "gateway/unpriced"})
    assert call("plan", PATH).expect(2).json["error"]["code"] == "unknown_price"
    assert call("plan", PATH, "--model", "opus").expect(2).json["error"]["field"] == "--model"
    assert PATH in call("plan", "other/experiment.yaml").expect(2).json["error"]["message"]


def test_ids_are_readable_and_pairs_differ_in_one_variable(lab, cells):
    tasks = [TASKS[0] | {"id": name} for name in ("Größe 1", "größe/1", "x" * 300)]
    lab(matrix={"thinking": ["default", "high"], "repetitions": 1}, tasks=[TASKS[0], *tasks])
    planned = cells()
    assert [cell.id for cell in planned.agents[:2]] == [
        "staging--test--default--none--r1",
        "staging--test--default--facts--r1",
    ]
    assert planned.agents[2].variant.model.id == "gateway/test@high"
    ids = [cell.id for cell in (*planned.agents, *planned.judged)]
    assert len(set(ids)) == len(ids) == 4 * (4 + 4 * 2) and max(map(len, ids)) < 100
    for pair in planned.pairs():
        a, b = pair.a.variant.levels, pair.b.variant.levels
        assert [name for name in a if a[name] != b[name]] == [pair.variable]
    lab(matrix={"thinking": ["default", "high"]}, independent_variables=["thinking"])
    assert {pair.variable for pair in cells().pairs()} == {"effort"}


def test_spec_hash_follows_what_determines_the_cell(lab, repo, cells):
    task = TASKS[0] | {"files": ["input.txt"], "hidden": ["check.sh"]}
    base = {"matrix": {"harness": "builtin", "repetitions": 1}, "tasks": [task, TASKS[1]], "judges": []}
    inputs = {"experiments/facts/input.txt": "one", "experiments/facts/check.sh": "true"}

    def hashes(files=(), **keys):
        lab(inputs | dict(files), **base | keys)
        return {cell.id: cell.spec_hash for cell in cells().agents}

    before = hashes()

    def changed(files=(), **keys):
        after = hashes(files, **keys)
        return [name.replace("--test--builtin", "") for name in before if after[name] != before[name]]

    staging = ["staging--none--r1", "staging--facts--r1"]
    assert changed({"README.md": "Hello"}, question="Why?", limits={"max_usd": 1}, judges=[JUDGE]) == []
    assert changed({"experiments/facts/input.txt": "two"}) == staging
    assert changed({"experiments/facts/check.sh": "false"}) == staging
    assert changed({"experiments/facts/facts.md": "None."}) == ["staging--facts--r1", "billing--facts--r1"]
    assert len(changed(container={"image": "x", "digest": DIGEST})) == 4
    assert len(changed(limits={"timeout": 5})) == 4


def test_tasks_come_from_other_formats_and_a_skill_is_guidance(lab, call, cells):
    evals = {
        "skill_name": "other",
        "evals": [{"id": 7, "prompt": "Sum up.", "expected_output": "A summary."}],
    }
    files = skill() | suite() | {"data/evals.json": json.dumps(evals)}
    guidance = {"none": None, "skill": "skills/facts"}
    lab(files, tasks=[], suite=["skills/facts", "data/evals.json"], matrix={"guidance": guidance})
    assert {cell.task.slug for cell in cells().agents} == {"staging", "billing", "robot", "release", "7"}
    arms = call("plan", PATH).file("plan")["arms"].values()
    assert [list(arm.get("library", ())) for arm in arms] == [[], ["skills/facts/SKILL.md"]]


def test_a_task_that_one_variant_cannot_run_is_left_out_only_on_request(lab, call, cells):
    lab(tasks=[*TASKS, {"id": "shell", "prompt": "Go.", "assert": [{"type": "exec", "value": "true"}]}])
    assert "task shell cannot be run" in call("plan", PATH).expect(2).json["error"]["message"]
    assert len(cells("--allow-unsupported").agents) == 8


def test_many_cells_are_packed_evenly_and_share_the_cap(lab, call):
    lab(config(budget={"pr_max_usd": 100}), matrix={"repetitions": 150}, limits={"max_usd": 90})
    stages = [
        json.loads(call("matrix", "--github-json", PATH, "--stage", stage, json=False).expect(0).stdout)
        for stage in ("run", "judge")
    ]
    for jobs in (stage["include"] for stage in stages):
        assert len(jobs) == 256 and {job["size"] for job in jobs} == {2, 3}
    assert 89.99 < sum(job["max_usd"] for stage in stages for job in stage["include"]) <= 90
    matrix = call("matrix").file("matrix")
    members = [cell for shard in matrix["run"] + matrix["judge"] for cell in shard["members"]]
    assert len(members) == len(set(members)) == 1200

    ran = call("matrix", "--github-json", PATH, "--max-usd", "5", json=False)
    assert 1 < len(json.loads(ran.stdout)["include"]) < 100 and "could not reserve a call" in ran.stderr


def test_the_example_fits_the_schema_and_gives_a_job_for_each_cell(repo, call):
    shutil.copytree(ROOT / "examples/experiment", repo.path, dirs_exist_ok=True)
    schema = json.loads((ROOT / "schemas/experiment.v1.json").read_text())
    jsonschema.validate(yaml.safe_load((repo.path / "experiment.yaml").read_text()), schema)
    jobs = json.loads(call("matrix", "--github-json", "experiment.yaml", json=False).stdout)["include"]
    assert len(jobs) == 12 and jobs[0]["name"] == "staging--local--none--r1"
