# Target, history, versions and event ids change in the caller's transaction.
# Others see none of it before the commit, and a rollback undoes all of it.

setup
{
	CREATE TABLE t (id int PRIMARY KEY, v text);
	CREATE VIEW source AS SELECT 'e2' AS event_id, 2 AS version, 1 AS id, 'merged' AS v;
	DO $$ BEGIN PERFORM cdc.register('t', history => 't_history'); END $$;
}

teardown { DROP VIEW source; DROP TABLE t; DROP TABLE IF EXISTS t_history; }

session s1
setup { BEGIN; }
step s1_savepoint { SAVEPOINT before; }
step s1_apply { SELECT received, applied FROM cdc.apply('t'); }
step s1_merge { SELECT received, applied FROM cdc.merge('t', 'source', event_id => 'event_id'); }
step s1_undo { ROLLBACK TO before; }
step s1_commit { COMMIT; }
step s1_rollback { ROLLBACK; }

session s2
step s2_stage
{
	INSERT INTO cdc.inbox (target, event_id, version, op, data)
		VALUES ('t', 'e1', '1', 'insert', jsonb_build_object('id', 1, 'v', 'staged'));
}
step s2_apply { SELECT received, applied FROM cdc.apply('t'); }
step s2_show
{
	SELECT (SELECT v FROM t), (SELECT count(*) FROM t_history) AS history,
		(SELECT string_agg(event_id || ' ' || status, ', ' ORDER BY event_id)
		 FROM cdc.events) AS events;
}

# The applier that waited takes the event over.
permutation s2_stage s1_apply s2_show s2_apply s1_rollback s2_show

# The version of an undone merge does not make an older event stale.
permutation s1_merge s1_rollback s2_show s2_stage s2_apply s2_show

# Nor does the session remember what a savepoint undid: both apply twice.
permutation s2_stage s1_savepoint s1_apply s1_merge s1_undo s1_apply s1_merge s1_commit s2_show
