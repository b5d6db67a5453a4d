import time

import pytest

from tests.baselines.project import PRICES, Project, QuickCli
from tests.support.cli import config, skill, suite


@pytest.fixture
def cli(repo, model, tmp_path):
    return QuickCli(repo.path, tmp_path / "cache", model.env)


@pytest.fixture
def wait(monkeypatch):
    """`wait(days)` moves this process's clock on."""

    def move(days):
        before = time.time
        monkeypatch.setattr(time, "time", lambda: before() + days * 24 * 3600)

    return move


@pytest.fixture
def project(repo, cli, model, tmp_path):
    remote = tmp_path / "remote.git"
    repo.git("init", "-q", "--bare", "-b", "main", str(remote))
    repo.git("remote", "add", "origin", str(remote))
    project = Project(repo, remote, cli, model)
    project.push(config(prices=PRICES))
    return project


@pytest.fixture
def recorded(project):
    """One skill on main, with a baseline."""
    project.push(skill() | suite())
    project.cli("record").expect(0, "pass")
    return project
