-- For users' own queries: see docs/archive.md. Nothing else in this package reads a record.

CREATE VIEW talkway_records AS
SELECT l.tenant, l.conversation, e.seq, e.kind, (record ->> 'at')::timestamptz AS at, record
FROM talkway_logs l JOIN talkway_entries e ON e.log = l.id AND e.seq <= l.seq,
LATERAL (SELECT convert_from(e.payload, 'UTF8')::jsonb AS record) parsed;

CREATE VIEW talkway_record_ids AS
SELECT l.tenant, l.conversation, i.name AS id,
    substring(convert_from(i.value, 'UTF8') FROM '[0-9]+')::bigint AS seq
FROM talkway_logs l JOIN talkway_ids i ON i.log = l.id;

CREATE VIEW talkway_approvals AS
SELECT d.tenant, d.conversation, d.seq, d.at,
    d.record ->> 'wait' AS wait,
    c.record ->> 'name' AS tool,
    coalesce((
        SELECT k.record FROM talkway_records k
        WHERE (k.tenant, k.conversation, k.kind) = (d.tenant, d.conversation, 'correction')
        AND k.seq BETWEEN w.seq AND d.seq AND k.record ->> 'wait' = d.record ->> 'wait'
        ORDER BY k.seq DESC LIMIT 1
    ), c.record) ->> 'argumentsJson' AS arguments,
    coalesce(d.record ->> 'decision', 'vote') AS decision,
    d.record #>> '{author,id}' AS decided_by,
    d.record #>> '{author,name}' AS decided_by_name,
    d.record #>> '{author,role}' AS role,
    d.record ->> 'reason' AS reason
FROM talkway_records d
JOIN talkway_record_ids wi
    ON (wi.tenant, wi.conversation, wi.id) = (d.tenant, d.conversation, d.record ->> 'wait')
JOIN talkway_records w ON (w.tenant, w.conversation, w.seq) = (d.tenant, d.conversation, wi.seq)
LEFT JOIN talkway_record_ids ci
    ON (ci.tenant, ci.conversation, ci.id) = (d.tenant, d.conversation, w.record ->> 'call')
LEFT JOIN talkway_records c
    ON (c.tenant, c.conversation, c.seq, c.kind) = (d.tenant, d.conversation, ci.seq, 'tool-call')
WHERE d.kind IN ('vote', 'resume') AND w.kind = 'wait' AND w.record ->> 'reason' = 'approval';

CREATE VIEW talkway_feedback AS
SELECT tenant, conversation, seq, at, message, author, role, rating, comment FROM (
    SELECT tenant, conversation, seq, at,
        record ->> 'record' AS message,
        record #>> '{author,id}' AS author,
        record #>> '{author,role}' AS role,
        record ->> 'rating' AS rating,
        record ->> 'comment' AS comment,
        row_number() OVER (
            PARTITION BY tenant, conversation, record ->> 'record', record #>> '{author,id}'
            ORDER BY seq DESC
        ) AS age
    FROM talkway_records WHERE kind = 'feedback'
) given WHERE age = 1 AND (rating IS NOT NULL OR comment IS NOT NULL);

CREATE VIEW talkway_usage AS
SELECT tenant, (place ->> 0)::date AS day, place ->> 1 AS agent, place ->> 2 AS model,
    sum(CASE place ->> 3 WHEN 'prompt_tokens' THEN tokens ELSE 0 END)::bigint AS prompt_tokens,
    sum(CASE place ->> 3 WHEN 'completion_tokens' THEN tokens ELSE 0 END)::bigint AS completion_tokens,
    sum(CASE place ->> 3 WHEN 'cached_tokens' THEN tokens ELSE 0 END)::bigint AS cached_tokens
FROM (
    -- OFFSET keeps these casts from being tried on the other tables' rows.
    SELECT tenant, name::jsonb AS place, convert_from(value, 'UTF8')::bigint AS tokens
    FROM talkway_values WHERE table_name LIKE 'usage/%' OFFSET 0
) counters WHERE tokens > 0 GROUP BY 1, 2, 3, 4;
