"""What the third-party actions do, as far as dokimi's workflows rely on it. Standard library only.

`act` runs this file with an action's name, and with that action's inputs as JSON in INPUTS.
"""

import io
import json
import os
import re
import subprocess
import sys
import zipfile
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.request import Request, urlopen

INPUTS = {
    "actions/checkout": ("repository", "ref", "path", "fetch-depth", "persist-credentials"),
    "actions/upload-artifact": ("name", "path", "overwrite"),
    "actions/download-artifact": ("pattern", "path"),
    "actions/attest": ("subject-checksums", "predicate-type", "predicate-path"),
    "astral-sh/setup-uv": ("tool-dir", "tool-bin-dir"),
}


def _storage(name):
    return f"{os.environ['GITHUB_API_URL']}/storage/{os.environ['GITHUB_RUN_ID']}/{name}"


def checkout(inputs):
    """Another repository than the workflow's own is dokimi."""
    target = Path(os.environ["GITHUB_WORKSPACE"], inputs["path"])
    if inputs["repository"]:
        target.symlink_to(os.environ["STAND_IN_DOKIMI"])
        return
    subprocess.run(["git", "clone", "-q", "--no-checkout", os.environ["STAND_IN_REMOTE"], target], check=True)
    subprocess.run(
        ["git", "checkout", "-q", inputs["ref"] or os.environ["GITHUB_SHA"]], cwd=target, check=True
    )


def packed(lines):
    """Like the real action, it takes a path or glob on each line, and leaves hidden files out."""
    paths = [Path(line) for line in lines.splitlines()]
    root = Path(os.path.commonpath(paths))
    root = root if root.is_dir() else root.parent
    found = (each for path in paths for each in path.parent.glob(path.name))
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for file in sorted(file for each in found for file in (each, *each.rglob("*"))):
            name = file.relative_to(root)
            if file.is_file() and not any(part.startswith(".") for part in name.parts):
                archive.write(file, name)
    return data.getvalue()


def upload_artifact(inputs):
    urlopen(Request(_storage(inputs["name"]), packed(inputs["path"]), method="PUT")).close()


def matching(names, pattern):
    """As minimatch does, for one pair of braces."""
    before, choices, after = re.fullmatch(r"([^{]*)\{?([^}]*)\}?(.*)", pattern).groups()
    return [it for it in names if any(fnmatchcase(it, before + each + after) for each in choices.split(","))]


def download_artifact(inputs):
    with urlopen(_storage("")) as reply:
        names = json.load(reply)
    for name in matching(names, inputs["pattern"]):
        with urlopen(_storage(name)) as reply:
            zipfile.ZipFile(io.BytesIO(reply.read())).extractall(inputs["path"])


def attest(inputs):
    sys.exit("GitHub's signing service has no stand-in.")


def setup_uv(inputs):
    """The tools' folder is shared, so that only the first job installs nox."""
    tools = os.environ["STAND_IN_TOOLS"]
    with Path(os.environ["GITHUB_ENV"]).open("a") as file:
        file.write(f"UV_TOOL_DIR={tools}\nUV_TOOL_BIN_DIR={tools}/bin\n")
    with Path(os.environ["GITHUB_PATH"]).open("a") as file:
        file.write(f"{tools}/bin\n")


if __name__ == "__main__":
    globals()[sys.argv[1].partition("/")[2].replace("-", "_")](json.loads(os.environ["INPUTS"]))
