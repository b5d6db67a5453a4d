import json
import os
from pathlib import Path

import pytest

from dokimi.cli import main
from tests.experiments.lab import experiment, play
from tests.support.cli import Ran, config


@pytest.fixture
def lab(repo, model, cli, tmp_path):
    """`lab(**keys)` commits the usual experiment with these keys changed."""
    model.script = play
    cli.env["DOKIMI_DATA_DIR"] = str(tmp_path / "data")

    def commit(files=(), **keys):
        return repo.commit(config() | experiment(**keys) | dict(files))

    return commit


@pytest.fixture
def call(lab, cli, repo, monkeypatch, capsys):
    """As `cli`, in this process, which spares each verb its imports."""
    for name in os.environ.keys() - cli.env.keys() - {"PYTEST_CURRENT_TEST", "CONTAINERS_STORAGE_CONF"}:
        monkeypatch.delenv(name)
    for name, value in cli.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(repo.path)

    def run(*args, json=True):
        capsys.readouterr()
        code = main([*map(str, args), *["--json"] * json])
        out = Path(args[args.index("--out-dir") + 1]) if "--out-dir" in args else repo.path / ".dokimi/out"
        return Ran(code, *capsys.readouterr(), out)

    return run


@pytest.fixture
def edit_cell(repo):
    def edit(cell, **keys):
        path = repo.path / ".dokimi/out/cells" / cell / "cell.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | keys))

    return edit
