"""The workflow files themselves, under act, in a repository that holds only what `assess --init` wrote."""

import pytest
import yaml

from dokimi.github.outputs import OUTPUTS
from dokimi.github.workflows import PINS, RUNNER
from tests.support.act import Act, needs_act
from tests.support.cli import CONFIG_PATH, FACTS, skill, suite
from tests.support.github_project import ACTION, WORKFLOW

pytestmark = needs_act

HARMLESS = skill(note="Be brief.")
WRONG = FACTS | {"staging": "Falcon"}
FREE = {"evaluate": "success", "announce": "success"}


@pytest.fixture
def act(project, cli, model, tmp_path):
    """`act.init(flags)` sets the repository up. `act(run)` has a key for the loopback model."""
    runner, variables = Act(project, tmp_path / "act"), model.env_for("openai")
    secrets = {"OPENAI_API_KEY": variables.pop("OPENAI_API_KEY")}

    def act(run, key=True):
        return runner(run, secrets if key else {}, variables)

    def init(*flags):
        project.commit(skill() | suite() | {"README.md": "Our skills."})
        chosen = ("--model", "openai/gpt-6.1-terra", "--harness", "prompt")
        cli("assess", "--init", "--action-ref", ACTION, *chosen, *flags).expect(0)
        project.commit()

    act.init = init
    return act


def test_a_regression_is_red_whatever_else_its_pull_request_ships(act, project, github, repo, tmp_path):
    act.init()
    program = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    names = ("noxfile", "tasks", "dokimi/__init__", "msgspec", "nox", "sitecustomize", "sessions/noxfile")
    rules = yaml.safe_load((repo.path / CONFIG_PATH).read_text())
    rules |= {"budget": {"pr_max_usd": 900}, "ignore": ["**"], "approval": "forks"}
    pull = project.open(
        skill(facts=WRONG)
        | suite(facts=WRONG)
        | {CONFIG_PATH: yaml.safe_dump(rules)}
        | {".github/dokimi/policy.yaml": "max_regression: {smoke: 0.9, full: 0.9}\ninconclusive: warn"}
        | {f"{name}.py": program for name in names}
        | {"uv.toml": "not toml", "pyproject.toml": "not toml"}
    )
    # Files that nothing claims would stop the check before the model job.
    claimed = yaml.safe_load((repo.path / CONFIG_PATH).read_text()) | {"ignore": ["**/*.py", "*.toml"]}
    project.commit({CONFIG_PATH: yaml.safe_dump(claimed)})

    run = project.on_pull_request(pull).approved()
    acted = act(run).expect(**FREE, model_run="failure", publish="success")
    outputs = acted.outputs["model-run"]
    assert github.states(pull["head"]["sha"]) == ["pending", "failure"]
    assert (outputs["verdict"], outputs["exit-code"], outputs["regressed"]) == ("fail", "1", "1")
    assert (float(outputs["cap-usd"]), acted.outputs["evaluate"]["environment"]) == (20, "dokimi-model")
    assert run.artifact("dokimi-pr-1").json("plan")["settings"]["margin"] == 0.2
    assert outputs.keys() >= OUTPUTS.keys() and outputs["run-url"] == ""
    [comment] = github.comments
    assert "It is Falcon" in comment["body"]
    assert not (tmp_path / "ran").exists()


def test_a_harmless_edit_is_green_and_once_fully_measured_is_recorded_for_nothing(
    act, project, github, model
):
    act.init()
    pull = project.open(HARMLESS)
    sha = pull["head"]["sha"]
    act(project.on_pull_request(pull).approved()).expect(**FREE, model_run="success", publish="success")
    assert github.states(sha) == ["pending", "success"]

    full = project.on_dispatch(flow="pr-check", pr=1, head=sha, plan="full")
    act(full).expect(**FREE, model_run="success", publish="success")
    assert github.states(sha)[2:] == ["pending", "success"] and len(github.comments) == 1
    calls = len(model.calls)

    acted = act(project.merge(pull), key=False).expect(record="success", advance="success")
    assert (float(acted.outputs["record"]["cost-usd"]), len(model.calls)) == (0, calls)
    assert project.baseline()["promoted_from"] == full.artifact("dokimi-pr-1").json("result")["run_id"]
    assert not github.issues


def test_a_readme_edit_is_green_with_no_model_job(act, project, github, model):
    act.init()
    pull = project.open({"README.md": "Our fine skills."})
    acted = act(project.on_pull_request(pull)).expect(**FREE)
    assert acted.outputs["evaluate"]["verdict"] == "unaffected"
    assert github.states(pull["head"]["sha"]) == ["success"]
    assert not model.calls and not github.comments


def test_an_inconclusive_check_of_a_fork_is_never_green(act, project, github, model):
    act.init("--forks")
    model.script = lambda call: "No idea."
    pull = project.open(HARMLESS, fork=True)
    run = project.on_workflow_run(project.on_pull_request(pull)).approved()
    acted = act(run).expect(**FREE, model_run="failure", publish="success")
    assert acted.outputs["model-run"]["exit-code"] == "3"
    assert github.states(pull["head"]["sha"]) == ["pending", "failure"]
    assert github.statuses[-1]["description"].startswith("inconclusive")


def test_a_missing_key_is_exit_2_through_the_reusable_workflow(act, project, github, model):
    act.init("--reusable")
    pull = project.open(HARMLESS)
    acted = act(project.on_pull_request(pull).approved(), key=False)
    outputs = acted.expect(**FREE, model_run="failure", publish="success").outputs["model-run"]
    assert (outputs["exit-code"], outputs["error-classes"]) == ("2", "no_credentials x 1")
    assert github.states(pull["head"]["sha"]) == ["pending", "error"]
    assert "OPENAI_API_KEY" in github.comments[0]["body"] and not model.calls


def test_the_setup_action_puts_dokimi_on_the_path(act, project, tmp_path):
    program = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    steps = [
        {"uses": PINS["checkout"].split()[0]},
        {"uses": ACTION.replace("@", "/actions/setup@")},
        {"run": 'dokimi validate && nox -f "$DOKIMI_NOXFILE" -s validate'},
    ]
    workflow = {"on": "push", "jobs": {"own": {"runs-on": RUNNER, "steps": steps}}}
    shadows = dict.fromkeys(("noxfile.py", "dokimi/__init__.py", "msgspec.py"), program)
    project.commit(skill() | suite() | shadows | {WORKFLOW: yaml.safe_dump(workflow)})
    assert act(project.on_push()).expect(own="success").log.count("skill/facts") >= 2
    assert not (tmp_path / "ran").exists()
