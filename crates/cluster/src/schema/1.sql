CREATE TABLE sprag.cluster (
    -- Part of every name in Temporal, so that several clusters can share a namespace.
    id text NOT NULL,
    -- Ended tasks are removed after this many days. NULL keeps them.
    keep_days double precision
);
INSERT INTO sprag.cluster (id) VALUES (left(md5(random()::text), 8));

-- A batch takes one value, and numbers its tasks from there.
CREATE SEQUENCE sprag.orders INCREMENT 10000;

CREATE TABLE sprag.tasks (
    session text PRIMARY KEY,
    project text NOT NULL,
    -- Its id, and that of the task that it comes after, in lower case.
    name text NOT NULL,
    after text,
    origin text NOT NULL,
    labels text[] NOT NULL,
    state text NOT NULL,
    -- When it needs a worker: 'now', 'later' or 'never'.
    demand text NOT NULL,
    changed_at timestamptz NOT NULL DEFAULT now(),
    -- The last ticket that was given to an attempt, and the last that a worker has claimed with.
    issued bigint NOT NULL DEFAULT 0,
    claimed bigint NOT NULL DEFAULT 0,
    -- The fence: the ticket with which the task came to the disk that it is on.
    epoch bigint NOT NULL DEFAULT 0,
    worker text,
    -- How often Temporal had to be told of new work, and up to where it has been.
    wakes bigint NOT NULL DEFAULT 0,
    signalled bigint NOT NULL DEFAULT 0,
    -- Why the last worker to try could not start it.
    obstacle text,
    -- No live worker has its repository and its labels.
    is_unserved boolean NOT NULL DEFAULT false,
    -- The reset of its checkout that the files under checkout/ are changes to.
    checkout_key text,
    UNIQUE (project, name)
);
CREATE INDEX ON sprag.tasks (project, after) WHERE after IS NOT NULL;
CREATE INDEX ON sprag.tasks (session) WHERE wakes > signalled;

-- A task's own session, and those of its subagents.
CREATE TABLE sprag.sessions (
    id text PRIMARY KEY,
    task text NOT NULL REFERENCES sprag.tasks ON DELETE CASCADE,
    project text NOT NULL,
    parent text,
    has_work boolean NOT NULL,
    last_seq bigint NOT NULL,
    -- JSON is kept as text, since jsonb has no room for \u0000.
    summary text NOT NULL
) WITH (fillfactor = 50);
CREATE INDEX ON sprag.sessions (task);
CREATE INDEX ON sprag.sessions (project);
CREATE INDEX ON sprag.sessions (parent) WHERE parent IS NOT NULL;

CREATE TABLE sprag.appends (
    session text NOT NULL REFERENCES sprag.sessions ON DELETE CASCADE,
    last_seq bigint NOT NULL,
    -- Chosen by the writer, who finds it here if the reply was lost.
    token bigint NOT NULL,
    version integer NOT NULL,
    events text NOT NULL,
    PRIMARY KEY (session, last_seq)
);

CREATE TABLE sprag.keys (
    key text PRIMARY KEY,
    session text NOT NULL REFERENCES sprag.sessions ON DELETE CASCADE
);
CREATE INDEX ON sprag.keys (session);

-- The checkpoint: the latest state of each path that the task has changed.
CREATE TABLE sprag.files (
    task text NOT NULL REFERENCES sprag.tasks ON DELETE CASCADE,
    name bytea NOT NULL,
    mode integer NOT NULL,
    hash text
);
-- A path can be longer than an index entry.
CREATE UNIQUE INDEX ON sprag.files (task, sha256(name));

CREATE TABLE sprag.blobs (
    task text NOT NULL REFERENCES sprag.tasks ON DELETE CASCADE,
    hash text NOT NULL,
    content bytea NOT NULL,
    PRIMARY KEY (task, hash)
);

-- The commits up to `head` that origin's branches lack.
CREATE TABLE sprag.packs (
    project text NOT NULL,
    head text NOT NULL,
    content bytea NOT NULL,
    used_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (project, head)
);

CREATE TABLE sprag.workers (
    id text PRIMARY KEY,
    presence text NOT NULL,
    seen_at timestamptz NOT NULL
);

