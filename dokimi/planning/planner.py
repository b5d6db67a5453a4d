"""What the planners of all flows share: choosing tasks, making blocks, and sealing the plan."""

import os
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache

from msgspec.structs import replace

from dokimi import graders, harnesses, sandboxes
from dokimi.errors import InputError
from dokimi.models import providers
from dokimi.options import argv
from dokimi.planning import settings
from dokimi.planning.forecast import forecast, total
from dokimi.planning.suites import quality
from dokimi.records.base import ArmName, digest
from dokimi.records.cells import BlockKind
from dokimi.records.plan import Block, Plan, Skipped, SubjectPlan
from dokimi.records.subjects import Arm, Subject
from dokimi.records.tasks import Suite, Task
from dokimi.repository.survey import Snapshot, Survey

_REPEATED = (
    *("target", "repo", "out_dir", "config", "changed_from", "head", "subject", "task", "plan", "model"),
    *("judge", "harness", "command", "sandbox", "reps", "max_reps", "max_usd", "cache_dir"),
    "allow_unsupported",
)
"""The options that a suggested command repeats."""


def outline(snapshot: Snapshot, subject: Subject, suite: Suite) -> SubjectPlan:
    """A subject with its static findings and the size of its suite, and nothing to run yet."""
    skill = snapshot.skill(subject)
    tasks = len(quality(suite))
    return SubjectPlan(
        subject.id,
        subject.kind,
        subject.name,
        subject.path,
        tasks=tasks,
        trigger_queries=len(suite.tasks) - tasks,
        findings=[*(skill.findings if skill else []), *snapshot.suite(subject).findings],
    )


class Planner:
    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self.options = survey.options
        self.config = survey.rules.config
        self.flow = self.options.flow or "pr-check"
        self.settings = settings.base_settings(self.options, survey.rules, self.flow)
        self.pending = self.options.mode == "check" or not survey.rules.approved
        """No model may be called, so what this machine can run does not matter."""
        self.arms: dict[str, Arm] = {}
        self._matched: set[str] = set()
        self._sandbox = cache(lambda images: sandboxes.choose(self.settings.sandbox, images))
        self._images = False

    def add_arms(self, arms: Mapping[ArmName, Arm]) -> dict[ArmName, str]:
        keys = {name: digest(arm) for name, arm in arms.items()}
        self.arms |= {keys[name]: arm for name, arm in arms.items()}
        return keys

    def select(self, tasks: Sequence[Task], smoke: bool = True) -> list[Task]:
        """The tasks that --task names; without it, at depth smoke, those tagged so if any is."""
        if patterns := self.options.task:
            hits = [(task, {each for each in patterns if fnmatchcase(task.id, each)}) for task in tasks]
            self._matched.update(*(matched for _, matched in hits))
            return [task for task, matched in hits if matched]
        if smoke and self.settings.depth == "smoke":
            return [task for task in tasks if "smoke" in task.tags] or list(tasks)
        return list(tasks)

    def blocks(
        self, kind: BlockKind, tasks: Sequence[Task], arms: Mapping[ArmName, Arm], reference: ArmName | None
    ) -> tuple[list[Block], list[Skipped]]:
        """A block of the tasks that can be run, if there are any, and why the others cannot."""
        self._images |= any(task.environment.image for task in tasks)
        reasons = [(task, self._why_not(task)) for task in tasks]
        skipped = [Skipped(task.id, why, gating=reference is not None) for task, why in reasons if why]
        runnable = [task for task, why in reasons if not why]
        return [Block(kind, runnable, self.add_arms(arms), reference)] if runnable else [], skipped

    def task_blocks(
        self, tasks: Sequence[Task], arms: Mapping[ArmName, Arm], reference: ArmName
    ) -> tuple[list[Block], list[Skipped]]:
        """The gating block, and beside it the tasks that are expected to fail."""
        gating, skipped = self.blocks(
            "tasks", [each for each in tasks if not each.expect_fail], arms, reference
        )
        known = [each for each in tasks if each.expect_fail]
        expected, more = self.blocks("expected_failures", known, arms, None)
        return gating + expected, skipped + more

    def _why_not(self, task: Task) -> str | None:
        if task.not_run:
            return task.not_run
        if task.environment.network and not self.config.plan.network:
            return "It needs the network, which the config allows only with `plan: {network: true}`."
        if self.pending:
            return None
        return harnesses.unsupported(self.settings.harness, task, self._sandbox_name())

    def _sandbox_name(self) -> str:
        if not harnesses.HARNESSES[self.settings.harness].workspace:
            return sandboxes.ABSENT
        return self._sandbox(self._images)

    def seal(self, subjects: Sequence[SubjectPlan]) -> Plan:
        unmatched = [pattern for pattern in self.options.task if pattern not in self._matched]
        if unmatched and not self.options.allow_empty:
            message = f"--task {unmatched[0]} selects no task of the subjects in this plan."
            raise InputError("empty_selection", message, "--task")
        tasks = [task for subject in subjects for block in subject.blocks for task in block.tasks]
        used: list[str] = []
        if tasks:
            used = self._choose_models(judged=any(map(graders.needs_judge, tasks)))
        subjects = [
            replace(subject, forecast=forecast(subject.blocks, self.arms, self.settings))
            for subject in subjects
        ]
        return Plan(
            hash="",
            flow=self.flow,
            revision=self.survey.revision,
            settings=self.settings,
            policy=self.survey.rules.policy,
            subjects=subjects,
            arms=self.arms,
            providers=used,
            forecast=total(subject.forecast for subject in subjects),
            pending=self.pending and bool(tasks),
            notes=self.survey.rules.notes,
            argv=argv(self.options, _REPEATED),
        )

    def _choose_models(self, judged: bool) -> list[str]:
        """Completes the settings, and gives the providers that will be called."""
        models = settings.models_of(self.options, self.config)
        judge = settings.judge_of(self.options, self.config, models) if judged else None
        self.settings = replace(self.settings, models=models, judge=judge)
        if self.pending:
            return []
        self.settings = replace(self.settings, sandbox=self._sandbox_name())
        specs = [*models, *([judge] if judge else [])]
        used = sorted({spec.provider for spec in specs})
        if self.options.flow or self.options.mode == "run":
            providers.require(used, os.environ)
        settings.require_caps(specs, self.config, self.flow)
        return used
