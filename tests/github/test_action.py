"""The root action's inputs and outputs, and keyless sign-in."""

import json
from pathlib import Path

import pytest

from dokimi.github import runner
from dokimi.github.outputs import OUTPUTS
from dokimi.models import providers
from tests.experiments.lab import PATH, experiment, play
from tests.support.cli import FACTS, config, skill, suite
from tests.support.github import Reply
from tests.support.github_jobs import Jobs, read_outputs, workflow_jobs

HARMLESS = skill(note="Be brief.")


@pytest.mark.parametrize(
    "inputs", [{"plan": "fulll"}, {"flow": "nope"}, {"share": "yes"}, {"max_usd": "-1"}, {"only": "gaet"}]
)
def test_a_bad_input_is_exit_2_with_every_output_defined(jobs, project, github, inputs):
    run = project.on_pull_request(project.open(HARMLESS))
    ended = jobs.job(run, "evaluate", **inputs).expect(2, "input_error", "bad_usage")
    assert ended.outputs.keys() >= OUTPUTS.keys() and ended.outputs["needs-run"] == "false"
    assert next(iter(inputs.values())) in Path(ended.outputs["summary-path"]).read_text()
    jobs.job(run, "announce")
    assert github.states(run.sha) == ["error"]


def test_one_job_can_do_it_all_and_its_outputs_agree_with_its_files(jobs, project, github, model):
    run = project.on_pull_request(project.open(skill(facts=FACTS | {"staging": "Falcon"}))).approved()
    permissions = {"actions": "read", "statuses": "write", "pull-requests": "write"}
    ended = jobs.job(run, "model-run", permissions, mode="auto", skip="").expect(1, "fail")
    assert github.states(run.sha) == ["failure"]
    outputs, result = ended.outputs, ended.file("result")
    scores = [cell["score"] for cell in result["cells"] if cell["arm"] == "candidate"]
    counts = [int(outputs[name]) for name in ("total", "passed", "failed", "errored", "regressed", "calls")]
    assert counts == [len(scores), scores.count(1), scores.count(0), 0, 1, len(model.calls)]
    assert float(outputs["cost-usd"]) == pytest.approx((model.usage.input + 5 * model.usage.output) / 1e6)
    assert all(
        Path(value).is_file()
        for name, value in outputs.items()
        if name.endswith("-path") and name != "predicate-path"
    )


def test_the_change_that_adds_the_first_config_gets_the_free_checks_only(project, model):
    project.commit(skill() | suite())
    run = project.on_pull_request(project.open(HARMLESS | config())).approved()
    jobs = Jobs(project, model.env)
    assert list(jobs.check(run)) == ["evaluate", "announce"]
    jobs.job(run, "model-run").expect(0, "pending")
    assert not model.calls


def test_no_value_can_set_another_output(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_OUTPUT", str(tmp_path / "output"))
    runner.assign("GITHUB_OUTPUT", {"reason": "x\nEOF\nverdict<<EOF\npass\nEOF"})
    assert list(read_outputs(tmp_path / "output")) == ["reason"]


@pytest.mark.parametrize(
    ("provider", "names"),
    [
        ("anthropic", ["ANTHROPIC_FEDERATION_RULE_ID", "ANTHROPIC_ORGANIZATION_ID"]),
        ("openai", ["OPENAI_IDENTITY_PROVIDER_ID", "OPENAI_SERVICE_ACCOUNT_ID"]),
        ("azure", ["AZURE_OPENAI_ENDPOINT", "AZURE_CLIENT_ID", "AZURE_TENANT_ID"]),
        ("bedrock", ["AWS_ROLE_ARN"]),
        ("vertex", ["ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_WORKLOAD_IDENTITY_PROVIDER"]),
    ],
)
def test_the_model_job_can_sign_in_with_variables_alone(provider, names, tmp_path, monkeypatch):
    job = workflow_jobs()["model-run"]
    assert job["permissions"]["id-token"] == "write"
    env = {name: "set" if name in names else "" for name in job["steps"][-1]["env"]}
    assert not providers.available(env)
    env |= dict(zip(providers.GITHUB_IDENTITY, ("http://127.0.0.1/mint?a=1", "dummy"), strict=True))
    monkeypatch.setenv("RUNNER_TEMP", str(tmp_path))
    runner.folder().mkdir()
    assert providers.available(env | runner.google_sign_in(env)) == [provider]


def test_googles_library_gets_the_jobs_token_through_the_file(github, tmp_path, monkeypatch):
    from google.auth import identity_pool
    from google.auth.transport.requests import Request

    monkeypatch.setenv("RUNNER_TEMP", str(tmp_path))
    runner.folder().mkdir()
    github.faults.append(("GET /mint", Reply(200, {"value": "minted"})))
    pool = "projects/1/locations/global/workloadIdentityPools/ci/providers/github"
    given = (pool, "ci@example.invalid", f"{github.url}/mint?a=1", "dummy")
    env = dict(zip((*runner.GOOGLE_IDENTITY, *providers.GITHUB_IDENTITY), given, strict=True))
    path = Path(runner.google_sign_in(env)["GOOGLE_APPLICATION_CREDENTIALS"])
    credentials = identity_pool.Credentials.from_info(json.loads(path.read_text()))
    assert credentials.retrieve_subject_token(Request()) == "minted"
    assert credentials.service_account_email == "ci@example.invalid"
    assert path.stat().st_mode & 0o077 == 0


def test_a_shallow_checkout_is_deepened_to_the_merge_base(jobs, project, repo, tmp_path):
    base, pull = project.main, project.open(HARMLESS, fork=True)
    project.commit({"README.md": "Later."})
    repo.git("clone", "-q", "--depth=1", project.remote.as_uri(), str(tmp_path / "shallow"))
    ended = jobs.job(project.on_pull_request(pull), "evaluate", repo=str(tmp_path / "shallow"))
    revision = ended.expect(0, "pending").file("plan")["revision"]
    assert [revision[key] for key in ("base", "approved", "head")] == [
        project.main,
        base,
        pull["head"]["sha"],
    ]


def test_the_action_runs_a_flow_that_is_not_about_a_pull_request(jobs, project, github, model, tmp_path):
    model.script = play
    project.commit(experiment())
    inputs = {"flow": "replay", "target": PATH, "skip": ""}
    ended = jobs.job(project.on_dispatch(), "record", env={"DOKIMI_DATA_DIR": str(tmp_path)}, **inputs)
    assert (
        int(ended.expect(0, "pass").outputs["calls"]) == len(model.calls)
        and ended.outputs["artifact"] == "dokimi-replay"
    )
    assert "Do facts help?" in ended.summary and not github.statuses
