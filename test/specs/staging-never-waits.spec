# Staging waits neither for apply nor for another producer, even with the same
# event and even when both are the first to use a table.  No step may show as
# waiting, and every permutation ends with one target and nothing pending.

setup
{
	CREATE TABLE t (id int PRIMARY KEY);
	CREATE VIEW source AS SELECT 'e1' AS event_id, 1 AS version, 1 AS id;
	CREATE PROCEDURE put() LANGUAGE sql AS $$
		SELECT cdc.stage('t', 'e1', 1, 'update', jsonb_build_object('id', 1)) $$;
}

teardown { DROP TABLE t; DROP VIEW source; DROP PROCEDURE put; }

session s1
setup { BEGIN; }
step s1_stage { CALL put(); }
step s1_apply { SELECT received FROM cdc.apply('t'); }
step s1_merge { SELECT received FROM cdc.merge('t', 'source', event_id => 'event_id'); }
step s1_commit { COMMIT; }
step s1_rollback { ROLLBACK; }

session s2
step s2_stage { CALL put(); }
step s2_inbox
{
	INSERT INTO cdc.inbox (target, event_id, version, op, data)
		VALUES ('t', 'e2', '2', 'insert', jsonb_build_object('id', 2));
}
step s2_finish
{
	DO $$ BEGIN PERFORM cdc.apply('t'); END $$;
	SELECT (SELECT array_agg(id ORDER BY id) FROM t) AS ids, pending, held, applied, duplicates
		FROM cdc.status;
}

# First use by two producers; the second's events outlive the first's rollback.
permutation s1_stage s2_stage s2_inbox s1_commit s2_finish
permutation s1_stage s2_stage s2_inbox s1_rollback s2_finish

# First use by a merge that is still open.
permutation s1_merge s2_stage s2_inbox s1_commit s2_finish
permutation s1_merge s2_stage s2_inbox s1_rollback s2_finish

# A table in use, with another producer or an applier still open.
permutation s2_stage s2_finish s1_stage s2_stage s2_inbox s1_commit s2_finish
permutation s2_stage s1_apply s2_stage s2_inbox s1_commit s2_finish
