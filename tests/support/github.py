"""GitHub's REST API for one repository, on loopback. Its state is plain lists that a test reads and edits."""

import hashlib
import io
import itertools
import json
import re
import threading
import time
import zipfile
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

REPOSITORY = {"id": 1, "full_name": "acme/skills", "default_branch": "main"}
FORK = {"id": 2, "full_name": "visitor/skills", "default_branch": "main"}
BOT = {"login": "github-actions[bot]", "type": "Bot"}
TOKEN = "dummy-token-0123456789"
"""It may do everything. `grant` makes narrower ones."""

_ROUTES = []


def _route(method, pattern, scope=None):
    def register(handler):
        _ROUTES.append((method, re.compile(pattern), scope, handler))
        return handler

    return register


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@dataclass
class Reply:
    status: int = 200
    body: object = None
    headers: dict = field(default_factory=dict)


@dataclass
class Page:
    items: list
    key: str = ""


@dataclass
class Artifact:
    id: int
    run: int
    name: str
    data: bytes
    digest: str
    at: float
    expired: bool = False

    @property
    def files(self):
        with zipfile.ZipFile(io.BytesIO(self.data)) as archive:
            return {name: archive.read(name) for name in archive.namelist()}

    def json(self, name):
        return json.loads(self.files[f"{name}.json"])


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


NOT_FOUND = Reply(404, {"message": "Not Found"})


