"""A script: `keeper.py FD FOLDER COMMAND...` runs a command that has no sandbox around it.

When the command ends, or the pipe FD closes because dokimi is done or dead, it ends all that the
command started. It imports nothing of dokimi's, so that it starts fast.
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36


def main(lifeline: str, folder: str, *argv: str) -> int:
    if sys.platform == "linux":
        # Orphans come to us, so those that left the process group can be found too.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    command = subprocess.Popen(argv, cwd=folder, start_new_session=True)

    def watch() -> None:
        os.read(int(lifeline), 1)
        command.kill()

    threading.Thread(target=watch, daemon=True).start()
    code = command.wait()
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(command.pid, signal.SIGKILL)
    with suppress(FileNotFoundError):
        while orphans := Path(f"/proc/self/task/{os.getpid()}/children").read_bytes().split():
            for pid in map(int, orphans):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
