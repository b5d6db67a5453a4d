import pytest

from dokimi import sandboxes
from dokimi.errors import InputError
from dokimi.records.tasks import Environment, McpServer
from dokimi.sandboxes import choose, open_sandbox, unsupported
from dokimi.sandboxes.bubblewrap import Bubblewrap
from dokimi.sandboxes.containers import Engine

WORKING_BWRAP = "printf .; read -r _"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """A machine whose only programs are the stand-ins that a test installs."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sandboxes.SANDBOXES, "bubblewrap", Bubblewrap())

    def install(**scripts):
        for name, script in scripts.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)

    sandboxes._problem.cache_clear()
    yield install
    sandboxes._problem.cache_clear()


def test_auto_never_gives_none(install):
    assert choose("auto") == "absent"
    assert open_sandbox("absent") is None
    assert open_sandbox(choose("none")).name == "none"


def test_auto_takes_what_works_and_an_engine_for_images(install):
    install(bwrap=WORKING_BWRAP, docker="exit 1", podman="exit 0")
    assert (choose("auto"), choose("auto", images=True)) == ("bubblewrap", "podman")


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("bubblewrap", "uid map: Permission denied.*user namespaces"),
        ("docker", "no daemon. Start the engine"),
        ("podman", "not installed"),
        ("chroot", "Choose auto, bubblewrap"),
    ],
)
def test_a_named_sandbox_that_does_not_work_gives_cause_and_remedy(install, name, said):
    install(bwrap="echo uid map: Permission denied >&2; exit 1", docker="echo no daemon >&2; exit 1")
    with pytest.raises(InputError, match=said):
        choose(name)


def test_an_image_that_cannot_be_pulled_is_tried_once(install, tmp_path):
    install(docker=f"echo $1 >> {tmp_path}/calls; echo denied >&2; exit 1")
    engine = Engine("docker")
    for _ in range(2):
        with pytest.raises(InputError, match=r"team/tool:1 .*denied"):
            engine.image_digest(Environment(image="team/tool:1"))
    assert (tmp_path / "calls").read_text().split() == ["image", "pull"]


@pytest.mark.parametrize(
    ("name", "environment", "said"),
    [
        ("bubblewrap", Environment(image="python:3"), "Docker or Podman"),
        ("docker", Environment(image="build:"), "name the image"),
        ("absent", Environment(setup=["make"]), "set-up commands need a sandbox"),
        ("absent", Environment(mcp={"a": McpServer(["a"])}), "MCP servers need a sandbox"),
        ("docker", Environment(workdir="/"), "Choose another"),
        ("bubblewrap", Environment(workdir="/usr/local/app"), "Choose another"),
        ("none", Environment(workdir="app/"), "Write /app."),
        ("podman", Environment(image="python:3", workdir="/usr/local/app"), None),
        ("absent", Environment(), None),
    ],
)
def test_unsupported(name, environment, said):
    reason = unsupported(name, environment)
    assert said in reason if said else reason is None
