CREATE TABLE talkway_headings (
    log INTEGER PRIMARY KEY, tenant TEXT NOT NULL, conversation TEXT NOT NULL,
    owner TEXT NOT NULL, terms TEXT NOT NULL
);
CREATE INDEX talkway_headings_by_id ON talkway_headings (tenant, conversation);
CREATE INDEX talkway_headings_by_owner ON talkway_headings (tenant, owner);

-- An id starts with its entry's time, since FTS5 gives matches quickly only in the order of ids.
CREATE TABLE talkway_passages (
    id INTEGER PRIMARY KEY, log INTEGER NOT NULL, seq INTEGER NOT NULL,
    part INTEGER NOT NULL, readers INTEGER NOT NULL, terms TEXT NOT NULL
);
CREATE INDEX talkway_passages_by_entry ON talkway_passages (log, seq);

CREATE VIRTUAL TABLE talkway_terms USING fts5 (
    terms, content = talkway_passages, content_rowid = id, tokenize = ascii, detail = none
);
CREATE TRIGGER talkway_passage_added AFTER INSERT ON talkway_passages BEGIN
    INSERT INTO talkway_terms (rowid, terms) VALUES (new.id, new.terms);
END;
CREATE TRIGGER talkway_passage_removed AFTER DELETE ON talkway_passages BEGIN
    INSERT INTO talkway_terms (talkway_terms, rowid, terms) VALUES ('delete', old.id, old.terms);
END;
