"""A repository with a bare remote, and a quick way to run commands in it."""

import gc
import io
import json
import os
import subprocess
from contextlib import chdir, redirect_stderr, redirect_stdout
from unittest import mock

from dokimi.baselines.branch import Branch
from dokimi.cli import main
from tests.support.cli import Cli, Ran, config, skill, suite

BRANCH = "dokimi-baselines"
PRICES = {"gateway/next": {"input": 1, "output": 5}}

LENIENT = {".github/dokimi/policy.yaml": "max_regression: {full: 0.3}\n"}
"""A wide margin, which takes few cells to rule out."""


class QuickCli(Cli):
    """Calls the `dokimi` command in this process, which spares each run a second of imports."""

    def __call__(self, command, *args, door="dokimi", json=True, env=None, cwd=None):
        if door != "dokimi":
            return super().__call__(command, *args, door=door, json=json, env=env)
        folder, stdout, stderr, thresholds = (
            cwd or self.folder,
            io.StringIO(),
            io.StringIO(),
            gc.get_threshold(),
        )
        with (
            mock.patch.dict(os.environ, self.env | (env or {}), clear=True),
            chdir(folder),
            redirect_stdout(stdout),
            redirect_stderr(stderr),
        ):
            code = main([command, *map(str, args), "--repo", str(folder), *["--json"] * json])
        gc.set_threshold(*thresholds)
        out = args[args.index("--out-dir") + 1] if "--out-dir" in args else ".dokimi/out"
        return Ran(code, stdout.getvalue(), stderr.getvalue(), folder / out)


def skills(*names, **how):
    return {path: text for name in names for path, text in (skill(name, **how) | suite(name)).items()}


def on_model(name, **sections):
    return config(plan={"models": [name]}, prices=PRICES, **sections)


def arms(ran, stored):
    return {cell["arm"] for cell in ran.file("result")["cells"] if cell.get("stored", False) == stored}


def level(ran):
    return ran.subjects["skill/facts"]["level"]


class Project:
    """A clone with a bare remote, and the steps of its life."""

    def __init__(self, repo, remote, cli, model):
        self.repo, self.remote, self.cli, self.model = repo, remote, cli, model
        self._branches = 0

    def push(self, files=None):
        commit = self.repo.commit(files)
        if self.remote:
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

    def drop_remote(self):
        self.repo.git("remote", "remove", "origin")
        self.remote = None

    def clone(self, name, *flags):
        path = self.remote.with_name(name)
        self.repo.git("clone", "-q", *flags, self.remote.as_uri(), str(path))
        return path

    def stored(self, path):
        store = self.remote or self.repo.path
        done = subprocess.run(["git", "-C", store, "show", f"{BRANCH}:baselines/{path}"], capture_output=True)
        return None if done.returncode else json.loads(done.stdout)

    def record(self, name="facts"):
        return self.stored(f"skill/{name}.json")

    def overwrite(self, files):
        """Writes to the baseline branch behind dokimi's back."""
        Branch(self.repo.path, BRANCH).write(lambda tip: files, "Overwrite")
