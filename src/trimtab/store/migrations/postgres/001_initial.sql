-- These are the tables that docs/store.md describes.
CREATE TABLE sessions (
    key TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    host TEXT NOT NULL,
    id TEXT NOT NULL,
    updated DOUBLE PRECISION NOT NULL,
    revision INTEGER NOT NULL,
    edit_version INTEGER NOT NULL DEFAULT 0,
    has_edits INTEGER NOT NULL DEFAULT 0,
    parent_id TEXT NOT NULL DEFAULT '',
    thread TEXT NOT NULL DEFAULT '',
    length INTEGER NOT NULL DEFAULT 0,
    tip BYTEA,
    profile TEXT NOT NULL DEFAULT '{}',
    edit_state TEXT NOT NULL DEFAULT '{}'
);

-- JSON is stored as text, because jsonb refuses the lone surrogates and the NUL that agents write.
CREATE TABLE bodies (digest BYTEA PRIMARY KEY, json TEXT NOT NULL);

CREATE TABLE entries (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    position INTEGER NOT NULL,
    body BYTEA NOT NULL REFERENCES bodies,
    PRIMARY KEY (session, position)
);

CREATE TABLE nodes (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    serial INTEGER NOT NULL,
    position INTEGER NOT NULL,
    depth INTEGER NOT NULL,
    hash BYTEA NOT NULL,
    digest BYTEA NOT NULL,
    origin TEXT NOT NULL,
    PRIMARY KEY (session, serial)
);

CREATE TABLE markers (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    origin TEXT NOT NULL,
    PRIMARY KEY (session, origin)
);

CREATE TABLE verdicts (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    origin TEXT NOT NULL,
    goal TEXT NOT NULL,
    needed DOUBLE PRECISION,
    effect DOUBLE PRECISION,
    PRIMARY KEY (session, origin)
);

CREATE TABLE images (digest BYTEA PRIMARY KEY, data BYTEA NOT NULL);

CREATE TABLE session_images (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    image BYTEA NOT NULL REFERENCES images,
    PRIMARY KEY (session, image)
);

CREATE TABLE requests (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    id TEXT NOT NULL,
    time DOUBLE PRECISION NOT NULL,
    model TEXT NOT NULL,
    is_error INTEGER NOT NULL,
    input_tokens BIGINT NOT NULL,
    cached_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cost_usd DOUBLE PRECISION,
    reply_id TEXT NOT NULL,
    PRIMARY KEY (session, id)
);

CREATE TABLE owner_values (
    owner TEXT NOT NULL,
    name TEXT NOT NULL,
    updated DOUBLE PRECISION NOT NULL,
    json TEXT NOT NULL,
    PRIMARY KEY (owner, name)
);

CREATE INDEX sessions_by_thread ON sessions (owner, host, thread);
CREATE INDEX sessions_by_tip ON sessions (tip);
CREATE INDEX sessions_with_edits ON sessions (owner) WHERE has_edits = 1;
CREATE INDEX entries_by_body ON entries (body);
CREATE INDEX nodes_by_hash ON nodes (hash);
CREATE INDEX nodes_by_digest ON nodes (digest);
CREATE INDEX requests_by_reply ON requests (reply_id);
CREATE INDEX markers_by_origin ON markers (origin);
CREATE INDEX session_images_by_image ON session_images (image);
