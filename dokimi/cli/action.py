"""The action's first and last steps: from its inputs to a chain of verbs, and from their files to outputs."""

import os
import shlex
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from dokimi import places
from dokimi.cli.arguments import parse_inputs
from dokimi.cli.chain import Chain, flow_verbs
from dokimi.cli.flows import FLOWS
from dokimi.cli.job import Job, steps
from dokimi.errors import DokimiError, Exit, InputError
from dokimi.github import approval, commits, ledger, names, outputs, runner, spend, status
from dokimi.github.event import Workflow
from dokimi.options import Options
from dokimi.records.base import Problem, problem_of
from dokimi.records.output import failed
from dokimi.records.plan import Plan
from dokimi.records.result import Result
from dokimi.records.verdict import Ruling
from dokimi.reports.view import Report
from dokimi.repository.git import Git
from dokimi.repository.survey import Survey
from dokimi.verbs import VERBS
from dokimi.verbs.outdir import OutDir
from dokimi.verbs.publish import read


def start() -> int:
    runner.folder().mkdir(parents=True, exist_ok=True)
    ledger.path().unlink(missing_ok=True)
    given = msgspec.json.decode(os.environ["DOKIMI_INPUTS"], type=dict[str, str | bool | float | None])
    inputs = {name: _text(value) for name, value in given.items()}
    flow = inputs.get("flow") or "pr-check"
    options = Options(flow=flow, out_dir=runner.folder() / "out")
    verbs = [verb for verb in ("report", "publish") if verb not in _names(inputs.get("skip", ""))]
    job = Job(Chain(flow, options, verbs), artifact=f"dokimi-{flow}")
    try:
        given_options = parse_inputs(inputs)
        options = replace(given_options, flow=flow, out_dir=given_options.out_dir or options.out_dir)
        verbs = _chosen(options, inputs)
        job.chain = Chain(flow, options, verbs)
        _prepare(job, verbs)
    except DokimiError as error:
        _stop(job, problem_of(error))
    job.artifact = "" if verbs == ["publish"] else inputs.get("artifact-name") or job.artifact
    job.branch = inputs.get("branch") or os.environ.get("DOKIMI_BRANCH") or job.branch
    job.save()
    reservation = ledger.path() if ledger.kept() else ""
    runner.assign("GITHUB_OUTPUT", {"verbs": f" {' '.join(verbs)} ", "ledger": reservation})
    return 0


def _stop(job: Job, problem: Problem) -> None:
    OutDir(places.out_dir(job.chain.options)).keep_error(problem)
    error = DokimiError(problem.code, problem.message, problem.field)
    error.exit_code = Exit(problem.exit_code)
    job.chain.add(failed(error))


def _text(value: str | bool | float | None) -> str:
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value).strip()


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _chosen(options: Options, inputs: dict[str, str]) -> list[str]:
    only, skip = _names(inputs.get("only", "")), _names(inputs.get("skip", ""))
    known = steps()
    if unknown := [verb for verb in (*only, *skip) if verb not in known]:
        raise InputError("bad_usage", f"The action has no verb {unknown[0]}. Choose from {', '.join(known)}.")
    flow = options.flow or "pr-check"
    # An experiment has no commit status, comment or issue. `conclude` shows its summary.
    wanted = only or [*FLOWS[flow].verbs, *["publish"] * (flow != "replay")]
    if len(wanted) > 1:
        skip += set(FLOWS[flow].verbs) - set(flow_verbs(flow, options))
    return [verb for verb in known if verb in wanted and verb not in skip]


