CREATE TABLE sessions (
    key INTEGER PRIMARY KEY,
    host TEXT NOT NULL,
    id TEXT NOT NULL,
    updated REAL NOT NULL,
    version INTEGER NOT NULL DEFAULT 0,  -- of the desk
    desk TEXT NOT NULL DEFAULT '{}',
    UNIQUE (host, id)
);

-- Log entries as JSON, by digest, so that forks share them.
CREATE TABLE bodies (
    key INTEGER PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE,
    json TEXT NOT NULL
);

-- The logs that trimtab itself holds. The primary key lets only one process append at a position.
CREATE TABLE entries (
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    position INTEGER NOT NULL,
    body INTEGER NOT NULL REFERENCES bodies,
    PRIMARY KEY (session, position)
) WITHOUT ROWID;
CREATE INDEX entries_by_body ON entries (body);

-- A remote judge's answers. `goal` is a digest of the user messages that they were given for.
CREATE TABLE verdicts (
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    origin TEXT NOT NULL,
    goal TEXT NOT NULL,
    needed REAL,
    effect REAL,
    PRIMARY KEY (session, origin)
) WITHOUT ROWID;

-- The sessions of clients that resend their history. `profile` is JSON: see `conversation_store.Profile`.
CREATE TABLE conversations (
    session INTEGER PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    thread TEXT,  -- the client's own name for it
    length INTEGER NOT NULL,  -- messages in the client's history
    profile TEXT NOT NULL
);
CREATE INDEX conversations_by_thread ON conversations (thread);

-- The hash chain of each client's history, as it grew and was rewound: see `trail.Link`.
CREATE TABLE links (
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    serial INTEGER NOT NULL,
    position INTEGER NOT NULL,
    depth INTEGER NOT NULL,
    node BLOB NOT NULL,
    digest BLOB NOT NULL,
    origin TEXT NOT NULL,
    PRIMARY KEY (session, serial)
) WITHOUT ROWID;
CREATE INDEX links_by_node ON links (node);
CREATE INDEX links_by_digest ON links (digest);

-- The ids that a conversation's markers have shown.
CREATE TABLE markers (
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    origin TEXT NOT NULL,
    PRIMARY KEY (session, origin)
) WITHOUT ROWID;
CREATE INDEX markers_by_origin ON markers (origin);
