CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    slug TEXT NOT NULL UNIQUE,
    project TEXT NOT NULL,
    run_id TEXT NOT NULL,
    branch TEXT,
    head TEXT,
    flow TEXT NOT NULL,
    verdict TEXT NOT NULL,
    reason TEXT NOT NULL,
    started INTEGER NOT NULL,
    usd REAL NOT NULL,
    cells INTEGER NOT NULL,
    received INTEGER NOT NULL,
    result_sha TEXT NOT NULL
);
CREATE INDEX runs_by_time ON runs (started);
CREATE INDEX runs_by_project ON runs (project, started);
CREATE INDEX runs_by_branch ON runs (project, branch, started);

-- Each part is JSON as the client sent it, compressed with zlib.
CREATE TABLE bodies (
    run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    ruling BLOB NOT NULL,
    plan BLOB NOT NULL,
    result BLOB NOT NULL,
    traces BLOB NOT NULL
);

-- The tasks for which a run can stand as a baseline. A test is a block, a model and a task.
CREATE TABLE coverage (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    subject TEXT NOT NULL,
    test TEXT NOT NULL,
    PRIMARY KEY (run, subject, test)
) WITHOUT ROWID;

CREATE TABLE pins (
    project TEXT PRIMARY KEY,
    run INTEGER REFERENCES runs ON DELETE RESTRICT,
    branch TEXT,
    CHECK ((run IS NULL) != (branch IS NULL))
);

-- A body is a shared cell as JSON, compressed with zlib.
CREATE TABLE cells (
    project TEXT NOT NULL,
    id TEXT NOT NULL,
    subject TEXT NOT NULL,
    version TEXT NOT NULL,
    key TEXT NOT NULL,
    at INTEGER NOT NULL,
    body BLOB NOT NULL,
    UNIQUE (project, id)
);
CREATE INDEX cells_by_version ON cells (project, subject, version, key, at, id);
CREATE INDEX cells_by_time ON cells (at);

CREATE TABLE tokens (
    name TEXT PRIMARY KEY,
    scope TEXT NOT NULL,
    sha256 TEXT NOT NULL UNIQUE,
    made INTEGER NOT NULL
);

CREATE TABLE sessions (
    sha256 TEXT PRIMARY KEY,
    token TEXT NOT NULL REFERENCES tokens ON DELETE CASCADE,
    expires INTEGER NOT NULL
);

-- What a run adds to a subject's history. The body is a point as JSON, and the causes are their hashes as JSON.
CREATE TABLE points (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    subject TEXT NOT NULL,
    model TEXT NOT NULL,
    body BLOB NOT NULL,
    causes BLOB NOT NULL,
    PRIMARY KEY (run, subject, model)
) WITHOUT ROWID;
