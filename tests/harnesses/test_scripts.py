import json

import pytest

from dokimi.harnesses.scripts import scripts_run
from dokimi.records.files import File
from dokimi.records.subjects import Arm

FILL, OTHER, GO = "skills/pdf/scripts/fill.py", "skills/doc/scripts/fill.py", "skills/pdf/go.sh"
ARM = Arm(library=dict.fromkeys((FILL, OTHER, GO), File()))


@pytest.mark.parametrize(
    ("command", "ran"),
    [
        (f"python3 /library/{FILL} in.pdf", [FILL]),
        (f'uv run python -u "/library/{OTHER}"', [OTHER]),
        ("cd /library/skills/pdf && python scripts/fill.py; ./go.sh", [FILL, GO]),
        ("cd /library/skills/doc && python -m scripts.fill", [OTHER]),
        (f"DEBUG=1 /library/{GO} | head", [GO]),
        ("bash ${CLAUDE_SKILL_DIR}/go.sh", [GO]),
        (json.dumps({"command": "/home/agent/.claude/skills/pdf/scripts/fill.py"}), [FILL]),
        (f'await tools.exec_command({{cmd: "/library/{GO}"}})', [GO]),
        (f"ls -l /library/{GO}", []),
        ("sh go.sh", []),
    ],
)
def test_scripts_that_a_command_runs(command, ran):
    assert list(scripts_run(command, "", ARM)) == ran


def test_a_script_that_was_not_found_did_not_run():
    assert not list(scripts_run("sh /library/go.sh", "sh: 0: cannot open /library/go.sh: No such file", ARM))


def test_running_a_script_counts_as_reading_it(cell, arm):
    given = arm({"skills/deploy/go.sh": "echo $((6 * 7))\n"})
    output = cell(("bash", {"command": "sh /library/skills/deploy/go.sh"}), arm=given, sandbox="bubblewrap")
    assert (cell.texts, output.read, output.loaded) == (["42\n"], ["skills/deploy/go.sh"], [])
