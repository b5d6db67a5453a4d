"""Tokens, and the browser sessions that they open. Only the hash of either is kept."""

import hashlib
import re
import secrets
import time
from typing import NamedTuple

from dokimi.errors import InputError
from dokimi.records.server import Scope
from dokimi.server.database import Database

SESSION_SECONDS = 30 * 24 * 3600


class Token(NamedTuple):
    name: str
    scope: Scope
    made: int


def _hash(secret: str) -> str:
    """A secret holds 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode()).hexdigest()


def make(database: Database, name: str, scope: str) -> str:
    if not re.fullmatch(r"\w[\w.@-]{0,63}", name):
        message = "A token's name is up to 64 letters, digits and the marks . @ _ -"
        raise InputError("bad_usage", message, "--new-token")
    secret = f"dokimi_{secrets.token_urlsafe(32)}"
    with database.writing() as db:
        row = name, scope, _hash(secret), int(time.time())
        if not db.execute("INSERT OR IGNORE INTO tokens VALUES (?, ?, ?, ?)", row).rowcount:
            raise InputError("bad_usage", f"There is a token named {name} already.", "--new-token")
    return secret


def listed(database: Database) -> list[Token]:
    with database.reading() as db:
        return [Token(*row) for row in db.execute("SELECT name, scope, made FROM tokens ORDER BY made, name")]


def revoke(database: Database, name: str) -> None:
    with database.writing() as db:
        if not db.execute("DELETE FROM tokens WHERE name = ?", [name]).rowcount:
            message = "There is no token of that name. `dokimi serve --list-tokens` names them."
            raise InputError("bad_usage", message, "--revoke-token")


def of_secret(database: Database, secret: str) -> Token | None:
    return _find(database, "WHERE sha256 = ?", _hash(secret))


def of_session(database: Database, session: str) -> Token | None:
    where = "JOIN sessions ON token = name WHERE sessions.sha256 = ? AND expires > ?"
    return _find(database, where, _hash(session), time.time())


def _find(database: Database, where: str, *values: object) -> Token | None:
    with database.reading() as db:
        row = db.execute(f"SELECT name, scope, made FROM tokens {where}", values).fetchone()
    return Token(*row) if row else None


def open_session(database: Database, token: Token) -> str:
    session = secrets.token_urlsafe(32)
    with database.writing() as db:
        row = _hash(session), token.name, int(time.time()) + SESSION_SECONDS
        db.execute("INSERT INTO sessions VALUES (?, ?, ?)", row)
    return session


def close_session(database: Database, session: str) -> None:
    with database.writing() as db:
        db.execute("DELETE FROM sessions WHERE sha256 = ?", [_hash(session)])
