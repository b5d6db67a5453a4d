import pytest

from tests.support.cli import config, skill, suite
from tests.support.github import GitHub
from tests.support.github_jobs import Jobs
from tests.support.github_project import Project


@pytest.fixture
def github():
    with GitHub() as server:
        yield server


@pytest.fixture
def project(repo, github, tmp_path):
    return Project(repo, github, tmp_path)


@pytest.fixture
def jobs(project, model):
    """Main has one skill with four tasks, and caps for a run, a pull request and a month."""
    project.commit(config(budget={"pr_total_max_usd": 12, "month_max_usd": 30}) | skill() | suite())
    return Jobs(project, model.env)
