"""What `revalidate` takes each night, and what it advises."""

from tests.baselines.project import arms, level, on_model, skills
from tests.support.cli import FACTS, config, recite, skill, suite
from tests.support.model_server import Answer


def own_facts(name):
    facts = {f"{name}{thing}": word for thing, word in FACTS.items()}
    return skill(name, facts) | suite(name, facts)


def test_advice_and_the_effect_of_the_model(project, cli, model):
    project.push(own_facts("useful") | own_facts("known") | own_facts("ignored"))
    cli("record").expect(0, "pass")

    def newer(call):
        if "known" in call.prompt:
            return " ".join(FACTS.values())
        return "I do not know." if "ignored" in call.prompt else recite(call)

    model.script = newer
    project.push(on_model("gateway/next"))
    ran = cli("revalidate").expect(0, "advised")
    assert {key: (it["advice"], it["model_effect"]["estimate"]) for key, it in ran.subjects.items()} == {
        "skill/useful": ("keep", 0),
        "skill/known": ("no_longer_needed", 0),
        "skill/ignored": ("needs_work", -1),
    }
    assert {each["baseline"] for each in ran.subjects.values()} == {"advanced"}
    assert "from gateway/test to gateway/next" in ran.summary and "needs work" in ran.summary


def test_none_is_drawn_again_every_time(recorded, cli):
    for _ in range(2):
        ran = cli("revalidate", "--subject", "facts", "--reps", 3).expect(0, "advised")
        assert ran.json["cost"]["calls"] == 24 and arms(ran, stored=False) == {"none", "candidate"}


def test_the_quota_takes_stale_then_missing_then_old(project, cli, wait):
    def night():
        ran = cli("revalidate", "--reps", 1).expect(0)
        return sorted(key.removeprefix("skill/") for key in ran.subjects), ran.summary

    project.push(
        on_model("gateway/test", baseline={"nightly": 2}) | skills("aged", "missing", "older", "stale")
    )
    for name in ("older", "aged", "stale"):
        cli("record", "--subject", name).expect(0, "pass")
        wait(1)
    wait(21)
    project.push(suite("stale", FACTS | {"robot": "Pep"}))
    taken, summary = night()
    assert taken == ["missing", "stale"] and "Still due: 2 subjects (skill/older, skill/aged)" in summary
    assert list(cli("revalidate", "--reps", 1, "--nightly", 1).subjects) == ["skill/older"]
    assert night()[0] == ["aged"]
    taken, summary = night()
    assert not taken and "No subject is due" in summary


def test_a_subject_too_dear_for_the_cap_does_not_block_the_others(project, cli):
    large = {f"thing{number}": "Heron" for number in range(500)}
    budget = {"revalidate_max_usd": 0.25}
    project.push(on_model("gateway/test", budget=budget) | skills("a", "b", "c") | suite("a", large))
    for name in ("skill/b", "skill/c"):
        ran = cli("revalidate").expect(0, "advised")
        assert list(ran.subjects) == [name] and "more than the whole cap of $0.25: skill/a" in ran.summary
    ran = cli("revalidate").expect(3, "inconclusive")
    assert ran.json["cost"]["calls"] == 0 and "would cost about" in ran.subjects["skill/a"]["reason"]


def test_an_incomplete_run_is_not_recorded_and_the_next_goes_on_from_it(recorded, cli, model):
    first, start = recorded.record(), len(model.calls)
    recorded.push(on_model("gateway/next"))
    model.script = lambda call: recite(call) if len(model.calls) <= start + 10 else Answer(status=401)
    ran = cli("revalidate", "--reps", 3, "--concurrency", 1).expect(5, "infra_error")
    assert recorded.record() == first and "advice" not in ran.subjects["skill/facts"]
    model.script = recite
    assert cli("revalidate", "--reps", 3).expect(0, "advised").json["cost"]["calls"] <= 14
    assert recorded.record()["previous"] == first["run_id"]


def test_trying_a_model_keeps_the_baselines_of_the_configured_ones(project, cli):
    prices = {f"gateway/{name}": {"input": 1, "output": 5} for name in ("second", "next")}
    project.push(config(plan={"models": ["gateway/test", "gateway/second"]}, prices=prices) | skills("facts"))
    cli("record").expect(0, "pass")
    cli("revalidate", "--model", "gateway/next", "--reps", 3).expect(0, "advised")
    project.open(skill(note="Be brief.\n"))
    assert level(cli("plan").expect(0)) == "L3"
