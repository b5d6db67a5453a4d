from xml.etree import ElementTree

import pytest

from dokimi.reports import junit
from tests.reports.samples import HOSTILE, busy, measurement, report, row, ruled


def states(made):
    root = ElementTree.fromstring(junit.render(made).encode())
    for suite in [root, *root]:
        counts = [len(suite.findall(f".//{tag}")) for tag in ("testcase", "failure", "error", "skipped")]
        assert [int(suite.get(name)) for name in ("tests", "failures", "errors", "skipped")] == counts
    return {
        (case.get("classname"), case.get("name")): next(
            (c.tag for c in case if c.tag != "system-out"), "green"
        )
        for case in root.iter("testcase")
    }


def test_a_fail_names_the_broken_task_only():
    failed = [name for name, state in states(busy()).items() if state == "failure"]
    assert failed == [("dokimi", "verdict"), ("skill/deploy", "verdict"), ("skill/deploy", "staging-name")]
    assert "The model said: I could not find the name." in junit.render(busy())


def test_a_flaky_task_in_a_passing_subject_is_no_failure():
    flaky = measurement(failed=False, tasks=[row("flaky", 1, 0.6, flag="worse")])
    assert set(states(report(ruled("pass", measurements=[flaky]))).values()) == {"green"}


@pytest.mark.parametrize(
    ("verdict", "exit_code", "state"),
    [
        ("inconclusive", 3, "error"),
        ("inconclusive", 0, "skipped"),
        ("invalid", 4, "error"),
        ("infra_error", 5, "error"),
        ("unmeasured", 0, "skipped"),
        ("pending", 0, "skipped"),
        ("waived", 0, "skipped"),
    ],
)
def test_only_a_pass_is_green(verdict, exit_code, state):
    found = states(report(ruled(verdict, measurements=[measurement(failed=False)], exit_code=exit_code)))
    assert found["dokimi", "verdict"] == state
    assert set(found.values()) == {state, "skipped"}


def test_what_does_not_gate_is_skipped():
    found = states(busy())
    for name in ("new or changed tests: canary", "expected failures: dns", "build-image", "freeze-window"):
        assert found["skill/deploy", name] == "skipped"


def test_hostile_text_stays_text(secret):
    xml = junit.render(busy(f"{secret} {HOSTILE}"))
    root = ElementTree.fromstring(xml.encode())
    assert not root.findall(".//script")
    assert "<script>window.pwned=1</script>" in "".join(root.itertext())
    assert secret not in xml
