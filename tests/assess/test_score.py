"""`score`, through the real command. Harbor tasks are scored in tests/subjects."""

import json

import pytest

from tests.support.cli import FACTS, recite, skill, suite
from tests.support.judge import is_judging, rule

CHECKS = [
    {"type": "contains", "value": "Heron", "weight": 3},
    {"type": "llm-rubric", "value": "Is polite."},
    {"type": "not-llm-rubric", "value": "Is rude."},
]


@pytest.fixture
def ran(pr, cli, model):
    judged = {"id": "judged", "prompt": "Name the staging.", "assert": CHECKS}
    pr(skill(note="Be brief."), base=suite(facts={"robot": FACTS["robot"]}, more=[judged]))
    model.script = lambda call: rule(call, lambda *_: False) if is_judging(call) else recite(call)
    ran = cli("pr-check").expect(0, "pass")
    model.die()
    return ran


def files(ran):
    return {path.name: path.read_bytes() for path in ran.out.iterdir() if path.is_file()}


def edit_traces(ran, edit):
    path = ran.out / "traces.jsonl"
    path.write_text(
        "".join(json.dumps(edit(json.loads(line))) + "\n" for line in path.read_text().splitlines())
    )


def scores(ran, task):
    return {
        cell["score"]
        for cell in ran.file("result")["cells"]
        if cell["task"] == task and cell["arm"] != "none"
    }


def test_exact_checks_run_again_and_rulings_stand(ran, cli):
    before = files(ran)
    again = cli("score").expect(0)
    assert again.subjects["skill/facts"]["reason"] == "0 scores moved." and again.json["cost"]["usd"] == 0
    assert files(ran) == before and scores(ran, "judged") == {0.8}

    edit_traces(ran, lambda trace: trace | {"output": trace["output"] | {"text": "Pepper"}})
    assert "task judged, candidate, repetition 1: 80% to 20%" in cli("score", json=False).expect(0).stdout
    assert (scores(ran, "judged"), scores(ran, "robot")) == ({0.2}, {1})
    outdated = {"comparison.json", "verdict.json", "summary.md", "junit.xml", "report.html"}
    assert files(ran).keys() == before.keys() - outdated
    graded = {t["id"]: t["grade"]["score"] for t in map(json.loads, files(ran)["traces.jsonl"].splitlines())}
    assert graded == {cell["trace"]: cell["score"] for cell in ran.file("result")["cells"]}


def test_ungraded_outputs_get_a_score_unless_they_need_a_judge(ran, cli):
    result = ran.file("result")
    lost = {"score": None, "error": {"code": "lost", "message": "Lost."}}
    (ran.out / "result.json").write_text(json.dumps(result | {"cells": [c | lost for c in result["cells"]]}))
    edit_traces(ran, lambda trace: trace | {"grade": None})
    cli("score").expect(0)
    assert (scores(ran, "judged"), scores(ran, "robot")) == ({None}, {1})
    assert {cell["task"] for cell in ran.file("result")["cells"] if "error" in cell} == {"judged"}


def test_damaged_or_missing_traces_are_refused_and_nothing_is_rewritten(ran, cli):
    traces = ran.out / "traces.jsonl"
    traces.write_bytes(traces.read_bytes()[:-20])
    before = files(ran)
    assert "traces.jsonl is damaged" in cli("score").expect(2).json["error"]["message"]
    assert files(ran) == before
    traces.unlink()
    assert cli("score").expect(2).json["error"]["code"] == "missing_file"
