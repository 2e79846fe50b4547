CREATE TRIGGER replacer_rewritten AFTER UPDATE ON entries BEGIN
    DELETE FROM talkway_replaced WHERE (log, seq) = (new.log, new.seq);
END;
CREATE TRIGGER replacers_deleted AFTER INSERT ON logs WHEN new.deleted BEGIN
    DELETE FROM talkway_replaced WHERE log = new.id;
END;

DELETE FROM talkway_passages WHERE seq > 0;
REPLACE INTO unindexed (log, seq) SELECT log, seq FROM entries ORDER BY rowid;
