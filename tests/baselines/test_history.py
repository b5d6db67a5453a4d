"""What `history` shows, and the decline that it finds."""

import random
import re
from itertools import pairwise

import pytest

from dokimi.baselines.history import decline_of
from dokimi.records.history import Point
from tests.baselines.project import LENIENT, on_model, skills
from tests.support.cli import FACTS, skill, suite


def points(scores, changed=("skill",), noise=0.01):
    steps = [None, *(now - before for before, now in pairwise(scores))]
    return [
        Point(f"run{at}", at, "c" * 40, "model", score, 10, 50, 0.01, None, list(changed), step, noise)
        for at, (score, step) in enumerate(zip(scores, steps, strict=True))
    ]


def test_small_merges_that_each_pass_add_up_to_a_decline(project, cli, model):
    """Each task has 25 checks, and each merge drops the word of one."""
    words = [f"word{number:02}" for number in range(25)]
    checks = [{"type": "contains", "value": word} for word in words]
    tasks = [{"id": f"t{number}", "prompt": f"Recite {number}.", "assert": checks} for number in range(4)]
    model.script = lambda call: " ".join(word for word in words if word in call.text)
    start = project.push(skill(note=" ".join(words)) | suite(facts={}, more=tasks) | LENIENT)
    cli("record", "--reps", 5).expect(0, "pass")
    for dropped in (1, 2, 3):
        assert "Slow decline" not in cli("history", json=False).stdout
        project.push(skill(note=" ".join(words[dropped:])))
        cli("record", "--reps", 5).expect(0, "pass")
    shown = cli("history", json=False).expect(0).stdout
    assert re.findall(r"(\d+)%", shown) == ["100", "96", "92", "88"]
    assert f"Slow decline: 12 points over 3 merges that each passed, since commit {start[:8]}" in shown


def test_changes_of_model_are_marked_and_a_harder_suite_is_no_drop(project, cli, tmp_path):
    project.push(skills("a", "b", "c", "facts"))
    first = cli("record").expect(0).file("result")["run_id"]
    project.push(suite(facts=FACTS | {"moon": "Io"}))
    cli("record", "--subject", "facts").expect(0)
    cli("revalidate", "--subject", "facts", "--model", "gateway/next", "--reps", 3).expect(0)
    project.push(skill(note="Be brief.\n") | {"skills/a/SKILL.md": None, "skills/a/evals/evals.yaml": None})
    cli("record").expect(0)
    project.push(on_model("gateway/next"))

    overview = cli("history", json=False).expect(0).stdout
    assert re.search(r"skill/facts +100% 80% \*80% \*80% +\+80", overview) and "skill/a" in overview
    rows = cli("history", "--subject", "facts", json=False).expect(0).stdout.splitlines()[-4:]
    assert [row.rpartition("  ")[2] for row in rows] == [
        "on gateway/test",
        "suite",
        "model: now gateway/next",
        "on gateway/test, skill",
    ]
    assert rows[0].startswith(first)
    ran = cli("history", "--subject", "facts", "--html", tmp_path / "site").expect(0)
    [history] = ran.json["history"]["subjects"]
    assert [each.get("step") for each in history["points"]] == [None, 0, None, 0]
    assert all(each["cell_usd"] > 0 for each in history["points"])
    assert "skill/facts" in (tmp_path / "site/index.html").read_text()
    assert cli("history", "--subject", "nothing").expect(2).json["error"]["field"] == "--subject"


def test_a_damaged_line_costs_only_itself(recorded, cli, repo):
    line = repo.git("show", "origin/dokimi-baselines:baselines/history/skill/facts.jsonl").encode()
    recorded.overwrite({"history/skill/facts.jsonl": line[:30] + b"\n\xff\n" + line})
    cli("record", "--subject", "facts").expect(0)
    assert len(cli("history").json["history"]["subjects"][0]["points"]) == 2


@pytest.mark.parametrize(
    "series",
    [
        points([0.9, 0.9, 0.9, 0.7]),
        points([0.9, 0.85, 0.8, 0.75, 0.9]),
        points([0.9, 0.88, 0.86, 0.84]),
        points([0.9, 0.85, 0.8, 0.75], changed=()),
        points([0.9, 0.85, 0.8, 0.75], noise=0.1),
        points([0.9, 0.85]) + points([0.8, 0.75]),
    ],
    ids=["one step", "recovered", "small", "no merges", "noise", "measured differently"],
)
def test_what_is_no_slow_decline(series):
    assert decline_of(series) is None


def test_noise_is_seldom_a_decline_and_a_real_one_is_found():
    dice = random.Random(0)

    def flagged(slope):
        series = ([dice.gauss(0.85 - slope * at, 0.04) for at in range(20)] for _ in range(300))
        return sum(bool(decline_of(points(scores, noise=0.04))) for scores in series) / 300

    assert flagged(0) < 0.03 and flagged(0.01) > 0.8
