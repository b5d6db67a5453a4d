"""result.v1: the cells that a run drew. Every verdict is computed from these."""

from typing import Literal

from dokimi.records.base import Document, Problem
from dokimi.records.cells import Cell
from dokimi.records.chat import Usage


class Result(Document, tag="result.v1"):
    plan_hash: str
    run_id: str
    status: Literal["complete", "capped", "unaffordable", "error"]
    started: int
    """Seconds since 1970."""
    seconds: float
    spent: Usage
    """What this invocation paid for, judges and retries included."""
    cells: list[Cell]
    harness_version: str = ""
    grader_version: str = ""
    origin: Literal["local", "github", "forgejo"] = "local"
    error: Problem | None = None
