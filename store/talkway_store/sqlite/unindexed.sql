-- Triggers keep the index true, also under a release that knows nothing of it.
CREATE TABLE unindexed (
    id INTEGER PRIMARY KEY AUTOINCREMENT, log INTEGER NOT NULL, seq INTEGER NOT NULL,
    UNIQUE (log, seq)
);

CREATE TRIGGER entry_added AFTER INSERT ON entries BEGIN
    INSERT INTO unindexed (log, seq) VALUES (new.log, new.seq);
END;
-- A new id tells an indexer that what it has read is stale.
CREATE TRIGGER entry_rewritten AFTER UPDATE ON entries BEGIN
    DELETE FROM talkway_passages WHERE (log, seq) = (new.log, new.seq);
    REPLACE INTO unindexed (log, seq) VALUES (new.log, new.seq);
END;
CREATE TRIGGER log_deleted AFTER INSERT ON logs WHEN new.deleted BEGIN
    DELETE FROM talkway_passages WHERE log = new.id;
    DELETE FROM talkway_headings WHERE log = new.id;
    DELETE FROM unindexed WHERE log = new.id;
END;
