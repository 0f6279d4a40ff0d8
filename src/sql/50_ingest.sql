-- Connector messages.

-- Messages that made no event.  One that did is kept with its event while that is held.
CREATE TABLE held_messages (
    id            bigint PRIMARY KEY,   -- from holds_id
    sender        role_ref NOT NULL,
    attempts      integer NOT NULL,
    received_at   timestamptz NOT NULL,
    held_at       timestamptz NOT NULL,
    reason        text NOT NULL,
    detail        text NOT NULL,
    format        text NOT NULL,
    message       text NOT NULL,
    places_before integer NOT NULL,     -- changes cut from the front of the message
    target        regclass,
    seq           numeric,
    origin        text,
    options       jsonb,
    commit_lsn    bigint,
    identity      bigint,
    awaits        bytea                 -- the subject of a note
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 1000);
CREATE INDEX held_messages_target ON held_messages (target);
CREATE INDEX held_messages_identity ON held_messages (identity);
CREATE INDEX held_messages_awaits ON held_messages (awaits, id);
COMMENT ON TABLE held_messages IS 'internal: held connector messages';

CREATE TABLE notes (
    target     regclass NOT NULL,       -- or zero
    subject    bytea NOT NULL,
    age        bigint NOT NULL,         -- lowest for the newest
    expires_at timestamptz NOT NULL,
    value      bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 1000);
CREATE INDEX notes_subject ON notes (target, subject, age);
CREATE INDEX notes_expires_at ON notes (expires_at);
COMMENT ON TABLE notes IS 'internal: what messages tell about other messages';

CREATE TABLE tallies (
    last_at  timestamptz NOT NULL,
    sender   role_ref NOT NULL,
    format   text NOT NULL,
    kind     text NOT NULL,
    messages bigint NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 500);
CREATE INDEX tallies_last_at ON tallies (last_at);
COMMENT ON TABLE tallies IS 'internal: the parts of the sums in cdc.skipped';

SELECT pg_extension_config_dump('held_messages', '');
SELECT pg_extension_config_dump('notes', '');
SELECT pg_extension_config_dump('tallies', '');

CREATE FUNCTION ingest(
    format text, message text, seq numeric = NULL, origin text = NULL, target regclass = NULL,
    options jsonb = '{}')
RETURNS bigint AS 'MODULE_PATHNAME', 'cdc_ingest' LANGUAGE C;
COMMENT ON FUNCTION ingest(text, text, numeric, text, regclass, jsonb)
    IS 'stage the events of one connector message, and say how many';

-- A json value is its text.
CREATE FUNCTION ingest(
    format text, message json, seq numeric = NULL, origin text = NULL, target regclass = NULL,
    options jsonb = '{}')
RETURNS bigint AS 'MODULE_PATHNAME', 'cdc_ingest' LANGUAGE C;
COMMENT ON FUNCTION ingest(text, json, numeric, text, regclass, jsonb)
    IS 'the same for a message of type json';

CREATE FUNCTION ingest(
    format text, message jsonb, seq numeric = NULL, origin text = NULL, target regclass = NULL,
    options jsonb = '{}')
RETURNS bigint AS 'MODULE_PATHNAME', 'cdc_ingest_jsonb' LANGUAGE C;
COMMENT ON FUNCTION ingest(text, jsonb, numeric, text, regclass, jsonb)
    IS 'the same for a message of type jsonb';

CREATE FUNCTION messages_handler()
RETURNS fdw_handler AS 'MODULE_PATHNAME', 'cdc_messages_handler' LANGUAGE C;
CREATE FOREIGN DATA WRAPPER cdc_messages HANDLER messages_handler;
CREATE SERVER cdc_messages FOREIGN DATA WRAPPER cdc_messages;
CREATE FOREIGN TABLE messages (
    format text, message text, seq numeric, origin text, target regclass, options jsonb)
SERVER cdc_messages;
GRANT INSERT ON messages TO PUBLIC;
COMMENT ON FUNCTION messages_handler IS 'internal: implements cdc.messages';
COMMENT ON FOREIGN DATA WRAPPER cdc_messages IS 'internal: implements cdc.messages';
COMMENT ON SERVER cdc_messages IS 'internal: implements cdc.messages';
COMMENT ON FOREIGN TABLE messages IS 'stage connector messages in bulk, by INSERT or COPY';

CREATE VIEW skipped WITH (security_barrier) AS
SELECT sender::oid::regrole AS sender, format, kind, sum(messages)::bigint AS messages,
       max(last_at) AS last_at
FROM tallies
WHERE pg_has_role(sender::oid, 'USAGE')
GROUP BY 1, 2, 3;
GRANT SELECT ON skipped TO PUBLIC;
COMMENT ON VIEW skipped IS 'counts of heartbeats, markers and other messages that make no event';
