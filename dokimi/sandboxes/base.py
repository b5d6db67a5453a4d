"""What every sandbox offers."""

import subprocess
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from dokimi.records.tasks import Environment


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    writable: bool = False


@dataclass(frozen=True)
class Command:
    """It starts in `environment.workdir`, which one of the mounts must provide."""

    argv: Sequence[str]
    mounts: Sequence[Mount]
    environment: Environment
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Finished:
    code: int
    output: str
    """Standard output and error together, visibly shortened past the limit."""
    timed_out: bool = False


class Sandbox(Protocol):
    name: str

    def start(self, command: Command) -> AbstractContextManager[subprocess.Popen[bytes]]:
        """Starts a command with all three streams piped. Leaving the block ends all that it started."""

    def image_digest(self, environment: Environment) -> str | None:
        """The digest of the image that commands run in; none where they use this machine's programs."""
