"""What every sandbox offers."""

import subprocess
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from dokimi.records.tasks import Environment

LIBRARY = "/library"
HOME = "/home/agent"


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

    @property
    def variables(self) -> dict[str, str]:
        """Everything that the command finds in its environment, PATH and an image's own aside."""
        return {"HOME": HOME, "LANG": "C.UTF-8", "TERM": "dumb", **self.environment.env, **self.env}

    @property
    def layers(self) -> list[Mount]:
        """The mounts, outermost first. Of two at one place, the later wins."""
        by_target = {mount.target: mount for mount in self.mounts}
        return [by_target[target] for target in sorted(by_target)]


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

    def problem(self) -> str | None:
        """Tries the sandbox. If it does not work on this machine, gives the cause and the remedy."""

    def image_digest(self, environment: Environment) -> str | None:
        """The digest of the image that commands run in; none where they use this machine's programs."""

    def seed(self, environment: Environment, folder: Path) -> None:
        """Copies what the image holds in the workdir, less its skills, to an empty folder."""
