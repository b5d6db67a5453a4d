"""assessment.v1: what `assess` found."""

from typing import Literal

from dokimi.records.base import Document, Finding, Record
from dokimi.records.subjects import Kind
from dokimi.records.verdict import Next

Outcome = Literal["unaffected", "unmeasured", "measured", "blocked"]


class Check(Record):
    """What the gate would do about a harmless edit to a subject, at one depth."""

    margin: float
    """The drop that a pass rules out."""
    tasks: int
    cells: int
    usd: float | None
    """None where a model has no known price."""


class Assessed(Record):
    id: str
    kind: Kind
    path: str
    formats: list[str] = []
    tasks: int = 0
    trigger_queries: int = 0
    smoke: Check | None = None
    full: Check | None = None
    findings: list[Finding] = []
    blind_spots: list[Finding] = []
    """What its suite cannot detect."""


class Collision(Record):
    first: str
    second: str
    similarity: float


class PastChange(Record):
    commit: str
    title: str
    outcome: Outcome
    reason: str
    usd: float | None = 0.0
    unclaimed: list[str] = []
    only_unclaimed: bool = False
    """It is blocked, and would not be with the `ignore` line."""


class History(Record):
    asked: int
    changes: list[PastChange]
    """The newest come first."""
    ignore_line: str = ""


class Assessment(Document, tag="assessment.v1"):
    models: list[str]
    """Those that the prices are for."""
    harness: str
    cap_usd: float
    subjects: list[Assessed]
    unowned: list[str]
    """Files that are named as suites and belong to no subject."""
    collisions: list[Collision]
    linked: dict[str, list[str]]
    """The files outside any skill that skills point to and are not given, each with those skills."""
    shared_line: str
    history: History | None
    next: list[Next]
