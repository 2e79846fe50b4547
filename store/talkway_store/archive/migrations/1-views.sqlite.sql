-- For users' own queries: see docs/archive.md. Nothing else in this package reads a record.

CREATE VIEW talkway_records AS
SELECT l.tenant, l.conversation, e.seq, e.kind, json_extract(CAST(e.payload AS TEXT), '$.at') AS at,
    CAST(e.payload AS TEXT) AS record
FROM talkway_logs l JOIN talkway_entries e ON e.log = l.id AND e.seq <= l.seq;

CREATE VIEW talkway_record_ids AS
SELECT l.tenant, l.conversation, i.name AS id,
    CAST(ltrim(CAST(i.value AS TEXT), '[') AS INTEGER) AS seq
FROM talkway_logs l JOIN talkway_ids i ON i.log = l.id;

CREATE VIEW talkway_approvals AS
SELECT d.tenant, d.conversation, d.seq, d.at,
    json_extract(d.record, '$.wait') AS wait,
    json_extract(c.record, '$.name') AS tool,
    json_extract(coalesce((
        SELECT k.record FROM talkway_records k
        WHERE (k.tenant, k.conversation, k.kind) = (d.tenant, d.conversation, 'correction')
        AND k.seq BETWEEN w.seq AND d.seq AND json_extract(k.record, '$.wait') = json_extract(d.record, '$.wait')
        ORDER BY k.seq DESC LIMIT 1
    ), c.record), '$.argumentsJson') AS arguments,
    coalesce(json_extract(d.record, '$.decision'), 'vote') AS decision,
    json_extract(d.record, '$.author.id') AS decided_by,
    json_extract(d.record, '$.author.name') AS decided_by_name,
    json_extract(d.record, '$.author.role') AS role,
    json_extract(d.record, '$.reason') AS reason
FROM talkway_records d
JOIN talkway_record_ids wi
    ON (wi.tenant, wi.conversation, wi.id) = (d.tenant, d.conversation, json_extract(d.record, '$.wait'))
JOIN talkway_records w ON (w.tenant, w.conversation, w.seq) = (d.tenant, d.conversation, wi.seq)
LEFT JOIN talkway_record_ids ci
    ON (ci.tenant, ci.conversation, ci.id) = (d.tenant, d.conversation, json_extract(w.record, '$.call'))
LEFT JOIN talkway_records c
    ON (c.tenant, c.conversation, c.seq, c.kind) = (d.tenant, d.conversation, ci.seq, 'tool-call')
WHERE d.kind IN ('vote', 'resume') AND w.kind = 'wait' AND json_extract(w.record, '$.reason') = 'approval';

CREATE VIEW talkway_feedback AS
SELECT tenant, conversation, seq, at, message, author, role, rating, comment FROM (
    SELECT tenant, conversation, seq, at,
        json_extract(record, '$.record') AS message,
        json_extract(record, '$.author.id') AS author,
        json_extract(record, '$.author.role') AS role,
        json_extract(record, '$.rating') AS rating,
        json_extract(record, '$.comment') AS comment,
        row_number() OVER (
            PARTITION BY tenant, conversation, json_extract(record, '$.record'), json_extract(record, '$.author.id')
            ORDER BY seq DESC
        ) AS age
    FROM talkway_records WHERE kind = 'feedback'
) given WHERE age = 1 AND (rating IS NOT NULL OR comment IS NOT NULL);

CREATE VIEW talkway_usage AS
SELECT tenant, day, agent, model,
    sum(CASE field WHEN 'prompt_tokens' THEN tokens ELSE 0 END) AS prompt_tokens,
    sum(CASE field WHEN 'completion_tokens' THEN tokens ELSE 0 END) AS completion_tokens,
    sum(CASE field WHEN 'cached_tokens' THEN tokens ELSE 0 END) AS cached_tokens
FROM (
    -- OFFSET keeps the other tables' names from being parsed.
    SELECT tenant, json_extract(name, '$[0]') AS day, json_extract(name, '$[1]') AS agent,
        json_extract(name, '$[2]') AS model, json_extract(name, '$[3]') AS field,
        CAST(value AS INTEGER) AS tokens
    FROM talkway_values WHERE table_name LIKE 'usage/%' LIMIT -1 OFFSET 0
) WHERE tokens > 0 GROUP BY 1, 2, 3, 4;
