"""Experiments: one file that says what to compare, run in one process or as a matrix of jobs.

Every verb that serves both experiments and other plans imports this file, so it stays light.
"""

from contextlib import suppress
from pathlib import Path

import msgspec

from dokimi.options import Options
from dokimi.options.experiments import names_experiment
from dokimi.records.base import Record


class _Tagged(Record):
    schema: str = ""


def asks_for_experiment(options: Options) -> bool:
    return options.flow == "replay" if options.flow else names_experiment(options.target)


def follows_experiment(options: Options, plan: Path) -> bool:
    """A verb that is called alone follows the plan that it finds."""
    return options.flow == "replay" if options.flow else is_experiment_plan(plan)


def is_experiment_plan(plan: Path) -> bool:
    with suppress(OSError, ValueError, RecursionError):
        return msgspec.json.decode(plan.read_bytes(), type=_Tagged).schema == "experiment_plan.v1"
    return False
