"""Says what a repository has and what checking it would cost. It leaves an earlier run's files alone."""

import tempfile
from pathlib import Path

import msgspec

from dokimi import places
from dokimi.assess import wording
from dokimi.assess.assessment import assess
from dokimi.assess.records import Assessment
from dokimi.errors import DokimiError
from dokimi.records.base import Finding
from dokimi.records.output import CliOutput, NextOutput, SubjectOutput, completed, failed
from dokimi.records.plan import SubjectPlan
from dokimi.reports import terminal
from dokimi.repository.git import Git
from dokimi.repository.survey import Survey
from dokimi.verbs.context import Context
from dokimi.verbs.outputs import subject_output
from dokimi.verbs.validate import checked


def main(context: Context) -> CliOutput:
    try:
        with (
            tempfile.TemporaryDirectory(prefix="dokimi-objects-") as scratch,
            Git(places.repo_root(context.options), Path(scratch)) as git,
        ):
            return _assess(context, Survey(git, context.options, compares=False))
    except DokimiError as error:
        # Raised, it would be kept in --out-dir as the error of the run there.
        return failed(error)


def _assess(context: Context, survey: Survey) -> CliOutput:
    listing = [(subject, checked(survey.candidate, subject)) for subject in survey.selected()]
    assessment = assess(survey, listing)
    document = list(wording.document(assessment))
    if context.options.init:
        from dokimi.github.setup import write_setup

        document += write_setup(survey)
    if context.speaks:
        terminal.print_document(document)
    output = completed()
    output["subjects"] = _subjects(assessment, [listed for _, listed in listing])
    output["next"] = [NextOutput(argv=step.argv, why=step.why) for step in assessment.next]
    if context.options.json:
        path = context.out.path / "assessment.json"
        path.write_bytes(msgspec.json.encode(assessment) + b"\n")
        output["artifacts"] = {"assessment": str(path)}
    return output


def _subjects(assessment: Assessment, listing: list[SubjectPlan]) -> list[SubjectOutput]:
    findings = {each.id: each.findings + each.blind_spots for each in assessment.subjects}
    paths = {each.id: each.path for each in listing}
    for each in assessment.collisions:
        for id, other in ((each.first, each.second), (each.second, each.first)):
            if id in findings:
                message = f"The description is much like that of {other} (similarity {each.similarity:.2f})."
                findings[id].append(Finding("warning", "description_collision", message, paths[id]))
    for path, ids in assessment.linked.items():
        for id in ids:
            message = f"It points to {path}, which the agent gets only if `shared` names it."
            findings[id].append(Finding("note", "outside_link", message, paths[id]))
    outputs = [subject_output(msgspec.structs.replace(each, findings=findings[each.id])) for each in listing]
    for output, assessed in zip(outputs, assessment.subjects, strict=True):
        output["reason"] = wording.reach(assessed)
    return outputs
