ALTER TABLE talkway_passages ADD COLUMN size integer NOT NULL DEFAULT 0;
DROP INDEX talkway_passages_by_entry;
CREATE INDEX talkway_passages_by_entry ON talkway_passages (log, seq, part);

-- The entry at `seq` has replaced those from `first_seq` to `last_seq`.
CREATE TABLE talkway_replaced (
    log bigint NOT NULL, seq bigint NOT NULL, first_seq bigint NOT NULL, last_seq bigint NOT NULL,
    PRIMARY KEY (log, seq, first_seq)
);
