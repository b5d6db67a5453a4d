"""Moves cells between this machine's store and the shared one.

Cells that come down are filed under a pairing that no run ever opens, so they can only count as stored.
There a cell's id stands in place of its arm, and the store's own unique key keeps it from being filed twice.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import product

import msgspec

from dokimi.gate.sheets import MAX_STORED, Slot
from dokimi.records.base import ArmName, digest
from dokimi.records.baseline import MAX_AGE
from dokimi.records.cells import Cell, Trace, trace_id
from dokimi.records.earlier import Run
from dokimi.records.server import CellQuery, SharedCell, SharedCells
from dokimi.scheduler.store import Store
from dokimi.server.client import Client

_SHARED = "shared"
_OUTPUTS = (
    "SELECT o.id, p.model, p.key, p.started, o.key, o.arm, o.rep, o.at"
    " FROM pairings p JOIN outputs o ON o.pairing = p.id WHERE p.subject = ? AND o.at > ?"
)


def _held(store: Store, subject: str) -> Iterator[tuple[str, int, str, tuple[str, ArmName, int, int]]]:
    """Each output's shared id, its number in this store, its key, and its model, arm, repetition and time."""
    for number, model, pairing, started, key, arm, rep, at in store.query(
        _OUTPUTS, subject, time.time() - MAX_AGE
    ):
        id = arm if pairing == _SHARED else digest(pairing, started, key, arm, rep, at)
        yield id, number, key, (model, arm, rep, at)


def _drawn(run: Run, store: Store) -> Iterator[tuple[list[Cell], SharedCell]]:
    """This run's outputs, each with the cells that it may be. A store also holds other repositories'."""
    live = defaultdict(list)
    for cell in run.result.cells:
        if not cell.stored:
            live[cell.subject, cell.model, cell.arm, cell.rep, cell.at].append(cell)
    for subject in run.plan.subjects:
        versions = {"none": "", "approved": subject.approved_sha, "candidate": subject.skill_sha}
        for id, number, key, (model, arm, rep, at) in _held(store, subject.id):
            near = live.get((subject.id, model, arm, rep, at))
            if not near or not (saved := store.output_by_id(number)):
                continue
            marks = round(saved.output.seconds, 3), saved.output.usage
            if cells := [cell for cell in near if (cell.seconds, cell.usage) == marks]:
                keys = [row[0] for row in store.query("SELECT key FROM grades WHERE output = ?", number)]
                grades = {each: grade for each in keys if (grade := store.grade(number, each))}
                yield cells, SharedCell(id, subject.id, versions[arm], model, key, at, saved.output, grades)


def drawn_by(run: Run, store: Store) -> Iterator[SharedCell]:
    return (shared for _, shared in _drawn(run, store))


def traces_of(run: Run, store: Store) -> Iterator[Trace]:
    """The transcripts of a run whose traces.jsonl is gone, as far as the store still has them."""
    places = {
        (subject.id, block.kind, task.id): number
        for subject in run.plan.subjects
        for block in subject.blocks
        for number, task in enumerate(block.tasks)
    }
    for cells, shared in _drawn(run, store):
        for cell, grade in product(cells, [*shared.grades.values(), None]):
            slot = Slot(places[cell.subject, cell.block, cell.task], cell.arm, cell.rep)
            name = cell.subject, cell.block, cell.model, cell.task
            if cell.trace == trace_id(name, slot, cell.stored, shared.output, grade):
                yield Trace(cell.trace, shared.output, grade)


def push(client: Client, project: str, cells: Iterator[SharedCell], max_bytes: int) -> None:
    """In batches that fit the server's limit. A cell that would not fit alone stays here."""
    limit = max_bytes - 2000
    batch: list[SharedCell] = []
    used = 0
    for cell in cells:
        if (size := len(msgspec.json.encode(cell)) + 1) > limit:
            continue
        if batch and used + size > min(limit, 8_000_000):
            client.send("cells", SharedCells(project, batch))
            batch, used = [], 0
        batch.append(cell)
        used += size
    if batch:
        client.send("cells", SharedCells(project, batch))


def pull(client: Client, project: str, store: Store, versions: dict[str, list[str]]) -> int:
    """Gives the number of cells that were new here."""
    known = {id for subject in versions for id, *_ in _held(store, subject)}
    had = len(known)
    while True:
        answer = client.ask("cells/find", CellQuery(project, versions, MAX_STORED, list(known)), SharedCells)
        new = {cell.id: cell for cell in answer.cells if cell.id not in known and cell.subject in versions}
        store.query("BEGIN IMMEDIATE")
        for cell in new.values():
            _file(store, cell)
        store.query("COMMIT")
        known |= new.keys()
        if not (answer.more and new):
            return len(known) - had


def _file(store: Store, cell: SharedCell) -> None:
    place = _SHARED, cell.subject, cell.model
    [(pairing,), *_] = store.query(
        "SELECT id FROM pairings WHERE key = ? AND subject = ? AND model = ?", *place
    ) or store.query(
        "INSERT INTO pairings (key, subject, model, started, horizon) VALUES (?, ?, ?, ?, 0) RETURNING id",
        *(*place, int(time.time())),
    )
    for (number,) in store.query(
        "INSERT OR IGNORE INTO outputs (pairing, key, arm, rep, at, output)"
        " VALUES (?, ?, ?, 0, ?, ?) RETURNING id",
        *(pairing, cell.key, cell.id, cell.at, msgspec.msgpack.encode(cell.output)),
    ):
        for key, grade in cell.grades.items():
            store.put_grade(number, key, grade)
