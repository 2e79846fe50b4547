CREATE TABLE talkway_archive (
    version integer NOT NULL, id text NOT NULL, store text NOT NULL,
    beat bigint NOT NULL, tables_revision bigint NOT NULL
);
CREATE TABLE talkway_logs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant text COLLATE "C" NOT NULL,
    conversation text COLLATE "C" NOT NULL,
    revision bigint NOT NULL DEFAULT 0,
    deleted boolean NOT NULL DEFAULT false,
    seq bigint NOT NULL DEFAULT 0,
    tag text NOT NULL DEFAULT '',
    staged_seq bigint NOT NULL DEFAULT 0,
    staged_tag text NOT NULL DEFAULT '',
    active_at bigint NOT NULL DEFAULT 0,
    copied_at bigint NOT NULL DEFAULT 0,
    summary text,
    overview bytea,
    UNIQUE (tenant, conversation)
);
CREATE INDEX talkway_logs_by_copy ON talkway_logs (copied_at);
CREATE TABLE talkway_entries (
    log bigint NOT NULL, seq bigint NOT NULL, tag text NOT NULL, kind text NOT NULL,
    payload bytea NOT NULL,
    PRIMARY KEY (log, seq)
);
CREATE TABLE talkway_ids (
    log bigint NOT NULL, name text COLLATE "C" NOT NULL, seq bigint NOT NULL, value bytea NOT NULL,
    PRIMARY KEY (log, name)
);
CREATE TABLE talkway_checkpoints (
    log bigint PRIMARY KEY, seq bigint NOT NULL, tag text NOT NULL, payload bytea NOT NULL
);
CREATE TABLE talkway_blobs (
    log bigint NOT NULL, name text COLLATE "C" NOT NULL, data bytea NOT NULL,
    PRIMARY KEY (log, name)
);
CREATE TABLE talkway_values (
    tenant text COLLATE "C" NOT NULL, table_name text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL, value bytea NOT NULL,
    PRIMARY KEY (tenant, table_name, name)
);
