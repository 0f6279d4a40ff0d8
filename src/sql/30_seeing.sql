-- Seeing and mending.

CREATE FUNCTION events_handler()
RETURNS fdw_handler AS 'MODULE_PATHNAME', 'cdc_events_handler' LANGUAGE C;
CREATE FOREIGN DATA WRAPPER cdc_events HANDLER events_handler;
CREATE SERVER cdc_events FOREIGN DATA WRAPPER cdc_events;
CREATE FOREIGN TABLE events (
    target regclass, event_id text, version text, op text, key jsonb, data jsonb, status text,
    received_at timestamptz, old_key jsonb, version_order bytea)
SERVER cdc_events;
GRANT SELECT ON events TO PUBLIC;
COMMENT ON FUNCTION events_handler IS 'internal: implements cdc.events';
COMMENT ON FOREIGN DATA WRAPPER cdc_events IS 'internal: implements cdc.events';
COMMENT ON SERVER cdc_events IS 'internal: implements cdc.events';
COMMENT ON FOREIGN TABLE events IS 'one row for each distinct event, pending, held or retained';

-- An error's detail can come from any trigger, so reading the table is not enough.
CREATE VIEW held WITH (security_barrier) AS
SELECT id, target, event_id, reason,
       CASE WHEN target IS NULL OR may_write(target) THEN detail END AS detail,
       attempts, version, op, key, data, old_key, received_at, held_at
FROM holds
WHERE due < 2
  AND CASE WHEN target IS NOT NULL THEN may_read(target)
           ELSE pg_has_role(coalesce(owner, 0)::oid, 'USAGE') END;
GRANT SELECT ON held TO PUBLIC;
COMMENT ON VIEW held IS 'events that could not be applied, and why';

CREATE VIEW status WITH (security_barrier) AS
SELECT target,
       coalesce(b.events, 0) + h.requeued AS pending,
       h.held,
       coalesce(r.applied, 0) AS applied,
       coalesce(r.stale, 0) AS stale,
       coalesce(r.duplicates, 0) AS duplicates,
       coalesce(r.ties, 0) AS ties,
       coalesce(greatest(statement_timestamp() - b.oldest, '0'), '0') AS lag,
       r.last_apply_at
FROM registry r
FULL JOIN (SELECT target, sum(events) AS events, min(received_at) AS oldest
           FROM log WHERE pending GROUP BY target) b USING (target)
CROSS JOIN LATERAL (
    SELECT count(*) FILTER (WHERE due < 2) AS held, count(*) FILTER (WHERE due = 2) AS requeued
    FROM holds WHERE holds.target = coalesce(r.target, b.target)) h (held, requeued)
WHERE may_read(target);
GRANT SELECT ON status TO PUBLIC;
COMMENT ON VIEW status IS 'the backlog and counts of each target';

CREATE FUNCTION retry(target regclass = NULL, event_id text = NULL, id bigint = NULL)
RETURNS bigint AS 'MODULE_PATHNAME', 'cdc_retry' LANGUAGE C;
COMMENT ON FUNCTION retry IS 'make held events pending again';

CREATE FUNCTION discard(target regclass = NULL, event_id text = NULL, id bigint = NULL)
RETURNS bigint AS 'MODULE_PATHNAME', 'cdc_discard' LANGUAGE C;
COMMENT ON FUNCTION discard IS 'give up on held events; cdc.events keeps the record';