class GitHub:
    def __init__(self):
        self.pulls, self.runs = {}, {}  # by number and by id, in GitHub's shapes
        self.artifacts, self.statuses, self.comments, self.issues = [], [], [], []
        self.reviewers = {}  # of each environment that exists
        self.approvals = {}  # the environment that was approved, by run
        self.jobs = {}  # by run and attempt
        self.access = {"maintainer": "write"}
        self.requests = []  # (method, path)
        self.faults = []  # (a pattern for "METHOD path", Reply); each answers once
        self.page_size = 100
        self.ids = itertools.count(1000)
        self._grants = {}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.github = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()

    def grant(self, permissions):
        """A token with the `permissions` of a job."""
        token = f"{TOKEN}-{next(self.ids)}"
        self._grants[token] = permissions
        return token

    def upload(self, run, name, files, at=None):
        """Takes files by name, or a whole archive. It replaces the run's artifact of that name."""
        data = files if isinstance(files, bytes) else zipped(files)
        digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
        self.artifacts = [each for each in self.artifacts if (each.run, each.name) != (run, name)]
        self.artifacts.append(Artifact(next(self.ids), run, name, data, digest, at or time.time()))
        return self.artifacts[-1]

    def artifact(self, run, name):
        return next((each for each in self.artifacts if (each.run, each.name) == (run, name)), None)

    def states(self, sha, context="dokimi"):
        """Every state that the commit's status has had, oldest first."""
        return [each["state"] for each in self.statuses if (each["sha"], each["context"]) == (sha, context)]

    def answer(self, method, target, token, content):
        url = urlsplit(target)
        path = unquote(url.path).removeprefix(f"/repos/{REPOSITORY['full_name']}")
        query = dict(parse_qsl(url.query))
        if stored := re.fullmatch(r"/storage/(\d+)/(.*)", path):
            return self._storage(method, int(stored[1]), stored[2], content)
        self.requests.append((method, path))
        for fault in self.faults:
            if re.search(fault[0], f"{method} {path}"):
                self.faults.remove(fault)
                return fault[1]
        if token != TOKEN and token not in self._grants:
            return Reply(401, {"message": "Bad credentials"})
        for verb, pattern, scope, handler in _ROUTES:
            if verb == method and (found := pattern.fullmatch(path)):
                enough = ("read", "write") if method == "GET" else ("write",)
                if scope and token != TOKEN and self._grants[token].get(scope) not in enough:
                    return Reply(403, {"message": "Resource not accessible by integration"})
                result = handler(self, json.loads(content) if content else query, *found.groups())
                if isinstance(result, Page):
                    return self._page(result, url.path, query)
                return (
                    NOT_FOUND
                    if result is None
                    else result
                    if isinstance(result, Reply)
                    else Reply(200, result)
                )
        return NOT_FOUND

    def _page(self, page, path, query):
        size, number = min(int(query.get("per_page", 30)), self.page_size), int(query.get("page", 1))
        items = page.items[(number - 1) * size : number * size]
        link = f'<{self.url}{path}?{urlencode(query | {"page": number + 1})}>; rel="next"'
        headers = {"Link": link} if number * size < len(page.items) else {}
        return Reply(200, {"total_count": len(page.items), page.key: items} if page.key else items, headers)

    def _storage(self, method, run, name, content):
        """Where the archives are: downloads are sent here, and the stand-ins for actions use it."""
        if not name:
            return Reply(200, [each.name for each in self.artifacts if each.run == run])
        artifact = self.upload(run, name, content) if method == "PUT" else self.artifact(run, name)
        return Reply(200, artifact.data) if artifact else NOT_FOUND

    @_route("GET", "")
    def _repository(self, query):
        return REPOSITORY

    @_route("GET", "/user")
    def _user(self, query):
        return Reply(403, {"message": "Resource not accessible by integration"})

    @_route("GET", r"/collaborators/([^/]+)/permission")
    def _permission(self, query, login):
        return {"permission": self.access.get(login, "read")}

    @_route("GET", r"/pulls/(\d+)", "pull-requests")
    def _pull(self, query, number):
        return self.pulls.get(int(number))

    @_route("GET", "/pulls", "pull-requests")
    def _pulls(self, query):
        found = (each for each in self.pulls.values() if each["state"] == query["state"])
        return Page([each for each in found if each["head"]["label"] == query["head"]])

    @_route("GET", r"/commits/(\w+)/pulls", "pull-requests")
    def _merged_as(self, query, sha):
        return Page([each for each in self.pulls.values() if each.get("merge_commit_sha") == sha])

    @_route("GET", r"/environments/(.+)", "actions")
    def _environment(self, query, name):
        if name not in self.reviewers:
            return None
        reviewers = [{"type": "User", "reviewer": {"login": each}} for each in self.reviewers[name]]
        rules = [{"type": "required_reviewers", "reviewers": reviewers}] if reviewers else []
        return {"name": name, "protection_rules": [{"type": "wait_timer", "wait_timer": 1}, *rules]}

    @_route("GET", r"/actions/runs/(\d+)", "actions")
    def _run(self, query, run):
        return self.runs.get(int(run))

    @_route("GET", r"/actions/runs/(\d+)/approvals", "actions")
    def _approvals(self, query, run):
        name = self.approvals.get(int(run))
        return [{"state": "approved", "environments": [{"name": name}]}] if name else []

    @_route("GET", r"/actions/runs/(\d+)/attempts/(\d+)/jobs", "actions")
    def _jobs(self, query, run, attempt):
        return Page(self.jobs.get((int(run), int(attempt)), []), "jobs")

    @_route("GET", r"/actions/workflows/([^/]+)/runs", "actions")
    def _runs(self, query, file):
        runs = [each for each in reversed(self.runs.values()) if each["path"].endswith(f"/{file}")]
        return Page(runs, "workflow_runs") if runs else None

    @_route("GET", "/actions/artifacts", "actions")
    def _artifacts(self, query):
        def shaped(each):
            run = self.runs[each.run]
            maker = {"id": each.run, "repository_id": 1, "head_repository_id": run["head_repository"]["id"]}
            listed = {key: getattr(each, key) for key in ("id", "name", "digest", "expired")}
            return listed | {"created_at": stamp(each.at), "workflow_run": maker}

        named = [each for each in self.artifacts if each.name == query["name"]]
        return Page([shaped(each) for each in sorted(named, key=lambda each: -each.at)], "artifacts")

    @_route("GET", r"/actions/artifacts/(\d+)/zip", "actions")
    def _archive(self, query, number):
        found = next((each for each in self.artifacts if each.id == int(number)), None)
        return found and Reply(302, b"", {"Location": f"{self.url}/storage/{found.run}/{found.name}"})

    @_route("POST", r"/statuses/(\w+)", "statuses")
    def _status(self, body, sha):
        if len(body["description"]) > 140 or max(body["description"]) > "\uffff":
            return Reply(422, {"message": "Validation Failed"})
        self.statuses.append(body | {"sha": sha})
        return Reply(201, body)

    @_route("GET", r"/issues/(\d+)/comments", "pull-requests")
    def _comments(self, query, number):
        return Page([each for each in self.comments if each["on"] == int(number)])

    @_route("POST", r"/issues/(\d+)/comments", "pull-requests")
    def _comment(self, body, number):
        return self._write(self.comments, {"id": next(self.ids), "user": BOT, "on": int(number)}, body)

    @_route("PATCH", r"/issues/comments/(\d+)", "pull-requests")
    def _edit_comment(self, body, number):
        return self._write(self.comments, next(it for it in self.comments if it["id"] == int(number)), body)

    @_route("GET", "/issues", "issues")
    def _issues(self, query):
        return Page([each for each in self.issues if each["state"] == query["state"]])

    @_route("POST", "/issues", "issues")
    def _issue(self, body):
        new = {"id": next(self.ids), "number": next(self.ids), "user": BOT, "state": "open"}
        return self._write(self.issues, new, body)

    @_route("PATCH", r"/issues/(\d+)", "issues")
    def _edit_issue(self, body, number):
        return self._write(self.issues, next(it for it in self.issues if it["number"] == int(number)), body)

    def _write(self, posts, post, body):
        if len(body["body"]) > 65_536:
            return Reply(422, {"message": "Body is too long (maximum is 65536 characters)"})
        if post not in posts:
            posts.append(post)
        post.update(body)
        return post


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        reply = self.server.github.answer(self.command, self.path, token, content)
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in {"Content-Length": len(body), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PATCH = do_PUT = _serve

    def log_message(self, *args):
        pass
