-- The outbox.  docs/outbox.md describes it.

CREATE SEQUENCE outbox_handlers_id AS integer;
CREATE TABLE outbox_handlers (
    id           integer PRIMARY KEY,
    max_attempts integer NOT NULL,
    lease        interval NOT NULL,
    backoff      interval NOT NULL,
    set_at       timestamptz NOT NULL,
    has_secrets  boolean NOT NULL,
    name         text COLLATE "C" NOT NULL UNIQUE,
    kind         text NOT NULL,
    destination  text,                  -- this and options are without secrets
    options      jsonb NOT NULL,
    topics       text[] NOT NULL,
    on_result    text,
    search_path  text NOT NULL
);
COMMENT ON SEQUENCE outbox_handlers_id IS 'internal: numbers handlers';
COMMENT ON TABLE outbox_handlers IS 'internal: the handlers of commands';

CREATE TRIGGER note_restore BEFORE INSERT ON outbox_handlers EXECUTE FUNCTION note_restore();
ALTER TABLE outbox_handlers ENABLE ALWAYS TRIGGER note_restore;
COMMENT ON TRIGGER note_restore ON outbox_handlers IS 'internal: pauses a restored database';

-- Left out of dumps, and of pg_stats.  Both values are plain text, the options as JSON.
CREATE TABLE outbox_secrets (
    handler     integer PRIMARY KEY,
    destination bytea NOT NULL,
    options     bytea NOT NULL
);
ALTER TABLE outbox_secrets ALTER destination SET STATISTICS 0, ALTER options SET STATISTICS 0;
COMMENT ON TABLE outbox_secrets IS 'internal: destinations and options with their secrets; not dumped';

CREATE TABLE outbox_rights (
    handler   integer NOT NULL,
    privilege "char" NOT NULL,          -- o(wn), s(end), c(laim)
    role      role_ref                  -- NULL: PUBLIC
);
ALTER TABLE outbox_rights REPLICA IDENTITY FULL;
CREATE INDEX outbox_rights_handler ON outbox_rights (handler, privilege);
COMMENT ON TABLE outbox_rights IS 'internal: who owns each handler, and who may use it';

CREATE SEQUENCE outbox_id;
CREATE TABLE outbox (
    id             bigint PRIMARY KEY,
    handler        integer NOT NULL,
    attempts       integer NOT NULL,
    created_at     timestamptz NOT NULL,
    run_at         timestamptz NOT NULL,
    idempotency_id uuid NOT NULL,
    state          "char" NOT NULL,     -- b(locked), r(eady), l(eased), d(ead), h(andover)
    token          uuid,
    due            timestamptz,         -- when a claim should next look at the row
    handover_after bigint,
    handover_key   text,
    key            text COLLATE "C",
    last_error     text,
    context        jsonb,
    payload        jsonb
) USING heap WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000,
                   vacuum_index_cleanup = on, vacuum_truncate = off);
CREATE INDEX outbox_due ON outbox (handler, due) WHERE due IS NOT NULL;
CREATE INDEX outbox_key ON outbox (key, handler, id) WHERE key IS NOT NULL;
COMMENT ON SEQUENCE outbox_id IS 'internal: numbers commands';
COMMENT ON TABLE outbox IS 'internal: unfinished commands';

CREATE TABLE outbox_dedupe (
    id      bigint PRIMARY KEY,
    sent_at timestamptz NOT NULL,
    handler integer NOT NULL,
    dedupe  text COLLATE "C" NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 5000);
CREATE INDEX outbox_dedupe_value ON outbox_dedupe (handler, dedupe);
COMMENT ON TABLE outbox_dedupe IS 'internal: the dedupe values of the last seven days';

SELECT pg_extension_config_dump('outbox_handlers', '');
SELECT pg_extension_config_dump('outbox_handlers_id', '');
SELECT pg_extension_config_dump('outbox_rights', '');
SELECT pg_extension_config_dump('outbox', '');
SELECT pg_extension_config_dump('outbox_id', '');
SELECT pg_extension_config_dump('outbox_dedupe', '');

