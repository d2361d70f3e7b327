-- Format 2 gives every session an owner, and the tables that docs/store.md describes.
CREATE TABLE new_sessions (
    key TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    host TEXT NOT NULL,
    id TEXT NOT NULL,
    updated REAL NOT NULL,
    revision INTEGER NOT NULL,
    edit_version INTEGER NOT NULL DEFAULT 0,
    has_edits INTEGER NOT NULL DEFAULT 0,
    parent_id TEXT NOT NULL DEFAULT '',
    thread TEXT NOT NULL DEFAULT '',
    length INTEGER NOT NULL DEFAULT 0,
    tip BLOB,
    profile TEXT NOT NULL DEFAULT '{}',
    edit_state TEXT NOT NULL DEFAULT '{}'
);
INSERT INTO new_sessions
SELECT
    '/' || host || '/' || id, '', host, id, updated, 1, version, instr(desk, '"edits"') > 0,
    coalesce(CASE WHEN json_valid(profile) THEN json_extract(profile, '$.parent_id') END, ''),
    coalesce(thread, ''), coalesce(length, 0),
    (SELECT node FROM links WHERE links.session = key ORDER BY serial DESC LIMIT 1),
    coalesce(profile, '{}'), desk
FROM sessions LEFT JOIN conversations ON session = key;

CREATE TABLE new_entries (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    position INTEGER NOT NULL,
    body BLOB NOT NULL REFERENCES bodies (digest),
    PRIMARY KEY (session, position)
) WITHOUT ROWID;
INSERT INTO new_entries
SELECT '/' || host || '/' || id, position, digest
FROM entries JOIN sessions ON session = sessions.key JOIN bodies ON body = bodies.key;

CREATE TABLE nodes (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    serial INTEGER NOT NULL,
    position INTEGER NOT NULL,
    depth INTEGER NOT NULL,
    hash BLOB NOT NULL,
    digest BLOB NOT NULL,
    origin TEXT NOT NULL,
    PRIMARY KEY (session, serial)
) WITHOUT ROWID;
INSERT INTO nodes
SELECT '/' || host || '/' || id, serial, position, depth, node, digest, origin FROM links JOIN sessions ON session = key;

CREATE TABLE new_markers (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    origin TEXT NOT NULL,
    PRIMARY KEY (session, origin)
) WITHOUT ROWID;
INSERT INTO new_markers SELECT '/' || host || '/' || id, origin FROM markers JOIN sessions ON session = key;

CREATE TABLE new_verdicts (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    origin TEXT NOT NULL,
    goal TEXT NOT NULL,
    needed REAL,
    effect REAL,
    PRIMARY KEY (session, origin)
) WITHOUT ROWID;
INSERT INTO new_verdicts
SELECT '/' || host || '/' || id, origin, goal, needed, effect FROM verdicts JOIN sessions ON session = key;

DROP TABLE entries;
DROP TABLE links;
DROP TABLE markers;
DROP TABLE verdicts;
DROP TABLE conversations;
DROP TABLE sessions;
ALTER TABLE new_sessions RENAME TO sessions;
ALTER TABLE new_entries RENAME TO entries;
ALTER TABLE new_markers RENAME TO markers;
ALTER TABLE new_verdicts RENAME TO verdicts;

CREATE TABLE images (digest BLOB PRIMARY KEY, data BLOB NOT NULL);

CREATE TABLE session_images (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    image BLOB NOT NULL REFERENCES images,
    PRIMARY KEY (session, image)
) WITHOUT ROWID;

CREATE TABLE requests (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    id TEXT NOT NULL,
    time REAL NOT NULL,
    model TEXT NOT NULL,
    is_error INTEGER NOT NULL,
    input_tokens INTEGER NOT NULL,
    cached_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cost_usd REAL,
    reply_id TEXT NOT NULL,
    PRIMARY KEY (session, id)
) WITHOUT ROWID;

CREATE TABLE owner_values (
    owner TEXT NOT NULL,
    name TEXT NOT NULL,
    updated REAL NOT NULL,
    json TEXT NOT NULL,
    PRIMARY KEY (owner, name)
) WITHOUT ROWID;

CREATE INDEX sessions_by_thread ON sessions (owner, host, thread);
CREATE INDEX sessions_by_tip ON sessions (tip);
CREATE INDEX entries_by_body ON entries (body);
CREATE INDEX nodes_by_hash ON nodes (hash);
CREATE INDEX nodes_by_digest ON nodes (digest);
CREATE INDEX requests_by_reply ON requests (reply_id);
CREATE INDEX markers_by_origin ON markers (origin);
CREATE INDEX session_images_by_image ON session_images (image);
