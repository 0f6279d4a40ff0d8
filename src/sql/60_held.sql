-- Seeing and mending held events.

-- An error's detail can come from any trigger, so reading the table is not enough.
CREATE VIEW held WITH (security_barrier) AS
SELECT id, target, event_id, reason,
       CASE WHEN target IS NULL OR may_write(target) THEN detail END AS detail,
       attempts, version, op, key, data, old_key, received_at, held_at
FROM holds
WHERE due < 2
  AND CASE WHEN target IS NOT NULL THEN may_read(target)
           ELSE pg_has_role(coalesce(owner::oid, 0), 'USAGE') END;
GRANT SELECT ON held TO PUBLIC;
COMMENT ON VIEW held IS 'events that could not be applied, and why';

CREATE FUNCTION retry(target regclass = NULL, event_id text = NULL, id bigint = NULL)
RETURNS bigint AS 'MODULE_PATHNAME', 'cdc_retry' LANGUAGE C;
COMMENT ON FUNCTION retry IS 'make held events pending again';

CREATE FUNCTION discard(target regclass = NULL, event_id text = NULL, id bigint = NULL)
RETURNS bigint AS 'MODULE_PATHNAME', 'cdc_discard' LANGUAGE C;
COMMENT ON FUNCTION discard IS 'give up on held events; cdc.events keeps the record';