-- Any role with USAGE on the schema may call these; each checks its rights on the handler.

CREATE FUNCTION set_handler(
    name         text,
    kind         text,
    destination  text = NULL,
    topics       text[] = '{}',
    max_attempts integer = 5,
    lease        interval = '30s',
    backoff      interval = '1s',
    on_result    text = NULL,
    options      jsonb = '{}')
RETURNS void AS 'MODULE_PATHNAME', 'cdc_set_handler' LANGUAGE C;
COMMENT ON FUNCTION set_handler IS 'create or replace a handler of commands';

CREATE FUNCTION drop_handler(name text)
RETURNS void AS 'MODULE_PATHNAME', 'cdc_drop_handler' LANGUAGE C;
COMMENT ON FUNCTION drop_handler IS 'remove a handler that has no unfinished commands';

CREATE FUNCTION grant_handler(handler text, privilege text, role text)
RETURNS void AS 'MODULE_PATHNAME', 'cdc_grant_handler' LANGUAGE C;
COMMENT ON FUNCTION grant_handler IS 'let a role send to a handler, or claim from it';

CREATE FUNCTION revoke_handler(handler text, privilege text, role text)
RETURNS void AS 'MODULE_PATHNAME', 'cdc_revoke_handler' LANGUAGE C;
COMMENT ON FUNCTION revoke_handler IS 'take back what grant_handler gave';

CREATE FUNCTION send(
    handler text, payload jsonb, key text = NULL, dedupe text = NULL, context jsonb = NULL,
    run_at timestamptz = NULL)
RETURNS bigint AS 'MODULE_PATHNAME', 'cdc_send' LANGUAGE C;
COMMENT ON FUNCTION send IS 'save a command, to be run after this transaction commits';

CREATE FUNCTION publish(
    topic text, payload jsonb, key text = NULL, dedupe text = NULL, context jsonb = NULL)
RETURNS integer AS 'MODULE_PATHNAME', 'cdc_publish' LANGUAGE C;
COMMENT ON FUNCTION publish IS 'save a command for each handler that subscribes to a topic';

CREATE FUNCTION claim(handler text, n integer = 1)
RETURNS TABLE (
    id bigint, token uuid, idempotency_id uuid, attempt integer, key text, payload jsonb,
    context jsonb)
AS 'MODULE_PATHNAME', 'cdc_claim_external' LANGUAGE C ROWS 10;
COMMENT ON FUNCTION claim IS 'lease commands of an external handler';

CREATE FUNCTION complete(id bigint, token uuid, result jsonb = NULL)
RETURNS boolean AS 'MODULE_PATHNAME', 'cdc_complete' LANGUAGE C;
COMMENT ON FUNCTION complete IS 'report success; false if the lease was lost';

CREATE FUNCTION fail(id bigint, token uuid, error text, permanent boolean = false)
RETURNS boolean AS 'MODULE_PATHNAME', 'cdc_fail' LANGUAGE C;
COMMENT ON FUNCTION fail IS 'report a failed attempt; false if the lease was lost';

CREATE FUNCTION extend(id bigint, token uuid)
RETURNS boolean AS 'MODULE_PATHNAME', 'cdc_extend' LANGUAGE C;
COMMENT ON FUNCTION extend IS 'start a lease afresh; false if it was lost';

CREATE FUNCTION retry_command(id bigint)
RETURNS boolean AS 'MODULE_PATHNAME', 'cdc_retry_command' LANGUAGE C;
COMMENT ON FUNCTION retry_command IS 'give a dead command a new set of attempts';

CREATE FUNCTION cancel_command(id bigint)
RETURNS boolean AS 'MODULE_PATHNAME', 'cdc_cancel_command' LANGUAGE C;
COMMENT ON FUNCTION cancel_command IS 'delete a command that is not running';

