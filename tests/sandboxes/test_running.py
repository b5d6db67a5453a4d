import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from dokimi.errors import InfraError
from dokimi.sandboxes import limits
from dokimi.sandboxes.base import Finished, Mount
from dokimi.sandboxes.workspace import shell

CONTAINER = pytest.param("container", marks=pytest.mark.real)
every = pytest.mark.parametrize("box", ["bubblewrap", "none", CONTAINER], indirect=True)
isolating = pytest.mark.parametrize("box", ["bubblewrap", CONTAINER], indirect=True)
local = pytest.mark.parametrize("box", ["bubblewrap", "none"], indirect=True)
containers = pytest.mark.parametrize("box", [CONTAINER], indirect=True)
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")

# A grandchild that leaves the session and the process group, and writes for as long as it lives.
BEAT = "(setsid sh -c 'for i in $(seq 600); do echo >> beat; sleep 0.05; done' >/dev/null 2>&1 &)"
BEATING = f"{BEAT}; until [ -s beat ]; do sleep 0.02; done"


def falls_still(path):
    for _ in range(20):
        size = path.stat().st_size
        time.sleep(0.4)
        if path.stat().st_size == size:
            return size > 0
    return False


@every
def test_streams_exit_code_and_what_lasts_between_commands(box):
    with box.open({"in.txt": "file\n"}, env={"TEAM": "blue"}) as workspace:
        script = "cat /app/in.txt -; echo $TEAM $MORE >&2; echo t > /tmp/t; echo h > ~/h; exit 3"
        done = workspace.run(shell(script), 30, env={"MORE": "é"}, stdin=b"piped\n")
        assert (done.code, done.output, done.timed_out) == (3, "file\npiped\nblue é\n", False)
        assert workspace.run(shell("cat /tmp/t ~/h"), 30).output == "t\nh\n"
        assert workspace.run(["no-such-program"], 30).code == 127


@every
def test_our_environment_stays_outside(box, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "MARKER-key")
    monkeypatch.setenv("https_proxy", "http://MARKER.invalid")
    first = "" if box.sandbox.name == "none" else "; cat /proc/1/environ"
    output = box.run(f"env{first}").output
    assert "HOME=" in output and "MARKER" not in output


@isolating
def test_only_mounts_are_seen_and_only_writable_ones_change(box, tmp_path):
    (tmp_path / "evals.json").write_text("MARKER")
    (shown := tmp_path / "a, b").mkdir()
    (shown / "doc").write_text("shown\n")
    with box.open() as workspace:
        (workspace.scratch / "parent").write_text("MARKER")
        script = f"cat /library/doc {tmp_path}/evals.json ../parent /library/../evals.json; head {__file__}"
        output = workspace.run(shell(script), 30, [Mount(shown, "/library")]).output
        assert output.startswith("shown\n") and output.count("No such file") == 4
        for path in ("/library/doc", "/new", "/bin/new"):
            assert workspace.run(["touch", path], 30, [Mount(shown, "/library")]).code == 1
        status = workspace.run(["cat", "/proc/self/status"], 30).output
    assert "CapEff:\t0000000000000000" in status and "NoNewPrivs:\t1" in status


@isolating
def test_there_is_only_loopback(box):
    assert box.run("grep : /proc/net/dev | cut -d: -f1").output.split() == ["lo"]


@pytest.mark.parametrize("network", [False, True])
def test_a_server_of_ours_is_reached_only_with_network(box, network):
    with socket.create_server(("127.0.0.1", 0)) as server:
        done = box.run(f"echo > /dev/tcp/localhost/{server.getsockname()[1]}", network=network)
    assert (done.code == 0) == network


@pytest.mark.parametrize("workdir", ["/root", "/tmp", "/tmp/job", "/home/agent", "/usr/src/app"])
def test_workdirs_that_tasks_name(box, workdir):
    if workdir.startswith("/usr/src") and not Path("/usr/src").is_dir():
        pytest.skip("needs /usr/src")
    with box.open({"a": "given\n"}, workdir=workdir) as workspace:
        assert workspace.run(shell("pwd; tee b < a; touch /dev/c 2> /dev/null"), 30) == Finished(
            1, f"{workdir}\ngiven\n"
        )
        assert workspace.changes().written == {"b": b"given\n"}


def test_ordinary_programs_work(box):
    assert box.run("echo a b | awk '{print $2}'; whoami").output == "b\nagent\n"
    if Path("/usr/bin/python3").exists() and Path("/etc/ssl/certs/ca-certificates.crt").exists():
        script = (
            "import ssl, multiprocessing as m; m.Lock(); assert ssl.create_default_context().get_ca_certs()"
        )
        assert box.run(f"python3 -c '{script}'").code == 0


