import json
import subprocess

import pytest

from tests.support.cli import config, skill, suite

BRANCH = "dokimi-baselines"


class Project:
    """A clone with a bare remote, and the steps of its life."""

    def __init__(self, repo, remote, cli, model):
        self.repo, self.remote, self.cli, self.model = repo, remote, cli, model
        self._branches = 0

    def push(self, files=None):
        commit = self.repo.commit(files)
        self.repo.git("push", "-q", "origin", "main")
        return commit

    def open(self, files):
        self._branches += 1
        self.repo.branch(f"change-{self._branches}")
        return self.repo.commit(files)

    def merge(self):
        self.repo.git("checkout", "-q", "main")
        self.repo.git("merge", "-q", "--squash", f"change-{self._branches}")
        return self.push()

    def stored(self, path):
        done = subprocess.run(
            ["git", "-C", self.remote, "show", f"{BRANCH}:baselines/{path}"], capture_output=True
        )
        return None if done.returncode else json.loads(done.stdout)

    def record(self, name="facts"):
        return self.stored(f"skill/{name}.json")

    def overwrite(self, files):
        """Writes to the baseline branch behind dokimi's back."""
        from dokimi.baselines.branch import Branch

        Branch(self.repo.path, BRANCH).write(lambda tip: files, "Overwrite")


@pytest.fixture
def project(repo, cli, model, tmp_path):
    remote = tmp_path / "remote.git"
    repo.git("init", "-q", "--bare", "-b", "main", str(remote))
    repo.git("remote", "add", "origin", str(remote))
    project = Project(repo, remote, cli, model)
    project.push(config(prices={"gateway/next": {"input": 1, "output": 5}}))
    return project


@pytest.fixture
def recorded(project):
    """One skill on main, with a baseline."""
    project.push(skill() | suite())
    project.cli("record").expect(0, "pass")
    return project
