"""Drops what is no longer wanted, and never what a pin stands for."""

import time

from dokimi.records.baseline import MAX_AGE
from dokimi.server import pins
from dokimi.server.database import Database


def sweep(database: Database, keep_days: int | None, keep_runs: int | None) -> int:
    """Gives the number of runs dropped. It is one transaction, so no pin moves meanwhile."""
    now = time.time()
    with database.writing() as db:
        db.execute("DELETE FROM cells WHERE at <= ?", [now - MAX_AGE])
        db.execute("DELETE FROM sessions WHERE expires <= ?", [now])
        old = db.execute(
            "SELECT id FROM ("
            " SELECT id, received, row_number()"
            " OVER (PARTITION BY project, branch ORDER BY started DESC, id DESC) AS place FROM runs"
            ") WHERE received < ? OR place > ?",
            (keep_days and now - keep_days * 24 * 3600, keep_runs),
        )
        dropped = {run for (run,) in old}
        for (project,) in db.execute("SELECT project FROM pins").fetchall():
            dropped -= pins.needed(db, pins.pin_of(db, project)).keys()
        db.executemany("DELETE FROM runs WHERE id = ?", [(run,) for run in dropped])
    return len(dropped)
