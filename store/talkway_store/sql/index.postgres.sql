CREATE TABLE talkway_headings (
    log bigint PRIMARY KEY, tenant text COLLATE "C" NOT NULL, conversation text COLLATE "C" NOT NULL,
    owner text COLLATE "C" NOT NULL, terms text NOT NULL
);
CREATE INDEX talkway_headings_by_id ON talkway_headings (tenant, conversation);
CREATE INDEX talkway_headings_by_owner ON talkway_headings (tenant, owner);

CREATE TABLE talkway_passages (
    place bigint NOT NULL, log bigint NOT NULL, seq bigint NOT NULL,
    part integer NOT NULL, readers integer NOT NULL, terms tsvector NOT NULL
);
CREATE INDEX talkway_passages_by_entry ON talkway_passages (log, seq);
CREATE INDEX talkway_passages_in_order ON talkway_passages (place);
-- Each search reads all of the pending list, so it is kept short.
CREATE INDEX talkway_terms ON talkway_passages USING gin (terms) WITH (gin_pending_list_limit = 1024);
