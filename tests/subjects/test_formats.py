"""Suites written for other tools reach a verdict as they are."""

import json
import re
import shutil

import pytest

from tests.subjects.agents import router
from tests.support.cli import FACTS, config, recite, skill
from tests.support.corpus import CORPUS, ROWS, needs_corpus
from tests.support.judge import is_judging, rule
from tests.support.model_server import Answer

ASK = "Name the staging."
SAMPLES = {
    "evals.json": {"evals.json": json.dumps({"evals": [{"prompt": ASK, "assertions": ["Says Heron"]}]})},
    "evals.json, a reference alone": {"evals.json": json.dumps([{"question": ASK, "ground_truth": "Heron"}])},
    "claude-plugin": {
        "name/prompt.md": ASK,
        "name/graders/a.md": "---\ntype: regex\n---\nHeron\n",
        "name/graders/b.md": "---\ntype: llm\n---\nSays Heron\n",
    },
    "vally": {
        "eval.yaml": f"stimuli:\n- name: a\n  prompt: {ASK}\n"
        "  graders: [{type: output-contains, config: {substring: Heron}}]"
    },
    "dotnet": {
        "eval.yaml": f"scenarios:\n- name: a\n  prompt: {ASK}\n  rubric: [Says Heron]\n"
        "  assertions: [{type: output_contains, value: Heron}]"
    },
    "waza": {
        "eval.yaml": "skill: facts\ntasks: [tasks/*.yaml]",
        "tasks/a.yaml": f"id: a\ninputs: {{prompt: {ASK}}}\nexpected: {{output_contains: [Heron]}}",
    },
    "skill-up": {
        "eval.yaml": "schema_version: v1alpha1\ncases: {files: [evals/cases/a.yaml]}",
        "cases/a.yaml": f"input: {{prompt: {ASK}}}\nexpect: {{must_contain: [Heron]}}",
    },
    "promptfoo": {
        "promptfooconfig.yaml": "prompts: ['{{question}}']\n"
        f"tests: [{{vars: {{question: {ASK}}}, assert: [{{type: contains, value: Heron}}]}}]"
    },
}


def only(files):
    return {f"skills/facts/evals/{name}": text for name, text in {"evals.yaml": None, **files}.items()}


@pytest.mark.parametrize("name", SAMPLES)
def test_harmless_edit_passes_and_a_broken_fact_fails(pr, repo, cli, model, name):
    pr(skill(note="Be brief."), base=only(SAMPLES[name]))
    model.script = lambda c: rule(c, lambda _, answer: "Heron" in answer) if is_judging(c) else recite(c)
    cli("pr-check").expect(0, "pass")
    repo.write(skill(facts=FACTS | {"staging": "Falcon"}))
    cli("pr-check").expect(1, "fail")


def test_trigger_set_fails_a_description_that_lost_its_words(pr, cli, model):
    queries = [
        {"query": "Tell me the facts", "should_trigger": True},
        {"query": "Bake", "should_trigger": False},
    ]
    pr(skill(description="Knows names."), base=only({"eval_queries.json": json.dumps(queries)}))
    model.script = router
    assert cli("pr-check").expect(1, "fail").subjects["skill/facts"]["trigger_queries"] == 2


def copy(repo, name):
    shutil.copytree(CORPUS / name.replace("/", "__"), repo.path, dirs_exist_ok=True)
    repo.git("add", "--force", ".")


# Where the count differs from the source's: by how much, and why.
DIFFERENCES = {
    "KaiserWhoLearns/skillsbench": -6,  # Its only skills are in the tasks' environments.
    "NVIDIA/skills": -7,  # Two files in a dialect of its own, each named in a finding.
    "dotnet/skills": -2,  # The suite of a fixture.
    "langchain-ai/skills-benchmarks": -2,  # No skills, and not Harbor's task.toml.
    "melanie531/sample-agent-skill-eval": -14,  # The suites of two fixtures.
}
# The queries that are asked beside a task of the same prompt.
DOUBLED = {"Azure/AKS-Skills": 3, "NVIDIA/skills": 14}


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["repo"])
def test_public_repository_validates_with_its_task_count(repo, cli, row):
    name = row["repo"]
    copy(repo, name)
    found = sum(
        each["tasks"] + each["trigger_queries"] for each in cli("validate").expect(0).subjects.values()
    )
    assert found - DOUBLED.get(name, 0) == int(row["number_of_tasks"]) + DIFFERENCES.get(name, 0)


@needs_corpus
@pytest.mark.parametrize(
    ("name", "folder"),
    [
        ("coreyhaines31/marketingskills", "skills/paywalls"),
        ("Azure/AKS-Skills", "skills/aks-gpu-inference"),
        ("Azure/AKS-Skills", "skills/aks-troubleshooting"),
        ("dotnet/skills", "plugins/dotnet/skills/csharp-scripts"),
        ("iwasa-kosui/kamae-ts", "skills/kamae"),
        ("Zi-Yi-Ming/cnb-npc-skill", "."),
    ],
    ids=["evals.json", "promptfoo", "vally", "dotnet", "waza", "skill-up"],
)
def test_public_suite_fails_an_edit_that_silences_the_agent(repo, cli, model, name, folder):
    copy(repo, name)
    repo.commit(config(plan={"harness": "builtin"}))
    repo.branch()
    path = repo.path / folder / "SKILL.md"
    text = path.read_text()
    path.write_text(f"{text}\nPLANTED\n")

    def script(call):
        """It answers with the skill's own text, and the judge passes any long answer."""
        if is_judging(call):
            return rule(call, lambda _, answer: len(answer) > 100)
        if "load_skill" in call.tools and not call.results:
            return Answer(calls=[("load_skill", {"name": re.search(r"^- (\S+): ", call.system, re.M)[1]})])
        return "" if "PLANTED" in call.text else "".join(call.results) or "No idea."

    model.script = script
    ran = cli("pr-check", "--allow-unsupported").expect(1, "fail")
    assert ran.json["subjects"][0]["path"] == folder


@needs_corpus
def test_public_trigger_set_fails_an_emptied_description(repo, cli, model):
    copy(repo, "melanie531/sample-agent-skill-eval")
    repo.commit(config())
    repo.branch()
    repo.write({"examples/data-analysis/SKILL.md": "---\nname: data-analysis\ndescription: Helps.\n---\nGo."})
    model.script = router
    subject = cli("pr-check", "--allow-unsupported").expect(1, "fail").subjects["skill/data-analysis"]
    assert "recall" in subject["reason"]
