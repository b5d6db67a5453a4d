"""Who gets in, and what is refused."""

import gzip
import sqlite3

import msgspec
import pytest
from msgspec.structs import replace

from dokimi.server.web import api, history, pages
from tests.server.serving import PROJECT, Server, upload

GUARDED = [entry[:3] for entry in (*api.ENTRIES, *pages.ENTRIES, *history.ENTRIES) if entry[2]]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), "--max-upload-mb", "1") as server:
        yield server


def sign_in(server, token, **form):
    return server.ask("POST", "sign-in", token="", data={"token": token, **form})


def test_only_the_preflight_and_signing_in_need_no_token(shared):
    public = {entry[1] for entry in (*api.ENTRIES, *pages.ENTRIES, *history.ENTRIES) if not entry[2]}
    assert public == {"/api/v1/meta", "/sign-in", "/sign-out"}
    assert shared.url.startswith("http://127.0.0.1:")
    reader = shared.new_token("reader")
    for method, path, scope in GUARDED:
        for token in ("", "dokimi_wrong"):
            assert shared.ask(method, path[1:], token=token).status_code == 401, path
        status = shared.ask(method, path[1:], token=reader).status_code
        assert status == 403 if scope == "write" else status not in (401, 403), path


def test_no_secret_is_stored_or_logged_and_revoking_signs_out(server):
    token = server.new_token("laptop", "write")
    reply = sign_in(server, token)
    cookie = reply.cookies["dokimi_session"]
    assert token not in str(reply.headers)
    assert {"HttpOnly", "SameSite=lax"} <= set(reply.headers["Set-Cookie"].split("; "))
    as_browser = {"token": "", "cookies": {"dokimi_session": cookie}}
    assert server.ask("GET", "", **as_browser).status_code == 200
    assert server.ask("GET", "api/v1/runs", **as_browser).status_code == 401
    stored = b"".join(path.read_bytes() for path in server.data.iterdir())
    assert not any(secret.encode() in stored for secret in (token, server.token, cookie))
    listing = server.cli("serve", "--list-tokens", json=False).expect(0).stdout
    assert [line.split()[::2] for line in listing.splitlines()] == [["write", "first"], ["write", "laptop"]]

    server.cli("serve", "--revoke-token", "laptop").expect(0)
    assert server.ask("GET", "", **as_browser).status_code == 401
    assert server.ask("GET", "api/v1/runs", token=token).status_code == 401
    assert (server.stop(), server.process.returncode) == ("", 0)
    server.start()
    assert "dokimi_" not in server.said
    assert server.ask("GET", "api/v1/runs").status_code == 200


@pytest.mark.parametrize(
    ("wanted", "goes"),
    [
        ("runs/abc", "/runs/abc"),
        ("?branch=a%2Fb", "/?branch=a%2Fb"),
        ("//a.test", "/"),
        ("\\a", "/"),
        ("//a", "/a"),
    ],
)
def test_signing_in_leads_only_to_this_server(shared, wanted, goes):
    assert sign_in(shared, shared.token, next=wanted).headers["Location"] == goes


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://a.test"},
        {"Origin": "null"},
    ],
)
def test_another_site_cannot_use_a_browsers_session(shared, headers):
    form = {"data": {"project": PROJECT, "branch": "main"}, "cookies": sign_in(shared, shared.token).cookies}
    assert shared.ask("POST", "pin", token="", headers=headers, **form).status_code == 403
    own = {"Origin": shared.url.rstrip("/")}
    assert shared.ask("POST", "pin", token="", headers=own, **form).status_code == 303


def test_an_open_server_still_keeps_other_sites_out(tmp_path):
    with Server(tmp_path, "--open", "--public-url", "https://evals.test/dokimi") as server:
        assert server.token == ""
        url = server.ask("POST", "api/v1/runs", upload()).json()["url"]
        assert url.startswith("https://evals.test/dokimi/runs/")
        page = server.ask("GET", "", headers={"Host": "evals.test"})
        assert f'href="{url.removeprefix("https://evals.test")}"' in page.text
        assert server.ask("GET", "", headers={"Host": "other.test"}).status_code == 403
        assert (
            server.ask("POST", "api/v1/runs", upload("b"), headers={"Origin": "http://a.test"}).status_code
            == 403
        )


def test_oversized_uploads_are_refused_however_they_come(shared):
    large = msgspec.json.encode(upload("large", text="x" * 10_000))
    assert len(gzip.compress(large)) < 1_000_000 < len(large)
    for body, headers in (
        (large, {}),
        (iter([large]), {}),
        (gzip.compress(large), {"Content-Encoding": "gzip"}),
    ):
        reply = shared.ask("POST", "api/v1/runs", body, headers=headers)
        assert (reply.status_code, reply.json()["code"]) == (413, "too_large")
    assert "large" not in shared.listed()


def bad_uploads():
    good = upload("bad")
    text = msgspec.json.encode(good)
    yield b"<html></html>"
    yield text[:-50]
    yield text.replace(b"result.v1", b"result.v9")
    yield text.replace(b'"score":1.0', b'"score":"<b>"', 1)
    yield text.replace(b"Heron", b"\xff")
    yield b'{"extra":' + b"[" * 200_000
    yield replace(good, project="")
    yield replace(good, result=replace(good.result, plan_hash="other"))
    yield replace(good, result=replace(good.result, started=10**30))


def test_what_does_not_fit_the_schema_is_refused(shared):
    for number, body in enumerate(bad_uploads()):
        assert shared.ask("POST", "api/v1/runs", body).status_code == 400, number
    assert "bad" not in shared.listed()
    for page in ("0", "x", "9" * 5000):
        assert shared.ask("GET", f"?page={page}").status_code == 400
    assert shared.ask("GET", "runs/none").status_code == 404


def test_a_run_can_be_sent_again_but_not_changed(shared):
    run = upload("twice")
    shared.send(run)
    assert shared.ask("POST", "api/v1/runs", run).status_code == 200
    assert shared.ask("POST", "api/v1/runs", upload("twice", tasks=["greeting"])).status_code == 409
    assert shared.listed().count("twice") == 1


def test_bad_starts_are_input_errors(shared, tmp_path):
    port = shared.url.rstrip("/").rpartition(":")[2]
    assert shared.cli("serve", "--port", port).expect(2).json["error"]["code"] == "cannot_listen"
    assert "already" in shared.cli("serve", "--new-token", "first").expect(2).stderr
    with sqlite3.connect(tmp_path / "server.sqlite") as other:
        other.execute("CREATE TABLE theirs (a)")
    assert "another program" in shared.cli("serve", "--data-dir", tmp_path).expect(2).stderr