def _prepare(job: Job, verbs: list[str]) -> None:
    options = job.chain.options
    workflow, flow = Workflow(options), options.flow or "pr-check"
    paid = options.mode != "check"
    if "validate" not in verbs and (earlier := _error_left(options)):
        # Another job began this flow, and what stopped it there stops it here.
        if verbs != ["publish"]:
            _stop(job, earlier)
        return
    if paid and {"run", "score"} & {*verbs}:
        runner.install_sandbox()
    if not any("head" in VERBS[verb].options for verb in verbs):
        return
    pull = workflow.pull if flow == "pr-check" else None
    with Git(places.repo_root(options)) as git:
        if pull:
            wanted = [pull.sha, *filter(None, [pull.queued_on])]
            commits.fetch(git, wanted, [pull.base, workflow.default_branch])
            options = replace(options, head=pull.sha, changed_from=options.changed_from or pull.base_ref)
            job.chain.options, job.branch = options, pull.branch
            survey = Survey(git, options, compares=True)
            job.environment = (
                names.GUARDED if approval.needs_review(workflow, pull, survey) else names.TRUSTED
            )
            job.can_run = workflow.can_reach_secrets(pull) and survey.rules.approved
            if options.waive:
                job.artifact = names.waiver_artifact(pull.number, pull.sha)
            elif paid:
                job.artifact = names.run_artifact(pull.number)
        elif "fetch" in verbs:
            commits.fetch(git, [], [workflow.default_branch])
    if paid and "fetch" in verbs:
        ledger.keep(ledger.Ledger(spend.own_entry(workflow)))


def _error_left(options: Options) -> Problem | None:
    try:
        return read(OutDir(places.out_dir(options))).error
    except DokimiError:
        return None


def conclude() -> int:
    """It runs even if the job is cancelled, so that what was spent is known."""
    job = Job.load()
    out = OutDir(places.out_dir(job.chain.options))
    _settle(job, out)
    if job.chain.next_verb:
        _stop(job, Problem("interrupted", f"The job ended before its {job.chain.next_verb} step did."))
    output, report = job.chain.output(), Report()
    if output["status"] == "error" and output["error"]:
        out.keep_error(Problem(exit_code=output["exit_code"], **output["error"]))
    with suppress(DokimiError, ValueError):
        report = Report(out.find(Plan), out.find(Result), out.find(Ruling), out.error())
    given = output["artifacts"] | out.artifacts()
    given |= {
        "needs-run": str(job.can_run and not output["exit_code"] and status.awaits_run(report)).lower(),
        "environment": job.environment,
        "artifact": job.artifact,
        "out-dir": str(out.path),
        "ci-run-url": Workflow(job.chain.options).url,
    }
    runner.assign("GITHUB_OUTPUT", outputs.values(outputs.Facts(report, output, given)))
    if job.chain.options.flow == "replay" and (out / "summary").exists():
        runner.append("GITHUB_STEP_SUMMARY", (out / "summary").read_text("utf-8"))
    return job.chain.finish()


def _settle(job: Job, out: OutDir) -> None:
    """A run that began and left no result stays reserved, at its full cap."""
    if not job.may_have_spent:
        ledger.settle(0)
        return
    with suppress(DokimiError):
        ledger.settle(out.read(Result).spent.usd if out.read(Plan).providers else 0)


def setup() -> int:
    """For actions/setup: a `dokimi` command that is this very copy, and where its files go."""
    launcher = runner.folder() / "bin/dokimi"
    launcher.parent.mkdir(parents=True, exist_ok=True)
    launcher.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -I -m dokimi "$@"\n')
    launcher.chmod(0o755)
    runner.install_sandbox()
    noxfile = (Path(__file__).parents[1] / "sessions/noxfile.py").resolve()
    runner.append("GITHUB_PATH", f"{launcher.parent}\n")
    kept = {name: os.environ[name] for name in ("CI", "DOKIMI_ENV_DIR", "DOKIMI_CACHE_DIR")}
    runner.assign("GITHUB_ENV", kept | {"DOKIMI_NOXFILE": str(noxfile)})
    runner.assign("GITHUB_OUTPUT", {"noxfile": noxfile, "out-dir": runner.folder() / "out"})
    return 0


if __name__ == "__main__":
    sys.exit({"start": start, "conclude": conclude, "setup": setup}[sys.argv[1]]())
