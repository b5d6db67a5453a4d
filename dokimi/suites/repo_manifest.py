"""repo_manifest.v1: tasks on the repository itself, which measure its guidance files."""

import re

from msgspec.structs import replace

from dokimi.documents import Node, load
from dokimi.records.suite import RepoManifest
from dokimi.records.tasks import Assertion, Checkout, Task
from dokimi.repository.tree import Tree
from dokimi.suites.reading import Reading, folder_of
from dokimi.suites.suite_v1 import TaskBuilder


def read_manifest(tree: Tree, path: str) -> RepoManifest:
    return load(path, tree.read(path), RepoManifest)


def claims(root: Node, named: bool) -> bool:
    schema = root["schema"].value
    if isinstance(schema, str):
        return schema.startswith("repo_manifest.")
    return named and ("guidance" in root or any("instruction" in task for task in root["tasks"].items()))


def read(root: Node, reading: Reading) -> list[Task]:
    manifest = root.convert(RepoManifest)
    builder = TaskBuilder(root, manifest, reading, [folder_of(root), "."])
    nodes = root["tasks"].items()
    tasks = [
        builder.task(node, entry, entry.instruction, [], None)
        for node, entry in zip(nodes, manifest.tasks, strict=True)
    ]
    # One task's tests can give away another's answer, so each task is denied them all.
    secrets = sorted({root.origin.path, reading.tree.resolve(root.origin.path), *builder.secrets})
    withheld = [*manifest.guidance.globs, *map(_exactly, secrets)]
    revisions = [entry.revision or manifest.revision for entry in manifest.tasks]
    commits = {
        name: reading.tree.git.commit(name) if "\0" not in name else None for name in set(revisions) if name
    }
    for at, (entry, revision) in enumerate(zip(manifest.tasks, revisions, strict=True)):
        commit = commits[revision] if revision else reading.tree.name
        tasks[at] = replace(
            tasks[at],
            assertions=[Assertion("exec", entry.grade)] * bool(entry.grade.strip()) + tasks[at].assertions,
            checkout=Checkout(commit, withheld) if commit else None,
            not_run=None
            if commit
            else f"the revision {revision} is not in this clone; fetch the full history",
        )
    return tasks


def _exactly(path: str) -> str:
    """The gitignore-style glob that matches this path and no other."""
    return "/" + re.sub(r"[\\*?\[\] ]", r"\\\g<0>", path)
