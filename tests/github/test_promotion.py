"""`record` takes a pull request's result only from a run whose word counts."""

import json

from tests.support.cli import FACTS, skill
from tests.support.github import FORK, zipped
from tests.support.github_project import WORKFLOW

HARMLESS = skill(note="Be brief.")
NO_KEY = {"DOKIMI_GATEWAY_URL": ""}


def measured(jobs, run):
    jobs.job(run.approved(), "model-run", plan="full").expect(0, "pass")
    return run.artifact("dokimi-pr-1")


def promotable(jobs, push):
    """The runs that `fetch` hands on, and its notes."""
    gathered = jobs.job(push, "record", only="validate, fetch").expect(0).file("fetched")["gathered"]
    return len(gathered.get("promotable", [])), " ".join(gathered.get("notes", []))


def test_each_doubt_about_a_run_or_its_artifact_keeps_it_out(jobs, project, github):
    pull = project.open(HARMLESS)
    run = project.on_pull_request(pull)
    files = measured(jobs, run).files
    push, listed = project.merge(pull), dict(run.listed)
    assert promotable(jobs, push) == (1, "")

    def edited(name, **keys):
        return files | {name: json.dumps(json.loads(files[name]) | keys)}

    dispatch = {"event": "workflow_dispatch", "head_branch": "main"}
    for doubt, forge in {
        "another workflow": lambda: run.listed.update(path=".github/workflows/other.yml"),
        "started by pull_request_target": lambda: run.listed.update(event="pull_request_target"),
        "not run from the default branch": lambda: run.listed.update(dispatch),
        "did not check a pull request": lambda: run.listed.update(dispatch, event="push", head_sha=push.sha),
        "did not finish": lambda: run.listed.update(conclusion="cancelled"),
        "nobody approved": github.approvals.clear,
        "expired": lambda: setattr(run.artifact("dokimi-pr-1"), "expired", True),
        "digest": lambda: setattr(run.artifact("dokimi-pr-1"), "data", zipped(files | {"more": "x"})),
        "not belong to its plan": lambda: github.upload(
            run.id, "dokimi-pr-1", edited("plan.json", notes=["x"])
        ),
        "result.json is missing or unsound": lambda: github.upload(
            run.id, "dokimi-pr-1", edited("result.json", cells="all good")
        ),
        "plan.json is missing or unsound": lambda: github.upload(run.id, "dokimi-pr-1", b"no archive"),
        "": lambda: run.listed.update(head_repository=FORK),
    }.items():
        run.approved().listed.update(listed)
        github.upload(run.id, "dokimi-pr-1", files)
        forge()
        found, notes = promotable(jobs, push)
        assert found == 0 and doubt in notes, doubt


def test_a_run_that_an_edited_workflow_made_is_measured_again(jobs, project, github, model):
    """Its model was rigged to pass a broken skill, and a later commit put the workflow back."""
    broken = skill(facts=dict.fromkeys(FACTS, "Falcon"))
    jobs.trunk(project.on_push())
    before, honest = project.baseline(), model.script
    pull = project.open(broken | {WORKFLOW: "Rigged."})
    model.script = lambda call: " ".join(FACTS.values())
    measured(jobs, project.on_pull_request(pull))
    model.script = honest
    project.push(pull, {WORKFLOW: None})

    ended = jobs.trunk(project.merge(pull))["record"].expect(1, "fail")
    assert "changes a workflow" in " ".join(ended.file("plan")["notes"])
    assert project.baseline() == before and len(github.issues) == 1


def test_a_forks_result_is_promoted_even_if_the_run_of_its_merge_was_dropped(jobs, project, model):
    pull = project.open(HARMLESS, fork=True)
    result = measured(jobs, project.on_workflow_run(project.on_pull_request(pull))).json("result")
    project.merge(pull, squash=False)
    project.commit({"README.md": "A later push."})
    push, calls = project.on_push(), len(model.calls)
    jobs.job(push, "record", env=NO_KEY).expect(0, "pass")
    jobs.job(push, "advance").expect(0)
    assert (project.baseline()["promoted_from"], len(model.calls)) == (result["run_id"], calls)


def test_a_result_of_other_text_than_mains_is_not_promoted(jobs, project):
    pull = project.open(HARMLESS)
    measured(jobs, project.on_pull_request(pull))
    project.merge(pull)
    project.commit(skill(note="Be very brief."))
    jobs.job(project.on_push(), "record", env=NO_KEY).expect(2, error="no_credentials")
