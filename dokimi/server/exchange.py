"""Moves cells between this machine's store and the shared one.

Cells that come down are filed under a pairing that no run ever opens, so they can only count as stored.
There a cell's id stands in place of its arm, and the store's own unique key keeps it from being filed twice.
"""

import time
from collections.abc import Iterator

import msgspec

from dokimi.gate.sheets import MAX_STORED
from dokimi.records.base import digest
from dokimi.records.baseline import MAX_AGE
from dokimi.records.cells import Grade
from dokimi.records.earlier import Run
from dokimi.records.server import CellQuery, SharedCell, SharedCells
from dokimi.scheduler.store import Store
from dokimi.server.client import Client

_SHARED = "shared"
_OUTPUTS = (
    "SELECT o.id, p.model, p.key, p.started, o.key, o.arm, o.rep, o.at"
    " FROM pairings p JOIN outputs o ON o.pairing = p.id WHERE p.subject = ? AND o.at > ?"
)


def _held(store: Store, subject: str) -> Iterator[tuple[str, int, str, tuple[str, str, int, int]]]:
    """Each output's shared id, its number in this store, its key, and its model, arm, repetition and time."""
    for number, model, pairing, started, key, arm, rep, at in store.query(
        _OUTPUTS, subject, time.time() - MAX_AGE
    ):
        id = arm if pairing == _SHARED else digest(pairing, started, key, arm, rep, at)
        yield id, number, key, (model, arm, rep, at)


def drawn_by(run: Run, store: Store) -> Iterator[SharedCell]:
    """Only this run's cells, since a store also holds those of other repositories."""
    live = {
        (cell.subject, cell.model, cell.arm, cell.rep, cell.at, cell.seconds)
        for cell in run.result.cells
        if not cell.stored
    }
    places = {each[:-1] for each in live}
    for subject in run.plan.subjects:
        versions = {"none": "", "approved": subject.approved_sha, "candidate": subject.skill_sha}
        for id, number, key, place in _held(store, subject.id):
            saved = store.output_by_id(number) if (subject.id, *place) in places else None
            if saved and (subject.id, *place, round(saved.output.seconds, 3)) in live:
                model, arm, _, at = place
                keys = [row[0] for row in store.query("SELECT key FROM grades WHERE output = ?", number)]
                grades: dict[str, Grade] = {
                    each: grade for each in keys if (grade := store.grade(number, each))
                }
                yield SharedCell(id, subject.id, versions[arm], model, key, at, saved.output, grades)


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
