"""Dumps a database of this release's version, once: `python -m tests.server.release_database`."""

import tempfile
import time
from pathlib import Path
from unittest import mock

import msgspec

from dokimi.records.cells import Grade, Output
from dokimi.records.server import Pin, SharedCell, SharedCells
from dokimi.server import cells, pins, runs, tokens
from dokimi.server.database import MIGRATIONS, Database
from tests.server.serving import PROJECT, upload

DUMPS = Path(__file__).parent / "databases"
MADE = 1_790_000_000
SECRET = "dummy"
"""Both the session and, after `dokimi_`, the token."""


def fill(database):
    """Something in every table."""
    runs.keep(database, msgspec.json.encode(upload("run-1")))
    pins.move(database, Pin(PROJECT, run_id="run-1"))
    output = Output("Heron", written={"a.bin": b"\0\xff"})
    cell = SharedCell("cell-1", "skill/deploy", "v1", "model", "key", MADE, output, {"grader": Grade(1.0)})
    cells.keep(database, SharedCells(PROJECT, [cell]))
    with mock.patch("secrets.token_urlsafe", return_value=SECRET):
        tokens.open_session(database, tokens.of_secret(database, tokens.make(database, "first", "write")))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Database(Path(folder)) as database:
        with mock.patch.object(time, "time", return_value=MADE):
            fill(database)
        with database.reading() as db, (DUMPS / f"{len(MIGRATIONS)}.sql").open("x") as dump:
            for name in ("application_id", "user_version"):
                print(f"PRAGMA {name} = {db.execute(f'PRAGMA {name}').fetchone()[0]};", file=dump)
            print(*db.iterdump(), sep="\n", file=dump)
