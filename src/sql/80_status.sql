-- Monitoring.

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

