-- The entries up to here are yet to be indexed again.
ALTER TABLE talkway_logs ADD COLUMN stale_seq bigint NOT NULL DEFAULT 0;
UPDATE talkway_logs SET stale_seq = staged_seq;
CREATE INDEX talkway_logs_stale ON talkway_logs (id) WHERE stale_seq > 0;
