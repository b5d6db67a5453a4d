"""The project's own shape."""

import ast
import re
import subprocess
import sys
import tomllib

import pytest

from dokimi.cli.environments import FREE, GROUPS, LOCK
from tests.support.cli import ROOT
from tools.generate import generated

PURE = {"records", "stats", "errors"}
ABOVE_THE_PARTS = {"verbs": {"verbs", "cli"}, "cli": {"cli", "__main__"}, "sessions": set()}
"""Each upper layer, and who may import it."""


def imports_by_part():
    for path in (ROOT / "dokimi").rglob("*.py"):
        part = path.relative_to(ROOT / "dokimi").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())) if part != "sessions" else ():
            if isinstance(node, ast.Import):
                yield from ((path, part, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((path, part, [*node.module.split("."), alias.name]) for alias in node.names)


def test_imports_point_one_way():
    wrong = []
    for path, part, name in imports_by_part():
        target = name[1] if name[0] == "dokimi" and len(name) > 1 else None
        upward = target in ABOVE_THE_PARTS and part not in ABOVE_THE_PARTS[target]
        impure = part in PURE and target not in (None, *PURE)
        if upward or impure or name[0] in ("nox", "invoke"):
            wrong.append(f"{path} imports {'.'.join(name)}")
    assert not wrong


def test_front_door_needs_only_nox():
    code = "import sys, nox; old = {*sys.modules}; import dokimi.sessions; print(*sys.modules.keys() - old)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"dokimi"}


@pytest.mark.parametrize("path", generated())
def test_generated_files_are_current(path):
    assert (ROOT / path).read_text() == generated()[path], "Run `nox -s generate`."


def test_groups_match_the_project_and_are_locked():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]

    def names(requirements):
        return {re.match(r"[\w\[\]-]+", each)[0] for each in requirements}

    assert names(project["dependencies"]) == {*FREE, "nox", "invoke"}
    extras = {name: names(each) for name, each in project["optional-dependencies"].items()}
    assert {name: set(group) for name, group in GROUPS.items()} | {"dev": extras["dev"]} == extras
    lock = LOCK.read_text()
    assert "://" not in lock
    assert {name.partition("[")[0] for each in (FREE, *extras.values()) for name in each} <= names(
        lock.splitlines()
    )
