"""Times one command with all that it starts."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

# A child's peak memory starts at its parent's, so a tiny process does the starting and the counting.
_METER = """
import os, sys
quiet = [(os.POSIX_SPAWN_DUP2, 2, 1)]
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


@dataclass(frozen=True)
class Timing:
    seconds: float
    code: int | None = None
    """None if it was stopped at the limit."""
    cpu: float = 0.0
    mib: float = 0.0


class Running:
    def __init__(self, argv: Sequence[str | Path], folder: Path, env: Mapping[str, str]) -> None:
        self._began = time.monotonic()
        with (folder.parent / f"{folder.name}.log").open("w") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _METER, *argv],
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def wait(self, limit: float) -> Timing:
        try:
            report = self._process.communicate(timeout=limit)[0].split()
        except subprocess.TimeoutExpired:
            report = []
        seconds = time.monotonic() - self._began
        self.kill()
        self._process.wait()
        return Timing(seconds, int(report[0]), *map(float, report[1:])) if report else Timing(seconds)
