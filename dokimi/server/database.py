"""The server's one SQLite file. A write has reached the disk when its transaction ends."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Self

from dokimi.errors import InputError

_APPLICATION = 0x646F6B69
MIGRATIONS = sorted((Path(__file__).parent / "migrations").glob("*.sql"))
"""A database's version is how many of these it has had. A released one is never edited."""

Connection = sqlite3.Connection


class Database:
    """Safe to share between threads, and its file between processes."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "server.sqlite"
        self._lock = threading.Lock()
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.touch(mode=0o600)
            self._writer = self._connect()
            self._writer.executescript(
                "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON;"
            )
            self._migrate()
            self._writer.execute("PRAGMA journal_mode = WAL")
        except (OSError, sqlite3.Error) as error:
            raise self._refusal(str(error)) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._writer.close()

    def _connect(self) -> Connection:
        return sqlite3.connect(self.path, 60, isolation_level=None, check_same_thread=False)

    def _refusal(self, cause: str) -> InputError:
        return InputError("bad_database", f"Cannot open {self.path}: {cause}.", "--data-dir")

    def _migrate(self) -> None:
        with self.writing() as db:
            [(application,)] = db.execute("PRAGMA application_id")
            [(version,)] = db.execute("PRAGMA user_version")
            if application != _APPLICATION and db.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise self._refusal("it belongs to another program")
            if version > len(MIGRATIONS):
                raise self._refusal("it was written by a newer dokimi, so upgrade this one")
            for number, script in enumerate(MIGRATIONS[version:], version + 1):
                # `executescript` would end the transaction that makes an upgrade all or nothing.
                for statement in script.read_text(encoding="utf-8").split(";\n"):
                    db.execute(statement)
                db.execute(f"PRAGMA application_id = {_APPLICATION}")
                db.execute(f"PRAGMA user_version = {number}")

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self._lock, self._writer as db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """One snapshot, which waits for no writer."""
        with closing(self._connect()) as db:
            db.execute("BEGIN")
            yield db
