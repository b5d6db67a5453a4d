"""The server's pages, in a real browser."""

import pytest

from tests.reports.samples import HOSTILE, busy, report, ruled
from tests.server.serving import PROJECT, upload
from tests.support.browser import browser, visit  # noqa: F401

pytestmark = pytest.mark.real


@pytest.fixture
def enter(server, visit):  # noqa: F811
    def sign_in(url=None, token=None, **options):
        page = visit(url or server.url, **options)
        page.fill("#token", token or server.token)
        press(page, "button.primary")
        return page

    return sign_in


def press(page, selector):
    with page.expect_navigation():
        page.locator(selector).first.click()


def test_a_link_survives_signing_in_and_the_token_is_nowhere(server, enter):
    url = server.send(upload())
    page = enter(url, "dokimi_wrong")
    assert "unknown or revoked" in page.inner_text("[role=alert]")
    page.fill("#token", server.token)
    press(page, "button.primary")
    assert (page.url, page.text_content("h1")) == (url, "fail")
    assert page.evaluate("document.cookie") == ""
    assert server.token not in page.content()
    press(page, "text=Sign out")
    assert page.goto(url).status == 401


def test_two_clicks_lead_from_the_list_to_the_differing_transcripts(server, enter):
    server.send(upload())
    page = enter()
    press(page, ".runs .wide > a")
    page.click("#leads button")
    marked = page.locator("dialog mark").all_inner_texts()
    assert {"The staging server is called Heron.", "I could not find the name."} <= set(marked)


def test_filtering_and_pinning(server, enter):
    server.send(upload("on-main", report=report(ruled("pass")), age=1))
    server.send(upload("on-topic", "topic"))
    server.send(upload("elsewhere", project="acme/docs"))
    page = enter()
    for name, value, left in (("project", PROJECT, 2), ("branch", "main", 1)):
        with page.expect_navigation():
            page.select_option(f"select[name={name}]", value)
        assert page.locator(".runs tbody tr").count() == left

    def baseline():
        reply = server.ask("POST", "api/v1/baseline", {"project": PROJECT, "subjects": []})
        return reply.json().get("pin")

    press(page, "text=Pin branch")
    assert "follows main" in page.inner_text("#baseline")
    assert baseline() == {"project": PROJECT, "branch": "main"}
    press(page, ".runs .wide > a")
    press(page, "text=Pin as baseline")
    assert baseline() == {"project": PROJECT, "run_id": "on-main"}
    reader = enter(page.url, server.new_token("reader"))
    assert reader.inner_text(".pinned") == "baseline"
    assert reader.locator("main form").count() == 0
    press(page, "text=Unpin")
    assert baseline() == {"project": PROJECT}


def test_the_keyboard_can_pass_over_a_filters_choices(server, enter):
    server.send(upload("passed", report=report(ruled("pass"))))
    server.send(upload("failed"))
    page = enter()
    page.focus("select[name=verdict]")
    for key in ("ArrowDown", "ArrowDown", "Tab"):
        page.keyboard.press(key)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert page.locator(".runs .pill").all_inner_texts() == ["fail"]


def test_history_is_of_one_branch_and_leads_to_its_runs(server, enter):
    first = server.send(upload("first", report=report(ruled("pass")), age=2))
    server.send(upload("second", age=1))
    server.send(upload("uncommitted", head=None))
    server.send(upload("topic", "topic"))
    page = enter()
    press(page, "nav >> text=History")
    assert page.inner_text(".catalog td.lift strong") == "+45"
    press(page, ".catalog a")
    assert page.locator(".records td.number:nth-child(4)").all_inner_texts() == ["70%", "95%"]
    press(page, ".records tr:last-child a")
    assert page.url == first


def test_markup_stays_text_on_every_page_and_fits_a_phone(server, enter):
    name = '"><img src=x onerror=window.pwned=1></script><script>window.pwned=1</script>&a=鷺'
    server.send(upload(name, name, name, report=busy(HOSTILE), text=HOSTILE, head=name))
    page = enter(viewport={"width": 360, "height": 700})
    steps = (
        ".runs .where a",
        "text=Pin branch",
        ".runs .wide > a",
        "text=Pin as baseline",
        "nav >> text=History",
        ".catalog a",
    )
    for selector in steps:
        press(page, selector)
        assert name in page.inner_text("main")
        assert page.evaluate("window.pwned") is None
        assert page.locator("main img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360, selector
