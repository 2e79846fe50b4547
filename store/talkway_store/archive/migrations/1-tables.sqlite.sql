CREATE TABLE talkway_archive (
    version INTEGER NOT NULL, id TEXT NOT NULL, store TEXT NOT NULL,
    beat INTEGER NOT NULL, tables_revision INTEGER NOT NULL
);
CREATE TABLE talkway_logs (
    id INTEGER PRIMARY KEY,
    tenant TEXT NOT NULL,
    conversation TEXT NOT NULL,
    revision INTEGER NOT NULL DEFAULT 0,
    deleted INTEGER NOT NULL DEFAULT false,
    seq INTEGER NOT NULL DEFAULT 0,
    tag TEXT NOT NULL DEFAULT '',
    staged_seq INTEGER NOT NULL DEFAULT 0,
    staged_tag TEXT NOT NULL DEFAULT '',
    active_at INTEGER NOT NULL DEFAULT 0,
    copied_at INTEGER NOT NULL DEFAULT 0,
    summary TEXT,
    overview BLOB,
    UNIQUE (tenant, conversation)
);
CREATE INDEX talkway_logs_by_copy ON talkway_logs (copied_at);
CREATE TABLE talkway_entries (
    log INTEGER NOT NULL, seq INTEGER NOT NULL, tag TEXT NOT NULL, kind TEXT NOT NULL,
    payload BLOB NOT NULL,
    PRIMARY KEY (log, seq)
);
CREATE TABLE talkway_ids (
    log INTEGER NOT NULL, name TEXT NOT NULL, seq INTEGER NOT NULL, value BLOB NOT NULL,
    PRIMARY KEY (log, name)
) WITHOUT ROWID;
CREATE TABLE talkway_checkpoints (
    log INTEGER PRIMARY KEY, seq INTEGER NOT NULL, tag TEXT NOT NULL, payload BLOB NOT NULL
);
CREATE TABLE talkway_blobs (
    log INTEGER NOT NULL, name TEXT NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (log, name)
);
CREATE TABLE talkway_values (
    tenant TEXT NOT NULL, table_name TEXT NOT NULL,
    name TEXT NOT NULL, value BLOB NOT NULL,
    PRIMARY KEY (tenant, table_name, name)
);
