import pytest

from dokimi.errors import InfraError, InputError
from dokimi.records.cells import Output
from dokimi.records.tasks import Environment
from dokimi.sandboxes import workspace as module
from dokimi.sandboxes.workspace import open_workspace, shell

FILES = {"keep": "1", "edit": "1", "gone/file": "1", "to-folder": "1", "to-file/file": "1", "mode": "1"}


def test_changes_replayed_in_a_fresh_workspace_give_the_same_tree(box):
    work = """printf 2 > edit; rm -r gone to-folder to-file built; mkdir -p to-folder/a empty/inner
    echo x > to-folder/a/é; echo y > to-file; chmod +x mode"""
    listing = shell("find . -printf '%p %y\\n' | sort; find . -type f -perm -u+x; grep -r '' . | sort")
    setup = ["echo 1 > built; echo 1 > also-built"]
    with box.open(FILES, setup=setup) as first:
        assert first.run(shell(work), 30).code == 0
        changes, expected = first.changes(), first.run(listing, 30).output
    assert not first.scratch.exists()
    assert set(changes.written) == {"edit", "to-folder/a/é", "to-file", "mode", "empty/inner/"}
    with box.open(FILES, setup=setup) as second:
        second.apply(
            Output("", written=changes.written, executable=changes.executable, deleted=changes.deleted)
        )
        assert second.run(listing, 30).output == expected


def test_links_and_special_files_are_never_followed(box, tmp_path):
    (tmp_path / "secret").write_text("MARKER")
    links = f"ln -sf {tmp_path}/secret edit; ln -s {tmp_path} folder; mkfifo pipe; touch $'\\xff'"
    with box.open(FILES) as workspace:
        workspace.run(shell(links), 30)
        changes = workspace.changes()
        assert (changes.written, changes.deleted) == ({}, [])
        assert changes.links == {"edit": f"{tmp_path}/secret", "folder": str(tmp_path)}
        assert changes.omitted == ["pipe"]
        workspace.apply(Output("", links={"edit": "x", "again": str(tmp_path), "again/secret": "x"}))
        workspace.apply(
            Output("", written={"edit": b"new", "folder/secret": b"new"}, deleted=["folder/secret"])
        )
        assert (workspace.root / "folder/secret").read_text() == "new"
    assert (tmp_path / "secret").read_text() == "MARKER"


@pytest.mark.parametrize("path", ["../out", "a/../../out", ""])
def test_a_stored_path_that_leaves_the_workspace_is_refused(path):
    with open_workspace({}, None, Environment(), None) as workspace:
        with pytest.raises(InfraError, match="Cannot restore"):
            workspace.apply(Output("", written={path: b"x"}))
        assert not (workspace.scratch / "out").exists()


def test_bulk_does_not_crowd_out_the_work(box, monkeypatch):
    monkeypatch.setattr(module, "MAX_CHANGED_BYTES", 100)
    with box.open() as workspace:
        script = (
            "mkdir -p deps src/a; for i in $(seq 30); do seq 4 > deps/$i; done; seq 9 > src/a/b; seq 99 > big"
        )
        workspace.run(shell(script), 30)
        changes = workspace.changes()
    assert "src/a/b" in changes.written and "big" in changes.omitted
    assert 90 < sum(map(len, changes.written.values())) <= 100


def test_a_locked_and_very_deep_tree_is_removed(box):
    with box.open() as workspace:
        assert workspace.run(shell("mkdir -p $(printf 'a/%.0s' $(seq 1100)); chmod 0 a/a"), 30).code == 0
    assert not workspace.scratch.exists()


def test_a_failing_set_up_command_is_quoted(box):
    with pytest.raises(InputError, match=r"`echo why; exit 7` exited with 7\.\nwhy"):
        box.run("true", setup=["true", "echo why; exit 7"])


def test_without_a_sandbox_nothing_runs():
    with (
        open_workspace({}, None, Environment(), None) as workspace,
        pytest.raises(InputError, match="Install"),
    ):
        workspace.run(["true"], 1)


@pytest.mark.parametrize("box", ["bubblewrap", "none"], indirect=True)
def test_links_are_replayed(box):
    with box.open({"old/file": "", "real": "kept"}) as first:
        first.run(shell("rm -r old; ln -s real old; mkdir new; ln -s /app/real new/link"), 30)
        output = first.changes().into(Output(""))
    assert output.links == {"old": "real", "new/link": "/app/real"}
    with box.open({"old/file": "", "real": "kept"}) as second:
        second.apply(output)
        assert second.run(shell("cat old new/link"), 30).output == "keptkept"
