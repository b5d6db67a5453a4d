"""What all records share."""

import hashlib
from collections.abc import Iterable
from typing import Annotated, Literal, dataclass_transform

import msgspec

from dokimi.errors import DokimiError

ArmName = Literal["none", "approved", "candidate"]
ExitCode = Annotated[int, msgspec.Meta(ge=0, le=5)]

_canonical = msgspec.json.Encoder(order="deterministic")


@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Record(msgspec.Struct, omit_defaults=True, frozen=True):
    """A record that dokimi writes. Readers skip fields they do not know."""


@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Document(msgspec.Struct, tag_field="schema", frozen=True):
    """A whole file that dokimi writes. A subclass names its format with `tag=`."""


@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Written(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, frozen=True):
    """A record that a person writes, where an unknown key is a mistake."""


class Finding(Record):
    """One result of a static check."""

    severity: Literal["error", "warning", "note"]
    code: str
    message: str
    path: str = ""
    line: int = 0


def first_error(findings: Iterable[Finding]) -> Finding | None:
    return next((each for each in findings if each.severity == "error"), None)


class Problem(Record):
    """A `DokimiError`, as it is stored."""

    code: str
    message: str
    exit_code: ExitCode = 5
    field: str | None = None


def problem_of(error: DokimiError) -> Problem:
    return Problem(error.code, error.message, int(error.exit_code), error.field)


def digest(*parts: object) -> str:
    """The SHA-256 of records and plain values, whatever the order of their keys."""
    return hashlib.sha256(_canonical.encode(parts)).hexdigest()