-- Every write to a log. It is one statement, so a frozen writer never holds a lock that a claim has to wait for.
-- `fence` is NULL for anyone but the task's worker. Returns the tasks that Temporal is to be told of.
CREATE FUNCTION sprag.append(
    fence bigint, write_token bigint, writes json,
    new_key text, names bytea[], modes integer[], hashes text[], blob_hashes text[], blob_contents bytea[]
) RETURNS TABLE (woken text, wake bigint) LANGUAGE plpgsql AS $$
DECLARE
    w record;
    t sprag.tasks;
    head bigint;
    is_repeated boolean;
BEGIN
    FOR w IN SELECT * FROM json_to_recordset(writes) AS (
        session text, project text, parent text, follows bigint, last_seq bigint, has_work boolean, summary text,
        version integer, events text, keys text[], name text, after text, origin text, labels text[],
        state text, demand text, has_ended boolean
    ) LOOP
        IF w.follows = 0 AND w.name IS NOT NULL THEN
            INSERT INTO sprag.tasks (session, project, name, after, origin, labels, state, demand)
            VALUES (w.session, w.project, w.name, w.after, w.origin, w.labels, w.state, 'never') ON CONFLICT DO NOTHING;
        END IF;
        SELECT * INTO t FROM sprag.tasks
        WHERE session = coalesce((SELECT task FROM sprag.sessions WHERE id IN (w.session, w.parent) LIMIT 1), w.session)
        FOR NO KEY UPDATE;
        IF NOT FOUND THEN
            RAISE 'no such task' USING ERRCODE = CASE w.follows WHEN 0 THEN 'SP004' ELSE 'SP003' END;
        END IF;
        IF fence <> t.epoch THEN
            RAISE 'the task has moved' USING ERRCODE = 'SP002';
        END IF;

        head := coalesce((SELECT last_seq FROM sprag.sessions WHERE id = w.session), 0);
        is_repeated := head > w.follows AND EXISTS (
            SELECT FROM sprag.appends WHERE session = w.session AND last_seq = w.last_seq AND token = write_token
        );
        IF NOT is_repeated THEN
            IF head <> w.follows THEN
                RAISE 'the log ends elsewhere' USING ERRCODE = CASE WHEN head > w.follows THEN 'SP001' ELSE 'SP005' END;
            END IF;
            INSERT INTO sprag.sessions VALUES (w.session, t.session, w.project, w.parent, w.has_work, w.last_seq, w.summary)
            ON CONFLICT (id) DO UPDATE SET has_work = w.has_work, last_seq = w.last_seq, summary = w.summary;
            INSERT INTO sprag.appends VALUES (w.session, w.last_seq, write_token, w.version, w.events);
            INSERT INTO sprag.keys SELECT unnest(w.keys), w.session ON CONFLICT DO NOTHING;
            IF w.name IS NOT NULL AND (w.state, w.demand) <> (t.state, t.demand) THEN
                -- A workflow looks again after each attempt, so neither a worker's write nor a busy task needs a signal.
                UPDATE sprag.tasks SET state = w.state, demand = w.demand, changed_at = now(), obstacle = NULL,
                    wakes = wakes + (fence IS NULL AND t.demand <> 'now' AND w.demand = 'now')::integer
                WHERE session = t.session;
                UPDATE sprag.tasks SET wakes = wakes + 1
                WHERE w.has_ended AND project = t.project AND after = t.name AND demand = 'now';
            ELSIF fence IS NULL AND w.demand = 'now' AND t.after IS NOT NULL AND t.issued = 0 THEN
                -- It has no workflow while it waits for another task, and this may be its cancel.
                UPDATE sprag.tasks SET wakes = wakes + 1 WHERE session = t.session;
            END IF;
        END IF;
        IF fence IS NULL THEN
            RETURN QUERY SELECT session, wakes FROM sprag.tasks
            WHERE wakes > signalled AND (session = t.session OR (project = t.project AND after = t.name));
        END IF;
    END LOOP;

    IF names IS NOT NULL AND NOT is_repeated THEN
        IF new_key IS DISTINCT FROM t.checkout_key AND new_key IS NOT NULL THEN
            DELETE FROM sprag.files WHERE task = t.session AND substr(name, 1, 9) = 'checkout/';
            UPDATE sprag.tasks SET checkout_key = new_key WHERE session = t.session;
        END IF;
        INSERT INTO sprag.blobs SELECT t.session, * FROM unnest(blob_hashes, blob_contents) ON CONFLICT DO NOTHING;
        INSERT INTO sprag.files SELECT t.session, * FROM unnest(names, modes, hashes)
        ON CONFLICT (task, sha256(name)) DO UPDATE SET mode = excluded.mode, hash = excluded.hash;
    END IF;
END
$$;
