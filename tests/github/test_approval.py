"""No model is called for a commit that a maintainer has not approved."""

import pytest

from tests.support.cli import FACTS, config, skill

HARMLESS = skill(note="Be brief.")
BROKEN = skill(facts=FACTS | {"staging": "Falcon"})
NO_KEY = {"DOKIMI_GATEWAY_URL": ""}


def passes_approval(jobs, run):
    """With no key, the job stops at the first step after the approval."""
    jobs.job(run, "model-run", env=NO_KEY).expect(2, error="no_credentials")


@pytest.mark.parametrize("reviewers", [None, []], ids=["missing", "no reviewers"])
def test_an_unprotected_environment_is_refused(jobs, project, github, model, reviewers):
    github.reviewers = {} if reviewers is None else {"dokimi-model": reviewers}
    pull = project.open(HARMLESS)
    run = project.on_pull_request(pull).approved()
    ended = jobs.job(run, "model-run").expect(2, error="unprotected_environment")
    assert pull["head"]["sha"] in ended.file("error")["message"] and not model.calls
    assert run.artifact("dokimi-spent").json("spend")["own"]["usd"] == 0


def test_it_takes_an_approval_of_this_run_for_the_guarded_environment(jobs, project, github, model):
    pull = project.open(HARMLESS)
    project.on_pull_request(pull).approved()
    run = project.on_pull_request(pull)
    github.approvals[run.id] = "staging"
    jobs.job(run, "model-run").expect(2, error="not_approved")
    assert not model.calls
    passes_approval(jobs, run.approved())


@pytest.mark.parametrize("then", ["pushed", "closed", "retargeted"])
def test_an_approval_lapses(jobs, project, model, then):
    pull = project.open(HARMLESS)
    run = project.on_pull_request(pull).approved()
    if then == "pushed":
        project.push(pull, BROKEN)
    elif then == "closed":
        pull["state"] = "closed"
    else:
        pull["base"]["ref"] = "release"
    jobs.job(run, "model-run").expect(2, error="superseded")
    assert not model.calls


def test_a_forks_own_run_asks_for_no_model_job_and_cannot_post(jobs, project, github):
    ended = jobs.check(project.on_pull_request(project.open(HARMLESS, fork=True)))
    assert list(ended) == ["evaluate", "announce"]
    assert "pending" in ended["announce"].expect(0).summary and "statuses: write" in ended["announce"].log
    assert not github.statuses and not github.comments


def test_under_approval_forks_only_outsiders_wait(jobs, project):
    project.commit(config(approval="forks"))
    passes_approval(jobs, project.on_pull_request(project.open(HARMLESS)))
    for outsider in ({"fork": True}, {"author": "dependabot[bot]"}):
        run = project.on_workflow_run(project.on_pull_request(project.open(HARMLESS, **outsider)))
        ended = jobs.job(run, "model-run").expect(2, error="not_approved")
        assert ended.outputs["environment"] == "dokimi-model"


def test_another_base_with_laxer_rules_excuses_no_review_and_earns_another_status(
    jobs, project, github, repo
):
    project.open(config(approval="forks"))
    pull = project.open(HARMLESS, base="change-1")
    jobs.check(project.on_pull_request(pull))["model-run"].expect(2, error="not_approved")
    assert {each["context"] for each in github.statuses} == {"dokimi (change-1)"}


def test_a_forks_pull_request_is_found_by_repository_and_commit(jobs, project, github):
    pull = project.open(HARMLESS, fork=True)
    first = project.on_pull_request(pull)
    first.listed["pull_requests"] = [{"number": 7}]
    run = project.on_workflow_run(first).approved()
    assert jobs.job(run, "evaluate").expect(0, "pending").file("plan")["revision"]["head"] == first.sha
    project.push(pull, BROKEN)
    jobs.job(run, "model-run").expect(2, error="superseded")
    jobs.job(run, "publish").expect(0)
    assert not github.statuses


def test_a_dispatch_with_the_full_sha_needs_no_environment(jobs, project, github):
    github.reviewers = {}
    sha = project.open(HARMLESS, fork=True)["head"]["sha"]
    passes_approval(jobs, project.on_dispatch(flow="pr-check", pr=1, head=sha))


@pytest.mark.parametrize(
    ("how", "error"),
    [
        ({"actor": "visitor"}, "not_approved"),
        ({"ref": "refs/heads/change-1"}, "not_default_branch"),
        ({"head": "change-1"}, "bad_usage"),
        ({"head": "b" * 40}, "superseded"),
        ({"pr": ""}, "bad_usage"),
        ({"pr": 9}, "unknown_pull"),
    ],
)
def test_other_dispatches_are_refused(jobs, project, model, how, error):
    sha = project.open(HARMLESS)["head"]["sha"]
    run = project.on_dispatch(**{"flow": "pr-check", "pr": 1, "head": sha} | how)
    jobs.job(run, "model-run").expect(2, error=error)
    assert not model.calls


def test_a_waiver_covers_one_commit_and_outlasts_a_rerun(jobs, project, github, model):
    pull = project.open(BROKEN)
    sha = pull["head"]["sha"]
    waiver = project.on_dispatch(flow="pr-check", pr=1, head=sha, waive="Staging was renamed. @everyone")
    assert list(jobs.check(waiver)) == ["evaluate", "announce"]
    assert github.states(sha) == ["success"] and github.statuses[0]["description"].startswith("waived")
    body = github.comments[0]["body"]
    assert "maintainer accepted" in body and "Staging was renamed" in body and " @everyone" not in body

    jobs.job(project.on_pull_request(pull), "evaluate").expect(0, "waived")
    project.push(pull, skill(facts=FACTS | {"staging": "Kite"}))
    jobs.job(project.on_pull_request(pull), "evaluate").expect(0, "pending")
    assert not model.calls


def test_a_pull_request_cannot_waive_itself(jobs, project, github):
    pull = project.open(BROKEN)
    sha, own = pull["head"]["sha"], project.on_pull_request(pull)
    jobs.job(own, "evaluate", waive="Trust me.").expect(2, error="not_approved")

    waiver = project.on_dispatch(flow="pr-check", pr=1, head=sha, waive="Renamed.")
    name = jobs.job(waiver, "evaluate").expect(0, "waived").outputs["artifact"]
    files, github.artifacts = waiver.artifact(name).files, []
    github.upload(own.id, name, files)
    github.upload(project.on_dispatch(ref="refs/heads/change-1").id, name, files)
    notes = jobs.job(project.on_pull_request(pull), "evaluate").expect(0, "pending").file("plan")["notes"]
    assert sum("is not used" in note for note in notes) == 2


def test_a_merge_queue_gets_its_status_with_no_second_approval(jobs, project, github):
    pull = project.open(HARMLESS)
    sha, ref = pull["head"]["sha"], f"refs/heads/gh-readonly-queue/main/pr-1-{project.main}"
    group = {"head_sha": sha, "head_ref": ref, "base_sha": project.main, "base_ref": "refs/heads/main"}
    jobs.check(project.start("merge_group", {"merge_group": group}, ref, sha))
    assert github.states(sha) == ["pending", "success"] and not github.comments


def test_baselines_are_recorded_only_from_the_default_branch(jobs, project, github, model):
    sha = project.open(BROKEN)["head"]["sha"]
    run = project.start("workflow_dispatch", {"inputs": {"flow": "record"}}, "refs/heads/change-1", sha)
    for ended in jobs.trunk(run).values():
        ended.expect(2, error="not_default_branch")
    assert project.baseline() is None and not model.calls and not github.issues
