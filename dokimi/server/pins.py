"""Baselines: a project's pin, and the runs that a pin stands for."""

from dokimi.records.earlier import Run
from dokimi.records.plan import Plan
from dokimi.records.result import Result
from dokimi.records.server import BaselineQuery, BaselineRuns, Pin
from dokimi.server.database import Connection, Database
from dokimi.server.packing import unpack
from dokimi.server.refusal import Refusal
from dokimi.server.runs import slug_of


def pin_of(db: Connection, project: str) -> Pin:
    query = "SELECT run_id, pins.branch FROM pins LEFT JOIN runs ON id = run WHERE pins.project = ?"
    return Pin(project, *(db.execute(query, [project]).fetchone() or ()))


def move(database: Database, pin: Pin) -> None:
    if pin.run_id and pin.branch:
        raise Refusal(400, "bad_request", "A baseline is a run or a branch, not both.")
    with database.writing() as db:
        run = _run(db, pin.project, pin.run_id) if pin.run_id else None
        if run and not db.execute("SELECT 1 FROM coverage WHERE run = ?", [run]).fetchone():
            raise Refusal(409, "empty_run", f"Run {pin.run_id} measured nothing that could be a baseline.")
        db.execute("DELETE FROM pins WHERE project = ?", [pin.project])
        if run or pin.branch:
            db.execute("INSERT INTO pins VALUES (?, ?, ?)", (pin.project, run, pin.branch))


def _run(db: Connection, project: str, run_id: str) -> int:
    if found := db.execute("SELECT id FROM runs WHERE slug = ?", [slug_of(project, run_id)]).fetchone():
        return int(found[0])
    raise Refusal(404, "no_such_run", f"{project} has no run {run_id} on this server.")


def needed(db: Connection, pin: Pin) -> dict[int, set[str]]:
    """The runs that a pin stands for, newest first, each with the subjects that it is needed for.

    Of a branch, those are the newest run that has each task. Uncommitted edits are on no branch.
    """
    if pin.run_id:
        where, values = "id = ?", [str(_run(db, pin.project, pin.run_id))]
    else:
        where, values = "project = ? AND branch = ? AND head NOT NULL", [pin.project, pin.branch or ""]
    rows = db.execute(
        f"SELECT id, subject, test FROM runs JOIN coverage ON run = id WHERE {where}"
        " ORDER BY started DESC, id DESC",
        values,
    )
    seen: set[tuple[str, str]] = set()
    runs: dict[int, set[str]] = {}
    for run, subject, test in rows:
        if (subject, test) not in seen:
            seen.add((subject, test))
            runs.setdefault(run, set()).add(subject)
    return runs


def resolve(db: Connection, query: BaselineQuery) -> BaselineRuns:
    """A project with no pin yet has no runs to give, which is no fault. A branch with none may be a typo."""
    project = query.project
    pin = Pin(project, branch=query.branch) if query.branch else pin_of(db, project)
    if not pin.run_id and not pin.branch:
        return BaselineRuns(pin, [])
    if not (runs := needed(db, pin)):
        message = f"{project} has no run that measured a commit of the branch {pin.branch}. Share one first."
        raise Refusal(404, "no_baseline", message)
    wanted = set(query.subjects)
    bodies = (
        db.execute("SELECT plan, result FROM bodies WHERE run = ?", [run]).fetchone()
        for run, subjects in runs.items()
        if subjects & wanted
    )
    return BaselineRuns(pin, [Run(unpack(plan, Plan), unpack(result, Result)) for plan, result in bodies])
