"""A repository's life, through nox and invoke, against a bare remote."""

from tests.baselines.project import arms, on_model
from tests.support.cli import FACTS, recite, skill, suite

NO_MODEL = {"DOKIMI_GATEWAY_URL": ""}


def test_from_a_new_skill_to_a_new_model(project, cli, model, repo):
    project.open(skill() | suite())
    assert cli("pr-check", door="nox").expect(0, "pass").subjects["skill/facts"]["level"] == "L1"
    project.merge()
    ran = cli("record", door="invoke").expect(0, "pass")
    first = project.record()
    assert ran.subjects["skill/facts"]["baseline"] == "advanced"
    assert first["previous"] is None and first["promoted_from"]

    project.open(skill(note="Be brief.\n"))
    ran = cli("pr-check", "--plan", "full", door="invoke").expect(0, "pass")
    assert ran.subjects["skill/facts"]["level"] == "L3"
    assert "approved" in arms(ran, stored=True)
    merged = project.merge()
    calls = len(model.calls)
    ran = cli("record", door="nox", env=NO_MODEL).expect(0, "pass")
    second = project.record()
    assert (len(model.calls), ran.json["cost"]["usd"], ran.file("plan")["providers"]) == (calls, 0, [])
    assert (second["previous"], second["commit"]) == (first["run_id"], merged)

    project.push(skill(facts=dict.fromkeys(FACTS, "Falcon")))
    ran = cli("record", door="invoke").expect(1, "fail")
    assert project.record() == second
    assert f"Its baseline stays run {second['run_id']}" in ran.summary

    model.script = lambda call: " ".join(FACTS.values()) if call.model == "next" else recite(call)
    project.push(on_model("gateway/next"))
    ran = cli("revalidate", door="nox").expect(0, "advised")
    third, subject = project.record(), ran.subjects["skill/facts"]
    assert (subject["advice"], subject["model_effect"]["estimate"]) == ("no_longer_needed", 0)
    assert (third["skill_sha"], third["previous"]) == (second["skill_sha"], second["run_id"])
    assert arms(ran, stored=False) == {"none", "candidate"} and not arms(ran, stored=True)

    [history] = cli("history", door="invoke").expect(0).json["history"]["subjects"]
    assert [point.get("changed", []) for point in history["points"]] == [[], ["skill"], ["model"]]
    assert [point["lift"]["estimate"] for point in history["points"]] == [1, 1, 0]
    assert history["held"]["verdict"] == "fail"
    assert repo.git("status", "--porcelain") == ""