@linux
@every
@pytest.mark.parametrize("then", ["sleep 30", "true"])
def test_no_grandchild_outlives_a_timeout_or_its_command(box, then):
    with box.open() as workspace:
        done = workspace.run(shell(f"{BEATING}; echo so far; {then}"), 30 if then == "true" else 1.5)
        assert (done.timed_out, done.output) == (then != "true", "so far\n")
        assert falls_still(workspace.root / "beat")


@linux
@every
def test_no_grandchild_outlives_a_killed_dokimi(box, tmp_path):
    program = f"""
from dokimi.records.tasks import Environment
from dokimi.sandboxes import SANDBOXES
from dokimi.sandboxes.workspace import open_workspace, shell
sandbox = SANDBOXES[{box.sandbox.name!r}]
with open_workspace({{}}, None, Environment(image={box.image!r}), sandbox) as workspace:
    with workspace.start(shell({BEATING + "; echo up; sleep 30"!r})) as process:
        process.stdout.readline()
        print(workspace.root, flush=True)
        process.wait()
"""
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, env=env) as dokimi:
        root = Path(dokimi.stdout.readline().decode().strip())
        dokimi.kill()
    assert falls_still(root / "beat")


@local
def test_long_output_keeps_both_ends_and_endless_output_is_stopped(box, monkeypatch):
    monkeypatch.setattr(limits, "OUTPUT_BYTES", 8 << 20)
    with box.open() as workspace:
        output = workspace.run(["seq", "100000"], 30, keep=100).output
        assert output.startswith("1\n2\n") and output.endswith("100000\n") and "bytes left out" in output
        assert workspace.run(["yes"], 30, keep=100).output.endswith("limit of 8 MiB of output]")
        assert workspace.run(["wc", "-c"], 30, stdin=bytes(1 << 20)).output.strip() == "1048576"
        assert workspace.run(["true"], 30, stdin=bytes(1 << 20)).code == 0


@linux
@local
def test_limits_on_processes_and_memory_hold_for_the_command_as_a_whole(box, monkeypatch):
    monkeypatch.setattr(limits, "PROCESSES", 20)
    monkeypatch.setattr(limits, "MEMORY_BYTES", 32 << 20)
    assert "limit of 20 processes" in box.run("for i in $(seq 30); do sleep 20 & done; wait").output
    hog = "dd if=/dev/zero bs=20M count=1 | sleep 20"
    assert "limit of 32 MiB of memory" in box.run(f"{hog} & {hog}").output


@linux
@every
def test_limits_on_file_size_and_on_one_process(box):
    assert box.run("truncate -s 1M big").code == 0
    assert box.run("truncate -s 3G big").code != 0
    assert box.run("ulimit -H -d").output.strip() == str(limits.MEMORY_BYTES >> 10)


@isolating
def test_a_sandbox_that_cannot_start_is_an_error_and_not_an_exit_code(box, tmp_path):
    with box.open() as workspace, pytest.raises(InfraError, match=r"did not start.*absent"):
        workspace.run(["true"], 30, [Mount(tmp_path / "absent", "/data")])


@containers
def test_an_image_gives_its_files_and_not_its_skills(box):
    with box.open({"task.txt": "from the task\n"}) as workspace:
        script = "cat given.txt task.txt /root/.codex/config.toml; grep -rl SHIPPED-SKILL /app /root /home"
        assert workspace.run(shell(script), 30).output == "from the image\nfrom the task\nkept\n"
        assert not workspace.changes().written
    assert box.run("ls -A; pwd", workdir="/not/in/image").output == "/not/in/image\n"


@containers
def test_what_runs_is_the_image_first_resolved_and_no_container_is_left(box):
    def engine(*words):
        return subprocess.run([box.sandbox.name, *words], capture_output=True, text=True, check=True).stdout

    original, box.image = box.image, f"{box.image}-moving"
    engine("tag", original, box.image)
    with box.open() as workspace:
        digest = box.sandbox.image_digest(workspace.environment)
        engine(*(["untag", original] if box.sandbox.name == "podman" else ["rmi"]), box.image)
        assert workspace.run(["true"], 30).code == 0
    assert digest.startswith("sha256:") and digest in engine("image", "inspect", original)
    assert not engine("ps", "--all", "--quiet", f"--filter=ancestor={original}")
