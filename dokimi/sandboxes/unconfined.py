"""`--sandbox none`: commands run on this machine as this user, with limits but no isolation."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dokimi.records.tasks import Environment
from dokimi.sandboxes.base import Command
from dokimi.sandboxes.process import Process, limited, spawn


class Unconfined:
    name = "none"

    @contextmanager
    def start(self, command: Command) -> Iterator[Process]:
        """Nothing can be mounted, so paths in arguments and variables are rewritten to the real folders."""
        real = {mount.target: str(mount.source) for mount in command.layers}
        targets = "|".join(map(re.escape, reversed(real)))

        def placed(text: str) -> str:
            return re.sub(rf"(?<![\w./~}}-])({targets})(?![\w.-])", lambda found: real[found[1]], text)

        variables = {name: placed(value) for name, value in {"TMPDIR": "/tmp", **command.variables}.items()}
        inner = [
            *("env", "-i", f"PATH={os.environ.get('PATH', os.defpath)}"),
            *(f"{name}={value}" for name, value in variables.items()),
            *limited([placed(word) for word in command.argv]),
        ]
        watched, held = os.pipe()
        keeper = [sys.executable, "-I", "-S", str(Path(__file__).with_name("keeper.py")), str(watched)]
        with (
            os.fdopen(watched),
            os.fdopen(held, "w") as lifeline,
            spawn([*keeper, real[command.environment.workdir], *inner], {}, [watched]) as process,
        ):
            try:
                yield process
            finally:
                lifeline.close()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(5)

    def problem(self) -> None:
        return None

    def image_digest(self, environment: Environment) -> None:
        return None

    def seed(self, environment: Environment, folder: Path) -> None:
        """There is no image to copy from."""
