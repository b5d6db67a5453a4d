import tempfile

import pytest

from dokimi import harnesses
from dokimi.errors import InputError
from dokimi.records.files import File
from dokimi.records.subjects import Arm, Skill
from dokimi.records.tasks import Assertion, Environment, Task


def test_the_arm_is_the_system_prompt_and_inputs_are_inlined(cell, arm, monkeypatch):
    monkeypatch.delattr(tempfile, "mkdtemp")
    given = arm(
        {"skills/deploy/logo.png": "\0", "skills/deploy/big.md": "x" * 100_001}, {"AGENTS.md": "Be brief."}
    )
    output = cell("Heron", harness="prompt", arm=given, files={"a.csv": "1,2\n", "b.bin": "\0"})
    [call] = cell.calls
    assert call.system.startswith("# Steps\nThe staging server is Heron.") and not call.tools
    assert "8443" in call.system and "Be brief." in call.system and "description" not in call.system
    assert call.prompt == "a.csv:\n1,2\n\nb.bin:\n[a binary file]\n\nWhere is staging?"
    assert output.read == ["AGENTS.md", "db/SKILL.md", "skills/deploy/SKILL.md", "skills/deploy/ports.md"]
    assert output.offered == output.loaded == ["deploy", "deploy-db"]
    assert (output.text, output.stop, output.turns, output.usage.calls) == ("Heron", "end", 1, 1)


def test_the_none_arm_gets_the_bare_question(cell):
    output = cell(harness="prompt")
    assert (cell.calls[0].system, cell.calls[0].prompt, output.offered) == ("", "Where is staging?", [])


def test_a_skill_at_the_root_saved_on_windows_and_one_with_no_file(cell):
    library = {"SKILL.md": File(text="\ufeff---\r\nname: a\r\n---\r\n日本語 🚀\r\nmore\r\n")}
    output = cell(harness="prompt", arm=Arm([Skill("a", "A.", "."), Skill("b", "B.", "b")], library))
    assert (cell.calls[0].system, output.offered) == ("日本語 🚀\nmore", ["a"])


@pytest.mark.parametrize(
    ("answer", "loaded", "stop"),
    [
        ("**Deploy**.", ["deploy"], "routed"),
        ("deploy-db", ["deploy-db"], "end"),
        ("None; deploy is for something else.", [], "end"),
        ("redeployment", [], "end"),
    ],
)
def test_routing_shows_descriptions_only(cell, arm, answer, loaded, stop):
    output = cell(answer, harness="prompt", arm=arm(), route_to="deploy")
    assert "- deploy: Ship a service." in cell.calls[0].system and "Heron" not in cell.calls[0].text
    assert (output.loaded, output.stop, output.read) == (loaded, stop, [])


@pytest.mark.parametrize(
    ("harness", "sandbox", "fields", "said"),
    [
        ("prompt", "bubblewrap", {"environment": Environment(setup=["make"])}, "set-up commands"),
        ("prompt", "bubblewrap", {"assertions": [Assertion("file-exists")]}, "file-exists"),
        ("prompt", "absent", {"assertions": [Assertion("contains")]}, None),
        ("builtin", "absent", {"assertions": [Assertion("file-exists")]}, None),
        ("builtin", "absent", {"assertions": [Assertion("reward")]}, "needs a sandbox"),
        ("builtin", "none", {"assertions": [Assertion("exec")]}, None),
        ("builtin", "bubblewrap", {"environment": Environment(image="a")}, "Docker or Podman"),
    ],
)
def test_unsupported(harness, sandbox, fields, said):
    reason = harnesses.unsupported(harness, Task("t", "Do it.", **fields), sandbox)
    assert said in reason if said else reason is None


def test_a_limit_on_all_tool_calls_needs_no_tools():
    def refusal(**bounds):
        task = Task("a", "Hello.", [Assertion("tool-call", "*", **bounds)])
        return harnesses.unsupported("prompt", task, "absent")

    assert refusal(max=3) is None and "no tools" in refusal(min=1, max=3)


def test_an_unknown_harness_lists_the_known():
    with pytest.raises(InputError, match="builtin"):
        harnesses.load("bultin")


def test_front_matter_may_end_with_dots(cell):
    library = {"SKILL.md": File(text="---\nname: a\n...\nFirst.\n\n---\n\nSecond.\n")}
    cell(harness="prompt", arm=Arm([Skill("a", "A.", ".")], library))
    assert cell.calls[0].system == "First.\n\n---\n\nSecond."
