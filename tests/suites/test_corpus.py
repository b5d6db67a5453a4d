"""Suites from public repositories, where a copy lies beside this one."""

import posixpath
import shutil
from pathlib import Path

import pytest

from dokimi.records.subjects import Subject
from dokimi.suites import declared_skills, is_suite_path, read_suite
from tests.support.corpus import CORPUS, ROWS

# For each repository: the tasks that are not read, and the files that are named in a finding for it.
UNREAD = {
    # Chains of steps on a GPU host, in a dialect of that repository's own.
    "NVIDIA/skills": (7, ["deploy-evals.json", "usage-evals.json"]),
    # These task.toml are not Harbor's; the repository's own Python grades them.
    "langchain-ai/skills-benchmarks": (2, ["task.toml", "task.toml"]),
}


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["repo"])
def test_task_counts(repo, row):
    shutil.copytree(CORPUS / row["repo"].replace("/", "__"), repo.path, dirs_exist_ok=True)
    repo.git("add", "--force", ".")
    repo.commit()
    tree = repo.tree()
    count, unknown = 0, []
    with tree.git:
        for path in filter(is_suite_path, tree.paths):
            name = (declared_skills(tree, path) or ["unnamed"])[0]
            skill = posixpath.dirname(posixpath.dirname(path)) or "."
            suite = read_suite(tree, Subject(f"skill/{name}", "skill", name, skill, [path]))
            ids = {task.id for task in suite.tasks}
            # A routing query that is asked beside its task is not counted again.
            count += len(ids - {f"{name}:trigger" for name in ids})
            unknown += [Path(found.path).name for found in suite.findings if found.code == "unknown_format"]
            assert not [task.not_run for task in suite.tasks if "malformed" in (task.not_run or "")]
    unread, named = UNREAD.get(row["repo"], (0, []))
    assert (count + unread, unknown) == (int(row["number_of_tasks"]), named)
