"""`from dokimi.sessions.tasks import *` registers an invoke task for every verb and flow."""

import inspect
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from invoke.collection import Collection
from invoke.context import Context
from invoke.exceptions import Exit
from invoke.tasks import Task

from dokimi.cli.flows import COMMANDS, options_of
from dokimi.cli.isolation import wait
from dokimi.options import OPTIONS, words

__all__ = ["namespace"]

namespace = Collection()
_NOX = (sys.executable, "-P", "-m", "nox", "--noxfile", str(Path(__file__).with_name("noxfile.py")))


def _register(command: str) -> None:
    names = options_of(command)

    def body(context: Context, **given: object) -> None:
        arguments = [word for name, value in given.items() for word in words(name, value)]
        nox = subprocess.Popen([*_NOX, "--session", command, "--", *arguments])
        # nox ignores SIGINT while it waits for a verb.
        if code := wait(nox, stop=signal.SIGTERM):
            raise Exit(code=code)

    parameter = inspect.Parameter
    flags = [
        parameter(name, parameter.KEYWORD_ONLY, default=False if OPTIONS[name].shape == "switch" else None)
        for name in names
    ]
    body.__dict__["__signature__"] = inspect.Signature(
        [parameter("context", parameter.POSITIONAL_ONLY), *flags]
    )
    body.__doc__ = COMMANDS[command]
    task: Task[Callable[..., None]] = Task(
        body,
        name=command,
        auto_shortflags=False,
        help={name: OPTIONS[name].help for name in names},
        iterable=[name for name in names if OPTIONS[name].shape == "list"],
    )
    namespace.add_task(task)


for _command in COMMANDS:
    _register(_command)
