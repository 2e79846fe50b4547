CREATE TABLE logs (
    id INTEGER PRIMARY KEY,
    tenant TEXT NOT NULL,
    conversation TEXT NOT NULL,
    seq INTEGER NOT NULL DEFAULT 0,
    tag TEXT NOT NULL DEFAULT '',
    fence TEXT NOT NULL DEFAULT '',
    next_chunk INTEGER NOT NULL DEFAULT 0,
    deleted INTEGER NOT NULL DEFAULT 0,
    reserved_by TEXT NOT NULL DEFAULT '',
    reserved_until INTEGER NOT NULL DEFAULT 0,
    UNIQUE (tenant, conversation)
);
CREATE TABLE entries (
    log INTEGER NOT NULL, seq INTEGER NOT NULL, tag TEXT NOT NULL, payload BLOB NOT NULL,
    PRIMARY KEY (log, seq)
);
CREATE TABLE ids (
    log INTEGER NOT NULL, name TEXT NOT NULL, value BLOB NOT NULL,
    PRIMARY KEY (log, name)
);
CREATE TABLE pieces (
    log INTEGER NOT NULL, first_chunk INTEGER NOT NULL, next_chunk INTEGER NOT NULL,
    payload BLOB NOT NULL
);
CREATE INDEX pieces_by_log ON pieces (log);
CREATE TABLE checkpoints (
    log INTEGER PRIMARY KEY, seq INTEGER NOT NULL, tag TEXT NOT NULL, payload BLOB NOT NULL
);
CREATE TABLE overviews (log INTEGER PRIMARY KEY, overview BLOB NOT NULL);
CREATE TABLE listings (
    log INTEGER NOT NULL, name TEXT NOT NULL, score INTEGER NOT NULL,
    tenant TEXT NOT NULL, conversation TEXT NOT NULL,
    PRIMARY KEY (log, name)
);
CREATE INDEX listings_in_order ON listings (tenant, name, score, conversation);
CREATE TABLE deadlines (
    log INTEGER NOT NULL, name TEXT NOT NULL, at INTEGER NOT NULL,
    PRIMARY KEY (log, name)
);
CREATE INDEX deadlines_in_order ON deadlines (at);
CREATE TABLE jobs (
    log INTEGER NOT NULL, name TEXT NOT NULL, at INTEGER NOT NULL, attempt INTEGER NOT NULL,
    payload BLOB NOT NULL,
    PRIMARY KEY (log, name)
);
CREATE INDEX jobs_in_order ON jobs (at);
CREATE TABLE blobs (
    log INTEGER NOT NULL, name TEXT NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (log, name)
);
CREATE TABLE tenant_values (
    tenant TEXT NOT NULL, table_name TEXT NOT NULL, name TEXT NOT NULL, value BLOB NOT NULL,
    PRIMARY KEY (tenant, table_name, name)
);
CREATE TABLE tenants (tenant TEXT PRIMARY KEY);
