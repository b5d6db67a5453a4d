"""Which of an arm's scripts a shell command ran. Running one uses it as surely as reading it does."""

import re
from collections.abc import Iterator

from dokimi.records.subjects import Arm

_RUNNERS = (
    r"python[\d.]*|(?:ba|z|da)?sh|node|deno|bun|tsx|ts-node|ruby|perl|php|pwsh|Rscript|uv|go|dotnet|source|\."
)
_PATH = r"[\w.@+~${}/-]{1,400}+"
_BY_RUNNER = rf"(?<![\w.-])(?:{_RUNNERS})(?: +(?:run|-[\w=-]+|python[\d.]*)){{0,8}} +"
_START = r"""(?:^|[;&|(]|\b(?:cmd|command)"?: ?["'`])"""
_BY_ITSELF = _START + r"(?: ?(?:\w{1,99}=\S{0,400}|exec|time|then|do) ){0,8} {0,80}(?=\S{0,400}/)"
_RUN = re.compile(rf"""(?:{_BY_RUNNER}|{_BY_ITSELF})\\?["']?({_PATH})""", re.MULTILINE)
_OUTSIDE_WORKDIR = re.compile(r"/library\b|/skills/|\$")
_NOT_RUN = re.compile(r"No such file|not found|Permission denied|Cannot find module")


def scripts_run(command: str, output: str, arm: Arm) -> Iterator[str]:
    """A path is matched by its end, since the command may have changed folder or come by a link."""
    keys = [*arm.workspace, *(arm.library if _OUTSIDE_WORKDIR.search(command) else ())]
    refusals = "\n".join(line for line in output.splitlines() if _NOT_RUN.search(line))
    for found in _RUN.finditer(command) if keys else ():
        path = f"{found[1].replace('.', '/')}.py" if " -m " in found[0] else found[1]
        steps, fitting = path.split("/"), keys
        for count in range(1, len(steps) + 1):
            ending = "/" + "/".join(steps[-count:])
            closer = [key for key in fitting if f"/{key}".endswith(ending)]
            if not closer and count > 1:
                break
            fitting = closer
        if len(fitting) > 1:
            fitting = [key for key in fitting if key.removesuffix(path.lstrip("./")).rstrip("/") in command]
        if len(fitting) == 1 and not re.search(rf"{re.escape(steps[-1])}['\":]", refusals):
            yield fitting[0]
