"""A repository on the loopback GitHub: its pull requests and merges, and the runs that they start."""

import json
import time
from dataclasses import dataclass
from pathlib import Path

from tests.support.github import FORK, REPOSITORY, GitHub, stamp

ACTION = "acme/dokimi@" + "a" * 40
WORKFLOW, FORKS_WORKFLOW = ".github/workflows/dokimi.yml", ".github/workflows/dokimi-forks.yml"


@dataclass
class Run:
    """A workflow run. `listed` is what the API says of it."""

    github: GitHub
    listed: dict
    payload: dict
    ref: str
    sha: str
    actor: str
    folder: Path

    @property
    def id(self):
        return self.listed["id"]

    @property
    def event(self):
        return self.listed["event"]

    @property
    def env(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "event.json").write_text(json.dumps(self.payload))
        return {
            "GITHUB_ACTIONS": "true",
            "GITHUB_ACTOR": self.actor,
            "GITHUB_API_URL": self.github.url,
            "GITHUB_EVENT_NAME": self.event,
            "GITHUB_EVENT_PATH": str(self.folder / "event.json"),
            "GITHUB_REF": self.ref,
            "GITHUB_REPOSITORY": REPOSITORY["full_name"],
            "GITHUB_RUN_ATTEMPT": str(self.listed["run_attempt"]),
            "GITHUB_RUN_ID": str(self.id),
            "GITHUB_SERVER_URL": self.github.url,
            "GITHUB_SHA": self.sha,
            "GITHUB_WORKFLOW_REF": f"{REPOSITORY['full_name']}/{self.listed['path']}@{self.ref}",
        }

    def approved(self):
        self.github.approvals[self.id] = "dokimi-model"
        return self

    def artifact(self, name):
        return self.github.artifact(self.id, name)


class Project:
    """`repo` is a maintainer's clone, which rests on main. Jobs clone `remote`."""

    def __init__(self, repo, github, folder):
        self.repo, self.github, self.folder = repo, github, Path(folder)
        self.remote = self.folder / "remote.git"
        repo.git("init", "-q", "--bare", "-b", "main", str(self.remote))
        repo.git("remote", "add", "origin", str(self.remote))
        github.reviewers["dokimi-model"] = ["maintainer"]

    @property
    def main(self):
        return self.repo.git("rev-parse", "main")

    def commit(self, files=None, message="Change"):
        """Straight to main."""
        sha = self.repo.commit(files, message)
        self.repo.git("push", "-q", "origin", "main")
        return sha

    def open(self, files, fork=False, base="main", author="author"):
        number = len(self.github.pulls) + 1
        source = FORK if fork else REPOSITORY
        branch = f"change-{number}"
        label = f"{source['full_name'].partition('/')[0]}:{branch}"
        pull = self.github.pulls[number] = {
            "number": number,
            "state": "open",
            "user": {"login": author},
            "head": {"ref": branch, "label": label, "repo": source},
            "base": {"ref": base, "sha": self.repo.git("rev-parse", base), "repo": REPOSITORY},
        }
        self.repo.git("branch", branch, base)
        self.push(pull, files)
        return pull

    def push(self, pull, files):
        """As on GitHub, a fork's commit is in no branch of the repository."""
        head = pull["head"]
        self.repo.git("checkout", "-q", head["ref"])
        head["sha"] = self.repo.commit(files)
        own = [] if head["repo"] is FORK else [head["ref"]]
        self.repo.git("push", "-q", "origin", f"HEAD:refs/pull/{pull['number']}/head", *own)
        self.repo.git("checkout", "-q", "main")
        return head["sha"]

    def merge(self, pull, squash=True):
        self.repo.git(
            "merge", "-q", *(["--squash"] if squash else ["--no-ff", "--no-commit"]), pull["head"]["ref"]
        )
        # With the same message and within the same second, a squash would be the pull request's own commit.
        merged = self.commit(message="Merge")
        pull.update(state="closed", merged_at=stamp(time.time()), merge_commit_sha=merged)
        return self.on_push()

    def baseline(self, name="facts"):
        if not self.repo.git("-C", str(self.remote), "branch", "--list", "dokimi-baselines"):
            return None
        path = f"dokimi-baselines:baselines/skill/{name}.json"
        return json.loads(self.repo.git("-C", str(self.remote), "show", path))

    def on_pull_request(self, pull):
        head = pull["head"]
        payload = {"action": "synchronize", "number": pull["number"], "pull_request": pull}
        numbers = [] if head["repo"] is FORK else [{"number": pull["number"]}]
        listed = {"head_branch": head["ref"], "head_repository": head["repo"], "pull_requests": numbers}
        ref = f"refs/pull/{pull['number']}/merge"
        return self.start("pull_request", payload, ref, head["sha"], pull["user"]["login"], **listed)

    def on_workflow_run(self, run):
        ended = run.listed | {"conclusion": "success", "actor": {"login": run.actor}}
        return self.start("workflow_run", {"action": "completed", "workflow_run": ended}, path=FORKS_WORKFLOW)

    def on_push(self):
        return self.start("push", {"ref": "refs/heads/main", "after": self.main})

    def on_dispatch(self, actor="maintainer", ref="refs/heads/main", **inputs):
        inputs = {name: str(value) for name, value in inputs.items()}
        return self.start("workflow_dispatch", {"inputs": inputs}, ref, actor=actor)

    def start(self, event, payload=None, ref="refs/heads/main", sha=None, actor="maintainer", **listed):
        number, sha = next(self.github.ids), sha or self.main
        self.github.runs[number] = {
            "id": number,
            "event": event,
            "path": WORKFLOW,
            "head_sha": sha,
            "head_branch": ref.removeprefix("refs/heads/"),
            "head_repository": REPOSITORY,
            "repository": REPOSITORY,
            "created_at": stamp(time.time()),
            "run_attempt": 1,
            "conclusion": None,
            **listed,
        }
        payload = json.loads(json.dumps({"repository": REPOSITORY, **(payload or {})}))
        folder = self.folder / f"run-{number}"
        return Run(self.github, self.github.runs[number], payload, ref, sha, actor, folder)
