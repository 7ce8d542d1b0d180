-- Events and deletions draw their positions from one sequence, so the highest position never falls.

CREATE TABLE sessions (
    number    INTEGER PRIMARY KEY,
    id        TEXT NOT NULL UNIQUE,
    last_seq  INTEGER NOT NULL,
    -- The position at which this last became the most recently active session.
    recency   INTEGER NOT NULL,
    project   TEXT NOT NULL,
    directory TEXT NOT NULL,
    holder    TEXT,
    has_work  INTEGER NOT NULL,
    summary   TEXT NOT NULL,
    parent    TEXT
) STRICT;
CREATE INDEX sessions_by_recency ON sessions (recency);
CREATE INDEX sessions_by_project ON sessions (project, recency);
CREATE INDEX sessions_by_directory ON sessions (directory, recency);
CREATE INDEX sessions_by_holder ON sessions (holder, recency) WHERE holder IS NOT NULL;
CREATE INDEX sessions_by_parent ON sessions (parent, recency) WHERE parent IS NOT NULL;
CREATE INDEX sessions_with_work ON sessions (recency) WHERE has_work;

CREATE TABLE events (
    position   INTEGER PRIMARY KEY,
    session    INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    seq        INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    version    INTEGER NOT NULL,
    event      TEXT NOT NULL,
    UNIQUE (session, seq)
) STRICT;

CREATE TABLE keys (
    key     TEXT PRIMARY KEY,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE
) STRICT, WITHOUT ROWID;
CREATE INDEX keys_by_session ON keys (session);

-- Tells other processes of a deletion, and keeps a late writer from bringing the session back.
CREATE TABLE deletions (
    position INTEGER PRIMARY KEY,
    id       TEXT NOT NULL UNIQUE
) STRICT;

CREATE TABLE projects (
    id   TEXT PRIMARY KEY,
    path TEXT NOT NULL
) STRICT, WITHOUT ROWID;