CREATE PROCEDURE dispatch()
AS 'MODULE_PATHNAME', 'cdc_dispatch' LANGUAGE C;
COMMENT ON PROCEDURE dispatch IS 'run the commands that are due, as the worker would';

CREATE FUNCTION may_use_handler(id integer, privilege text)
RETURNS boolean AS 'MODULE_PATHNAME', 'cdc_may_use_handler' LANGUAGE C STRICT STABLE;
COMMENT ON FUNCTION may_use_handler IS 'internal: whether the current role may send or claim';

CREATE VIEW handlers WITH (security_barrier) AS
SELECT name, kind,
       CASE WHEN may_use_handler(id, 'claim') THEN destination END AS destination,
       topics, max_attempts, lease, backoff, on_result,
       CASE WHEN may_use_handler(id, 'claim') THEN options END AS options,
       r.owner, r.senders, r.claimers,
       CASE WHEN has_secrets AND NOT EXISTS (SELECT FROM outbox_secrets s WHERE s.handler = h.id)
            THEN 'its secrets were not restored'
            WHEN r.owner IS NULL THEN 'its owner no longer exists' END AS problem
FROM outbox_handlers h
CROSS JOIN LATERAL (
    SELECT min(grantee) FILTER (WHERE privilege = 'o'),
           coalesce(array_agg(grantee ORDER BY grantee) FILTER (WHERE privilege = 's'), '{}'),
           coalesce(array_agg(grantee ORDER BY grantee) FILTER (WHERE privilege = 'c'), '{}')
    FROM (SELECT privilege, CASE WHEN role IS NULL THEN 'public' ELSE rolname::text END
          FROM outbox_rights LEFT JOIN pg_roles ON oid = role::oid
          WHERE handler = h.id) g (privilege, grantee)
    WHERE grantee IS NOT NULL) r (owner, senders, claimers)
WHERE may_use_handler(id, 'send') OR may_use_handler(id, 'claim');
GRANT SELECT ON handlers TO PUBLIC;
COMMENT ON VIEW handlers IS 'the handlers of commands, without their secrets';

-- Nothing is written when a lease runs out, nor always at the moment when a
-- command comes first in its key, so the stored state alone does not tell.
CREATE VIEW commands WITH (security_barrier) AS
WITH h AS MATERIALIZED (
    SELECT id, name, max_attempts, may_use_handler(id, 'claim') AS claimer
    FROM outbox_handlers
    WHERE may_use_handler(id, 'send') OR may_use_handler(id, 'claim'))
SELECT c.id, h.name AS handler, c.key,
       CASE WHEN c.state = 'd' OR l.expired AND c.attempts >= h.max_attempts THEN 'dead'
            WHEN c.state = 'l' AND NOT l.expired THEN 'running'
            WHEN c.state = 'b' AND c.id > (
                SELECT e.id FROM outbox e WHERE (e.key, e.handler) >= (c.key, c.handler)
                   AND e.key IS NOT NULL
                ORDER BY e.key, e.handler, e.id LIMIT 1) THEN 'blocked'
            ELSE 'ready' END AS state,
       c.attempts,
       CASE WHEN NOT h.claimer THEN NULL
            WHEN l.expired THEN 'the lease expired'
            ELSE c.last_error END AS last_error,
       c.idempotency_id,
       CASE WHEN h.claimer THEN c.payload END AS payload,
       CASE WHEN h.claimer THEN c.context END AS context,
       c.created_at,
       CASE c.state WHEN 'r' THEN c.due WHEN 'b' THEN c.run_at END AS run_at,
       CASE c.state WHEN 'l' THEN c.due END AS leased_until
FROM outbox c
JOIN h ON h.id = c.handler
CROSS JOIN LATERAL (SELECT c.state = 'l' AND c.due <= (SELECT clock_timestamp())) l (expired)
WHERE c.state <> 'h';
GRANT SELECT ON commands TO PUBLIC;
COMMENT ON VIEW commands IS 'unfinished commands';

